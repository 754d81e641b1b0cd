//! A store keeps one record for each item, and changes it only by compare-and-swap.
//!
//! It knows nothing of who may claim what: that is [`Leases`](crate::Leases).

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use crate::deadline::Deadline;
use crate::local::Local;
use crate::remote::Remote;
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
    /// A record in a known format. It is shared, so that listing again copies no unchanged one.
    Record(Arc<Record>),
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
    /// Changes to other items that win or lose with this one.
    pub(crate) others: Vec<Change>,
}

impl Change {
    /// Writes the record over `old`, or where there is nothing if `old` is `None`.
    pub fn put(old: Option<&Version>, record: Record) -> Change {
        Change {
            item: record.item.clone(),
            old: old.cloned(),
            new: Some(record),
            others: Vec::new(),
        }
    }

    /// Removes `old`.
    pub fn delete(item: ItemId, old: &Version) -> Change {
        Change { item, old: Some(old.clone()), new: None, others: Vec::new() }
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

    /// Like `read`, but `None` may be wrong. That is enough before a create, which fails if the
    /// entry exists.
    fn read_optimistic(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        self.read(items)
    }

    /// One outcome for each change, in order. The items differ, and each wins or loses alone. `Won`
    /// is durable. If a write's outcome is unknown, the store reads to find it out, or else returns
    /// an error.
    fn swap(&self, changes: &[Change]) -> Vec<Result<Swap, Error>>;

    /// Changes the lease and the refs together, or nothing.
    fn swap_with(&self, change: &Change, refs: &[RefUpdate]) -> Result<Swap, Error>;

    /// See [`Store::alarms`].
    fn alarms(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    /// When this host first saw a script's ref as it is now, which may be this moment.
    fn first_seen(&self, entry: &Entry) -> Result<Timestamp, Error>;

    /// When a ref was last written, by this host's clock, where the store can tell.
    fn written_at(&self, _: &Entry) -> Option<Timestamp> {
        None
    }

    /// Forgets when any other ref was first seen, so that a script's next claim gets a new grace
    /// period.
    fn remember_only(&self, entries: &[&Entry]) -> Result<(), Error>;
}

/// Where leases are kept.
pub struct Store {
    pub(crate) backend: Box<dyn Backend>,
    deadline: Deadline,
    shared: bool,
}

impl Store {
    /// Opens the store that `spec` names for the repository at or above `repo`. No lease is read
    /// yet, and there is never a fallback to another store.
    ///
    /// | `spec` | Leases are |
    /// |---|---|
    /// | `local` | Refs of the repository itself |
    /// | A git remote's name, URL or path | Refs there, reached with the user's git and credentials |
    /// | `etcd://HOST:PORT,…/PREFIX` | Keys in etcd; `etcds://` with TLS. Needs the feature `etcd` |
    ///
    /// A `spec` that holds a password is refused, so one that opens is safe to show. Credentials for
    /// etcd come from `TENURE_ETCD_USER`, `_PASSWORD` or `_PASSWORD_FILE`, `_CACERT`, `_CERT` and
    /// `_KEY` in the environment.
    pub fn open(repo: &Path, spec: &str) -> Result<Store, Error> {
        refuse_secrets(spec)?;
        let deadline = Deadline::default();
        let backend: Box<dyn Backend> = match spec.split_once("://") {
            None if spec == "local" => Box::new(Local::open(repo)?),
            #[cfg(feature = "etcd")]
            Some(("etcd" | "etcds", _)) => {
                Box::new(crate::etcd::Etcd::open(repo, spec, deadline.clone())?)
            }
            #[cfg(not(feature = "etcd"))]
            Some(("etcd" | "etcds", _)) => {
                return Err(Error::invalid("this build cannot keep leases in etcd")
                    .with_hint("build it with the cargo feature `etcd`"));
            }
            _ => Box::new(Remote::open(repo, spec, deadline.clone())?),
        };
        Ok(Store { backend, deadline, shared: spec != "local" })
    }

    /// Whether [`Store::open`] would refuse this address for a password in it. Over HTTP a user's
    /// name counts too, since it is often a token.
    pub fn holds_credentials(spec: &str) -> bool {
        let Some((scheme, rest)) = spec.split_once("://") else { return false };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        (scheme.starts_with("etcd") && rest.contains('@'))
            || (scheme.starts_with("http") && !user.is_empty())
            || user.contains(':')
            // A password that holds a slash must not pass for a path.
            || (path.contains('@') && has_password(host))
    }

    /// Whether it is one that other machines use too. Then each call crosses a network, and the
    /// times in a record may be from another clock.
    pub fn is_shared(&self) -> bool {
        self.shared
    }

    /// Makes every later call give up on the network by this time. With `None`, each has 30
    /// seconds for all its tries, and a fence, which has commits to send, has ten minutes.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        self.deadline.set(deadline);
    }

    /// Every entry, ordered by item.
    pub fn list(&self) -> Result<Vec<Entry>, Error> {
        self.backend.list()
    }

    /// The names of the alarms that the server has raised, such as etcd's `NOSPACE`. Git has none.
    pub fn alarms(&self) -> Result<Vec<String>, Error> {
        self.backend.alarms()
    }

    /// One item's entry.
    pub fn read(&self, item: &ItemId) -> Result<Option<Entry>, Error> {
        Ok(self.backend.read(std::slice::from_ref(item))?.pop().flatten())
    }

    /// Makes the change if the lease is still as it was read.
    pub fn swap(&self, change: Change) -> Result<Swap, Error> {
        self.swap_with(change, &[])
    }

    /// Makes many changes, to different items, in few round trips. Each wins or loses alone, and
    /// the outcomes are in their order.
    pub fn swap_each(&self, changes: &[Change]) -> Vec<Result<Swap, Error>> {
        match distinct(changes) {
            Ok(()) => self.backend.swap(changes),
            Err(error) => vec![Err(error); changes.len()],
        }
    }

    /// The fence: the lease and the refs change in one transaction, or none does. It is lost if
    /// the lease or any of the refs is not as expected; read them to see which. On a remote, a ref
    /// that is already at its new id counts as moved. Etcd holds no refs, and refuses any. So does
    /// a remote without atomic pushes: see [`Error::needs_atomic_push`].
    pub fn swap_with(&self, change: Change, refs: &[RefUpdate]) -> Result<Swap, Error> {
        self.backend.swap_with(&change, refs)
    }

    /// The same fence over several items: `change`, all the `others` and the refs change in one
    /// transaction, or none does. The version that is won is that of `change`. Etcd refuses any
    /// others, as it refuses refs.
    pub fn swap_together(
        &self,
        change: Change,
        others: &[Change],
        refs: &[RefUpdate],
    ) -> Result<Swap, Error> {
        distinct(others.iter().chain([&change]))?;
        self.swap_with(Change { others: others.to_vec(), ..change }, refs)
    }
}

fn distinct<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Result<(), Error> {
    let mut items = HashSet::new();
    match changes.into_iter().find(|change| !items.insert(&change.item)) {
        None => Ok(()),
        Some(Change { item, .. }) => Err(Error::invalid(format!("one batch changes {item} twice"))),
    }
}

/// Refuses an address with credentials, because addresses end up in arguments, messages and files.
pub(crate) fn refuse_secrets(spec: &str) -> Result<(), Error> {
    if !Store::holds_credentials(spec) {
        return Ok(());
    }
    let hint = match spec.starts_with("etcd") {
        true => "set TENURE_ETCD_USER and TENURE_ETCD_PASSWORD in the environment instead",
        false => "name a git remote instead, and keep its password in a credential helper",
    };
    Err(Error::invalid("the store's address holds credentials, which others could read there")
        .with_hint(hint))
}

/// Whether what follows the colon is no port.
fn has_password(authority: &str) -> bool {
    // An IPv6 address has colons of its own.
    let rest = authority
        .strip_prefix('[')
        .and_then(|it| it.split_once(']'))
        .map_or(authority, |(_, rest)| rest);
    rest.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
