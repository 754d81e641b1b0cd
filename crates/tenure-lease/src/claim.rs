//! Claiming, renewing and releasing.
//!
//! Each operation reads, decides, and swaps against what it read. A lost swap only means that the
//! decision is out of date, so the operation starts again. Each lost swap means that another writer
//! made progress.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::leases::{HOUR, freeing};
use crate::{
    Change, Content, Entry, Error, Holder, ItemId, Lease, Leases, Outcome, Record, State, Status,
    Swap, Sweep, Token, Value, Verdict,
};

/// What a claim asks for.
#[derive(Debug, Clone)]
pub struct Terms {
    role: String,
    holder: Holder,
    ttl: Duration,
}

impl Terms {
    /// A lease for this holder, with a TTL of 60 minutes. The role is a label for people.
    pub fn new(role: &str, holder: Holder) -> Terms {
        Terms { role: role.to_owned(), holder, ttl: HOUR }
    }

    /// Sets how long the lease lasts with no renewal, when its holder's liveness cannot be checked.
    /// With zero, such a lease has expired as soon as it is won.
    #[must_use]
    pub fn ttl(self, ttl: Duration) -> Terms {
        Terms { ttl, ..self }
    }

    /// A new claim, which carries on the history of the record that it replaces.
    fn record(&self, item: &ItemId, old: Option<&Record>) -> Record {
        let new = Record::new(item.clone(), &self.role, self.holder.clone(), self.ttl);
        match old {
            Some(Record { attempts, generation, detail, .. }) => Record {
                attempts: *attempts,
                generation: *generation,
                detail: detail.clone(),
                ..new
            },
            None => new,
        }
    }
}

/// How a claim ended.
#[derive(Debug)]
#[must_use = "a lease that was won is released when it is dropped"]
pub enum Claim {
    /// The item is the caller's.
    Won(Lease),
    /// It is taken, as described.
    Lost(Status),
}

/// Counts lost swaps that a new read does not explain. A competing writer causes a few. Many mean
/// that the store's reads and writes disagree, as with a stale mirror.
#[derive(Default)]
struct LostSwaps(u32);

impl LostSwaps {
    fn count(&mut self) -> Result<(), Error> {
        self.0 += 1;
        if self.0 < 50 {
            return Ok(());
        }
        Err(Error::store("the store keeps refusing a write to what it shows".to_owned()).with_hint(
            "reads and writes have to reach the same server; check for a mirror between them",
        ))
    }
}

impl Leases {
    /// Claims the item if it is free, taking over from a holder that lost the right to it.
    pub fn claim(&self, item: &ItemId, terms: &Terms) -> Result<Claim, Error> {
        self.claim_batch(std::slice::from_ref(item), terms, 1)?.remove(0)
    }

    /// Claims the first `max` free items. Callers that race with the same list split it.
    ///
    /// There is an outcome for each distinct item, in order, except for those that were not tried
    /// because `max` were won. One item's error stops no other.
    pub fn claim_batch(
        &self,
        items: &[ItemId],
        terms: &Terms,
        max: usize,
    ) -> Result<Vec<Result<Claim, Error>>, Error> {
        let mut seen = HashSet::new();
        let mut open: Vec<ItemId> =
            items.iter().filter(|item| seen.insert(*item)).cloned().collect();
        let backend = &self.store().backend;
        let mut entries = backend.read_optimistic(&open)?;
        let (mut outcomes, mut wanted, mut displaced_script) = (HashMap::new(), max, false);
        let mut lost_swaps = LostSwaps::default();
        loop {
            let (logbook, mut changes) = (self.read_logbook()?, Vec::new());
            for (item, entry) in open.iter().zip(entries) {
                if changes.len() == wanted {
                    break;
                }
                let status = entry.map(|entry| self.evaluate(entry, &logbook, &Sweep::default()));
                match status.transpose()? {
                    Some(status) if !status.standing.is_free() => {
                        let outcome = status.entry.error().map_or(Ok(Claim::Lost(status)), Err);
                        outcomes.insert(item.clone(), outcome);
                    }
                    free => {
                        let old = free.as_ref().map(|status| &status.entry);
                        displaced_script |= old.is_some_and(|old| old.content == Content::Foreign);
                        let record = terms.record(item, old.and_then(Entry::record));
                        changes.push(Change::put(old.map(|old| &old.version), record));
                    }
                }
            }
            let swaps = backend.swap(&changes);
            for (Record { item, token, .. }, swap) in
                changes.into_iter().flat_map(|it| it.new).zip(swaps)
            {
                let outcome = match swap {
                    Ok(Swap::Lost) => continue,
                    Ok(Swap::Won(_)) => {
                        wanted -= 1;
                        let item = item.clone();
                        Ok(Claim::Won(Lease::new(self.clone(), item, token)))
                    }
                    Err(error) => Err(error),
                };
                outcomes.insert(item, outcome);
            }
            let before = open.len();
            open.retain(|item| !outcomes.contains_key(item));
            if wanted == 0 || open.is_empty() {
                break;
            }
            if open.len() == before {
                lost_swaps.count()?;
            }
            entries = backend.read(&open)?;
        }
        // Returning an error drops the leases, which releases those that the caller would never
        // hear of.
        if displaced_script {
            self.forget_removed_refs()?;
        }
        if wanted < max {
            self.update_logbook()?;
        }
        Ok(items.iter().filter_map(|item| outcomes.remove(item)).collect())
    }

    /// Restarts the TTL. The outcome is `Lost` if the token no longer holds the item, or its holder
    /// is dead.
    pub fn renew(&self, item: &ItemId, token: &Token) -> Result<Outcome, Error> {
        self.amend(item, token, |entry, record| self.renewing(entry, record.clone()))
    }

    /// Frees the item. The outcome is `Lost` if the token no longer holds it.
    pub fn release(&self, item: &ItemId, token: &Token) -> Result<Outcome, Error> {
        self.amend(item, token, |entry, _| Some(freeing(entry)))
    }

    /// The operator's override: frees the item, whatever its state, and forgets its attempts and
    /// outcome. The generation is kept, because otherwise work that landed before a reopening would
    /// count again.
    ///
    /// Returns the entry that was there. The item is also free after an
    /// [`ErrorKind::StaleLogbook`](crate::ErrorKind).
    pub fn force_release(&self, item: &ItemId) -> Result<Option<Entry>, Error> {
        self.force(item, LostSwaps::default())
    }

    fn force(&self, item: &ItemId, mut lost_swaps: LostSwaps) -> Result<Option<Entry>, Error> {
        let entry = self.store().read(item)?.filter(|entry| {
            entry
                .record()
                .is_none_or(|record| after_forced_release(record).as_ref() != Some(record))
        });
        if let Some(entry) = &entry {
            let change = match entry.record().and_then(after_forced_release) {
                Some(record) => Change::put(Some(&entry.version), record),
                None => Change::delete(item.clone(), &entry.version),
            };
            if self.store().swap(change)? == Swap::Lost {
                lost_swaps.count()?;
                return self.force(item, lost_swaps);
            }
            if entry.content == Content::Foreign {
                self.forget_removed_refs()?;
            }
        }
        self.update_logbook().map_err(|error| error.after_changing(item))?;
        Ok(entry)
    }

    pub(crate) fn amend(
        &self,
        item: &ItemId,
        token: &Token,
        change: impl Fn(&Entry, &Record) -> Option<Change>,
    ) -> Result<Outcome, Error> {
        let mut lost_swaps = LostSwaps::default();
        while let Some(entry) = self.held_by(item, token)?
            && let Some(change) = entry.record().and_then(|record| change(&entry, record))
        {
            if self.store().swap(change)? != Swap::Lost {
                return Ok(match self.update_logbook() {
                    Ok(()) => Outcome::Done,
                    Err(error) => Outcome::StaleLogbook(error.after_changing(item)),
                });
            }
            lost_swaps.count()?;
        }
        Ok(Outcome::Lost)
    }

    pub(crate) fn held_by(&self, item: &ItemId, token: &Token) -> Result<Option<Entry>, Error> {
        let Some(entry) = self.store().read(item)? else { return Ok(None) };
        let held = entry.record().is_some_and(|it| it.token == *token && it.state.is_held());
        entry.error().map_or(Ok(held.then_some(entry)), Err)
    }

    /// A dead holder's lease is not renewed, because the next claim would take it over anyway.
    pub(crate) fn renewing(&self, entry: &Entry, record: Record) -> Option<Change> {
        (self.verdict(&record.holder) != Verdict::Dead).then(|| {
            Change::put(Some(&entry.version), Record { renewed_at: Timestamp::now(), ..record })
        })
    }
}

/// What a forced release leaves of a record, if anything.
fn after_forced_release(record: &Record) -> Option<Record> {
    (record.generation > 1).then(|| Record {
        state: State::Released,
        attempts: 0,
        detail: Value::Null,
        ..record.clone()
    })
}
