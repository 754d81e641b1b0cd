//! A repository's items, and what in it waits for a person.
//!
//! Reading this may run a backlog command or ask a remote, so it can be slow. [`gather`] therefore
//! does it on other threads, and can give up.

mod gather;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

pub use gather::{Monitor, of_all};
use serde::{Serialize, Serializer};
use tenure_lease::ItemId;

use super::items::ItemSummary;
use crate::admit::broker::Broker;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::lifecycle::History;
use crate::domain::outcome::Ending;
use crate::domain::plan::{self, Facts, Lease, Next, Standing, State};
use crate::domain::refusal;
use crate::domain::worker::{Task, Worker, WorkerId};
use crate::fleet::project::{Overrides, Project, Survey, SurveyMode};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;
use crate::store::pack::{self, Packs};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Overview {
    pub repo: PathBuf,
    pub counts: BTreeMap<State, usize>,
    /// The most urgent first.
    pub needs: Vec<Need>,
    /// See [`obstacle`].
    pub obstacle: Option<String>,
    /// Why the items or the packs could not be read.
    #[serde(serialize_with = "message_only")]
    pub error: Option<Error>,
    #[serde(skip)]
    pub items: Vec<ItemSummary>,
    /// `status` lists it among the problems.
    #[serde(skip)]
    pub forge_problem: Option<Error>,
}

fn message_only<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| &error.message).serialize(serializer)
}

/// Something that waits for a person.
#[derive(Debug, Clone, Serialize)]
pub struct Need {
    pub kind: NeedKind,
    /// The id of an item, a pack or a suggestion.
    pub id: String,
    pub title: String,
    pub detail: String,
    /// How an item's last attempt ended, if that left it unfinished.
    #[serde(skip)]
    pub ending: Option<Ending>,
}

/// In order of urgency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NeedKind {
    Pack,
    /// A finished result cannot land.
    Blocked,
    Parked,
    Review,
    Suggestion,
}

impl Overview {
    /// The items that are neither running nor done, the parked ones first.
    pub fn queue(&self) -> Vec<ItemSummary> {
        let queued = |item: &&ItemSummary| !matches!(item.state, State::Running | State::Done);
        let mut queue = Vec::from_iter(self.items.iter().filter(queued).cloned());
        queue.sort_by_key(|item| (item.state != State::Parked, item.state));
        queue
    }

    /// `alive` are workers that were just probed. The lease store is given up on at `deadline`.
    fn read(home: &Home, repo: &Repo, alive: &HashSet<WorkerId>, deadline: Instant) -> Overview {
        let mut overview = Overview { repo: repo.project_dir(), ..Overview::default() };
        let packs = overview.add_packs(home, repo);
        overview.error = overview.add_items(home, repo, alive, deadline).and(packs).err();
        overview.needs.sort_by_key(|need| need.kind);
        overview
    }

    /// Leaves out the packs of other projects, unless they halt the whole repository.
    fn add_packs(&mut self, home: &Home, repo: &Repo) -> Result<()> {
        let author = |id| Ledger::open_read_only(home).ok()?.worker(id).ok()?;
        for pack in Packs::of(repo).readable(pack::State::Waiting)? {
            let author = pack.origin.worker.filter(|_| !pack.origin.halt).and_then(author);
            if author
                .is_some_and(|it| it.repo.git_dir == repo.git_dir && it.repo.subdir != repo.subdir)
            {
                continue;
            }
            let halts = if pack.origin.halt { "it halts the repository: " } else { "" };
            let (id, title) = (pack.id.to_string(), pack.origin.why);
            let detail = format!("{halts}tenure pack show {id}");
            self.needs.push(Need { kind: NeedKind::Pack, id, title, detail, ending: None });
        }
        Ok(())
    }

    fn add_items(
        &mut self,
        home: &Home,
        repo: &Repo,
        alive: &HashSet<WorkerId>,
        deadline: Instant,
    ) -> Result<()> {
        let mut project = Project::open(home, repo.clone(), Overrides::default())?;
        project.leases.store().set_deadline(Some(deadline));
        let survey =
            project.survey_with_probed(&Ledger::open_read_only(home)?, SurveyMode::View, alive)?;
        let postponed = HashMap::new();
        let facts = survey.facts(&postponed);
        let standings = plan::standings(&facts);
        self.counts = plan::tally(&standings);
        self.forge_problem.clone_from(&survey.forge_problem);
        if self.counts.contains_key(&State::Ready) {
            // `status` reports a broken host configuration by itself. It must not hide the items.
            let obstacle = |broker| obstacle(&broker, &project, &survey, &standings);
            self.obstacle = Broker::open_read_only(home).and_then(obstacle).ok().flatten();
        }
        self.needs.extend(unlisted_results(&facts));
        self.needs.extend(item_needs(&facts, &standings));
        self.needs.extend(suggestions(&survey, repo));
        self.items = ItemSummary::all(facts.items, standings);
        for item in
            self.items.iter_mut().filter(|it| matches!(it.state, State::Review | State::Parked))
        {
            item.summary = survey.record(&item.id).and_then(|record| History::of(record).summary);
        }
        Ok(())
    }
}

/// The items of the backlog that wait for a person.
fn item_needs(facts: &Facts<'_>, standings: &[Standing]) -> Vec<Need> {
    let ending = |id: &ItemId| {
        let Some(Lease::Settled(record)) = facts.leases.get(id) else { return None };
        History::of(record).setback.map(|setback| setback.ending)
    };
    let cannot_land = |id| matches!(ending(id), Some(Ending::Blocked | Ending::Undelivered));
    let is_rejected =
        |id| matches!(facts.leases.get(id), Some(Lease::Settled(it)) if History::of(it).rejected);
    let is_in_review = |id| matches!(facts.leases.get(id), Some(Lease::Settled(it)) if it.state == tenure_lease::State::Review);
    let needs = facts.items.iter().zip(standings).filter_map(|(item, standing)| {
        let kind = match (standing.state, standing.next) {
            (State::Review, _) => NeedKind::Review,
            // It is built on a result that is no longer in review.
            (State::Waiting, _) if is_in_review(&item.id) => NeedKind::Review,
            (State::Parked, _) if !is_rejected(&item.id) => NeedKind::Parked,
            (_, Next::Land) if cannot_land(&item.id) => NeedKind::Blocked,
            _ => return None,
        };
        let (id, title) = (item.id.to_string(), item.title.clone());
        Some(Need { kind, id, title, detail: standing.why.clone(), ending: ending(&item.id) })
    });
    needs.collect()
}

/// Results in review whose item was removed or reworded. They still count towards `max_review`.
fn unlisted_results(facts: &Facts<'_>) -> Vec<Need> {
    let listed: HashSet<&ItemId> = facts.items.iter().map(|item| &item.id).collect();
    let mut unlisted = Vec::from_iter(facts.leases.iter().filter(|(id, _)| !listed.contains(id)));
    unlisted.sort_by_key(|(id, _)| *id);
    let needs = unlisted.into_iter().filter_map(|(id, lease)| {
        let Lease::Settled(record) = lease else { return None };
        let in_review = record.state == tenure_lease::State::Review;
        let detail = History::of(record).review.filter(|_| in_review)?.to_string();
        let title = "(no longer in the backlog)".into();
        Some(Need { kind: NeedKind::Review, id: id.to_string(), title, detail, ending: None })
    });
    needs.collect()
}

fn suggestions(survey: &Survey, repo: &Repo) -> Vec<Need> {
    let is_unfinished =
        |id: &&ItemId| survey.record(id).is_some_and(|it| it.state != tenure_lease::State::Done);
    let need = |id: &ItemId| {
        let (title, detail) =
            (survey.open_suggestion(id, &repo.subdir)?.title, format!("tenure show {id}"));
        Some(Need { kind: NeedKind::Suggestion, id: id.to_string(), title, detail, ending: None })
    };
    let mut all = Vec::from_iter(survey.leases.keys().filter(is_unfinished).filter_map(need));
    all.sort_by(|one, other| one.id.cmp(&other.id));
    all
}

/// Why nothing starts although items are ready. `None` if they only wait for a free slot.
pub(super) fn obstacle(
    broker: &Broker,
    project: &Project,
    survey: &Survey,
    standings: &[plan::Standing],
) -> Result<Option<String>> {
    let room = broker.room(&project.repo, &survey.live, project.identities(&survey.config))?;
    let plan = plan::plan(&survey.facts(&HashMap::new()), standings, 0, &room);
    let recent = broker.ledger.latest(Some(&project.repo), 20)?;
    let last = recent.iter().rfind(|worker| worker.serves_backlog());
    let fails = |worker: &&Worker| {
        worker.task == Task::Baseline
            && worker.outcome.as_ref().is_some_and(|it| it.ending == Ending::CheckFailed)
    };
    Ok(match (&plan.reason, last.filter(fails).filter(|_| survey.config.work.check_base)) {
        (_, Some(check)) => {
            Some(format!("the target failed its last check (tenure logs {})", check.id))
        }
        _ if !plan.start.is_empty() => None,
        (plan::Reason::Host(refusal), None)
            if refusal.reason == refusal::Reason::Capacity && !refusal.cooling_down =>
        {
            None
        }
        (plan::Reason::Host(_) | plan::Reason::Review { coming: 0, .. }, None) => {
            Some(plan.reason.to_string())
        }
        (_, None) => None,
    })
}

/// `here`, the projects that `up` remembers, and those in which items were worked.
pub fn projects(home: &Home, here: Option<Repo>) -> Result<Vec<Repo>> {
    let ledger = Ledger::open_read_only(home)?;
    let remembered = crate::fleet::remembered::read(&ledger)?.into_iter().map(|it| it.repo);
    Ok(distinct(here.into_iter().chain(remembered).chain(ledger.projects()?)))
}

/// Each project once, in the order given, without those whose directory no longer exists.
pub(super) fn distinct(repos: impl IntoIterator<Item = Repo>) -> Vec<Repo> {
    let mut seen = HashSet::new();
    let new = |repo: &Repo| {
        repo.project_dir().exists() && seen.insert((repo.git_dir.clone(), repo.subdir.clone()))
    };
    repos.into_iter().filter(new).collect()
}
