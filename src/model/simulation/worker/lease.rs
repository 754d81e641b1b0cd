//! A worker's writes to its lease, alone or together with a branch.

use std::rc::Rc;

use super::{HEARTBEAT, Performed, Worker};
use crate::domain::attempt::{BranchUpdate, Event, LeaseChange};
use crate::domain::lifecycle;
use crate::domain::outcome::{Ending, Outcome};
use crate::model::simulation::Simulation;
use crate::model::simulation::dispatcher::Job;
use crate::model::simulation::git::id;
use crate::model::simulation::scenario::{Flaw, Store};
use crate::model::simulation::store::{BranchMove, Lease, LeaseWrite, Push, Stored, Writer};
use crate::model::simulation::tally::Path;

impl Simulation {
    pub(super) fn own_lease(&self, job: &Job) -> Result<Lease, Outcome> {
        let lease = self.leases[job.order.item].clone();
        let own = lease.filter(|it| lifecycle::is_held_by(&it.stored.record, &job.token));
        own.ok_or_else(|| Ending::Displaced.because("the lease was taken over or released"))
    }

    /// Fails if the worker has to stop. Renews its lease and its entry when that is due.
    pub(super) fn go_on(&mut self, it: &mut Worker) -> Result<(), Outcome> {
        if let Some(stop) = self.row(it).stop.clone() {
            return Err(stop);
        }
        self.keep_entry(it);
        if self.now < it.renewed_at + HEARTBEAT {
            return Ok(());
        }
        match self.write_lease(it, &LeaseChange::Renew) {
            Err(outage) if outage.ending == Ending::Error => Ok(()),
            renewed => renewed,
        }
    }

    pub(super) fn write_lease(
        &mut self,
        it: &mut Worker,
        change: &LeaseChange,
    ) -> Result<(), Outcome> {
        let Some(new) = self.changed(it, change) else { return Ok(()) };
        self.write_with(it, new, Vec::new(), None).map(drop)
    }

    fn changed(&mut self, it: &Worker, change: &LeaseChange) -> Option<Rc<Stored>> {
        if *change == LeaseChange::Renew {
            return Some(it.lease.clone());
        }
        let (record, policy, now) =
            (&it.lease.record, self.scenario.retry_policy(), self.timestamp());
        change.apply(record, record.item.as_str(), self.progress(it), policy, now).map(Stored::new)
    }

    fn write_with(
        &mut self,
        it: &mut Worker,
        new: Rc<Stored>,
        mut leases: Vec<LeaseWrite>,
        branch: Option<BranchMove>,
    ) -> Result<bool, Outcome> {
        self.own_lease(&it.job)?;
        leases.push(self.lease_write(it.item(), new.clone()));
        let won = self.push(Push { by: Writer::Worker, leases, branch })?;
        if won {
            (it.lease, it.renewed_at) = (new, self.now);
        }
        Ok(won)
    }

    pub(super) fn move_with_lease(
        &mut self,
        it: &mut Worker,
        update: &BranchUpdate,
        change: &LeaseChange,
    ) -> Performed {
        if self.scenario.store == Store::Separate {
            return Ok(Some(Event::NoTransaction));
        }
        let branch = self.branch_move(it, update);
        if self.has(Flaw::NoFence) && branch.item.is_none() {
            return self.move_branch(it, update).map(Some);
        }
        let Some(fences) = it.fences.take() else { return Ok(self.read_fences(it, update)) };
        let new = self.changed(it, change).unwrap_or_else(|| it.lease.clone());
        Ok(Some(Event::Moved(self.write_with(it, new, fences, Some(branch))?)))
    }

    pub(super) fn prove_carried(&mut self, it: &mut Worker, update: &BranchUpdate) -> Performed {
        let Some(leases) = it.fences.take() else { return Ok(self.read_fences(it, update)) };
        let won = self.push(Push { by: Writer::Worker, leases, branch: None })?;
        Ok(Some(if won { Event::Done } else { Event::Moved(false) }))
    }

    pub(super) fn move_branch(
        &mut self,
        it: &Worker,
        update: &BranchUpdate,
    ) -> Result<Event, Outcome> {
        let branch = self.branch_move(it, update);
        let is_target = branch.item.is_none();
        let moved =
            self.push(Push { by: Writer::Worker, leases: Vec::new(), branch: Some(branch) })?;
        if moved && is_target {
            self.tally.reach(Path::LandedWithoutTransaction);
        }
        Ok(Event::Moved(moved))
    }

    /// Keeps a write for each carried lease, or ends the action if one of them does not allow the move.
    fn read_fences(&mut self, it: &mut Worker, update: &BranchUpdate) -> Option<Event> {
        let mut fences = Vec::new();
        for carried in &update.carries {
            let item = self.scenario.index_of(&carried.item);
            let stored = self.leases[item].as_ref().unwrap().stored.clone();
            if !lifecycle::allows(&stored.record, &carried.token, &update.new) {
                self.remove_entries(|notice| notice.entry.item == carried.item);
                return Some(Event::Moved(false));
            }
            fences.push(self.lease_write(item, stored));
        }
        it.fences = Some(fences);
        None
    }

    fn branch_move(&self, it: &Worker, update: &BranchUpdate) -> BranchMove {
        let carried =
            update.carries.iter().map(|it| (self.scenario.index_of(&it.item), it.token.clone()));
        BranchMove {
            item: (update.branch != self.scenario.target.branch).then(|| it.item()),
            old: update.old.as_ref().map(id),
            new: id(&update.new),
            claims: carried.chain([(it.item(), it.job.token.clone())]).collect(),
        }
    }
}
