//! An attempt's actions on a tree of the user's that has the target checked out.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Guard;

use super::Attempt;
use crate::admit::broker::occupants;
use crate::base::fault;
use crate::base::text::one_line;
use crate::domain::admission;
use crate::domain::attempt::{BranchUpdate, Event};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::Checkout;
use crate::git::{Git, Oid};
use crate::work::land::checkout::{self, Begun, Move};

/// Another landing holds a tree's lock for a moment only.
const LOCK_WAIT: Duration = Duration::from_secs(5);

impl Attempt<'_> {
    pub(super) fn try_checkout(&mut self, from: &Oid, to: &Oid) -> Result<(), Outcome> {
        let Some((checkout, _lock)) = self.lock_checkout(from, to)? else { return Ok(()) };
        checkout::finish_abandoned(&checkout.tree)?;
        if Git::at(&checkout.tree).commit("HEAD")?.as_ref() != Some(from) {
            // The target has moved on, so this candidate will not land.
            return Ok(());
        }
        checkout::obstacle(&checkout)?.map_or(Ok(()), |why| Err(self.blocked(&checkout.tree, &why)))
    }

    /// The tree that has to follow the target, with the lock that keeps agents out of it. Fails with
    /// [`Ending::Blocked`] if an agent or an unfinished git command occupies it.
    pub(super) fn lock_checkout(
        &mut self,
        from: &Oid,
        to: &Oid,
    ) -> Result<Option<(Checkout, Guard)>, Outcome> {
        let Some(tree) = self.tree_on(&self.order.target.branch)? else { return Ok(None) };
        let workers = self.own_row.ledger.counting()?;
        if let Some(refusal) = admission::occupant(&workers, &tree, Timestamp::now()) {
            return Err(self.blocked(&tree, &refusal.message));
        }
        // A worker that is admitted from here on waits for this lock before it starts its agent.
        let lock = self.lock_tree(&tree)?;
        let lock = lock.ok_or_else(|| self.blocked(&tree, "an agent is working there"))?;
        if let Some(refusal) = occupants::find(&tree)? {
            return Err(self.blocked(&tree, &refusal.message));
        }
        Ok(Some((Checkout { tree, from: from.clone(), to: to.clone() }, lock)))
    }

    pub(super) fn record_checkout(&mut self, checkout: Option<Checkout>) -> Result<(), Outcome> {
        fault::point("intending");
        if checkout.is_some() {
            self.own_row.update(|row| row.checkout = checkout)?;
        }
        fault::point("fencing");
        Ok(())
    }

    /// Every move of a branch goes through here. `swap` makes it, and the recorded tree follows.
    /// `Moved(false)` if the branch was not where it was expected, or a person has switched to or from it.
    pub(super) fn move_branch(
        &mut self,
        update: &BranchUpdate,
        swap: impl FnOnce(&mut Self) -> Result<Event, Outcome>,
    ) -> Result<Event, Outcome> {
        let begun = match &self.own_row.row.checkout {
            Some(checkout) => match checkout::begin(checkout, &update.branch)? {
                Begun::Ready(begun) => Some(begun),
                Begun::Overtaken => return Ok(Event::Moved(false)),
                Begun::Blocked(why) => return Err(self.blocked(&checkout.tree, &why)),
            },
            None if update.old.is_some() && self.tree_on(&update.branch)?.is_some() => {
                return Ok(Event::Moved(false));
            }
            None => None,
        };
        let moved = swap(self);
        fault::point("moved");
        begun.map_or(Ok(()), Move::finish)?;
        moved
    }

    pub(super) fn release_checkout(&mut self, checkout: Option<Checkout>) -> Result<(), Outcome> {
        if let Some(checkout) = checkout {
            // The row names the tree for as long as a failure has left anything to do there.
            checkout::finish_abandoned(&checkout.tree)?;
            self.own_row.update(|row| row.checkout = None)?;
        }
        self.checkout_lock = None;
        fault::point("followed");
        Ok(())
    }

    /// Completes the updates that earlier workers of this item began. Until then it is not done.
    pub(super) fn complete_checkouts(&mut self) -> Result<(), Outcome> {
        let undelivered = |error| Ending::Undelivered.because(error);
        // Another host may have begun it, or a worker whose ledger is gone.
        if let Some(tree) = self.tree_on(&self.order.target.branch)? {
            checkout::finish_abandoned(&tree).map_err(undelivered)?;
        }
        let earlier = self.own_row.ledger.attempts(&self.item, Some(&self.landing.repo))?;
        let begun = earlier.into_iter().filter_map(|row| row.checkout);
        for checkout in begun.filter(|checkout| checkout.tree.exists()) {
            let occupied = format!("an agent is working in {}", checkout.tree.display());
            let _lock = self.lock_tree(&checkout.tree)?.ok_or(Ending::Blocked.because(occupied))?;
            checkout::complete(&checkout).map_err(undelivered)?;
        }
        Ok(())
    }

    /// `None` too if the branch that Tenure moves is on a remote.
    fn tree_on(&self, branch: &str) -> Result<Option<PathBuf>, Outcome> {
        let is_local = self.order.target.remote.is_none();
        Ok(is_local.then(|| self.landing.repo.tree_on(branch)).transpose()?.flatten())
    }

    fn blocked(&self, tree: &Path, why: &str) -> Outcome {
        let (target, tree, why) = (&self.order.target, tree.display(), one_line(why, 400));
        Ending::Blocked.because(format!("{target} is checked out in {tree}, and {why}"))
    }

    /// `None` if the lock stayed taken.
    fn lock_tree(&mut self, tree: &Path) -> Result<Option<Guard>, Outcome> {
        let lock = occupants::tree_lock(&self.job.home, tree)?;
        Ok(self.supervisor.wait_for(&lock, LOCK_WAIT, Some(&mut self.lease))?.ok())
    }
}
