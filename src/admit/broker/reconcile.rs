//! Reconciling the ledger with the processes: lapsed reservations are revoked, and dead workers are recovered.

use std::time::{Duration, Instant};

use super::Broker;
use crate::base::error::{Context, Result};
use crate::base::family;
use crate::base::home::Home;
use crate::base::sys::Moment;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::worker::{Worker, WorkerId};
use crate::store::ledger::Locked;

/// Reconciling can be left for later, so it does not wait long for the admission lock.
const ACQUIRE_WINDOW: Duration = Duration::from_secs(1);

impl Broker {
    /// Returns the workers whose recovery it began. If the lock stays busy, nothing is changed.
    pub fn reconcile(&self) -> Result<Vec<WorkerId>> {
        let now = Moment::now();
        // This read only decides whether to take the lock. What is written is decided inside it.
        let needs_repair = |worker: &Worker| worker.lapsed(&now).is_some() || worker.is_orphaned();
        if !self.ledger.live()?.iter().any(needs_repair) {
            return Ok(Vec::new());
        }
        let live = self.ledger.lock_within(ACQUIRE_WINDOW, revoke_lapsed)?.unwrap_or_default();
        let orphaned = live.into_iter().filter(Worker::is_orphaned);
        orphaned.map(|worker| recover(self.ledger.home(), worker.id).map(|()| worker.id)).collect()
    }

    /// A dead worker may be what holds the tree or the slot. Probing every worker is slow, so that is
    /// done only after a refusal, and `reserve` is then called again.
    pub fn recovering<T>(
        &self,
        reserve: impl Fn() -> Result<Result<T, Refusal>>,
    ) -> Result<Result<T, Refusal>> {
        match reserve()? {
            Err(Refusal { reason: Reason::Occupied | Reason::Capacity, .. })
                if self.recover_dead()? =>
            {
                reserve()
            }
            reserved => Ok(reserved),
        }
    }

    /// Reconciles, and waits for the recoveries. Returns whether there were any.
    pub fn recover_dead(&self) -> Result<bool> {
        let begun = self.reconcile()?;
        let any = !begun.is_empty();
        let end = Instant::now() + 2 * self.config.stop_grace + self.config.dispatch_timeout;
        for id in begun {
            if let Some(Ok(Some(recovery))) =
                self.ledger.known(id)?.process.map(|owner| owner.process())
            {
                recovery
                    .wait(Some(end.saturating_duration_since(Instant::now())))
                    .cannot("wait for a recovery")?;
            }
        }
        Ok(any)
    }
}

/// Returns the rows that are still live.
pub fn revoke_lapsed(locked: &Locked<'_>) -> Result<Vec<Worker>> {
    let (now, mut live) = (Moment::now(), Vec::new());
    for worker in locked.live()? {
        match worker.lapsed(&now) {
            Some(outcome) => drop(locked.revoke(worker.id, outcome)?),
            None => live.push(worker),
        }
    }
    Ok(live)
}

/// Starts `tenure recover`, and returns once it has taken over the row or another recovery has.
/// It is a process of its own because it may take long, and has to outlive its caller.
fn recover(home: &Home, id: WorkerId) -> Result<()> {
    let mut command = family::tenure("recover");
    crate::store::service::background(command.arg(id.to_string()), home);
    let mut child = command.spawn().cannot(format_args!("start the recovery of {id}"))?;
    if let Some(mut answer) = child.stdout.take() {
        let _ = std::io::copy(&mut answer, &mut std::io::sink());
    }
    std::thread::spawn(move || child.wait());
    Ok(())
}
