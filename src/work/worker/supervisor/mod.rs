//! What a worker attends to while it waits or runs a step: its lease, a request to stop, its ledger,
//! the merge queue and its agent's channel.
//!
//! Everything happens on one thread. The lease is renewed between polls, so no git process that
//! renews it is alive while the supervisor reaps children or signals the family. The channel is
//! served between polls too.

mod finished;
mod run;
mod running;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

pub use finished::Finished;
pub use running::Observer;
use tenure_lock::{Guard, Holder, Lock};

use super::queue::{CheckWatch, Member};
pub use super::step::Attention;
use crate::admit::job::Job;
use crate::agent::Environment;
use crate::base::error::{Context, Result};
use crate::base::family::{MARK_VARIABLE, Mark};
use crate::base::files::Opened;
use crate::base::home::Home;
use crate::base::sys;
use crate::base::watch::Signals;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::{Task, Worker};
use crate::store::held_lease::HeldLease;
use crate::store::log::Log;
use crate::work::channel::Server;
use crate::work::sandbox::Sandbox;

/// How soon a worker notices that its ledger is gone.
const LEDGER_CHECK: Duration = Duration::from_secs(1);

pub struct Supervisor {
    pub log: Log,
    pub environment: Environment,
    /// If set, the worker gives up when this ledger is removed or moved.
    pub ledger: Option<Opened>,
    /// Set while the worker is in the merge queue, which it attends to during every step.
    pub queue: Option<Member>,
    /// Every step starts in it, if it is set.
    pub sandbox: Option<Sandbox>,
    mark: Mark,
    timeout: Duration,
    stop_grace: Duration,
    children: Signals,
    stops: Signals,
    stopped: bool,
    /// Some step did not end by itself.
    has_cut_a_step: bool,
    /// Set within [`Supervisor::serving`].
    channel: Option<Server>,
}

impl Supervisor {
    pub fn new(job: &Job) -> Result<Supervisor> {
        sys::adopt_orphans().cannot("become a subreaper")?;
        Ok(Supervisor {
            log: Log::open(&job.home, job.worker, job.host.max_log)?,
            environment: Environment::allowed(&job.config.agent.pass_env),
            ledger: None,
            queue: None,
            sandbox: None,
            mark: job.mark,
            timeout: job.config.work.timeout,
            stop_grace: job.host.stop_grace,
            children: Signals::catch(&[libc::SIGCHLD])?,
            stops: Signals::catch(&[libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?,
            stopped: false,
            has_cut_a_step: false,
            channel: None,
        })
    }

    pub fn has_cut_a_step(&self) -> bool {
        self.has_cut_a_step
    }

    /// Sets the `TENURE_*` variables for child processes.
    pub fn set_variables(&mut self, row: &Worker, home: &Home) {
        let (item, role) = match &row.task {
            Task::Item { item, role, .. } => (item.as_str(), role.as_str()),
            Task::Dispatch | Task::Timer { .. } | Task::Baseline | Task::Advice { .. } => ("", ""),
        };
        self.set_item(item, role);
        self.environment.set("TENURE_WORKER", row.id.to_string());
        if let Some(slot) = row.slot {
            let host = crate::base::home::stable_hash(home.state().as_os_str().as_encoded_bytes());
            self.environment.set("TENURE_SLOT", slot.0.to_string());
            self.environment.set("TENURE_PORT", slot.port(host).to_string());
        }
        self.environment.set(MARK_VARIABLE, row.mark.to_string());
        if let Some(dir) = home.variable() {
            self.environment.set("TENURE_HOME", dir);
        }
    }

    pub fn set_item(&mut self, item: &str, role: &str) {
        // Scripts look the item up by its id, so only NUL is escaped, which no variable can hold.
        self.environment.set("TENURE_ITEM", item.replace('\0', "\\u{0}"));
        self.environment.set("TENURE_ROLE", role.replace('\0', "\\u{0}"));
    }

    /// Serves the channel during every step that `work` runs, and then closes it.
    pub fn serving<T>(&mut self, channel: Server, work: impl FnOnce(&mut Supervisor) -> T) -> T {
        self.channel = Some(channel);
        let result = work(self);
        if let Some(Err(error)) = self.channel.take().map(Server::close) {
            self.log.note(error);
        }
        result
    }

    pub fn channel(&self) -> Option<&Server> {
        self.channel.as_ref()
    }

    /// Renews the lease if it is due, and fails if the worker has to give up.
    pub fn go_on(&mut self, lease: Option<&mut HeldLease>) -> Result<(), Outcome> {
        self.stopped |= self.stops.take() > 0;
        if self.stopped {
            // If Tenure sent the signal, the worker's row has the reason, which replaces this one.
            return Err(Ending::Killed.because("something sent it a signal to end"));
        }
        let ledger = self.ledger.as_ref().map_or(Ok(()), Opened::check);
        ledger.map_err(|error| Ending::Interrupted.because(error))?;
        lease.map_or(Ok(()), |lease| lease.keep(self.stop_grace))?;
        let Some(member) = &mut self.queue else { return Ok(()) };
        member.attend().unwrap_or_else(|error| self.log.note(error));
        match member.check {
            CheckWatch::Superseded => {
                Err(Ending::Interrupted.because("its candidate is out of date"))
            }
            CheckWatch::Off | CheckWatch::On => Ok(()),
        }
    }

    /// Runs a check that is ended if its candidate can no longer land. `None` if it was.
    pub fn speculating<T>(&mut self, check: impl FnOnce(&mut Supervisor) -> T) -> Option<T> {
        let Some(member) = self.queue.as_mut().filter(|member| member.speculates()) else {
            return Some(check(self));
        };
        member.check = CheckWatch::On;
        let (had_cut_a_step, result) = (self.has_cut_a_step, check(self));
        let watch = self.queue.as_mut().map(|it| std::mem::replace(&mut it.check, CheckWatch::Off));
        if watch == Some(CheckWatch::Superseded) {
            // The check's own tree is gone by now, and the agent's has come to no harm.
            self.has_cut_a_step = had_cut_a_step;
            return None;
        }
        Some(result)
    }

    /// Sleeps until the merge queue may have changed, the worker is stopped, or the time is up.
    pub fn await_queue(&mut self, longest: Duration) -> Result<()> {
        let stops = self.stops.as_fd();
        self.queue.as_mut().map_or(Ok(()), |member| member.wait(stops, longest))
    }

    /// Meanwhile it renews the lease and watches for a stop.
    pub fn sleep_until(
        &mut self,
        end: Instant,
        mut lease: Option<&mut HeldLease>,
    ) -> Result<(), Outcome> {
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.go_on(lease.as_deref_mut())?;
            let slice = lease.as_ref().map_or(left, |lease| lease.until_renewal().min(left));
            sys::poll(&[self.stops.as_fd()], None, Some(slice.min(LEDGER_CHECK))).cannot("wait")?;
        }
        Ok(())
    }

    /// Waits for a lock, and meanwhile renews the lease and watches for a stop.
    pub fn wait_for(
        &mut self,
        lock: &Lock,
        longest: Duration,
        mut lease: Option<&mut HeldLease>,
    ) -> Result<Result<Guard, Holder>, Outcome> {
        let end = Instant::now() + longest;
        loop {
            self.go_on(lease.as_deref_mut())?;
            let slice = lease
                .as_ref()
                .map_or(longest, |lease| lease.until_renewal())
                .min(Duration::from_secs(1));
            let taken = lock.acquire_within(slice).cannot("take a lock")?;
            if taken.is_ok() || Instant::now() >= end {
                return Ok(taken);
            }
        }
    }
}
