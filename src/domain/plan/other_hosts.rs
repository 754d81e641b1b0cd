//! Decides what the leases of other machines mean for the items that this host wants to work.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::Record;

use super::{Expiry, Lease, VersionAge, kept_for_result};
use crate::domain::config::Config;

/// What a dispatcher has to wait for, or warn about, because other machines share its store.
#[derive(Debug, Default)]
pub struct OtherHosts {
    /// When to look at their leases again.
    pub wake: Option<Duration>,
    /// One of their leases may be about to expire, and its item is wanted.
    pub awaited: bool,
    pub warnings: Vec<String>,
}

/// What this host knows of one lease in a shared store.
pub struct SharedFacts<'a> {
    pub ledger_id: &'a str,
    pub age: VersionAge,
    /// The holder is not of this ledger and cannot be probed, so only its TTL can free the lease.
    pub timed: bool,
    /// The record has a waiting result whose commit this repository does not have.
    pub lacks_result: bool,
    pub now: Timestamp,
}

impl OtherHosts {
    pub fn new(config: &Config) -> OtherHosts {
        let store = config.lease.shared_store().filter(|_| config.work.remote.is_none());
        let unpublished = store.map(|store| {
            let remote = if store.contains([':', '/']) { "origin" } else { store };
            format!(
                "leases are shared through {store}, but results stay in this repository, where \
                 other machines cannot build on them; to publish them, set `remote = \"{remote}\"` \
                 under [work] in tenure.toml"
            )
        });
        OtherHosts { warnings: Vec::from_iter(unpublished), ..OtherHosts::default() }
    }

    /// Corrects the lease of an open item for other hosts' clocks and results, and notes when it
    /// may become free. `stored` is the record as the store has it.
    pub fn adjust(&mut self, mut lease: Lease, stored: &Record, facts: &SharedFacts<'_>) -> Lease {
        let SharedFacts { ledger_id, age, timed, lacks_result, now } = *facts;
        let expiry = age.expiry(stored, now);
        match &mut lease {
            Lease::Taken { by, .. } if timed => self.wait_for(expiry, stored, by),
            Lease::Settled(record) if **record == *stored => {
                if let Some(by) =
                    kept_for_result(stored, ledger_id, expiry.left.is_zero(), lacks_result)
                {
                    self.wait_for(expiry, stored, &format!("{by},"));
                    return Lease::Taken { role: stored.role.clone(), by };
                }
                age.localise(Arc::make_mut(record), now);
            }
            Lease::Taken { .. }
            | Lease::Settled(_)
            | Lease::Free
            | Lease::ClosedElsewhere
            | Lease::OfOtherProject(_)
            | Lease::Unreadable(_) => {}
        }
        lease
    }

    fn wait_for(&mut self, expiry: Expiry, record: &Record, holder: &str) {
        // A holder that is alive renews within a third of its TTL.
        let wake = if expiry.worth_waiting { expiry.left.min(record.ttl / 3) } else { expiry.left };
        self.wake = self.wake.into_iter().chain([wake]).min();
        self.awaited |= expiry.worth_waiting;
        if expiry.silent {
            let item = &record.item;
            self.warnings.push(format!(
                "{item}: {holder} has gone silent, and loses it when the TTL is over"
            ));
        }
    }
}
