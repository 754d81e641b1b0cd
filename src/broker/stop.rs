//! Ending a worker on purpose, and waiting for one to end.

use tenure_lease::{Change, State, Store, Swap};

use super::Broker;
use crate::error::{Context, Result};
use crate::ledger::{Event, Kind, Stage, Task, Worker, WorkerId};
use crate::outcome::{Ending, Outcome};
use crate::sys::Moment;
use crate::watch::Watch;

impl Broker {
    /// Revokes a reservation, or asks a worker to drain. The wish is written first, so it holds
    /// even if the worker dies before hearing it.
    pub fn stop(&self, id: WorkerId, why: &Outcome) -> Result<()> {
        let row = self.locked(|locked| {
            let row = locked.known(id)?;
            if !row.stage.is_live() {
                return Ok(None);
            }
            locked.record(&Event::new(Kind::Stop, why).of(&row))?;
            if row.stage == Stage::Reserved {
                locked.revoke(id, why.clone())?;
            }
            // The first reason stands, except that a person's stop outranks one that is retried.
            let earlier = row.stop.filter(|_| why.ending != Ending::Stopped);
            locked.amend(id, |row| row.stop = earlier.or(Some(why.clone()))).map(Some)
        })?;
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
        let why = crate::outcome::Ending::Stopped.because("by `tenure stop`");
        let parked = crate::life::parked(record, why.clone(), jiff::Timestamp::now());
        if !matches!(store.swap(Change::put(Some(&entry.version), parked))?, Swap::Won(_)) {
            return Err(crate::error::Error::busy(format!("{item} was claimed again just now"))
                .hint(format!("run `tenure stop {item}` once more")));
        }
        self.locked(|locked| {
            locked.make_room();
            locked.record(&Event::new(Kind::Stop, why).of(row)).map(|()| true)
        })
    }

    /// Returns the row once it has ended. A worker that dies meanwhile is recovered.
    pub fn wait_for(&self, id: WorkerId) -> Result<Worker> {
        loop {
            let row = self.ledger.known(id)?;
            if !row.stage.is_live() {
                return Ok(row);
            }
            match row.process.as_ref().map(|owner| owner.process()) {
                Some(Ok(Some(process))) => drop(process.wait(None).cannot("wait for the worker")?),
                // It ended just now, or it died.
                Some(Ok(None)) if !self.ledger.known(id)?.stage.is_live() => {}
                Some(Ok(None) | Err(_)) | None => {
                    if self.reconcile()?.is_empty() {
                        self.sleep(&mut Watch::new(), &[row], &[], self.config.tick)?;
                    }
                }
            }
        }
    }

    /// Sleeps until there may be room: the bell rang, or one of `live` died or lapsed. It also ends
    /// for the paths in `watch`, for `also`, and after `longest`.
    pub fn sleep(
        &self,
        watch: &mut Watch,
        live: &[Worker],
        also: &[std::os::fd::BorrowedFd<'_>],
        mut longest: std::time::Duration,
    ) -> Result<()> {
        use std::os::fd::AsFd;
        /// A row that is overdue could not be tidied. Trying again at once would spin.
        const SOON: std::time::Duration = std::time::Duration::from_millis(100);

        watch.add(&crate::ledger::Bell::Room.path(self.ledger.home()));
        let (now, mut processes) = (Moment::now(), Vec::new());
        for seen in live {
            // Read again now that the bell is watched: it may have rung already.
            let row = self.ledger.known(seen.id)?;
            if !row.stage.is_live() {
                return Ok(());
            }
            if row.stage == Stage::Reserved {
                longest = longest.min(row.grace_ends.left(&now).max(SOON));
            }
            match row.process.as_ref().unwrap_or(&row.dispatcher).process() {
                Ok(Some(process)) => processes.push(process),
                Ok(None) if row.process.is_some() || !row.sent => longest = longest.min(SOON),
                // A worker that registers late does not ring, so look for it now and then.
                Ok(None) => longest = longest.min(10 * SOON),
                Err(_) => {}
            }
        }
        let fds: Vec<_> = processes.iter().map(AsFd::as_fd).chain(also.iter().copied()).collect();
        watch.wait(&fds, longest)
    }
}
