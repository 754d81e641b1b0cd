//! Why an item is or is not running. The planner is asked, so this cannot disagree with `run`.

mod obstacles;
mod text;

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::ItemId;

use self::obstacles::{Case, Obstacle};
use crate::admit::broker::Broker;
use crate::backlog::Item;
use crate::base::error::{Error, Result};
use crate::domain::outcome::Outcome;
use crate::domain::plan::{self, State};
use crate::domain::worker::{Worker, WorkerId, WorkerState};
use crate::fleet::project::{Project, SurveyMode};

#[derive(Serialize)]
pub struct Why {
    id: ItemId,
    title: String,
    state: State,
    role: String,
    why: String,
    /// Everything that keeps it from starting or finishing, the item's own causes first.
    obstacles: Vec<Obstacle>,
    attempts_used: u32,
    attempts_allowed: usize,
    /// Those of this host, oldest first.
    attempts: Vec<Attempt>,
    #[serde(skip)]
    workers: Vec<Worker>,
}

#[derive(Serialize)]
struct Attempt {
    worker: WorkerId,
    state: WorkerState,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    outcome: Option<Outcome>,
    usd: Option<f64>,
    tokens: Option<u64>,
    saved: Option<String>,
}

impl Why {
    /// `id` is an item's, or that of one of its workers.
    pub fn ask(project: &mut Project, broker: &Broker, id: &str) -> Result<Why> {
        let survey = project.survey(&broker.ledger, SurveyMode::View)?;
        let postponed = HashMap::new();
        let facts = survey.facts(&postponed);
        let index = find(facts.items, broker, project, id)?;
        let standings = plan::standings(&facts);
        let case = Case { project, broker, survey: &survey, facts, standings, index };
        let (item, standing) = (case.item(), &case.standings[index]);
        let mut workers = broker.ledger.attempts(&item.id, Some(&project.repo))?;
        workers.retain(|worker| worker.state != WorkerState::Revoked);
        let obstacles = case.obstacles(&workers)?;
        let attempt = |worker: &Worker| Attempt {
            worker: worker.id,
            state: worker.state,
            started_at: worker.reserved_at,
            ended_at: worker.ended_at,
            outcome: worker.outcome.clone(),
            usd: worker.usd(),
            tokens: worker.usage.map(|usage| usage.tokens),
            saved: worker.progress.saved.as_ref().map(|saved| saved.name.clone()),
        };
        let stored = || Some(project.leases.store().read(&item.id).ok()??.record()?.attempts);
        let used = survey.record(&item.id).map(|record| record.attempts).or_else(stored);
        Ok(Why {
            id: item.id.clone(),
            title: item.title.clone(),
            state: standing.state,
            role: plan::role_of(&survey.config, item).0.to_owned(),
            why: standing.why.clone(),
            obstacles,
            attempts_used: used.unwrap_or(0),
            attempts_allowed: survey.config.work.attempts,
            attempts: workers.iter().map(attempt).collect(),
            workers,
        })
    }
}

fn find(items: &[Item], broker: &Broker, project: &Project, id: &str) -> Result<usize> {
    let place = |id: &str| items.iter().position(|item| item.id.as_str() == id);
    let worker = id.parse().ok().map(|id| broker.ledger.worker(id)).transpose()?.flatten();
    let worker = worker.filter(|worker| worker.repo.git_dir == project.repo.git_dir);
    place(id).or_else(|| place(worker.as_ref()?.item()?.as_str())).ok_or_else(|| {
        let distance = |item: &&Item| {
            strsim::levenshtein(&item.id.as_str().to_lowercase(), &id.to_lowercase())
        };
        let hint = match items.iter().min_by_key(distance).filter(|item| distance(item) <= 1) {
            Some(near) => format!("did you mean {}? `tenure items` lists them", near.id),
            None => "`tenure items` lists them".into(),
        };
        Error::usage(format!("the backlog has no item {id}")).hint(hint)
    })
}
