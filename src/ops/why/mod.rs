//! Why an item is or is not running. The answer comes from the planner, so it agrees with `run`.

mod obstacles;

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::ItemId;

use self::obstacles::Context;
pub use self::obstacles::Obstacle;
use super::BacklogRef;
use super::workers::WorkerSummary;
use crate::admit::broker::Broker;
use crate::backlog::Item;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::lifecycle::History;
use crate::domain::outcome::Outcome;
use crate::domain::plan::{self, Next, State};
use crate::domain::worker::{Worker, WorkerId, WorkerState};
use crate::fleet::project::{Overrides, Project, SurveyMode};

#[derive(Debug, Serialize)]
pub struct Why {
    pub id: ItemId,
    pub title: String,
    pub state: State,
    pub role: String,
    /// The one that it would get now, if it needs one.
    pub agent: Option<String>,
    pub agent_reason: Option<String>,
    pub why: String,
    /// The last agent's final message, on whichever host it ran.
    pub summary: Option<String>,
    /// Everything that keeps it from starting or finishing, the item's own causes first.
    pub obstacles: Vec<Obstacle>,
    pub attempts_used: u32,
    pub attempts_allowed: usize,
    /// The attempts made on this host, oldest first.
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize)]
pub struct Attempt {
    pub worker: WorkerId,
    pub state: WorkerState,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<Outcome>,
    pub agent: Option<String>,
    pub agent_reason: Option<String>,
    pub usd: Option<f64>,
    pub estimated_usd: Option<f64>,
    pub tokens: Option<u64>,
    /// The agent's final message.
    pub summary: Option<String>,
    /// The ref that holds its work.
    pub saved: Option<String>,
    /// What was not included in its result, and which hooks did not run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip)]
    pub row: WorkerSummary,
}

/// `id` names an item or one of its workers.
pub fn why(home: &Home, backlog: &BacklogRef, id: &str) -> Result<Why> {
    let project = &mut backlog.open(home, Overrides::default())?;
    let broker = &Broker::open_read_only(home)?;
    let survey = project.survey(&broker.ledger, SurveyMode::View)?;
    let postponed = HashMap::new();
    let facts = survey.facts(&postponed);
    let index = find(facts.items, broker, project, id)?;
    let standings = plan::standings(&facts);
    let mergeable = match standings[index].state {
        State::Review => project.mergeable(&survey)?,
        _ => Vec::new(),
    };
    let context = Context { project, broker, survey: &survey, facts, standings, index };
    let (item, standing) = (context.item(), &context.standings[index]);
    let mut workers = broker.ledger.attempts(&item.id, Some(&project.repo))?;
    workers.retain(|worker| {
        worker.state != WorkerState::Revoked && worker.is_attempt_in(&project.repo)
    });
    let mut obstacles = context.obstacles(&workers)?;
    obstacles.extend(obstacles::conflicts(&project.repo.git(), &mergeable, &item.id)?);
    let attempt = |worker: &Worker| Attempt {
        worker: worker.id,
        state: worker.state,
        started_at: worker.reserved_at,
        ended_at: worker.ended_at,
        outcome: worker.outcome.clone(),
        agent: worker.agent.clone(),
        agent_reason: worker.agent_reason.clone(),
        usd: worker.usd(),
        estimated_usd: worker.estimated_usd(),
        tokens: worker.usage.map(|usage| usage.tokens),
        summary: worker.progress.summary.clone(),
        saved: worker.progress.saved.as_ref().map(|saved| saved.name.clone()),
        notes: worker.progress.notes(),
        row: WorkerSummary::of(worker),
    };
    let stored = || Some(project.leases.store().read(&item.id).ok()??.record()?.attempts);
    let used = survey.record(&item.id).map(|record| record.attempts).or_else(stored);
    let choice = match standing.next {
        Next::Launch | Next::Later(_) => context.agent(&context.room()?).ok(),
        Next::Nothing | Next::LeftOut | Next::Land => None,
    };
    let (agent, agent_reason) = choice.map(|it| (Some(it.shown), it.reason)).unwrap_or_default();
    Ok(Why {
        agent,
        agent_reason,
        id: item.id.clone(),
        title: item.title.clone(),
        state: standing.state,
        role: plan::role_of(&survey.config, item).0.to_owned(),
        why: standing.why.clone(),
        summary: (survey.record(&item.id).and_then(|record| History::of(record).summary)).or(
            workers
                .iter()
                .rfind(|it| it.progress.launched)
                .and_then(|it| it.progress.summary.clone()),
        ),
        obstacles,
        attempts_used: used.unwrap_or(0),
        attempts_allowed: survey.config.work.attempts,
        attempts: workers.iter().map(attempt).collect(),
    })
}

fn find(items: &[Item], broker: &Broker, project: &Project, id: &str) -> Result<usize> {
    let position = |id: &str| items.iter().position(|item| item.id.as_str() == id);
    let worker = id.parse().ok().map(|id| broker.ledger.worker(id)).transpose()?.flatten();
    let worker = worker.filter(|worker| worker.repo.is_same_project(&project.repo));
    position(id).or_else(|| position(worker.as_ref()?.item()?.as_str())).ok_or_else(|| {
        let distance = |item: &&Item| {
            strsim::levenshtein(&item.id.as_str().to_lowercase(), &id.to_lowercase())
        };
        let hint = match items.iter().min_by_key(distance).filter(|item| distance(item) <= 1) {
            Some(near) => format!("did you mean {}? `tenure items` lists them", near.id),
            None => "`tenure items` lists them".into(),
        };
        Error::not_found(format!("the backlog has no item {id}")).hint(hint)
    })
}

#[cfg(test)]
mod tests {
    use super::obstacles::Cause;
    use super::*;
    use crate::base::error::ErrorKind;
    use crate::ops::scratch::Scratch;

    #[test]
    fn an_unknown_item_is_not_found_and_a_near_one_is_suggested() {
        let s = Scratch::new("DOC-1");
        let error = why(&s.home, &s.backlog(), "doc-2").unwrap_err();
        assert_eq!(error.kind, ErrorKind::NotFound);
        assert!(error.hint.unwrap().starts_with("did you mean DOC-1?"));
    }

    #[test]
    fn a_parked_item_has_only_its_own_obstacle() {
        let s = Scratch::new("A-1");
        s.park("A-1");
        let Why { obstacles, attempts_used, .. } = why(&s.home, &s.backlog(), "A-1").unwrap();
        let causes = Vec::from_iter(obstacles.iter().map(|obstacle| obstacle.cause));
        assert_eq!((causes, attempts_used), (vec![Cause::Parked], 2));
    }
}
