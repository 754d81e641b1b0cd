//! Ending a worker on purpose.

use tenure_lease::{Change, State, Store, Swap};

use super::Broker;
use crate::base::error::{Context, Error, Result};
use crate::base::quote::typed;
use crate::domain::lifecycle::{self, History};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::{Task, Worker, WorkerId, WorkerState};
use crate::store::ledger::{Event, Kind};

impl Broker {
    /// Revokes a reservation, or asks a worker to drain. The request is recorded first, so it
    /// applies even if the worker dies before it gets the signal.
    pub fn stop(&self, id: WorkerId, why: &Outcome) -> Result<()> {
        let row = self.locked(|locked| {
            let row = locked.known(id)?;
            if !row.state.is_live() {
                return Ok(None);
            }
            locked.record(&Event::new(Kind::Stop, why).of(&row))?;
            if row.state == WorkerState::Reserved {
                locked.revoke(id, why.clone())?;
            }
            // The first reason is kept, except that `tenure stop` replaces any other, because it
            // parks the item.
            let earlier = row.stop.filter(|_| why.ending != Ending::Stopped);
            locked.amend(id, |row| row.stop = earlier.or(Some(why.clone()))).map(Some)
        })?;
        crate::base::fault::point("stopping");
        let Some(owner) = row.and_then(|row| row.process) else { return Ok(()) };
        let signal = || {
            let Some(process) = owner.process()? else { return Ok(()) };
            process.signal(libc::SIGTERM).and_then(|()| process.signal(libc::SIGCONT))
        };
        signal().cannot(format_args!("signal worker {id} ({owner})"))
    }

    /// Parks the item of a worker that has ended, if it is waiting to be tried again.
    pub fn park_if_due_again(&self, row: &Worker) -> Result<bool> {
        let Task::Item { item, store, .. } = &row.task else { return Ok(false) };
        let store = Store::open(&row.repo.root, store)?;
        let Some(entry) = store.read(item)? else { return Ok(false) };
        let Some(record) =
            entry.record().filter(|record| matches!(record.state, State::Retry { .. }))
        else {
            return Ok(false);
        };
        History::read(record).map_err(|cause| {
            Error::failed(format!("the lease of {item} cannot be read: {cause}"))
                .hint(format!("it will not start by itself; see `tenure why {}`", typed(item)))
        })?;
        let why = Ending::Stopped.because("by `tenure stop`");
        let parked = lifecycle::parked(record, why.clone(), jiff::Timestamp::now());
        if !matches!(store.swap(Change::put(Some(&entry.version), parked))?, Swap::Won(_)) {
            return Err(Error::busy(format!("{item} was claimed again just now"))
                .hint(format!("run `tenure stop {}` once more", typed(item))));
        }
        crate::base::fault::point("parked");
        self.locked(|locked| {
            locked.make_room();
            locked.record(&Event::new(Kind::Stop, why).of(row)).map(|()| true)
        })
    }
}
