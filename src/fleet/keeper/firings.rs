//! What the ledger records of a timer's firings, and when that makes the timer due.
//!
//! A firing is recorded in the transaction that reserves for it, with that reservation's id. If
//! the reservation ends with no agent launched, the firing did not happen and is still due.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::schedule::{self, Time};
use crate::base::error::{Error, Result};
use crate::domain::config::{Schedule, Timer};
use crate::domain::outcome::Ending;
use crate::domain::worker::{Worker, WorkerId};
use crate::store::ledger::Ledger;

/// Stored in the ledger under [`key`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Firings {
    /// A cron expression counts from when it was first seen, so an edit fires nothing by itself.
    pub pattern: Option<String>,
    /// The last firing that is known to have happened.
    pub last: Option<Time>,
    /// The newest firing, whose row says whether it happened.
    pub newest: Option<(Time, WorkerId)>,
}

/// A timer's current state.
pub struct TimerStatus {
    /// The time until the next firing, or zero if one is due.
    pub wait: Duration,
    pub running: bool,
    /// The newest firing's reservation ended without its agent doing the job.
    pub(super) misfired: bool,
    /// The stored record, in which the newest firing has become `last` if it happened and has ended.
    pub(super) record: Firings,
    /// The record has a new starting point, which has to be stored.
    pub(super) restarted: bool,
    /// The newest firing failed.
    pub(super) problem: Option<Error>,
}

pub(super) fn key(timer: &Timer) -> String {
    format!("timer/{}", timer.name)
}

/// An agent that was prevented by a usage limit, a login or an outage has not done the job. Its
/// worker ends as interrupted although nobody asked it to stop.
fn happened(row: &Worker) -> bool {
    let ended = |ending| row.outcome.as_ref().is_some_and(|outcome| outcome.ending == ending);
    let prevented = ended(Ending::Interrupted)
        && row.stop.as_ref().is_none_or(|stop| stop.ending == Ending::TimedOut);
    (row.progress.runs() > 0 && !prevented) || ended(Ending::Stopped)
}

fn failure(row: &Worker) -> Option<Error> {
    let meant = [Ending::Finished, Ending::Stopped, Ending::Interrupted];
    let outcome = row.outcome.as_ref().filter(|outcome| !meant.contains(&outcome.ending))?;
    Some(
        Error::failed(format!("its last run failed ({outcome})"))
            .hint(format!("see `tenure logs {}`", row.id)),
    )
}

pub fn timer_status(ledger: &Ledger, timer: &Timer, now: &Time) -> Result<TimerStatus> {
    let mut record: Firings = ledger.fact(&key(timer))?.unwrap_or_default();
    let (mut running, mut misfired, mut problem) = (false, false, None);
    if let Some((time, id)) = record.newest.clone() {
        match ledger.worker(id)? {
            Some(row) if row.state.is_live() => running = true,
            Some(row) if !happened(&row) => misfired = true,
            row => {
                (record.last, record.newest, problem) =
                    (Some(time), None, row.as_ref().and_then(failure))
            }
        }
    }
    let pattern = match &timer.schedule {
        Schedule::Cron(cron, _) => Some(cron.as_str().to_owned()),
        Schedule::Every(_) => None,
    };
    let far_ahead = record.last.as_ref().is_some_and(|last| last.is_far_ahead_of(now));
    let restarted = far_ahead || record.pattern != pattern;
    if far_ahead || (restarted && pattern.is_some()) {
        record.last = Some(now.clone());
    }
    record.pattern = pattern;
    let last = record.newest.as_ref().filter(|_| running).map(|(time, _)| time);
    let wait = last.or(record.last.as_ref()).map(|last| schedule::wait(&timer.schedule, last, now));
    Ok(TimerStatus {
        wait: wait.unwrap_or_default(),
        running,
        misfired,
        record,
        restarted,
        problem,
    })
}
