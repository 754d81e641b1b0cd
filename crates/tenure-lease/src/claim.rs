//! Claiming, renewing and releasing.
//!
//! Each reads, decides, and swaps against what it read. A lost swap only means that the decision
//! is out of date, so it starts again. Someone else made progress each time.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::leases::{HOUR, freeing};
use crate::{
    Change, Content, Entry, Error, Holder, ItemId, Leases, Record, Status, Swap, Sweep, Token,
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

    /// Sets how long the lease lasts with no renewal, where its holder cannot be asked after.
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
pub enum Claim<'a> {
    /// The item is the caller's.
    Won(Lease<'a>),
    /// It is taken, as described.
    Lost(Status),
}

/// A lease that was won. Dropping it releases it, and ignores any error.
#[derive(Debug)]
#[must_use = "a lease is released when it is dropped"]
pub struct Lease<'a> {
    leases: &'a Leases,
    item: ItemId,
    token: Token,
    release_on_drop: bool,
}

impl Lease<'_> {
    /// What is leased.
    pub fn item(&self) -> &ItemId {
        &self.item
    }

    /// Names this claim.
    pub fn token(&self) -> &Token {
        &self.token
    }

    /// Whether it is still held, at the moment of reading. To make a write depend on that, use
    /// [`Store::swap_with`](crate::Store::swap_with).
    pub fn is_held(&self) -> Result<bool, Error> {
        Ok(self.leases.held_by(&self.item, &self.token)?.is_some())
    }

    /// Starts the TTL again. `false` means that the lease was lost: stop working on the item.
    pub fn renew(&self) -> Result<bool, Error> {
        self.leases.renew(&self.item, &self.token)
    }

    /// Renews the lease in the name of another holder, such as a child process. The token stays.
    pub fn transfer(&self, to: &Holder) -> Result<bool, Error> {
        self.leases.amend(&self.item, &self.token, |entry, record| {
            renewing(entry, Record { holder: to.clone(), ..record.clone() })
        })
    }

    /// Releases it. `false` means that it had already been lost.
    pub fn release(mut self) -> Result<bool, Error> {
        self.release_on_drop = false;
        self.leases.release(&self.item, &self.token)
    }

    /// Leaves the lease in place, for whoever is given the token.
    pub fn keep(mut self) -> Token {
        self.release_on_drop = false;
        self.token.clone()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if self.release_on_drop {
            let _ = self.leases.release(&self.item, &self.token);
        }
    }
}

impl Leases {
    /// Claims the item if it is free, taking over from a holder that lost the right to it.
    pub fn claim(&self, item: &ItemId, terms: &Terms) -> Result<Claim<'_>, Error> {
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
    ) -> Result<Vec<Result<Claim<'_>, Error>>, Error> {
        let mut seen = HashSet::new();
        let mut open: Vec<ItemId> =
            items.iter().filter(|item| seen.insert(*item)).cloned().collect();
        let backend = &self.store().backend;
        let mut entries = backend.glance(&open)?;
        let (mut outcomes, mut wanted, mut displaced_script) = (HashMap::new(), max, false);
        loop {
            let (logbook, mut changes) = (self.read_logbook()?, Vec::new());
            for (item, entry) in open.iter().zip(entries) {
                if changes.len() == wanted {
                    break;
                }
                let status = entry.map(|entry| self.judge(entry, &logbook, &Sweep::default()));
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
                        Ok(Claim::Won(Lease { leases: self, item, token, release_on_drop: true }))
                    }
                    Err(error) => Err(error),
                };
                outcomes.insert(item, outcome);
            }
            open.retain(|item| !outcomes.contains_key(item));
            if wanted == 0 || open.is_empty() {
                break;
            }
            entries = backend.read(&open)?;
        }
        // An error drops the leases, and so gives back what the caller is not told of.
        if displaced_script {
            self.forget_departed()?;
        }
        if wanted < max {
            self.update_logbook()?;
        }
        Ok(items.iter().filter_map(|item| outcomes.remove(item)).collect())
    }

    /// Starts the TTL again. `false`, with nothing changed, if the token no longer holds the item.
    pub fn renew(&self, item: &ItemId, token: &Token) -> Result<bool, Error> {
        self.amend(item, token, |entry, record| renewing(entry, record.clone()))
    }

    /// Frees the item. `false`, with nothing changed, if the token no longer holds it.
    pub fn release(&self, item: &ItemId, token: &Token) -> Result<bool, Error> {
        self.amend(item, token, |entry, _| freeing(entry))
    }

    /// The operator's override: removes the item's entry, whatever its state, with its history.
    /// Returns what was removed.
    pub fn force_release(&self, item: &ItemId) -> Result<Option<Entry>, Error> {
        let entry = self.store().read(item)?;
        if let Some(entry) = &entry {
            if self.store().swap(Change::delete(item.clone(), &entry.version))? == Swap::Lost {
                return self.force_release(item);
            }
            if entry.content == Content::Foreign {
                self.forget_departed()?;
            }
        }
        self.update_logbook().map_err(|error| error.after_changing(item))?;
        Ok(entry)
    }

    fn amend(
        &self,
        item: &ItemId,
        token: &Token,
        change: impl Fn(&Entry, &Record) -> Change,
    ) -> Result<bool, Error> {
        while let Some(entry) = self.held_by(item, token)?
            && let Some(record) = entry.record()
        {
            if self.store().swap(change(&entry, record))? != Swap::Lost {
                self.update_logbook().map_err(|error| error.after_changing(item))?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn held_by(&self, item: &ItemId, token: &Token) -> Result<Option<Entry>, Error> {
        let Some(entry) = self.store().read(item)? else { return Ok(None) };
        let held = entry.record().is_some_and(|it| it.token == *token && it.state.is_held());
        entry.error().map_or(Ok(held.then_some(entry)), Err)
    }
}

fn renewing(entry: &Entry, record: Record) -> Change {
    Change::put(Some(&entry.version), Record { renewed_at: Timestamp::now(), ..record })
}
