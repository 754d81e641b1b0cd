//! Whether a run that can start nothing now has a reason to stay, as a pure function.

use std::time::Duration;

use crate::domain::plan::Reason;
use crate::domain::refusal;
use crate::domain::worker::WorkerState;

/// Nothing announces that memory or disk has become free, or that a rival's worker has registered.
const LOOK_SOON: Duration = Duration::from_millis(100);
const LOOK_LATER: Duration = Duration::from_secs(2);

pub struct Facts<'a> {
    /// Why the last cycle started no more.
    pub reason: &'a Reason,
    /// That was the broker's answer, and not the plan's forecast.
    pub refused: bool,
    /// Its plan had something to start.
    pub started: bool,
    /// Something will be tried again without a person's help.
    pub pending: bool,
    /// The run has no worker of its own.
    pub idle: bool,
    /// Of the workers at this repository's items, whoever started them.
    pub workers: Vec<WorkerState>,
}

pub struct Stay {
    pub stays: bool,
    /// When to look again, for a change that no event will announce.
    pub within: Option<Duration>,
    pub says: Option<String>,
}

impl Stay {
    pub fn of(facts: &Facts<'_>) -> Stay {
        let Facts { reason, refused, started, pending, idle, ref workers } = *facts;
        let (stays, look) = match reason {
            Reason::Host(full) if full.reason == refusal::Reason::Capacity => {
                let waiting = format!("waiting: {}", full.message);
                let says = match full.retry_at {
                    Some(_) => Some(format!("{waiting}\nhint: {}", full.hint)),
                    None => (refused || !started).then_some(waiting),
                };
                let within = (refused || full.retry_at.is_none()).then_some(LOOK_LATER);
                return Stay { stays: true, within, says };
            }
            Reason::Host(_) => (false, LOOK_LATER),
            Reason::Review { .. } => (pending, LOOK_LATER),
            Reason::Role { max, .. } => (pending || (*max > 0 && !workers.is_empty()), LOOK_LATER),
            Reason::Urgent { .. } => (pending || !workers.is_empty(), LOOK_LATER),
            // A rival may yet die between its reservation and its send.
            Reason::NothingReady(_) => {
                (pending || workers.contains(&WorkerState::Reserved), LOOK_SOON)
            }
            Reason::Jobs(_) => (pending || workers.contains(&WorkerState::Reserved), LOOK_LATER),
        };
        Stay { stays, within: (idle && stays && !pending).then_some(look), says: None }
    }
}
