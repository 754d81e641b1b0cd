//! The lease that a worker holds. Every write is a compare-and-swap on the version last seen, so a
//! worker that has lost the lease changes nothing.

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tenure_lease::{Change, Content, ItemId, Record, RefUpdate, Store, Swap, Token, Version};

use crate::base::error::Error;
use crate::domain::lifecycle;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::queue::Carried;
use crate::git::Oid;
use crate::store::renewal::{Begun, Renewal};

pub struct HeldLease {
    store: Store,
    record: Record,
    version: Version,
    renewal: Renewal,
}

/// How a write of the lease together with refs ended.
pub enum Written {
    All,
    /// One of the refs was not as expected, and nothing was changed.
    Conflict,
    /// The remote takes no atomic pushes, and nothing was changed.
    Unsupported,
}

impl HeldLease {
    /// Picks up the claim that the dispatcher made.
    pub fn take(
        root: &Path,
        store: &str,
        item: &ItemId,
        token: &Token,
    ) -> Result<HeldLease, Outcome> {
        let store = Store::open(root, store).map_err(Error::from)?;
        let (record, version) = read_own(&store, item, token)?;
        // The claim was made on this host, so its clock and ours are the same one.
        let renewal = Renewal::after(Begun::at(record.renewed_at), record.ttl);
        Ok(HeldLease { store, record, version, renewal })
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn write(&mut self, record: Record) -> Result<(), Outcome> {
        match self.write_with(record, &[], &[])? {
            Written::All => Ok(()),
            Written::Conflict | Written::Unsupported => {
                Err(Error::failed("the lease keeps changing under its holder").into())
            }
        }
    }

    /// Moves the lease, the `others` and the refs together.
    pub fn write_with(
        &mut self,
        mut record: Record,
        others: &[Change],
        refs: &[RefUpdate],
    ) -> Result<Written, Outcome> {
        let begun = Begun::now();
        record.renewed_at = Timestamp::now();
        if self.store.is_shared() {
            record = lifecycle::without_output(record);
        }
        for _ in 0..3 {
            let change = Change::put(Some(&self.version), record.clone());
            let swap = match self.store.swap_together(change, others, refs) {
                Err(error) if error.needs_atomic_push() => return Ok(Written::Unsupported),
                swap => swap.map_err(Error::from)?,
            };
            if let Swap::Won(Some(version)) = swap {
                self.renewal.succeed(begun);
                (self.record, self.version) = (record, version);
                return Ok(Written::All);
            }
            // An earlier write of ours, whose answer was lost, may be what we lost to.
            let (_, version) = read_own(&self.store, &record.item, &record.token)?;
            if std::mem::replace(&mut self.version, version) == self.version {
                break;
            }
        }
        Ok(Written::Conflict)
    }

    /// A rewrite of another item's lease, which wins only while that lease allows the target to move
    /// to `commit`. `None` if it does not.
    pub fn fence_of(&self, carried: &Carried, commit: &Oid) -> Result<Option<Change>, Error> {
        let Some(entry) = self.store.read(&carried.item)? else { return Ok(None) };
        let record = entry.record().filter(|it| lifecycle::allows(it, &carried.token, commit));
        Ok(record.map(|record| Change::put(Some(&entry.version), record.clone())))
    }

    /// Whether all of the changes were made.
    pub fn write_others(&self, others: &[Change]) -> Result<bool, Error> {
        let swaps: Result<Vec<Swap>, _> = self.store.swap_each(others).into_iter().collect();
        Ok(swaps?.iter().all(|swap| matches!(swap, Swap::Won(_))))
    }

    pub fn until_renewal(&self) -> Duration {
        self.renewal.time_left()
    }

    /// The time between TERM and KILL that the lease leaves room for.
    pub fn grace(&self, grace: Duration) -> Duration {
        self.renewal.grace(grace)
    }

    /// Renews the lease if that is due. A store that does not answer is tolerated for as long as there
    /// is still `grace` left to end the agent before another host may take the item.
    pub fn keep(&mut self, grace: Duration) -> Result<(), Outcome> {
        if !self.renewal.is_due() {
            return Ok(());
        }
        self.store.set_deadline(Some(Instant::now() + self.renewal.time_for_a_try(grace)));
        let renewed = self.write(self.record.clone());
        self.store.set_deadline(None);
        match renewed {
            Err(outage) if outage.ending == Ending::Error => match self.renewal.bear_failure(grace)
            {
                true => Ok(()),
                false => Err(Ending::Interrupted
                    .because(format!("cannot renew the lease: {}", outage.cause))),
            },
            renewed => renewed,
        }
    }
}

fn read_own(store: &Store, item: &ItemId, token: &Token) -> Result<(Record, Version), Outcome> {
    let Some(entry) = store.read(item).map_err(Error::from)? else {
        return Err(Ending::Displaced.because("the lease is gone"));
    };
    match entry.content {
        Content::Record(record) if lifecycle::is_held_by(&record, token) => {
            Ok((Record::clone(&record), entry.version))
        }
        Content::Record(_) | Content::Foreign => {
            Err(Ending::Displaced.because("the lease was taken over or released"))
        }
        Content::Unreadable(cause) => Err(Error::failed(cause).into()),
    }
}
