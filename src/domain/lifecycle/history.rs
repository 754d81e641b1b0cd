//! An item's history, as it is stored in its lease.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::{ItemId, Record, State};

use super::{Delivered, format};
use crate::base::usage::Usage;
use crate::domain::blame::Blame;
use crate::domain::feedback::{AttemptId, Feedback};
use crate::domain::finding::Opinion;
use crate::domain::flag::Flag;
use crate::domain::outcome::{Outcome, Progress, Saved, is_zero};
use crate::domain::pack_id::PackId;
use crate::domain::suggestion::Suggestion;
use crate::domain::target::Target;
use crate::git::Oid;

/// What Tenure keeps in a lease record's `detail`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// The directory of the project whose item this is, from the root. Unset for the root itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    /// What the item was called when it was last worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What its agents have used, on all hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Usage>,
    /// The last agent's final message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Why the item is not finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Outcome>,
    /// What the next agent is told, oldest first. At most one of them is a failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub feedback: Vec<Feedback>,
    /// Paid agent runs that used no attempt, because something else ended them.
    #[serde(skip_serializing_if = "is_zero")]
    pub cut_short: u32,
    /// Of the result that was delivered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    /// Of that result, or of the one that waits. It is not reviewed again until an agent changes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    /// A result that has yet to be landed, or even committed. While there is one, no agent runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Saved>,
    /// The item's place in the merge queue, which it keeps across a crash and a conflict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<Timestamp>,
    /// The files in which its results have conflicted with the target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// Set while the result of `review` is worked further: the tip of its branch that the new work
    /// includes. Commits beyond that are a person's, and are still to be taken in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rework: Option<Oid>,
    /// The commit that a person accepted, while it is on its way to the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Oid>,
    /// A person turned the item down.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rejected: bool,
    /// Names each review, CI failure and conflict on its pull request that an agent has been sent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sent_back_for: Vec<String>,
    /// Set if the record is no item's, but a suggestion's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<Suggestion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<Oid>,
    /// Without `landed`, this is work that was dropped and is on its way back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivered: Option<Delivered>,
    /// The backlog says done before the target has the work, as when the agent closed its own item.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed_early: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<Closed>,
    /// Where it was opened again. A checkout behind that point still says done, and closes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reopened: Option<Closed>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Review {
    pub target: Target,
    pub published: Option<Published>,
    pub packs: Vec<PackId>,
    /// The result, if it has no branch: it became one of the packs, or must not leave its host.
    pub packed: Option<Saved>,
    /// The results in review that this one is built on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<Parent>,
}

/// An item's result in review, as another is built on it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parent {
    pub item: ItemId,
    /// The tip of its branch.
    pub commit: Oid,
}

impl Review {
    pub fn work(&self) -> Option<Saved> {
        self.published.as_ref().map(Published::work).or(self.packed.clone())
    }
}

impl Published {
    pub fn work(&self) -> Saved {
        Saved::new(self.branch.clone(), self.commit.clone(), self.base.clone())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    pub branch: String,
    pub commit: Oid,
    pub base: Oid,
    /// The address of its pull request.
    pub pull: Option<String>,
    /// Git's patch id, by which a clone that never had the commit finds it in a squash.
    pub patch: Option<String>,
}

/// The branch or pull request, and the packs, that a person has to look at.
impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let published = self.published.iter().map(|p| p.pull.as_ref().unwrap_or(&p.branch).clone());
        let places: Vec<String> =
            published.chain(self.packs.iter().map(|id| format!("pack {id}"))).collect();
        match &self.packed {
            Some(work) if places.is_empty() => write!(f, "not pushed, kept as {}", work.name),
            Some(_) | None => f.write_str(&places.join(", ")),
        }
    }
}

/// Where the backlog said done. A checkout that is behind that point still shows the item as
/// open, and must not be taken for one in which it was reopened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Closed {
    /// Unset if git does not track the backlog.
    pub head: Option<Oid>,
    /// The tree that has the edit, while it is not committed.
    pub only_in: Option<String>,
    /// The author's time and the subject of `head`, by which it is known after a rebase.
    pub authored: Option<String>,
}

impl History {
    /// Whether this is the last attempt that did not finish the item, through no fault of its work.
    pub fn was_last_and_blameless(&self, attempt: &AttemptId) -> bool {
        let last = self.feedback.iter().rev().find_map(|it| Some((&it.attempt, it.failure()?)));
        last.is_some_and(|(last, outcome)| {
            last.as_ref() == Some(attempt)
                && Blame::of(outcome.ending, &Progress::default()) != Blame::Result
        })
    }

    /// Fails with the cause. A `detail` that is no object is another program's, and reads as empty.
    pub fn read(record: &Record) -> Result<History, String> {
        record.detail.as_object().map_or(Ok(History::default()), format::read)
    }

    /// For a record that is known to be readable, or that is only shown.
    pub fn of(record: &Record) -> History {
        History::read(record).unwrap_or_default()
    }

    /// The record that follows `old`. The project, the title, the cost and a reopening are carried along.
    pub(super) fn into_record(mut self, old: &Record, state: State, now: Timestamp) -> Record {
        let History { project, title, spent, reopened, .. } = History::of(old);
        self.spent = self.spent.or(spent).filter(|it| *it != Usage::default());
        self.project = self.project.or(project);
        self.title = self.title.or(title);
        self.reopened = self.reopened.or(reopened).filter(|_| self.closed.is_none());
        let mut record = old.clone();
        record.detail = format::write(&self);
        record.state = state;
        record.renewed_at = now;
        record
    }
}
