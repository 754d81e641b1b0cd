//! The merge queue: which result is built, checked and landed next.
//!
//! The queue has no process of its own. Each result stays with its worker, which posts an [`Entry`]
//! where the others can read it. Every worker puts all entries to [`Line::turn_of`], and so they
//! agree on who does what. `docs/queue.md` has an example.
//!
//! No promise rests on that agreement. Workers that see different entries waste a check at worst,
//! because the target moves only by compare-and-swap, together with the lease of each item.

mod line;
mod size;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
pub use line::Line;
use serde::{Deserialize, Serialize};
pub use size::{RECENT, batch_size};
use tenure_lease::{ItemId, Token};

use crate::git::Oid;

/// How many paths an entry or a lease names. The rest of a larger change waits for no conflict.
pub const MOST_FILES: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub item: ItemId,
    /// That of its worker's claim.
    pub token: Token,
    /// When the item first joined. It keeps this time across a crash and a conflict.
    pub since: Timestamp,
    /// The settings of `[queue]`. Where entries differ, the lowest counts.
    pub parallel: usize,
    pub batch: usize,
    /// One check covers only results whose check and settings have the same hash.
    pub settings: u64,
    /// What its result changes, or what it has reserved while it is [`Place::Resolving`].
    pub files: Vec<String>,
    pub place: Place,
}

#[cfg(test)]
impl Entry {
    pub fn sample(item: &str, place: Place) -> Entry {
        let token = serde_json::from_value("0".repeat(32).into()).unwrap();
        let (item, since) = (item.parse().unwrap(), Timestamp::UNIX_EPOCH);
        Entry { item, token, since, parallel: 1, batch: 1, settings: 0, files: Vec::new(), place }
    }
}

/// A result as one commit, on the target's tip or on the candidate ahead of it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Candidate {
    pub base: Oid,
    pub commit: Oid,
}

/// How far an entry has come. Its own check covers the `Built` entries just ahead of it too.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// An agent resolves the item's conflict. Later results that change the same files wait.
    Resolving,
    Waiting,
    /// It does not fit on this candidate, which may yet fail. Others pass it until that is known.
    ConflictsWith(Oid),
    Built(Candidate),
    Checking(Candidate),
    Passed(Candidate),
    Failed(Candidate),
    /// Its lease allows another worker to land it as part of this commit.
    Ready(Candidate, Oid),
    /// It failed alone, and checks are running to see whether that is its own fault.
    Rechecking,
}

impl Place {
    pub fn candidate(&self) -> Option<&Candidate> {
        match self {
            Place::Built(it)
            | Place::Checking(it)
            | Place::Passed(it)
            | Place::Failed(it)
            | Place::Ready(it, _) => Some(it),
            Place::Resolving | Place::Waiting | Place::ConflictsWith(_) | Place::Rechecking => None,
        }
    }

    /// Whether it takes one of the `parallel` checks.
    pub fn runs_check(&self) -> bool {
        matches!(self, Place::Checking(_) | Place::Rechecking)
    }

    fn ends_batch(&self) -> bool {
        matches!(self, Place::Checking(_) | Place::Passed(_) | Place::Failed(_))
    }
}

/// An item that another worker's landing carries.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Carried {
    pub item: ItemId,
    pub token: Token,
}

/// The candidates that one check covers, as the last of them sees it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Batch {
    /// What the first of them is built on.
    pub base: Oid,
    pub others: Vec<Carried>,
}

/// What a worker does next.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Turn {
    Wait,
    /// The agent may start on the conflict.
    Resolve,
    /// Make the candidate on this commit.
    Build(Oid),
    /// Say that it takes a check, and look again. Of two that do so at once, one sees the other.
    Claim,
    /// It claimed a check that it cannot have.
    Yield,
    Check(Batch),
    /// Its claim as [`Place::Rechecking`] stands.
    Recheck,
    /// The batch that it is in has passed. Allow the move between these commits.
    Allow(Candidate),
    Land(Batch),
}
