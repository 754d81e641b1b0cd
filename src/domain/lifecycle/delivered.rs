//! What ties a done item to its target, and the changes to its record when the target is rewritten.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::{ItemId, Record, State};

use super::History;
use crate::base::quote::typed;
use crate::domain::outcome::{Ending, Saved};
use crate::domain::target::Target;
use crate::git::Oid;

/// Where an item's work went, and how to recognise it after that branch is rewritten.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delivered {
    pub target: Target,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Saved>,
    /// For a clone that has none of the commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
    /// The tip of the item's branch as it was merged. The branch is removed if it is still there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<Oid>,
    /// A rewrite of the target has dropped the work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

/// Some of the files that an item's work changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    /// The commit that the work builds on.
    pub base: Oid,
    pub files: Vec<ChangedFile>,
}

/// The ids of a file's content before and after. One is unset if the file was added or removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangedFile {
    pub path: String,
    pub old: Option<Oid>,
    pub new: Option<Oid>,
}

/// An item that has landed, according to its lease.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landed {
    pub item: ItemId,
    /// As in its trailer.
    pub generation: u32,
    pub commit: Oid,
    /// Unset if release 1 landed it.
    pub delivered: Option<Delivered>,
}

impl Landed {
    pub fn of(record: &Record, history: &History) -> Option<Landed> {
        Some(Landed {
            commit: history.landing(record)?.clone(),
            item: record.item.clone(),
            generation: landed_generation(record, history),
            delivered: history.delivered.clone(),
        })
    }
}

impl History {
    /// The commit by which the target has the item, or had it before a rewrite dropped it.
    pub fn landing(&self, record: &Record) -> Option<&Oid> {
        let stands = record.state == State::Done || self.closed.is_some() || self.is_dropped();
        self.landed.as_ref().filter(|_| stands)
    }

    /// Whether the item waits for a person because a rewrite of the target dropped its work.
    pub fn is_dropped(&self) -> bool {
        self.landed.is_some() && self.delivered.as_ref().is_some_and(|it| it.dropped)
    }

    /// For an item that is closed in the backlog, `Released` stands for done.
    fn into_done(self, old: &Record, now: Timestamp) -> Record {
        let state = if self.closed.is_some() { State::Released } else { State::Done };
        History { setback: None, ..self }.into_record(old, state, now)
    }

    fn delivered_to(&self, target: Target, dropped: bool) -> Option<Delivered> {
        let (result, sample) =
            self.delivered.clone().map(|it| (it.result, it.sample)).unwrap_or_default();
        Some(Delivered { target, result, sample, branch: None, dropped })
    }
}

/// Closing an item has moved its record on to the next generation.
fn landed_generation(record: &Record, history: &History) -> u32 {
    record.generation.saturating_sub(u32::from(history.closed.is_some()))
}

/// Adds to the record of an item that has just become done.
pub fn delivered(done: &Record, delivered: Delivered) -> Record {
    let history = History { delivered: Some(delivered), ..History::of(done) };
    history.into_record(done, done.state.clone(), done.renewed_at)
}

/// The target was rewritten, and has the work as of `commit`.
pub fn found_in(old: &Record, target: Target, commit: Oid, now: Timestamp) -> Record {
    let history = History::of(old);
    History { landed: Some(commit), delivered: history.delivered_to(target, false), ..history }
        .into_done(old, now)
}

/// The person may have meant to drop the work, so nothing happens to the item until they say.
pub fn dropped(old: &Record, target: Target, now: Timestamp) -> Record {
    let (history, id) = (History::of(old), typed(&old.item));
    let setback = Some(Ending::Undelivered.because(format!(
        "{target} was rewritten and no longer has its work; `tenure retry {id}` lands the kept \
         work again with no agent, and `tenure retry --accept-loss {id}` leaves it out"
    )));
    History { setback, delivered: history.delivered_to(target, true), ..history }.into_record(
        old,
        State::Parked,
        now,
    )
}

/// The work that was dropped is delivered once more, under the trailer that it has.
pub fn redelivered(old: &Record, work: Saved, now: Timestamp) -> Record {
    let history = History::of(old);
    let generation = landed_generation(old, &history);
    let delivered = history.delivered;
    let history = History { result: Some(work), delivered, ..History::default() };
    let mut record = history.into_record(old, State::Released, now);
    (record.attempts, record.generation) = (0, generation);
    record
}

/// The item counts as done although the target lacks its work.
pub fn loss_accepted(old: &Record, now: Timestamp) -> Record {
    History { closed: History::of(old).closed, ..History::default() }.into_done(old, now)
}
