//! An item's life cycle, as pure functions from one lease record to the next.
//!
//! ```text
//! (none) ─▶ Held ─▶ Review ──▶ Done ──backlog says done──▶ Released, next generation
//!            ▲ │ └▶ Landing ─▶ Done
//!            │ ▼
//!           Retry ──out of attempts──▶ Parked ──`tenure retry`──▶ Released
//! ```
//!
//! A rewrite of the target that drops an item's work takes it from Done to Parked.
//!
//! An attempt is counted when it is settled, by its worker or by whoever finds it abandoned.
//! Nobody claims an unsettled lease, so no crash loses the count.

pub mod decision;
mod delivered;
mod format;
mod history;
mod holding;
mod project;
mod retry_policy;
mod settle;
#[cfg(test)]
mod tests;

pub use delivered::{
    ChangedFile, Delivered, Landed, Sample, delivered, dropped, found_in, loss_accepted,
    redelivered,
};
pub use history::{Closed, History, Parent, Published, Review};
pub use holding::{Holding, allows, is_held_by};
use jiff::Timestamp;
pub use project::{in_project, project_of};
pub use retry_policy::RetryPolicy;
pub use settle::{release, settle};
use tenure_lease::{Record, State};

use crate::base::usage;
use crate::domain::feedback::Feedback;
use crate::domain::flag::Flag;
use crate::domain::outcome::{Ending, Outcome, Progress, Saved};
use crate::git::Oid;

/// A new claim that keeps the item's history.
pub fn claim(mut fresh: Record, old: Option<&Record>) -> Record {
    let Some(old) = old else { return fresh };
    (fresh.attempts, fresh.generation) = (old.attempts, old.generation);
    let mut history = History::of(old);
    if history.closed.take().is_some() {
        // What has landed is the work of the generation before.
        (history.landed, history.delivered) = (None, None);
    }
    // A result in review is claimed only to be built again, on parents that have changed.
    let published = history.review.as_ref().and_then(|review| review.published.as_ref());
    if let Some(work) = published.filter(|_| old.state == State::Review).map(Published::work) {
        (history.rework, history.result) = (Some(work.commit.clone()), Some(work));
    }
    history.into_record(&fresh, State::Held, fresh.renewed_at)
}

pub fn titled(held: &Record, title: &str) -> Record {
    History { title: Some(title.to_owned()), ..History::of(held) }.into_record(
        held,
        held.state.clone(),
        held.renewed_at,
    )
}

/// The item stays unfinished although the backlog says done.
pub fn closed_early(held: &Record) -> Record {
    let history = History { closed_early: true, ..History::of(held) };
    history.into_record(held, held.state.clone(), held.renewed_at)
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

/// The same, for a result that includes its branch up to `tip`.
pub fn with_branch(held: &Record, result: &Saved, tip: &Oid, now: Timestamp) -> Record {
    let history = History::of(held);
    let rework = history.rework.as_ref().map(|_| tip.clone());
    History { result: Some(result.clone()), rework, ..history }.into_record(held, State::Held, now)
}

pub fn in_review(held: &Record, launched: bool, review: Review, now: Timestamp) -> Record {
    let History { closed_early, summary, mut feedback, sent_back_for, cut_short, .. } =
        History::of(held);
    feedback.retain(Feedback::outlasts_result);
    let kept = History { closed_early, summary, feedback, sent_back_for, ..History::default() };
    let history = History { review: Some(review), cut_short, ..kept };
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

/// Adds what the attempt that delivered the result has found out, said and used.
pub fn with_progress(record: Record, progress: &Progress) -> Record {
    let mut history = History { flags: progress.flags.clone(), ..History::of(&record) };
    history.spent = usage::sum(history.spent, progress.usage);
    history.opinion = progress
        .opinion
        .clone()
        .filter(|it| record.state == State::Review || !it.findings().is_empty());
    if record.state == State::Review && progress.launched {
        history.summary.clone_from(&progress.summary);
    }
    history.into_record(&record, record.state.clone(), record.renewed_at)
}

/// The agent runs that the item has cost since it was opened or retried.
pub fn paid_runs(record: &Record) -> u32 {
    record.attempts.saturating_add(History::of(record).cut_short)
}

/// What an agent or a check printed may hold secrets, and a shared store may be a public
/// repository. The host's own ledger still has it.
pub fn without_output(record: Record) -> Record {
    let before = History::of(&record);
    let mut history = before.clone();
    history.feedback.iter_mut().filter_map(Feedback::failure_mut).for_each(|it| it.output.clear());
    history.flags.iter_mut().for_each(Flag::drop_output);
    // The last words of an agent that failed are its error output.
    let has_failed = |it: &Outcome| !it.ending.is_agents_choice() && it.ending != Ending::NoChange;
    if history.result.is_none()
        && history.review.is_none()
        && history.setback.as_ref().is_some_and(has_failed)
    {
        history.summary = None;
    }
    if history == before {
        return record;
    }
    history.into_record(&record, record.state.clone(), record.renewed_at)
}

/// The result that waits is on a host that may never return, so the item is worked again. One that
/// was accepted goes back into review instead, or the next agent's work would land in its name.
pub fn without_result(old: &Record, now: Timestamp) -> Record {
    let mut history = History { result: None, ..History::of(old) };
    if history.accepted.is_some() {
        let why = Ending::Undelivered.because("the host that was to land it has gone silent");
        return decision::not_landed(old, why, now);
    }
    history.cut_short += u32::from(old.attempts > 0);
    let mut record = history.into_record(old, State::Retry { not_before: now }, now);
    record.attempts = record.attempts.saturating_sub(1);
    record
}

/// A person stopped the item, so it is not redone unasked.
pub fn parked(old: &Record, why: Outcome, now: Timestamp) -> Record {
    History { setback: Some(why), ..History::of(old) }.into_record(old, State::Parked, now)
}

/// The same, after a person deleted the result's branch or closed its pull request. Further work on
/// that result ends too, or the next survey would park the item again after each `retry`.
pub fn turned_down(old: &Record, why: Outcome, now: Timestamp) -> Record {
    let history = History { result: None, rework: None, accepted: None, ..History::of(old) };
    History { setback: Some(why), ..history }.into_record(old, State::Parked, now)
}

/// New attempts, at once. A result that waits still lands, and the next agent is still told what
/// went wrong.
pub fn retried(old: &Record, now: Timestamp) -> Record {
    let mut history = History { cut_short: 0, rejected: false, ..History::of(old) };
    let is_withdrawn = history.setback.take().is_some_and(|it| it.ending == Ending::Withdrawn);
    // A result that was turned down may still be on its branch, and is not to be taken for the next.
    // One that was revised keeps its generation, by which work that has landed since is found.
    let review = history.review.take_if(|_| history.rework.is_none());
    let is_turned_down = review.is_some_and(|it| is_withdrawn || it.published.is_some());
    let is_new_work = is_turned_down && history.result.is_none();
    (history.landed, history.closed, history.queued_at) = (None, None, None);
    let mut record = history.into_record(old, State::Released, now);
    record.attempts = 0;
    record.generation += u32::from(is_new_work);
    record
}

/// Whether the item has work that Tenure could not commit, and that no agent is run for.
pub fn awaits_commit(record: &Record) -> bool {
    History::of(record).result.is_some_and(|result| result.uncommitted)
}

/// A finished item is worked again. The new generation keeps its first result, on a branch or in
/// the target, from being taken for the second.
pub fn again(old: &Record, now: Timestamp) -> Record {
    let mut record = anew().into_record(old, State::Released, now);
    (record.attempts, record.generation) = (0, old.generation + 1);
    record
}

/// The backlog says done. The generation moves on, so that the trailer of what has landed is not
/// mistaken for the work of a reopened item. What has landed stays tied to its target.
pub fn close(old: &Record, closed: Closed, now: Timestamp) -> Record {
    let before = History::of(old);
    let landed = before.landing(old).cloned();
    let delivered = before.delivered.filter(|_| landed.is_some());
    let history = History { closed: Some(closed), landed, delivered, ..History::default() };
    let mut record = history.into_record(old, State::Released, now);
    record.generation += u32::from(History::of(old).closed.is_none());
    record.attempts = 0;
    record
}

pub fn reopen(closed: &Record, at: Closed, now: Timestamp) -> Record {
    History { reopened: Some(at), ..anew() }.into_record(closed, State::Released, now)
}

/// For new work under an old id, which has cost nothing yet.
fn anew() -> History {
    History { spent: Some(Default::default()), ..History::default() }
}
