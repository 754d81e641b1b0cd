//! What a person's decision, or feedback on a pull request, makes of an item's record.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Holder, ItemId, Record, State};

use super::{History, Review, in_project};
use crate::domain::feedback::{Feedback, Message, add_findings};
use crate::domain::finding::Finding;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::suggestion::Suggestion;
use crate::git::Oid;

/// The result in review is to land as it is at `commit`, whatever its flags.
pub fn accepted(old: &Record, commit: Oid, now: Timestamp) -> Record {
    let history = reworked(History::of(old));
    let result = history.review.as_ref().and_then(Review::work);
    History { accepted: Some(commit), result, ..history }.into_record(old, State::Released, now)
}

/// An accepted result goes back into review, as it was.
pub fn not_landed(old: &Record, why: Outcome, now: Timestamp) -> Record {
    let setback = Some(why.with_output(String::new()));
    let history = History { accepted: None, result: None, rework: None, ..History::of(old) };
    History { setback, ..history }.into_record(old, State::Review, now)
}

/// The next agent goes on from the work, and is told this. The item has all its attempts again.
pub fn revised(old: &Record, message: Message, now: Timestamp) -> Record {
    let mut record = sent_back(old, vec![message], Vec::new(), now);
    let history = History { cut_short: 0, ..History::of(&record) };
    record.attempts = 0;
    history.into_record(&record, State::Released, now)
}

/// The same, within the attempts that are left. `causes` name what must not send it back again.
pub fn sent_back(
    old: &Record,
    messages: Vec<Message>,
    causes: Vec<String>,
    now: Timestamp,
) -> Record {
    let mut history = History { accepted: None, ..History::of(old) };
    let is_unchanged = history.rework.is_none();
    let in_review = history.review.as_ref().and_then(Review::work).filter(|_| is_unchanged);
    // A question is told with its answer. The agent's session is found by that attempt.
    let is_handed_back =
        |it: &mut Feedback| it.failure().is_some_and(|it| it.ending == Ending::Asked);
    let is_answer = messages.iter().any(|it| matches!(it, Message::Answer { .. }));
    let question = history.feedback.extract_if(.., |it| is_answer && is_handed_back(it)).last();
    let (attempt, asked_with) = question.map(|it| (it.attempt, it.work)).unwrap_or_default();
    let work = history.result.take().or(asked_with).or(in_review);
    // The findings that held the result are part of what is to be fixed.
    let findings = history.opinion.iter().flat_map(|it| it.findings()).filter(|it| it.confirmed);
    let findings = Vec::from_iter(findings.cloned());
    add_findings(&mut history.feedback, findings);
    let told = |message| Feedback { message, attempt: attempt.clone(), work: work.clone() };
    history.feedback.extend(messages.into_iter().map(told));
    history.sent_back_for.extend(causes);
    History { rejected: false, flags: Vec::new(), opinion: None, ..reworked(history) }.into_record(
        old,
        State::Released,
        now,
    )
}

/// The item is parked, and no longer waits for anyone. A `retry` starts afresh, and is told the reason.
pub fn rejected(old: &Record, by: &str, text: &str, now: Timestamp) -> Record {
    let history = History { result: None, rework: None, accepted: None, ..History::of(old) };
    let mut history = History { rejected: true, ..history };
    history.feedback.retain(|it| !matches!(it.message, Message::Finding(_)));
    history.feedback.iter_mut().for_each(|feedback| feedback.work = None);
    let mut cause = format!("{by} turned it down");
    if !text.is_empty() {
        cause += &format!(": {text}");
        let message = Message::Comment { by: by.into(), text: text.into() };
        history.feedback.push(Feedback { message, attempt: None, work: None });
    }
    let setback = Some(Ending::Withdrawn.because(cause));
    History { setback, ..history }.into_record(old, State::Parked, now)
}

/// What is on its branch is about to be replaced.
fn reworked(history: History) -> History {
    let published = history.review.as_ref().and_then(|review| review.published.as_ref());
    let rework = history.rework.clone().or(published.map(|it| it.commit.clone()));
    History { rework, setback: None, ..history }
}

/// The record of a suggestion of the project in `subdir`.
pub fn suggested(id: ItemId, suggestion: Suggestion, subdir: &Path, now: Timestamp) -> Record {
    unheld(id, History { suggestion: Some(suggestion), ..History::default() }, subdir, now)
}

/// The first record of an item that is to fix this fault.
pub fn to_fix(id: ItemId, finding: Finding, subdir: &Path, now: Timestamp) -> Record {
    let feedback = vec![Feedback { message: Message::Finding(finding), attempt: None, work: None }];
    unheld(id, History { feedback, ..History::default() }, subdir, now)
}

fn unheld(id: ItemId, history: History, subdir: &Path, now: Timestamp) -> Record {
    let record = Record::new(id, "", Holder::Detached, Duration::ZERO);
    in_project(history.into_record(&record, State::Released, now), subdir)
}
