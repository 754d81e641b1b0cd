//! Who may claim, renew and release what.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Verdict;

use crate::{Content, Entry, Error, Holder, Standing, Store};

type Judge = dyn Fn(&str, &str) -> Verdict + Send + Sync;

/// The leases of one store.
pub struct Leases {
    store: Store,
    judge: Box<Judge>,
}

impl Leases {
    /// The leases that this store keeps.
    pub fn new(store: Store) -> Leases {
        Leases { store, judge: Box::new(|_, _| Verdict::Unknown) }
    }

    /// The store underneath.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Sets how to judge a [`Holder::Attempt`], given its ledger and worker. Without it, or on
    /// [`Verdict::Unknown`], the TTL decides.
    #[must_use]
    pub fn judging_attempts(
        self,
        judge: impl Fn(&str, &str) -> Verdict + Send + Sync + 'static,
    ) -> Leases {
        Leases { judge: Box::new(judge), ..self }
    }

    /// Whether the entry has a holder that lost the right to it. An unreadable one is an error.
    pub fn abandoned(&self, entry: &Entry) -> Result<bool, Error> {
        let verdict = |holder: &Holder| match holder {
            Holder::Process(owner) => owner.verdict(),
            Holder::Attempt { ledger, worker, .. } => (self.judge)(ledger, worker),
            Holder::Detached => Verdict::Unknown,
        };
        let standing = match &entry.content {
            Content::Record(record) => Standing::of_record(record, verdict, None, Timestamp::now()),
            Content::Foreign => {
                let since = self.store.backend.first_seen(entry)?;
                Standing::timed(
                    since,
                    Duration::from_secs(3600),
                    Timestamp::now(),
                    Standing::Orphaned,
                )
            }
            Content::Unreadable(cause) => return Err(entry.unreadable(cause)),
        };
        Ok(standing.is_abandoned())
    }
}
