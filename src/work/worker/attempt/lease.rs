//! An attempt's actions that write its lease.

use jiff::Timestamp;
use tenure_lease::{Change, Record, RefUpdate, State};

use super::Attempt;
use crate::base::fault;
use crate::domain::attempt::{self, BranchUpdate, LeaseChange};
use crate::domain::lifecycle::{self, Delivered, History, RetryPolicy};
use crate::domain::outcome::Outcome;
use crate::domain::queue::Place;
use crate::domain::target;
use crate::git::Oid;
use crate::store::held_lease::Written;
use crate::store::ledger::{Event, Kind};
use crate::store::same_remote;
use crate::work::land::{Landing, rewrite};

impl Attempt<'_> {
    pub(super) fn write_lease(&mut self, change: &LeaseChange) -> Result<(), Outcome> {
        let LeaseChange::Release(outcome) = change else {
            let Some(mut record) = self.changed(change) else { return Ok(()) };
            if let LeaseChange::Done(commit) = change {
                record = lifecycle::delivered(&record, self.delivered(commit)?);
            }
            self.lease.write(record)?;
            if matches!(change, LeaseChange::Landing { .. }) && self.is_carried() {
                fault::point("allowed");
            }
            return Ok(());
        };
        fault::point("settling");
        let released = self.release(change, outcome);
        fault::point("settled");
        released
    }

    pub(super) fn move_with_lease(
        &mut self,
        update: &BranchUpdate,
        change: &LeaseChange,
    ) -> Result<attempt::Event, Outcome> {
        let (repo, store) = (&self.landing.repo, self.job.config.lease.shared_store());
        if let Some((store, remote)) = store.zip(self.landing.target.remote.as_ref())
            && !same_remote::holds(repo, store, remote, self.lease.record())?
        {
            return Ok(attempt::Event::NoTransaction);
        }
        let Some(others) = self.fences(update)? else { return Ok(attempt::Event::Moved(false)) };
        let (name, old) = (target::full_name(&update.branch), update.old.as_ref().map(Oid::as_str));
        let record = self.changed(change).unwrap_or_else(|| self.lease.record().clone());
        let refs = [RefUpdate::new(&name, old, update.new.as_str())];
        Ok(match self.lease.write_with(record, &others, &refs)? {
            Written::All => attempt::Event::Moved(true),
            Written::Conflict => attempt::Event::Moved(false),
            Written::Unsupported => attempt::Event::NoTransaction,
        })
    }

    pub(super) fn prove_carried(
        &mut self,
        update: &BranchUpdate,
    ) -> Result<attempt::Event, Outcome> {
        Ok(match self.fences(update)? {
            Some(others) if self.lease.write_others(&others)? => attempt::Event::Done,
            Some(_) | None => attempt::Event::Moved(false),
        })
    }

    /// One for each item that the update carries. `None` if one of them has to drop out.
    fn fences(&mut self, update: &BranchUpdate) -> Result<Option<Vec<Change>>, Outcome> {
        let mut fences = Vec::new();
        for carried in &update.carries {
            let Some(fence) = self.lease.fence_of(carried, &update.new)? else {
                self.member()?.evict(&carried.item)?;
                return Ok(None);
            };
            fences.push(fence);
        }
        if !fences.is_empty() {
            fault::point("carrying");
        }
        Ok(Some(fences))
    }

    fn delivered(&self, commit: &Oid) -> Result<Delivered, Outcome> {
        let Landing { git, target, trailer, config, .. } = &self.landing;
        let History { result, rework, .. } = self.history();
        let (result, marks) = (result.filter(|it| !it.uncommitted), config.backlog.mark_done);
        let delivered = rewrite::delivered(git, (target, commit), trailer, result, marks)?;
        Ok(Delivered { branch: rework, ..delivered })
    }

    fn is_carried(&self) -> bool {
        let place = self.supervisor.queue.as_ref().map(|member| &member.entry().place);
        !matches!(place, Some(Place::Passed(_)))
    }

    fn release(&mut self, change: &LeaseChange, outcome: &Outcome) -> Result<(), Outcome> {
        let Some(record) = self.changed(change) else { return Ok(()) };
        self.lease.write(record)?;
        if self.lease.record().state == State::Parked {
            fault::point("parking");
            let event = Event::new(Kind::Parked, outcome).of(&self.own_row.row);
            self.own_row.ledger.lock(|locked| locked.record(&event))?;
        }
        Ok(())
    }

    fn changed(&self, change: &LeaseChange) -> Option<Record> {
        let (title, progress) = (&self.order.description.title, &self.own_row.row.progress);
        let policy = RetryPolicy::of(&self.job.config.work);
        change.apply(self.lease.record(), title, progress, policy, Timestamp::now())
    }
}
