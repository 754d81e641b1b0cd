//! An attempt's actions on a tree of the user's that has the target checked out.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Guard;

use super::Attempt;
use crate::admit::broker::occupants;
use crate::base::fault;
use crate::base::text::one_line;
use crate::domain::admission;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::Checkout;
use crate::git::{Git, Oid};
use crate::work::land::checkout;

/// Another landing holds a tree's lock for a moment only.
const LOCK_WAIT: Duration = Duration::from_secs(5);

impl Attempt<'_> {
    /// The tree that has to follow the target, with the lock that keeps agents out of it. Fails with
    /// [`Ending::Blocked`] if updating it would disturb a person or an agent.
    pub(super) fn lock_checkout(
        &mut self,
        from: &Oid,
        to: &Oid,
    ) -> Result<Option<(Checkout, Guard)>, Outcome> {
        let target = &self.order.target;
        let on_target = || self.landing.repo.tree_on(&target.branch);
        let Some(tree) = target.remote.is_none().then(on_target).transpose()?.flatten() else {
            return Ok(None);
        };
        let blocked = |why: &str| {
            let (tree, why) = (tree.display(), one_line(why, 400));
            Ending::Blocked.because(format!("{target} is checked out in {tree}, and {why}"))
        };
        let workers = self.own_row.ledger.counting()?;
        if let Some(refusal) = admission::occupant(&workers, &tree, Timestamp::now()) {
            return Err(blocked(&refusal.message));
        }
        // A worker that is admitted from here on waits for this lock before it starts its agent.
        let lock = self.lock_tree(&tree)?.ok_or_else(|| blocked("an agent is working there"))?;
        if let Some(refusal) = occupants::find(&tree)? {
            return Err(blocked(&refusal.message));
        }
        if Git::at(&tree).commit("HEAD")?.as_ref() != Some(from) {
            // The target has moved on, so moving it will fail and nothing has to follow.
            return Ok(None);
        }
        let checkout = Checkout { tree: tree.clone(), from: from.clone(), to: to.clone() };
        match checkout::obstacle(&checkout)? {
            Some(why) => Err(blocked(&why)),
            None => Ok(Some((checkout, lock))),
        }
    }

    pub(super) fn record_checkout(&mut self, checkout: Option<Checkout>) -> Result<(), Outcome> {
        fault::point("intending");
        if checkout.is_some() {
            self.own_row.update(|row| row.checkout = checkout)?;
        }
        fault::point("fencing");
        Ok(())
    }

    pub(super) fn update_checkout(&mut self, checkout: Option<Checkout>) -> Result<(), Outcome> {
        fault::point("moved");
        if let Some(checkout) = checkout {
            checkout::complete(&checkout)?;
            self.own_row.update(|row| row.checkout = None)?;
        }
        self.checkout_lock = None;
        fault::point("followed");
        Ok(())
    }

    /// Completes the updates that earlier workers of this item began. Until then it is not done.
    pub(super) fn complete_checkouts(&mut self) -> Result<(), Outcome> {
        let earlier = self.own_row.ledger.attempts(&self.item, Some(&self.landing.repo))?;
        let begun = earlier.into_iter().filter_map(|row| row.checkout);
        for checkout in begun.filter(|checkout| checkout.tree.exists()) {
            let occupied = format!("an agent is working in {}", checkout.tree.display());
            let _lock = self.lock_tree(&checkout.tree)?.ok_or(Ending::Blocked.because(occupied))?;
            checkout::complete(&checkout).map_err(|error| Ending::Undelivered.because(error))?;
        }
        Ok(())
    }

    /// `None` if the lock stayed taken.
    fn lock_tree(&mut self, tree: &Path) -> Result<Option<Guard>, Outcome> {
        let lock = occupants::tree_lock(&self.job.home, tree)?;
        Ok(self.supervisor.wait_for(&lock, LOCK_WAIT, Some(&mut self.lease))?.ok())
    }
}
