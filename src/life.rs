//! An item's life, as pure functions from one lease record to the next.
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

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::{Record, State};

use crate::config::WorkConfig;
use crate::git::Oid;
use crate::outcome::{Ending, Outcome, Progress, Saved};

/// Doubling stops here, unless `backoff` itself is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(15 * 60);

/// What Tenure keeps in a lease record's `detail`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// What the item was called when it was last worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Why the item is not finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Outcome>,
    /// The last attempt that an agent made and that came to nothing. The next one is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Previous>,
    /// A result that has yet to be landed. While there is one, no agent runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Saved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<Oid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<Closed>,
    /// Where it was opened again. A checkout behind that point still says done, and closes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reopened: Option<Closed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Previous {
    pub outcome: Outcome,
    pub saved: Option<Saved>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub target: crate::land::Target,
    pub published: Option<Published>,
    pub packs: Vec<crate::pack::PackId>,
    /// The result, if it became one of the packs.
    pub packed: Option<Saved>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub branch: String,
    pub commit: Oid,
    pub base: Oid,
    /// The address of its pull request.
    pub pull: Option<String>,
    /// Git's patch id, by which a clone that never had the commit finds it in a squash.
    pub patch: Option<String>,
}

/// Where a person has to look.
impl std::fmt::Display for Review {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let published = self.published.iter().map(|p| p.pull.as_ref().unwrap_or(&p.branch).clone());
        let places: Vec<String> =
            published.chain(self.packs.iter().map(|id| format!("pack {id}"))).collect();
        f.write_str(&places.join(", "))
    }
}

/// Where the backlog said done. A checkout that is behind that point still shows the item as
/// open, and must not be taken for one in which it was reopened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Closed {
    /// Unset if git does not track the backlog.
    pub head: Option<Oid>,
    /// The one tree that knows, while the edit is not committed.
    pub only_in: Option<String>,
    /// The author's time and the subject of `head`, by which it is known after a rebase.
    pub authored: Option<String>,
}

impl History {
    /// Empty for a record that another program wrote.
    pub fn of(record: &Record) -> History {
        History::deserialize(&record.detail).unwrap_or_default()
    }

    fn into_record(mut self, old: &Record, state: State, now: Timestamp) -> Record {
        let History { title, reopened, .. } = History::of(old);
        self.title = self.title.or(title);
        self.reopened = self.reopened.or(reopened).filter(|_| self.closed.is_none());
        let mut record = old.clone();
        record.detail = serde_json::to_value(self).unwrap_or_default();
        record.state = state;
        record.renewed_at = now;
        record
    }
}

/// How often an item may fail, and how long it rests after each failure.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Patience {
    pub attempts: usize,
    pub backoff: Duration,
}

impl Patience {
    pub fn of(work: &WorkConfig) -> Patience {
        Patience { attempts: work.attempts, backoff: work.backoff }
    }

    pub fn rest_after(self, failures: u32) -> Duration {
        let doubled = self.backoff.saturating_mul(1 << failures.saturating_sub(1).min(20));
        doubled.min(LONGEST_BACKOFF.max(self.backoff))
    }

    pub fn is_spent_by(self, record: &Record) -> bool {
        record.attempts as usize >= self.attempts
    }
}

/// A fresh claim that carries on the item's life.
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

/// Says what is about to land, so that whoever finds this abandoned lands it and runs no agent.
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

/// Still held, and whoever finds it abandoned runs no agent.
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
    patience: Patience,
    now: Timestamp,
) -> Record {
    let mut history = History::of(held);
    let result = progress.result.clone().or(history.result.take());
    // Whether the launch counts, and whether a result, if there is one, is still worth landing.
    let (counts, stands) = match outcome.ending {
        Ending::NoChange
        | Ending::AgentFailed
        | Ending::TimedOut
        | Ending::CommitFailed
        | Ending::CheckFailed
        | Ending::Conflict => (true, false),
        Ending::Review
        | Ending::Landed
        | Ending::Finished
        | Ending::Killed
        | Ending::Error
        | Ending::Blocked
        | Ending::Undelivered
        | Ending::Stopped
        | Ending::Displaced => (true, true),
        Ending::NotStarted | Ending::Revoked => (false, true),
        Ending::Interrupted => (result.is_some(), true),
        // It may come back, as when the user was on another branch for a while.
        Ending::Withdrawn => (true, true),
    };
    let spent = progress.launched && counts;
    let failed = (spent || result.is_some()) && counts && !(stands && result.is_some());
    // A run that was cut short before it made anything has nothing to tell the next one.
    let idle = outcome.ending == Ending::Interrupted && progress.saved.is_none();
    if (progress.launched && !idle) || failed {
        let earlier = history.previous.take().filter(|_| !counts).and_then(|past| past.saved);
        let saved = progress.saved.clone().or(result.clone()).or(earlier);
        history.previous = Some(Previous { outcome: outcome.clone(), saved });
    }
    history.result = result.filter(|_| stands);
    history.setback = Some(outcome.clone().with_output(String::new()));

    let mut record = history.into_record(held, State::Retry { not_before: now }, now);
    record.attempts += u32::from(spent);
    if outcome.ending == Ending::Stopped || (failed && patience.is_spent_by(&record)) {
        record.state = State::Parked;
    } else if failed {
        let rest = patience.rest_after(record.attempts);
        record.state = State::Retry { not_before: now.checked_add(rest).unwrap_or(Timestamp::MAX) };
    }
    record
}

/// What an agent or a check printed may hold secrets, and a shared store may be a public
/// repository. The host's own ledger still has it.
pub fn without_output(record: Record) -> Record {
    let mut history = History::of(&record);
    match history.previous.as_mut().filter(|previous| !previous.outcome.output.is_empty()) {
        Some(previous) => previous.outcome.output.clear(),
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
    let History { previous, result, .. } = History::of(old);
    let history = History { previous, result, ..History::default() };
    let mut record = history.into_record(old, State::Released, now);
    record.attempts = 0;
    // A result that was turned down may still be on its branch, and is not to be taken for the next.
    record.generation += u32::from(History::of(old).review.is_some());
    record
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

#[cfg(test)]
mod tests {
    use tenure_lease::Holder;

    use super::*;

    const PATIENCE: Patience = Patience { attempts: 3, backoff: Duration::from_secs(10) };
    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn held(old: Option<&Record>) -> Record {
        claim(Record::new("A".parse().unwrap(), "r", Holder::Detached, Duration::ZERO), old)
    }

    fn after(old: Option<&Record>, ending: Ending, launched: bool, result: bool) -> Record {
        let saved = Saved { name: "refs/x".into(), commit: Oid::new("c"), base: Oid::new("b") };
        let progress = Progress { launched, saved: None, result: result.then_some(saved) };
        settle(&held(old), &ending.because("test"), &progress, PATIENCE, NOW)
    }

    fn retry_in(seconds: i64) -> State {
        State::Retry { not_before: Timestamp::from_second(seconds).unwrap() }
    }

    #[test]
    fn failures_back_off_by_doubling_and_park_at_the_limit() {
        let first = after(None, Ending::NoChange, true, false);
        let second = after(Some(&first), Ending::Killed, true, false);
        let third = after(Some(&second), Ending::CheckFailed, true, true);
        assert_eq!([first.state, second.state], [retry_in(10), retry_in(20)]);
        assert_eq!((third.attempts, History::of(&third).result), (3, None));
        assert_eq!(third.state, State::Parked);
    }

    #[test]
    fn what_is_not_the_items_fault_uses_no_attempt() {
        for (ending, launched) in
            [(Ending::Revoked, false), (Ending::Killed, false), (Ending::Interrupted, true)]
        {
            let record = after(None, ending, launched, false);
            assert_eq!((record.attempts, record.state), (0, retry_in(0)), "{ending:?}");
        }
    }

    #[test]
    fn a_result_outlives_its_worker_even_on_the_last_attempt() {
        let first = after(None, Ending::NoChange, true, false);
        let second = after(Some(&first), Ending::NoChange, true, false);
        let killed = after(Some(&second), Ending::Killed, true, true);
        let refused = after(Some(&killed), Ending::Undelivered, false, false);
        assert!(History::of(&refused).result.is_some());
        assert_eq!((refused.attempts, &refused.state), (3, &retry_in(0)));
        assert_eq!(after(Some(&refused), Ending::Conflict, false, false).state, State::Parked);
    }

    #[test]
    fn closing_twice_advances_the_generation_once() {
        let closed = close(&done(&held(None), true, Oid::new("c"), NOW), Closed::default(), NOW);
        let reopened = held(Some(&close(&closed, Closed::default(), NOW)));
        assert_eq!((reopened.generation, reopened.attempts), (2, 0));
        assert_eq!(History::of(&reopened), History::default());
    }
}
