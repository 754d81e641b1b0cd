//! An attempt's actions that write its lease.

use jiff::Timestamp;
use tenure_lease::{Record, RefUpdate, State};

use super::Attempt;
use crate::base::fault;
use crate::domain::attempt::{self, BranchUpdate, LeaseChange};
use crate::domain::lifecycle::{self, Delivered, History, RetryPolicy};
use crate::domain::outcome::Outcome;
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
            return self.lease.write(record);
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
        let (name, old) = (target::full_name(&update.branch), update.old.as_ref().map(Oid::as_str));
        let record = self.changed(change).unwrap_or_else(|| self.lease.record().clone());
        let refs = [RefUpdate::new(&name, old, update.new.as_str())];
        Ok(match self.lease.write_with(record, &refs)? {
            Written::All => attempt::Event::Moved(true),
            Written::Conflict => attempt::Event::Moved(false),
            Written::Unsupported => attempt::Event::NoTransaction,
        })
    }

    fn delivered(&self, commit: &Oid) -> Result<Delivered, Outcome> {
        let Landing { git, target, trailer, config, .. } = &self.landing;
        let result = History::of(self.lease.record()).result.filter(|it| !it.uncommitted);
        Ok(rewrite::delivered(git, (target, commit), trailer, result, config.backlog.mark_done)?)
    }

    fn release(&mut self, change: &LeaseChange, outcome: &Outcome) -> Result<(), Outcome> {
        let Some(record) = self.changed(change) else { return Ok(()) };
        self.lease.write(record)?;
        if self.lease.record().state == State::Parked {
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
