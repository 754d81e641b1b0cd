//! What an agent says to a person: a question, a reason for declining, a suggestion or a verdict.

use crate::base::error::{Error, Result};
use crate::domain::feedback::Message;
use crate::domain::finding::Verdict;
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::purpose::Purpose;
use crate::domain::suggestion::Suggestion;
use crate::domain::text;
use crate::domain::worker::{Task, Worker};
use crate::store::ledger::Ledger;
use crate::work::suggestions::{Suggested, Suggestions};

/// For one item. A question uses no attempt, so this is what limits the runs.
const MOST_QUESTIONS: usize = 5;
/// For one worker on an item, and for one that is there to suggest.
const MOST_SUGGESTIONS: [usize; 2] = [10, 50];

pub fn ask(ledger: &Ledger, row: &Worker, question: &str) -> Result<()> {
    let mut question = text::message(question, "the question")?;
    let history = row.claim.as_deref().map(History::of).unwrap_or_default();
    let answers = Vec::from_iter(history.feedback.iter().filter_map(|it| match &it.message {
        Message::Answer { question, text, .. } => Some((question, text)),
        _ => None,
    }));
    let repeats =
        |asked: &str| asked.split("\n\n").chain([asked]).any(|it| text::is_same(it, &question));
    if let Some((_, answer)) = answers.iter().find(|(asked, _)| repeats(asked)) {
        return Err(Error::usage(format!("that was answered already: {answer}"))
            .hint("go on from that answer"));
    }
    if answers.len() >= MOST_QUESTIONS {
        return Err(Error::usage(format!("this item has had its {MOST_QUESTIONS} questions"))
            .hint("decide for yourself and say so in your summary, or use `tenure decline`"));
    }
    // The questions of one run are answered together.
    if let Some(Outcome { ending: Ending::Asked, cause, .. }) = &row.progress.handed_back {
        let both = if repeats(cause) { cause.clone() } else { format!("{cause}\n\n{question}") };
        question = text::message(&both, "all of the questions")?;
    }
    hand_back(ledger, row, Ending::Asked.because(question))
}

pub fn decline(ledger: &Ledger, row: &Worker, reason: &str) -> Result<()> {
    hand_back(ledger, row, Ending::Declined.because(text::message(reason, "the reason")?))
}

pub fn verdict(ledger: &Ledger, row: &Worker, json: &str) -> Result<()> {
    if !is_running(ledger, row, Purpose::Reviewer)? {
        return Err(Error::usage("only a reviewer gives a verdict")
            .hint("say it in your final message instead"));
    }
    let verdict = Verdict::parse(json)?;
    ledger.lock(|locked| locked.amend(row.id, |row| row.progress.verdict = Some(verdict))).map(drop)
}

fn is_running(ledger: &Ledger, row: &Worker, purpose: Purpose) -> Result<bool> {
    Ok(ledger.runs_of(row)?.last().is_some_and(|it| it.purpose == purpose && it.ended_at.is_none()))
}

fn hand_back(ledger: &Ledger, row: &Worker, outcome: Outcome) -> Result<()> {
    if row.item().is_none() || !is_running(ledger, row, Purpose::Author)? {
        return Err(Error::usage("only the agent that works on an item can ask or decline")
            .hint("say it in your final message instead"));
    }
    ledger
        .lock(|locked| locked.amend(row.id, |row| row.progress.handed_back = Some(outcome)))
        .map(drop)
}

pub fn suggest(ledger: &Ledger, row: &Worker, suggestion: Suggestion) -> Result<Suggested> {
    let most = MOST_SUGGESTIONS[usize::from(matches!(row.task, Task::Advice { .. }))];
    if row.progress.suggested.len() >= most {
        return Err(Error::usage(format!("one run may make {most} suggestions"))
            .hint("name the rest in your final message"));
    }
    Suggestions::of(&row.repo)?.add(ledger, row, suggestion)
}
