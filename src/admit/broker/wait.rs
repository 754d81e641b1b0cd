//! Waiting for a worker to end, or for room on the host, with no polling.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use super::Broker;
use crate::base::error::{Context, Result};
use crate::base::sys::Moment;
use crate::base::watch::Watch;
use crate::domain::worker::{Worker, WorkerId, WorkerState};
use crate::store::ledger::WakeFile;

/// The pause before another try at a row that could not be reconciled. Without it the caller spins.
const SOON: Duration = Duration::from_millis(100);

impl Broker {
    /// Returns the row once it has ended. A worker that dies meanwhile is recovered.
    pub fn wait_for(&self, id: WorkerId) -> Result<Worker> {
        loop {
            let row = self.ledger.known(id)?;
            if !row.state.is_live() {
                return Ok(row);
            }
            match row.process.as_ref().map(|owner| owner.process()) {
                Some(Ok(Some(process))) => drop(process.wait(None).cannot("wait for the worker")?),
                // It ended just now, or it died.
                Some(Ok(None)) if !self.ledger.known(id)?.state.is_live() => {}
                Some(Ok(None) | Err(_)) | None => {
                    if self.reconcile()?.is_empty() {
                        self.sleep(&mut Watch::new(), &[row], &[], self.config.tick)?;
                    }
                }
            }
        }
    }

    /// Sleeps until there may be room: the ledger's wake file changed, or one of `live` died or
    /// lapsed. The sleep also ends when a path in `watch` changes, when one of `also` is readable,
    /// and after `longest`.
    pub fn sleep(
        &self,
        watch: &mut Watch,
        live: &[Worker],
        also: &[BorrowedFd<'_>],
        mut longest: Duration,
    ) -> Result<()> {
        watch.add(&WakeFile::Room.path(self.ledger.home()));
        let (now, mut processes) = (Moment::now(), Vec::new());
        for seen in live {
            // Read the row again: it may have ended before the wake file was being watched.
            let row = self.ledger.known(seen.id)?;
            if !row.state.is_live() {
                return Ok(());
            }
            if row.state == WorkerState::Reserved {
                longest = longest.min(row.grace_ends.left(&now).max(SOON));
            }
            match row.process.as_ref().unwrap_or(&row.dispatcher).process() {
                Ok(Some(process)) => processes.push(process),
                Ok(None) if row.process.is_some() || !row.sent => longest = longest.min(SOON),
                // A worker that registers late does not touch the wake file, so poll for it.
                Ok(None) => longest = longest.min(10 * SOON),
                Err(_) => {}
            }
        }
        let fds: Vec<_> = processes.iter().map(AsFd::as_fd).chain(also.iter().copied()).collect();
        watch.wait(&fds, longest)
    }
}
