//! Sending work back, turning it down, and answering a question.

use tenure_lease::ItemId;

use super::waiting::Waiting;
use super::{Decided, Entry, EntryKind, Subject, shown};
use crate::base::error::{Error, Result};
use crate::base::fault;
use crate::base::home::Home;
use crate::base::quote::typed;
use crate::domain::feedback::Message;
use crate::domain::lifecycle::{History, RetryPolicy, Review, decision};
use crate::domain::suggestion::{Decision, Suggestion};
use crate::domain::{plan, text};
use crate::fleet::project::{Removal, SurveyMode};
use crate::git::Oid;
use crate::ops::packs::{self, Choice};
use crate::ops::{BacklogRef, Person};
use crate::store::pack::{Packs, State};
use crate::store::saved;
use crate::work::land::forge;

const NEXT_RUN: &str = "the next run goes on from its work";

pub struct LineComment<'a> {
    /// Such as `src/a.rs:7`.
    pub place: &'a str,
    /// The line itself, since its number changes as the agent works.
    pub code: &'a str,
    pub text: &'a str,
}

/// One message for [`revise`].
pub fn with_line_comments(message: &str, comments: &[LineComment<'_>]) -> String {
    let written = comments.iter().filter(|it| !it.text.trim().is_empty());
    let parts = written.map(|it| format!("{}\n> {}\n{}", it.place, it.code.trim(), it.text.trim()));
    Vec::from_iter([message.trim().to_owned()].into_iter().chain(parts)).join("\n\n").trim().into()
}

pub fn revise(
    _: Person,
    home: &Home,
    backlog: &BacklogRef,
    subject: &Subject,
    text: &str,
) -> Result<Decided> {
    let text = text::message(text, "the message")?;
    let mut waiting = Waiting::read(home, backlog, SurveyMode::Dispatch)?;
    // What was turned down can be sent back after all.
    let turned_down =
        waiting.finished(&subject.id)?.filter(|entry| entry.kind == EntryKind::Parked);
    let entry = turned_down.map_or_else(|| waiting.find(&subject.id), Ok)?;
    if matches!(entry.kind, EntryKind::Pack | EntryKind::Suggestion) {
        return Err(wrong_kind(&entry, "be sent back"));
    }
    if waiting.standing(&entry.id).is_none() {
        return Err(Error::failed(format!(
            "{} is no longer in the backlog, so no agent would take it",
            entry.id
        ))
        .hint("put it back there, merge its branch yourself, or reject it"));
    }
    shown::confirm(&backlog.repo, subject, &entry, true)?;
    let record = waiting.record(&entry.item()?)?;
    refuse_while_packs_wait(backlog, &entry, History::of(record).review.as_ref())?;
    if let Some(cause) = RetryPolicy::of(&waiting.survey.config.work).capped(record) {
        return Err(Error::failed(format!("{} can have no other agent: {cause}", entry.id)));
    }
    let message = Message::Comment { by: waiting.decider()?, text: text.clone() };
    waiting.decide(decision::revised(record, message, waiting.survey.now), "sent back", &text)?;
    let next = match waiting.standing(&entry.id).filter(|it| it.state == plan::State::Waiting) {
        Some(standing) => format!("no agent takes it yet, because {}", standing.why),
        None => NEXT_RUN.into(),
    };
    Ok(Decided::done(&entry.id, format!("is sent back; {next}")))
}

pub fn answer(
    _: Person,
    home: &Home,
    backlog: &BacklogRef,
    id: &str,
    text: &str,
) -> Result<Decided> {
    let text = text::message(text, "the answer")?;
    let mut waiting = Waiting::read(home, backlog, SurveyMode::Dispatch)?;
    let entry = waiting.find(id)?;
    if entry.kind != EntryKind::Question {
        return Err(wrong_kind(&entry, "be answered"));
    }
    let record = waiting.record(&entry.item()?)?;
    let message =
        Message::Answer { question: entry.summary, by: waiting.decider()?, text: text.clone() };
    waiting.decide(decision::revised(record, message, waiting.survey.now), "answered", &text)?;
    Ok(Decided::done(id, format!("is answered; {NEXT_RUN}")))
}

pub fn reject(
    person: Person,
    home: &Home,
    backlog: &BacklogRef,
    subject: &Subject,
    text: &str,
) -> Result<Decided> {
    let text = text::optional(text, "the message")?;
    let mut waiting = Waiting::read(home, backlog, SurveyMode::Dispatch)?;
    match finish_withdrawing(&mut waiting, &subject.id)? {
        Removal::Removed => {
            return Ok(Decided::done(&subject.id, "is turned down, and its branch is removed"));
        }
        Removal::Stays(why) => {
            return Err(Error::failed(format!(
                "{} is turned down already, and its branch stays: {why}",
                subject.id
            )));
        }
        Removal::NotThere => {}
    }
    let entry = waiting.find(&subject.id)?;
    if entry.kind == EntryKind::Pack {
        let why = Some(text.as_str()).filter(|text| !text.is_empty());
        packs::decide(person, home, &backlog.repo, &entry.pack_id()?, Choice::Drop, why)?;
        return Ok(Decided::done(&entry.id, "is dropped"));
    }
    shown::confirm(&backlog.repo, subject, &entry, true)?;
    let (id, now) = (entry.item()?, waiting.survey.now);
    let record = waiting.record(&id)?;
    let History { suggestion, review, .. } = History::of(record);
    if let Some(suggestion) = suggestion {
        let suggestion = Suggestion { decision: Some(Decision::Rejected), ..suggestion };
        waiting.decide(
            decision::suggested(id, suggestion, &backlog.repo.subdir, now),
            "turned down",
            &text,
        )?;
        return Ok(Decided::done(&entry.id, "is turned down"));
    }
    let kept = entry.change.as_ref().map(|it| saved::rejected(&id, &it.base, &it.commit));
    kept.iter().try_for_each(|work| saved::keep(&backlog.repo.git(), work))?;
    fault::point("rejecting");
    waiting.decide(
        decision::rejected(record, &waiting.decider()?, &text, now),
        "turned down",
        &text,
    )?;
    fault::point("rejected");
    let mut message = "is turned down".to_owned();
    message.extend(kept.map(|work| format!("; its work is kept as {}", work.name)));
    match review.map(|review| withdraw(&mut waiting, &id, entry.commit.as_ref(), &review)) {
        Some(Err(error)) => {
            message += &format!("; its branch or pull request stays: {}", error.message)
        }
        Some(Ok(Removal::Stays(why))) => message += &format!("; its branch stays: {why}"),
        Some(Ok(Removal::Removed | Removal::NotThere)) | None => {}
    }
    Ok(Decided::done(&entry.id, message))
}

/// An earlier `reject` may have been interrupted after it had stored the decision.
fn finish_withdrawing(waiting: &mut Waiting, id: &str) -> Result<Removal> {
    let Some(record) = id.parse().ok().and_then(|id| waiting.survey.record(&id)) else {
        return Ok(Removal::NotThere);
    };
    match (record.item.clone(), History::of(record)) {
        (id, History { rejected: true, review: Some(review), .. }) => {
            withdraw(waiting, &id, review.work().map(|it| it.commit).as_ref(), &review)
        }
        _ => Ok(Removal::NotThere),
    }
}

/// Closes the pull request, and removes the branch if that is at `tip`.
fn withdraw(
    waiting: &mut Waiting,
    id: &ItemId,
    tip: Option<&Oid>,
    Review { target, published, .. }: &Review,
) -> Result<Removal> {
    let Some(published) = published else { return Ok(Removal::NotThere) };
    published
        .pull
        .iter()
        .try_for_each(|url| forge::of(&waiting.project.repo, target).close_pull(url))?;
    fault::point("closed");
    match tip {
        Some(tip) => waiting.project.remove_branch(id, (target, tip), &waiting.survey),
        None => Ok(Removal::NotThere),
    }
}

/// Beside a pack, a result is only half of the work.
pub(super) fn refuse_while_packs_wait(
    backlog: &BacklogRef,
    entry: &Entry,
    review: Option<&Review>,
) -> Result<()> {
    for pack in review.iter().flat_map(|review| &review.packs) {
        if Packs::of(&backlog.repo).state(pack)? == Some(State::Waiting) {
            return Err(Error::failed(format!("the pack {pack} of {} still waits", entry.id))
                .hint(format!(
                    "read it with `tenure show {pack}`, and accept or reject it first"
                )));
        }
    }
    Ok(())
}

pub(super) fn wrong_kind(entry: &Entry, what: &str) -> Error {
    let id = typed(&entry.id);
    let (kind, hint) = match entry.kind {
        EntryKind::Question => ("a question", format!("use `tenure answer {id} TEXT`")),
        EntryKind::Result => {
            ("a result", format!("use `tenure accept {id}`, or `tenure revise {id} -m TEXT`"))
        }
        EntryKind::Pack => ("a pack", format!("use `tenure accept {id}` or `tenure reject {id}`")),
        EntryKind::Suggestion => {
            ("a suggestion", format!("use `tenure accept {id}` or `tenure reject {id}`"))
        }
        EntryKind::Declined | EntryKind::Parked => (
            "an item with no result or question",
            format!("use `tenure revise {id} -m TEXT` or `tenure reject {id}`"),
        ),
    };
    Error::usage(format!("{} is {kind}, which cannot {what}", entry.id)).hint(hint)
}
