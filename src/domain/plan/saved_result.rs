//! Decides what happens to a result that waits to be landed, when this repository lacks its commit.

use jiff::Timestamp;
use tenure_lease::{Holder, Record, State};

use crate::domain::lifecycle::{self, History, Review};
use crate::git::Oid;

/// The commit of a result that the next worker would land without running an agent.
pub fn waiting_result<'a>(record: &Record, history: &'a History) -> Option<&'a Oid> {
    let waits = matches!(record.state, State::Retry { .. } | State::Released);
    history.result.as_ref().filter(|_| waits).map(|result| &result.commit)
}

/// The same, or else that of the work which a person wants continued, if that is on no remote.
pub fn needed_commit<'a>(record: &Record, history: &'a History) -> Option<&'a Oid> {
    let is_pushed = |it: &Review| it.published.is_some() && it.target.remote.is_some();
    let is_local =
        record.state == State::Released && !history.review.as_ref().is_some_and(is_pushed);
    let last = history.feedback.last().filter(|it| is_local && it.failure().is_none());
    waiting_result(record, history).or(last.and_then(|it| Some(&it.work.as_ref()?.commit)))
}

/// Describes who keeps the item of a settled record, if its [`waiting_result`] is on another host
/// only. Paying for the item again is the last resort, so that host has one TTL to land it.
pub fn kept_for_result(
    settled: &Record,
    ledger_id: &str,
    ttl_over: bool,
    lacks_result: bool,
) -> Option<String> {
    match &settled.holder {
        Holder::Attempt { host, ledger, .. }
            if ledger != ledger_id && lacks_result && !ttl_over =>
        {
            Some(format!("another Tenure on {host}, which has a result to land"))
        }
        _ => None,
    }
}

/// The first step of a start that the plan asks for.
#[derive(Debug, PartialEq)]
pub enum FirstStep {
    /// Reserve and claim the item. Landing a saved result is no new attempt.
    Claim { attempt: u32 },
    /// The result cannot be landed from here. Write this record, which drops it, and plan again.
    DropResult(Box<Record>),
}

/// `old` is the item's settled record, and `lacks_result` says that it names a result whose commit
/// this repository does not have.
pub fn first_step(
    old: Option<&Record>,
    launches: bool,
    lacks_result: bool,
    now: Timestamp,
) -> FirstStep {
    match old {
        Some(old) if lacks_result => {
            FirstStep::DropResult(lifecycle::without_result(old, now).into())
        }
        Some(_) | None => {
            FirstStep::Claim { attempt: old.map_or(0, |old| old.attempts) + u32::from(launches) }
        }
    }
}
