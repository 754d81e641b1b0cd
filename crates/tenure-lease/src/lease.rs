//! The guard of a lease that was won, and how its changes end.

use crate::{
    Change, Entry, Error, Holder, ItemId, Leases, Record, RefUpdate, Swap, Token, Verdict,
};

/// How a renewal, a transfer or a release ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "the lease may have been lost"]
pub enum Outcome {
    /// The lease was changed.
    Done,
    /// The lease was changed, but the logbook could not be brought up to date, for this reason.
    StaleLogbook(Error),
    /// The claim no longer holds the item, and nothing was changed. Stop working on it.
    Lost,
}

impl Outcome {
    /// Whether the claim no longer held the item.
    #[must_use]
    pub fn is_lost(&self) -> bool {
        *self == Outcome::Lost
    }
}

/// How [`Lease::fence`] ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "the refs may not have moved"]
pub enum Fence {
    /// Every ref moved, while the lease was held.
    Moved,
    /// None moved, because one was not as expected. The lease is still held.
    Conflict,
    /// None moved, because the claim no longer holds the item.
    Lost,
}

/// A lease that was won. Dropping it releases it, and ignores any error.
///
/// It borrows nothing, so it can move into a thread that renews it, or be shared with one.
#[derive(Debug)]
#[must_use = "a lease is released when it is dropped"]
pub struct Lease {
    leases: Leases,
    item: ItemId,
    token: Token,
    release_on_drop: bool,
}

impl Lease {
    pub(crate) fn new(leases: Leases, item: ItemId, token: Token) -> Lease {
        Lease { leases, item, token, release_on_drop: true }
    }

    /// What is leased.
    pub fn item(&self) -> &ItemId {
        &self.item
    }

    /// Names this claim.
    pub fn token(&self) -> &Token {
        &self.token
    }

    /// Whether it is still held, at the moment of reading. To make a write depend on that, use
    /// [`Lease::fence`].
    pub fn is_held(&self) -> Result<bool, Error> {
        Ok(self.entry()?.is_some())
    }

    /// Starts the TTL again.
    pub fn renew(&self) -> Result<Outcome, Error> {
        self.leases.renew(&self.item, &self.token)
    }

    /// Renews the lease in the name of another holder, such as a child process. The token stays.
    /// The outcome is also `Lost` if that holder is dead.
    pub fn transfer(&self, to: &Holder) -> Result<Outcome, Error> {
        self.leases.amend(&self.item, &self.token, |entry, record| {
            self.leases.renewing(entry, Record { holder: to.clone(), ..record.clone() })
        })
    }

    /// Moves the refs only if this claim still holds the item, in one transaction with the lease.
    /// It does not renew.
    pub fn fence(&self, refs: &[RefUpdate]) -> Result<Fence, Error> {
        let mut tried = None;
        while let Some(entry) = self.entry()?
            && let Some(record) = entry.record()
        {
            // A version is never reused. If the lease still has the one just tried, a ref caused
            // the failure.
            if tried.as_ref() == Some(&entry.version) {
                return Ok(Fence::Conflict);
            }
            let change = Change::put(Some(&entry.version), record.clone());
            if self.leases.store().swap_with(change, refs)? != Swap::Lost {
                return Ok(Fence::Moved);
            }
            tried = Some(entry.version);
        }
        Ok(Fence::Lost)
    }

    /// Frees the item.
    pub fn release(mut self) -> Result<Outcome, Error> {
        self.release_on_drop = false;
        self.leases.release(&self.item, &self.token)
    }

    /// Leaves the lease in place, for whoever is given the token.
    pub fn keep(mut self) -> Token {
        self.release_on_drop = false;
        self.token.clone()
    }

    fn entry(&self) -> Result<Option<Entry>, Error> {
        let lasts = |record: &Record| self.leases.verdict(&record.holder) != Verdict::Dead;
        let entry = self.leases.held_by(&self.item, &self.token)?;
        Ok(entry.filter(|entry| entry.record().is_some_and(lasts)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.release_on_drop {
            let _ = self.leases.release(&self.item, &self.token);
        }
    }
}
