//! One thing that waits for a person.

use serde::Serialize;
use tenure_lease::ItemId;

use super::Shown;
use crate::base::error::{Context, Result};
use crate::base::usage::Usage;
use crate::domain::finding::Finding;
use crate::domain::flag::Flag;
use crate::domain::pack_id::PackId;
use crate::git::{ChangeSize, Oid};

/// In order of urgency: what holds up work comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EntryKind {
    Question,
    Pack,
    Result,
    Declined,
    Parked,
    Suggestion,
}

#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    pub id: String,
    pub kind: EntryKind,
    pub title: String,
    /// The agent's final message, question or reason.
    pub summary: String,
    /// Where it is, or why it is parked.
    pub why: String,
    pub flags: Vec<Flag>,
    pub findings: Vec<Finding>,
    /// Whether it merges into the target as that is now.
    pub mergeable: Option<bool>,
    /// A sentence for the target and for each other result that it conflicts with.
    pub conflicts: Vec<String>,
    /// What has to be accepted first.
    pub after: Vec<ItemId>,
    pub commit: Option<Oid>,
    pub size: Option<ChangeSize>,
    /// It is done, so it is only there to be read.
    #[serde(skip)]
    pub is_decided: bool,
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
    /// It has a flag that holds, or an open finding, so `accept --all` passes it over.
    pub needs_attention: bool,
    /// `accept --all` takes it: it is a whole result, and neither it nor what it stands on needs attention.
    #[serde(skip)]
    pub is_clean: bool,
    /// Its work, if this repository has that.
    #[serde(skip)]
    pub change: Option<Shown>,
}

impl Entry {
    pub(super) fn new(kind: EntryKind, id: impl ToString, title: &str) -> Entry {
        Entry {
            id: id.to_string(),
            kind,
            title: title.to_owned(),
            summary: String::new(),
            why: String::new(),
            flags: Vec::new(),
            findings: Vec::new(),
            mergeable: None,
            conflicts: Vec::new(),
            after: Vec::new(),
            commit: None,
            size: None,
            is_decided: false,
            usd: None,
            tokens: None,
            needs_attention: false,
            is_clean: false,
            change: None,
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        Some(Usage::new(self.usd.unwrap_or_default(), self.tokens?))
    }

    /// Sorts the most urgent first.
    pub(super) fn urgency(&self) -> impl Ord + use<> {
        (self.kind, !self.needs_attention)
    }

    /// Those of `all` that it stands on, and then itself.
    pub fn with_parents<'a>(&'a self, all: &'a [Entry]) -> Vec<&'a Entry> {
        let mut order = Vec::new();
        self.add_with_parents(all, &mut order);
        order
    }

    /// The same, for those that `order` lacks.
    pub(super) fn add_with_parents<'a>(&'a self, all: &'a [Entry], order: &mut Vec<&'a Entry>) {
        let is_parent =
            |it: &&Entry| it.kind == self.kind && self.after.iter().any(|id| id.as_str() == it.id);
        if !order.iter().any(|it| it.id == self.id) {
            all.iter().filter(is_parent).for_each(|parent| parent.add_with_parents(all, order));
            order.push(self);
        }
    }

    pub(super) fn item(&self) -> Result<ItemId> {
        self.id.parse().cannot("read the item's id")
    }

    pub(super) fn pack_id(&self) -> Result<PackId> {
        self.id.parse().map_err(crate::base::error::Error::failed)
    }
}
