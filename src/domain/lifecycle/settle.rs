//! Writing into a lease how an attempt ended that did not finish its item.

use jiff::Timestamp;
use tenure_lease::{Record, State};

use super::{History, RetryPolicy};
use crate::base::usage;
use crate::domain::blame::{Blame, Charge};
use crate::domain::feedback::{AttemptId, Feedback, Message, add_findings};
use crate::domain::outcome::{Ending, Outcome, Progress};
use crate::domain::queue::MOST_FILES;

pub fn settle(
    held: &Record,
    outcome: &Outcome,
    progress: &Progress,
    retry_policy: RetryPolicy,
    now: Timestamp,
) -> Record {
    let mut history = History::of(held);
    history.closed_early |= progress.closed_item;
    history.spent = usage::sum(history.spent, progress.usage);
    if history.accepted.is_some() && !is_taken_up_again(outcome.ending) {
        return super::decision::not_landed(held, outcome.clone(), now);
    }
    if progress.launched {
        history.summary = progress.summary.clone().or(history.summary);
    }
    // The work that is saved has a person's commits on the branch, which must not be taken in twice.
    if let (Some(rework), Some(tip), Some(_)) =
        (&mut history.rework, &progress.branch_in_tree, &progress.saved)
    {
        rework.clone_from(tip);
    }
    // It stands even if the worker died before it could say so.
    let handed_back = progress.handed_back.as_ref().filter(|_| outcome.ending != Ending::Stopped);
    let outcome = handed_back.unwrap_or(outcome);
    let result = progress.result.clone().or(history.result.take());
    let result = result.filter(|_| !outcome.ending.is_agents_choice());
    let blame = Blame::of(outcome.ending, progress);
    let charge = Charge::of(blame, progress, result.is_some());
    let failed = blame == Blame::Result && (progress.launched || result.is_some());
    let interrupted = outcome.ending == Ending::Interrupted;

    // A run that was interrupted before it made anything has nothing to tell the next one.
    if (progress.launched && !(interrupted && progress.saved.is_none())) || failed {
        if let Some(opinion) =
            progress.opinion.as_ref().filter(|_| outcome.ending == Ending::SentBack)
        {
            let open = opinion.findings().iter().filter(|it| !it.refuted);
            add_findings(&mut history.feedback, open.cloned().collect());
        }
        let earlier = history.feedback.extract_if(.., |it| it.failure().is_some()).last();
        let earlier = earlier.filter(|_| !failed).and_then(|earlier| earlier.work);
        // All that the agent left also has what `setup` changed, which the next tree gets anyway.
        let committed = result.clone().filter(|it| !it.uncommitted);
        history.feedback.push(Feedback {
            message: Message::Failure(outcome.clone()),
            attempt: AttemptId::of(&held.holder),
            work: committed.or(progress.saved.clone()).or(result.clone()).or(earlier),
        });
    }
    history.result = result.filter(|_| !failed);
    let earlier = history.opinion.take().filter(|_| !progress.launched);
    history.opinion = progress.opinion.clone().or(earlier).filter(|_| history.result.is_some());
    let keeps_place = history.result.is_some() || outcome.ending == Ending::Conflict;
    history.queued_at = progress.queued_at.or(history.queued_at).filter(|_| keeps_place);
    history.conflicts.retain(|path| !progress.conflicts.contains(path));
    history.conflicts.splice(..0, progress.conflicts.iter().cloned());
    history.conflicts.truncate(MOST_FILES);
    history.setback = Some(outcome.clone().with_output(String::new()));
    history.cut_short += u32::from(charge == Charge::CutShort);
    // After an interruption, a cooldown or a person sets the pace.
    let backs_off = failed || (charge == Charge::CutShort && !interrupted);
    let needs_agent = failed || charge == Charge::CutShort;

    let mut record = history.into_record(held, State::Retry { not_before: now }, now);
    record.attempts += u32::from(charge == Charge::Attempt);
    let needs_person = matches!(outcome.ending, Ending::Stopped | Ending::Capped)
        || outcome.ending.is_agents_choice();
    if needs_person || (needs_agent && retry_policy.is_spent_by(&record)) {
        record.state = State::Parked;
    } else if backs_off {
        let backoff = retry_policy.backoff_after(super::paid_runs(&record));
        record.state =
            State::Retry { not_before: now.checked_add(backoff).unwrap_or(Timestamp::MAX) };
    }
    record
}

/// Whether only the worker was lost, so that another simply goes on.
fn is_taken_up_again(ending: Ending) -> bool {
    use Ending::{Displaced, Interrupted, Killed, Lapsed, Revoked};
    matches!(ending, Killed | Interrupted | Displaced | Revoked | Lapsed)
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
