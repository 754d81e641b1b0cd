//! A store keeps one record for each item, and changes it only by compare-and-swap.
//!
//! It knows nothing of who may claim what: that is [`Leases`](crate::Leases).

use std::path::Path;

use jiff::Timestamp;

use crate::local::Local;
use crate::{Error, ItemId, Record};

pub(crate) const BROKEN_REF_HINT: &str =
    "git cannot delete a broken ref; if nobody is working on the item, remove that file";

/// The exact state of one lease, to swap against. Tenure never writes the same version twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    /// The key or ref that was read. A script's may differ from the item's own.
    pub(crate) key: String,
    /// An object id or a revision. A broken ref has none.
    pub(crate) value: Option<String>,
}

/// What a store holds for one item.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// What is leased.
    pub item: ItemId,
    /// What to swap against.
    pub version: Version,
    /// What was found.
    pub content: Content,
}

/// What was found under an item's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    /// A record in a known format.
    Record(Box<Record>),
    /// A ref that a plain script made, which points at anything but a record.
    Foreign,
    /// A broken ref, a damaged record or a newer format, with the cause. It is not free.
    Unreadable(String),
}

impl Entry {
    /// The record, if that is what was found.
    pub fn record(&self) -> Option<&Record> {
        match &self.content {
            Content::Record(record) => Some(record),
            Content::Foreign | Content::Unreadable(_) => None,
        }
    }

    /// The full name of the ref that was read.
    pub fn ref_name(&self) -> &str {
        &self.version.key
    }

    /// Why it cannot be read, and what to do, if that is what was found.
    pub fn error(&self) -> Option<Error> {
        let Content::Unreadable(cause) = &self.content else { return None };
        let name = self.ref_name();
        let hint = match self.version.value {
            Some(_) => "if nobody is working on it, free it with `tenure lease release --force`",
            None => BROKEN_REF_HINT,
        };
        Some(Error::unreadable(format!("cannot read {name}: {cause}")).with_hint(hint))
    }
}

/// A write that happens only if the lease is still as it was read.
#[derive(Debug, Clone)]
pub struct Change {
    pub(crate) item: ItemId,
    pub(crate) old: Option<Version>,
    pub(crate) new: Option<Record>,
}

impl Change {
    /// Writes the record over `old`, or where there is nothing if `old` is `None`.
    pub fn put(old: Option<&Version>, record: Record) -> Change {
        Change { item: record.item.clone(), old: old.cloned(), new: Some(record) }
    }

    /// Removes `old`.
    pub fn delete(item: ItemId, old: &Version) -> Change {
        Change { item, old: Some(old.clone()), new: None }
    }
}

/// A move of another ref, to be fenced by a lease.
#[derive(Debug, Clone)]
pub struct RefUpdate {
    pub(crate) name: String,
    pub(crate) old: Option<String>,
    pub(crate) new: String,
}

impl RefUpdate {
    /// Moves the ref with this full name between two full object ids. With no `old` it must not
    /// exist.
    pub fn new(name: &str, old: Option<&str>, new: &str) -> RefUpdate {
        RefUpdate { name: name.to_owned(), old: old.map(str::to_owned), new: new.to_owned() }
    }
}

/// How a swap ended. An outcome that reading could not settle is an [`Error`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Swap {
    /// It was written, and this is the new version. A deletion has none.
    Won(Option<Version>),
    /// Something was not as expected, and nothing was changed.
    Lost,
}

/// What each kind of store provides. Calls take batches, since a round trip is the cost.
pub(crate) trait Backend: Send + Sync {
    /// Every entry, ordered by item.
    fn list(&self) -> Result<Vec<Entry>, Error>;

    /// One answer for each item, in order.
    fn read(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error>;

    /// Like `read`, but `None` may be wrong. That is enough before a create, which checks again.
    fn glance(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        self.read(items)
    }

    /// One outcome for each change, in order. The items differ, and each wins or loses alone.
    /// `Won` is durable. A write of unknown fate is settled by reading, or else is an error.
    fn swap(&self, changes: &[Change]) -> Vec<Result<Swap, Error>>;

    /// Changes the lease and the refs together, or nothing.
    fn swap_with(&self, change: &Change, refs: &[RefUpdate]) -> Result<Swap, Error>;

    /// When this host first saw a script's ref as it is now, which may be this moment.
    fn first_seen(&self, entry: &Entry) -> Result<Timestamp, Error>;

    /// When a ref was last written, by this host's clock, where the store can tell.
    fn written_at(&self, _: &Entry) -> Option<Timestamp> {
        None
    }

    /// Forgets when it saw any ref but these, so that a script's next claim has a new grace.
    fn remember_only(&self, entries: &[&Entry]) -> Result<(), Error>;
}

/// Where leases are kept.
pub struct Store {
    pub(crate) backend: Box<dyn Backend>,
}

impl Store {
    /// Opens the store that `spec` names for the repository at or above `repo`. The only store is
    /// `local`, the repository's own refs. Nothing is read yet.
    pub fn open(repo: &Path, spec: &str) -> Result<Store, Error> {
        match spec {
            "local" => Ok(Store { backend: Box::new(Local::open(repo)?) }),
            _ => {
                // A URL may carry a password.
                let shown = spec.rsplit('@').next().unwrap_or(spec);
                Err(Error::invalid(format!("this version cannot keep leases in `{shown}`"))
                    .with_hint("the only store is `local`, the repository's own refs"))
            }
        }
    }

    /// Every entry, ordered by item.
    pub fn list(&self) -> Result<Vec<Entry>, Error> {
        self.backend.list()
    }

    /// One item's entry.
    pub fn read(&self, item: &ItemId) -> Result<Option<Entry>, Error> {
        Ok(self.backend.read(std::slice::from_ref(item))?.pop().flatten())
    }

    /// Makes the change if the lease is still as it was read.
    pub fn swap(&self, change: Change) -> Result<Swap, Error> {
        self.swap_with(change, &[])
    }

    /// The fence: the lease and the refs change in one transaction, or none does. It is lost if
    /// the lease or any of the refs is not as expected; read them to see which.
    pub fn swap_with(&self, change: Change, refs: &[RefUpdate]) -> Result<Swap, Error> {
        self.backend.swap_with(&change, refs)
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
