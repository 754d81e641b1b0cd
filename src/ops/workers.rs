//! Workers as the views show them.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::sys::Moment;
use crate::domain::activity;
use crate::domain::admission::Pause;
use crate::domain::outcome::Ending;
use crate::domain::worker::{Worker, WorkerId, WorkerState};
use crate::store::ledger::Ledger;

/// A worker's state, outcome and health in one value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Working(WorkerState),
    /// Its agent is over, and this is what becomes of the result.
    Delivering(activity::Activity),
    /// It was asked to stop, and has not yet ended.
    Stopping,
    /// Its process died, and it awaits recovery.
    Died,
    Ended(Ending),
}

impl Condition {
    pub(super) fn of(worker: &Worker) -> Condition {
        match &worker.outcome {
            Some(outcome) if !worker.state.is_live() => Condition::Ended(outcome.ending),
            _ if worker.is_orphaned() => Condition::Died,
            _ if worker.stop.is_some() => Condition::Stopping,
            _ => worker
                .activity
                .clone()
                .map_or(Condition::Working(worker.state), Condition::Delivering),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct WorkerSummary {
    pub id: WorkerId,
    pub state: WorkerState,
    /// `queued`, `checking`, `landing` or `backing_off`, where `state` says less.
    pub activity: Option<&'static str>,
    /// Its place in the merge queue while it waits there, from 1.
    pub position: Option<usize>,
    pub tree: PathBuf,
    pub item: Option<ItemId>,
    pub repo: PathBuf,
    pub pid: Option<u32>,
    pub since: Timestamp,
    pub died: bool,
    pub agent: Option<String>,
    /// Why that one, unless it is simply the default.
    pub agent_reason: Option<String>,
    pub usd: Option<f64>,
    /// For its runs that named no price.
    pub estimated_usd: Option<f64>,
    pub tokens: Option<u64>,
    #[serde(skip)]
    pub condition: Condition,
    /// Its item, or else its kind of task, such as a timer's name.
    #[serde(skip)]
    pub subject: String,
    /// How long it has run, or ran.
    #[serde(skip)]
    pub age: Duration,
    /// Whether it started an agent. If so, a missing price means unknown, and not free.
    #[serde(skip)]
    pub launched: bool,
}

impl WorkerSummary {
    pub(super) fn of(worker: &Worker) -> WorkerSummary {
        let condition = Condition::of(worker);
        let activity = worker.activity.as_ref().filter(|_| worker.state.is_live());
        WorkerSummary {
            id: worker.id,
            state: worker.state,
            activity: activity.map(Into::into),
            position: activity.and_then(activity::Activity::position),
            tree: worker.tree.clone(),
            item: worker.item().cloned(),
            repo: worker.repo.project_dir(),
            pid: worker.process.as_ref().map(|process| process.pid()),
            since: worker.reserved_at,
            died: condition == Condition::Died,
            agent: worker.agent.clone(),
            agent_reason: worker.agent_reason.clone(),
            usd: worker.usd(),
            estimated_usd: worker.estimated_usd(),
            tokens: worker.usage.map(|usage| usage.tokens),
            condition,
            subject: worker.subject().to_owned(),
            age: worker.age(Timestamp::now()),
            launched: worker.progress.runs() > 0,
        }
    }
}

/// The part of a host's status that is cheap enough to read several times a second.
#[derive(Debug, Default)]
pub struct Activity {
    pub pause: Option<Pause>,
    /// Those that await recovery come first.
    pub workers: Vec<WorkerSummary>,
}

pub fn activity(home: &Home) -> Result<Activity> {
    let ledger = Ledger::open_read_only(home)?;
    let mut workers = Vec::from_iter(current(&ledger)?.iter().map(WorkerSummary::of));
    workers.sort_by_key(|worker| !worker.died);
    Ok(Activity { pause: ledger.pause()?, workers })
}

/// The live rows, without reservations that have lapsed.
pub(super) fn current(ledger: &Ledger) -> Result<Vec<Worker>> {
    let (mut workers, now) = (ledger.live()?, Moment::now());
    workers.retain(|worker| worker.lapsed(&now).is_none());
    Ok(workers)
}
