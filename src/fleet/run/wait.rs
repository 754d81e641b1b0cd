//! Decides whether a run that can start nothing now should wait or end.

use std::time::Duration;

use crate::domain::plan::Reason;
use crate::domain::refusal::{self, Refusal};
use crate::domain::worker::WorkerState;

// No event announces that memory or disk has become free, or that another dispatcher's worker has
// registered, so the run polls for those.
const FAST_POLL: Duration = Duration::from_millis(100);
const SLOW_POLL: Duration = Duration::from_secs(2);

pub struct Facts<'a> {
    /// Why the last cycle started no more workers.
    pub reason: &'a Reason,
    /// The reason is the broker's answer, and not the plan's forecast.
    pub refused: bool,
    /// The cycle's plan had something to start.
    pub started: bool,
    /// Something will be tried again without a person's help.
    pub pending: bool,
    /// The run has no worker of its own.
    pub idle: bool,
    /// The states of the workers on this repository's items, whoever started them.
    pub workers: Vec<WorkerState>,
}

pub struct Decision<'a> {
    /// The run should go on even if it has no worker of its own.
    pub waits: bool,
    /// When to look again, for a change that no event will announce.
    pub poll: Option<Duration>,
    /// The refusal that the run is waiting out, if a person should hear of it.
    pub report: Option<&'a Refusal>,
}

pub fn decide<'a>(facts: &Facts<'a>) -> Decision<'a> {
    let Facts { reason, refused, started, pending, idle, ref workers } = *facts;
    let (waits, poll) = match reason {
        Reason::Host(full) if full.reason == refusal::Reason::Capacity => {
            let report = (full.retry_at.is_some() || refused || !started).then_some(full);
            let poll = (refused || full.retry_at.is_none()).then_some(SLOW_POLL);
            return Decision { waits: true, poll, report };
        }
        Reason::Host(refusal) => (refusal.is_held_by_others, SLOW_POLL),
        Reason::Review { .. } => (pending, SLOW_POLL),
        Reason::Role { max, .. } => (pending || (*max > 0 && !workers.is_empty()), SLOW_POLL),
        Reason::Urgent { .. } | Reason::Queue(_) | Reason::SameFile { .. } => {
            (pending || !workers.is_empty(), SLOW_POLL)
        }
        // Another dispatcher may still die between its reservation and its send, which frees the item.
        Reason::NothingReady(_) | Reason::LeftOut => {
            (pending || workers.contains(&WorkerState::Reserved), FAST_POLL)
        }
        Reason::Jobs(_) => (pending || workers.contains(&WorkerState::Reserved), SLOW_POLL),
    };
    Decision { waits, poll: (idle && waits && !pending).then_some(poll), report: None }
}
