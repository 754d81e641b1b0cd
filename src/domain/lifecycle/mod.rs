//! An item's life cycle, as pure functions from one lease record to the next.
//!
//! ```text
//! (none) ─▶ Held ─▶ Review ──▶ Done ──backlog says done──▶ Released, next generation
//!            ▲ │ └▶ Landing ─▶ Done
//!            │ ▼
//!           Retry ──out of attempts──▶ Parked ──`tenure retry`──▶ Released
//! ```
//!
//! An attempt is counted when it is settled, by its worker or by whoever finds it abandoned.
//! Nobody claims an unsettled lease, so no crash loses the count.

mod format;
mod history;
mod holding;
mod project;
mod retry_policy;
#[cfg(test)]
mod tests;

pub use history::{Closed, History, Published, Review};
pub use holding::{Holding, is_held_by};
use jiff::Timestamp;
pub use project::{in_project, project_of};
pub use retry_policy::RetryPolicy;
use tenure_lease::{Record, State};

use crate::domain::feedback::{AttemptId, Feedback, Message};
use crate::domain::outcome::{Ending, Outcome, Progress, Saved};
use crate::git::Oid;

/// A new claim that keeps the item's history.
pub fn claim(mut fresh: Record, old: Option<&Record>) -> Record {
    let Some(old) = old else { return fresh };
    (fresh.attempts, fresh.generation) = (old.attempts, old.generation);
    let history = History { closed: None, ..History::of(old) };
    history.into_record(&fresh, State::Held, fresh.renewed_at)
}

pub fn titled(held: &Record, title: &str) -> Record {
    History { title: Some(title.to_owned()), ..History::of(held) }.into_record(
        held,
        held.state.clone(),
        held.renewed_at,
    )
}

/// Records the result that is about to land. If the worker dies, the next one lands it with no agent.
pub fn landing(
    held: &Record,
    result: &Saved,
    base: &Oid,
    candidate: &Oid,
    now: Timestamp,
) -> Record {
    let state = State::Landing { base: base.to_string(), candidate: candidate.to_string() };
    History { result: Some(result.clone()), ..History::of(held) }.into_record(held, state, now)
}

/// Records the result and stays held. If the worker dies, the next one delivers it with no agent.
pub fn with_result(held: &Record, result: &Saved, now: Timestamp) -> Record {
    History { result: Some(result.clone()), ..History::of(held) }.into_record(
        held,
        State::Held,
        now,
    )
}

pub fn in_review(held: &Record, launched: bool, review: Review, now: Timestamp) -> Record {
    let history = History { review: Some(review), ..History::default() };
    let mut record = history.into_record(held, State::Review, now);
    record.attempts += u32::from(launched);
    record
}

/// Only after `commit` was seen in the target.
pub fn done(old: &Record, launched: bool, commit: Oid, now: Timestamp) -> Record {
    let history = History { landed: Some(commit), ..History::default() };
    let mut record = history.into_record(old, State::Done, now);
    record.attempts += u32::from(launched);
    record
}

/// Ends an attempt that did not finish its item.
pub fn settle(
    held: &Record,
    outcome: &Outcome,
    progress: &Progress,
    retry_policy: RetryPolicy,
    now: Timestamp,
) -> Record {
    let mut history = History::of(held);
    let result = progress.result.clone().or(history.result.take());
    // Whether the launch counts, and whether a result, if there is one, is still worth landing.
    let (counts, stands) = match outcome.ending {
        Ending::NoChange
        | Ending::AgentFailed
        | Ending::TimedOut
        | Ending::CheckFailed
        | Ending::Conflict => (true, false),
        Ending::CommitFailed => (true, progress.awaits_commit()),
        Ending::Review
        | Ending::Landed
        | Ending::Finished
        | Ending::Killed
        | Ending::Error
        | Ending::Blocked
        | Ending::Undelivered
        | Ending::Stopped
        | Ending::Displaced => (true, true),
        Ending::NotStarted | Ending::Revoked | Ending::Lapsed => (false, true),
        Ending::Interrupted => (result.is_some(), true),
        // It may come back, as when the user was on another branch for a while.
        Ending::Withdrawn => (true, true),
    };
    let spent = progress.launched && counts;
    let failed = (spent || result.is_some()) && counts && !(stands && result.is_some());
    // A run that was cut short before it made anything has nothing to tell the next one.
    let idle = outcome.ending == Ending::Interrupted && progress.saved.is_none();
    if (progress.launched && !idle) || failed {
        let earlier = history.feedback.extract_if(.., |it| it.failure().is_some()).last();
        let earlier = earlier.filter(|_| !counts).and_then(|earlier| earlier.work);
        history.feedback.push(Feedback {
            message: Message::Failure(outcome.clone()),
            attempt: AttemptId::of(&held.holder),
            work: progress.saved.clone().or(result.clone()).or(earlier),
        });
    }
    history.result = result.filter(|_| stands);
    history.setback = Some(outcome.clone().with_output(String::new()));

    let mut record = history.into_record(held, State::Retry { not_before: now }, now);
    record.attempts += u32::from(spent);
    if outcome.ending == Ending::Stopped || (failed && retry_policy.is_spent_by(&record)) {
        record.state = State::Parked;
    } else if failed {
        let backoff = retry_policy.backoff_after(record.attempts);
        record.state =
            State::Retry { not_before: now.checked_add(backoff).unwrap_or(Timestamp::MAX) };
    }
    record
}

/// What a worker writes last. Nothing if it has finished the item, or knows that it lost the lease.
pub fn release(
    last: &Record,
    outcome: &Outcome,
    progress: &Progress,
    retry_policy: RetryPolicy,
    now: Timestamp,
) -> Option<Record> {
    let holds = last.state.is_held() && outcome.ending != Ending::Displaced;
    holds.then(|| settle(last, outcome, progress, retry_policy, now))
}

/// What an agent or a check printed may hold secrets, and a shared store may be a public
/// repository. The host's own ledger still has it.
pub fn without_output(record: Record) -> Record {
    let mut history = History::of(&record);
    match history
        .feedback
        .iter_mut()
        .find_map(Feedback::failure_mut)
        .filter(|it| !it.output.is_empty())
    {
        Some(failure) => failure.output.clear(),
        None => return record,
    }
    history.into_record(&record, record.state.clone(), record.renewed_at)
}

/// The result that waits is on a host that may never return, so the item is worked again.
pub fn without_result(old: &Record, now: Timestamp) -> Record {
    let history = History { result: None, ..History::of(old) };
    let mut record = history.into_record(old, State::Retry { not_before: now }, now);
    record.attempts = record.attempts.saturating_sub(1);
    record
}

/// A person stopped the item or turned its result down, so it is not redone unasked.
pub fn parked(old: &Record, why: Outcome, now: Timestamp) -> Record {
    History { setback: Some(why), ..History::of(old) }.into_record(old, State::Parked, now)
}

/// New attempts, at once. A result that waits still lands, and the next agent is still told what
/// went wrong.
pub fn retried(old: &Record, now: Timestamp) -> Record {
    let History { feedback, result, .. } = History::of(old);
    let history = History { feedback, result, ..History::default() };
    let mut record = history.into_record(old, State::Released, now);
    record.attempts = 0;
    // A result that was turned down may still be on its branch, and is not to be taken for the next.
    record.generation += u32::from(History::of(old).review.is_some());
    record
}

/// Whether the item has work that Tenure could not commit, and that no agent is run for.
pub fn awaits_commit(record: &Record) -> bool {
    History::of(record).result.is_some_and(|result| result.uncommitted)
}

/// A finished item is worked again. The new generation keeps its first result, on a branch or in
/// the target, from being taken for the second.
pub fn again(old: &Record, now: Timestamp) -> Record {
    let mut record = History::default().into_record(old, State::Released, now);
    (record.attempts, record.generation) = (0, old.generation + 1);
    record
}

/// The backlog says done. Only the generation is kept, so that the trailer of what has landed is
/// not mistaken for the work of a reopened item.
pub fn close(old: &Record, closed: Closed, now: Timestamp) -> Record {
    let history = History { closed: Some(closed), ..History::default() };
    let mut record = history.into_record(old, State::Released, now);
    record.generation += u32::from(History::of(old).closed.is_none());
    record.attempts = 0;
    record
}

pub fn reopen(closed: &Record, at: Closed, now: Timestamp) -> Record {
    History { reopened: Some(at), ..History::default() }.into_record(closed, State::Released, now)
}
