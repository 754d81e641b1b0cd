//! All that waits for a person, and their decisions about it.

mod accept;
mod decide;
mod entry;
mod inbox;
pub mod reading;
mod shown;
mod suggestion;
mod waiting;

use std::collections::BTreeMap;

pub use accept::{Selection, accept, verify_acceptable};
pub use decide::{LineComment, answer, reject, revise, with_line_comments};
pub use entry::{Entry, EntryKind};
pub use inbox::inbox;
use serde::Serialize;
pub use shown::Shown;
use tenure_lease::ItemId;

use self::waiting::Waiting;
use super::{BacklogRef, Person};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::fleet::project::SurveyMode;

/// The most bytes of a diff that are shown.
const LONGEST_DIFF: usize = 2_000_000;

#[derive(Debug, Clone, Serialize)]
pub struct Detail {
    #[serde(flatten)]
    pub entry: Entry,
    pub diff: String,
}

/// What a decision is about.
#[derive(Debug, Clone)]
pub struct Subject {
    pub id: String,
    /// What the person saw of it, and of the results that it stands on, by their ids. For one that is
    /// missing here, what `review` or `show` last printed counts, if anything.
    pub shown: BTreeMap<String, Shown>,
}

impl Subject {
    pub fn named(id: impl ToString) -> Subject {
        Subject { id: id.to_string(), shown: BTreeMap::new() }
    }

    /// `others` are the entries that were shown with it.
    pub fn as_shown(entry: &Entry, others: &[Entry]) -> Subject {
        let change = |it: &Entry| Some((it.id.clone(), it.change.clone()?));
        let shown = entry.with_parents(others).into_iter().filter_map(change).collect();
        Subject { id: entry.id.clone(), shown }
    }
}

/// What became of one decision.
#[derive(Debug, Clone, Serialize)]
pub struct Decided {
    pub id: String,
    /// `false` if a result could not land.
    pub ok: bool,
    pub message: String,
    /// The item that an accepted suggestion has become.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<ItemId>,
}

impl Decided {
    /// For something that was to be accepted.
    pub fn failed(id: &str, error: Error) -> Decided {
        Decided { ok: false, ..Decided::done(id, format!("is not accepted: {error}")) }
    }

    fn done(id: &str, message: impl ToString) -> Decided {
        Decided { id: id.to_owned(), ok: true, message: message.to_string(), item: None }
    }
}

/// The most urgent first.
pub fn list(home: &Home, backlog: &BacklogRef) -> Result<Vec<Entry>> {
    let mut waiting = Waiting::read(home, backlog, SurveyMode::View)?;
    let entries = waiting.entries()?;
    if Person::check().is_ok() {
        entries.iter().for_each(|entry| shown::remember(&backlog.repo, entry));
    }
    Ok(entries)
}

/// Those of these suggestions that still wait, in this order.
pub fn suggestions(home: &Home, backlog: &BacklogRef, ids: &[ItemId]) -> Result<Vec<Entry>> {
    let waiting = Waiting::read(home, backlog, SurveyMode::View)?;
    Ok(ids.iter().filter_map(|id| waiting.suggestion(id)).collect())
}

pub fn show(home: &Home, backlog: &BacklogRef, id: &str) -> Result<Detail> {
    let mut waiting = Waiting::read(home, backlog, SurveyMode::View)?;
    let entry = match waiting.find(id) {
        Ok(entry) => entry,
        Err(error) => waiting.finished(id)?.ok_or(error)?,
    };
    let diff = match (entry.kind, &entry.change) {
        (EntryKind::Pack, _) => super::packs::show(&backlog.repo, &entry.pack_id()?)?.patch,
        (_, Some(change)) => {
            backlog.repo.git().diff_excerpt(&change.base, &change.commit, LONGEST_DIFF)?
        }
        (_, None) => String::new(),
    };
    if Person::check().is_ok() {
        shown::remember(&backlog.repo, &entry);
    }
    Ok(Detail { entry, diff })
}
