//! Running one step (a setup, the agent, a commit with its hooks, a check) under a deadline, with
//! its output logged, until every process that it started is gone.
//!
//! Everything happens on one thread. The lease is renewed between polls, so no git process that
//! renews it is alive while the supervisor reaps children or signals the family. The channel is
//! served between polls too.

use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process};
use tenure_lock::{Guard, Holder, Lock};

use super::drain::{self, Drain};
use super::queue::{CheckWatch, Member};
pub use super::step::Attention;
use super::step::{Action, Facts, Processes, Reason, State};
use crate::admit::job::Job;
use crate::agent::{Environment, Lookup};
use crate::base::error::{Context, Result};
use crate::base::excerpt::Excerpt;
use crate::base::family::{MARK_VARIABLE, Mark};
use crate::base::files::Opened;
use crate::base::home::Home;
use crate::base::subprocess::{Pipes, Stream};
use crate::base::sys;
use crate::base::units::show_duration;
use crate::base::watch::Signals;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::{Task, Worker};
use crate::store::held_lease::HeldLease;
use crate::store::log::Log;
use crate::work::channel::Server;
use crate::work::sandbox::{Confined, Sandbox, Scope};

/// The most reads of output that is still in the pipes when a step's last process has gone.
const FINAL_READS: usize = 64;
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

/// A step that has started. [`Supervisor::finish`] sees it to its end.
pub struct Step<'a> {
    pid: Pid,
    pipes: Pipes<'a>,
    state: State,
    processes: Processes,
    tail: Excerpt,
    pipe_failure: Option<Outcome>,
    confined: Option<Confined>,
}

pub struct Finished {
    /// 128 + N for a death by signal N.
    pub code: u8,
    reason: Reason,
    pub tail: Excerpt,
    confined: Option<Confined>,
}

/// Follows a step while it runs.
pub trait Observer {
    fn hear(&mut self, _: Stream, bytes: &[u8], log: &mut Log) {
        log.write(bytes);
    }

    /// Called after each round of output, until the step begins to end.
    fn attend(&mut self) -> Attention {
        Attention::None
    }

    /// Whether a step that is ended early gets SIGINT, and a moment to report, before SIGTERM.
    fn needs_final_output(&self) -> bool {
        false
    }

    /// The step's processes are being ended. The exit code is given if it is known.
    fn draining(&mut self, _code: Option<u8>) {}
}

/// For a step whose output is only logged.
struct Logged;

impl Observer for Logged {}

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

    /// Runs a configured shell command, if there is one. Its failure is `ending`.
    pub fn shell(
        &mut self,
        name: &str,
        script: Option<&String>,
        (tree, dir): (&Path, &Path),
        ending: Ending,
        mut lease: Option<&mut HeldLease>,
    ) -> Result<(), Outcome> {
        let Some(script) = script else { return Ok(()) };
        self.log.note(format_args!("{name}: {script}"));
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "--", script]).current_dir(dir);
        let shown = crate::base::text::one_line(script, 60);
        self.go_on(lease.as_deref_mut())?;
        let notes = self.environment.apply_to_step(&mut command, Lookup::OutsideCheckout)?;
        let step = self.spawn(command, &[], &Scope::of(tree))?;
        let mut finished = self.finish(step, lease, &mut Logged)?;
        for note in notes.iter().filter(|_| finished.code != 0) {
            self.log.note(note);
            finished.tail.push(format!("tenure: {note}\n").as_bytes());
        }
        finished.add_advice(&mut self.log);
        finished.verdict(&format!("{name} `{shown}`"), ending, ending)
    }

    pub fn start<'a>(
        &mut self,
        mut command: Command,
        input: &'a [u8],
        scope: Scope<'_>,
    ) -> Result<Step<'a>> {
        self.environment.apply_to_step(&mut command, Lookup::Anywhere)?;
        self.spawn(command, input, &scope)
    }

    fn spawn<'a>(
        &mut self,
        mut command: Command,
        input: &'a [u8],
        scope: &Scope<'_>,
    ) -> Result<Step<'a>> {
        let (child, pipes, confined) = match &self.sandbox {
            Some(sandbox) => {
                let (child, pipes, confined) = sandbox.start(command, input, scope, self.mark)?;
                (child, pipes, Some(confined))
            }
            None => {
                let started = Pipes::start(&mut command, input);
                let (child, pipes) =
                    started.cannot(format_args!("run {}", command.get_program().display()))?;
                (child, pipes, None)
            }
        };
        Ok(Step {
            pid: Pid::from_child(&child),
            pipes,
            state: State::Running { deadline: Instant::now() + self.timeout, limit: self.timeout },
            processes: Processes::Running,
            tail: Excerpt::default(),
            pipe_failure: None,
            confined,
        })
    }

    /// Returns only when the step has no process left.
    pub fn finish(
        &mut self,
        mut step: Step<'_>,
        mut lease: Option<&mut HeldLease>,
        observer: &mut dyn Observer,
    ) -> Result<Finished> {
        loop {
            let facts = self.gather(&mut step, lease.as_deref_mut(), observer);
            let grace = lease.as_ref().map_or(self.stop_grace, |it| it.grace(self.stop_grace));
            lease.take_if(|_| facts.halt.is_some());
            let wait = match step.state.next(facts) {
                Action::RunUntil(time) => time.saturating_duration_since(Instant::now()),
                Action::BeginEnding(reason) => {
                    step.begin_ending(reason, Drain::new(self.mark, grace), observer);
                    step.keep_ending(&mut self.log)
                }
                Action::KeepEnding => step.keep_ending(&mut self.log),
                Action::Finish { reason, code } => {
                    self.has_cut_a_step |=
                        code > 128 || matches!(reason, Reason::Deadline(_) | Reason::Halt(_));
                    self.attend_to_sandbox(&mut step);
                    self.channel.iter_mut().for_each(Server::end_step);
                    return Ok(Finished { code, reason, tail: step.tail, confined: step.confined });
                }
            };
            if step.confined.as_ref().and_then(Confined::until_due) == Some(Duration::ZERO) {
                self.attend_to_sandbox(&mut step);
            }
            self.channel.iter_mut().for_each(Server::serve);
            let renewal = lease.as_ref().map(|lease| lease.until_renewal());
            let timers =
                renewal.into_iter().chain(self.channel.as_ref().and_then(Server::until_due));
            let timers = timers.chain(self.ledger.as_ref().map(|_| LEDGER_CHECK));
            let timers = timers.chain(step.confined.as_ref().and_then(Confined::until_due));
            self.pump(&mut step, timers.fold(wait, Duration::min), observer);
        }
    }

    fn attend_to_sandbox(&mut self, step: &mut Step<'_>) {
        for refusal in step.confined.iter_mut().flat_map(Confined::attend) {
            self.log.note(&refusal);
            self.channel
                .iter_mut()
                .for_each(|channel| channel.note_denial(format!("network: {refusal}")));
        }
    }

    fn gather(
        &mut self,
        step: &mut Step<'_>,
        lease: Option<&mut HeldLease>,
        observer: &mut dyn Observer,
    ) -> Facts {
        self.children.take();
        step.reap(|pid| self.channel.iter_mut().for_each(|channel| channel.child_exited(pid)));
        let (halt, attention) = if let Processes::Gone(_) = step.processes {
            // A process outside the family may hold a pipe open, so this does not wait for its end.
            (0..FINAL_READS).all(|_| self.pump(step, Duration::ZERO, observer));
            (None, Attention::None)
        } else {
            let halt = self.go_on(lease).err();
            (halt, if step.state.is_running() { observer.attend() } else { Attention::None })
        };
        let (processes, pipe_failure) = (step.processes, step.pipe_failure.clone());
        Facts { now: Instant::now(), processes, halt, pipe_failure, attention }
    }

    /// Waits for output, a signal or a request, and returns whether any output came.
    fn pump(&mut self, step: &mut Step<'_>, wait: Duration, observer: &mut dyn Observer) -> bool {
        let mut others = vec![self.children.as_fd(), self.stops.as_fd()];
        others.extend(self.channel.as_ref().map(Server::as_fd));
        let pumped = step.pipes.pump(&others, Some(wait), |stream, bytes| {
            observer.hear(stream, bytes, &mut self.log);
            step.tail.push(bytes);
        });
        pumped.cannot("serve the pipes of a process").unwrap_or_else(|error| {
            step.pipe_failure.get_or_insert(error.into());
            false
        })
    }
}

impl Step<'_> {
    /// Collects the children that have ended. The worker is a subreaper, so if it has no child it
    /// has no descendant.
    fn reap(&mut self, mut other_child_exited: impl FnMut(Pid)) {
        let mut code = self.processes.exit_code();
        let any_left = loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.pid && code.is_none() => {
                    let signalled = status.terminating_signal().map(|signal| 128 + signal);
                    code = status.exit_status().or(signalled).map(|code| code as u8);
                }
                Ok(Some((pid, _))) => other_child_exited(pid),
                Err(rustix::io::Errno::INTR) => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        self.processes = match code {
            None => Processes::Running,
            Some(code) if any_left => Processes::OnlyDescendants(code),
            Some(code) => Processes::Gone(code),
        };
    }

    fn begin_ending(&mut self, reason: Reason, mut drain: Drain, observer: &mut dyn Observer) {
        let code = self.processes.exit_code();
        if self.confined.is_some() {
            // At SIGTERM, bubblewrap would kill all the others with no grace.
            drain.spare_from_term(self.pid.as_raw_pid().unsigned_abs());
        }
        // Signal before the observer writes to the ledger, which may be busy or broken.
        if code.is_none() && observer.needs_final_output() {
            match &self.confined {
                Some(confined) => confined.interrupt(),
                // The process has not been reaped, so the pid is still its own.
                None => _ = kill_process(self.pid, Signal::INT),
            }
            drain.delay_first_round();
        } else {
            let _ = drain.round();
        }
        observer.draining(code);
        self.state = State::Ending { reason, drain };
    }

    /// Signals the step's processes if that is due, and returns the time until it is due again.
    fn keep_ending(&mut self, log: &mut Log) -> Duration {
        let State::Ending { drain, .. } = &mut self.state else { return Duration::ZERO };
        if self.processes != Processes::Running {
            drain.cancel_delay();
        }
        if drain.until_round().is_zero()
            && let Err(error) = drain.round()
        {
            log.note(error);
            std::thread::sleep(drain::ROUND);
        }
        drain.until_round()
    }
}

impl Finished {
    /// If the step failed, adds to its output the sandbox's settings that might have let it pass.
    pub fn add_advice(&mut self, log: &mut Log) {
        let Some(confined) = self.confined.as_ref().filter(|_| self.code != 0) else { return };
        for advice in confined.advice(&self.tail.clone().into_text()) {
            log.note(&advice);
            self.tail.push(format!("tenure: {advice}\n").as_bytes());
        }
    }

    pub fn halted(&self) -> bool {
        matches!(self.reason, Reason::Halt(_))
    }

    pub fn timed_out(&self) -> bool {
        matches!(self.reason, Reason::Deadline(_))
    }

    pub fn lingered(&self) -> bool {
        self.reason == Reason::Lingered
    }

    /// For a step that reported its own result. The report replaces an exit code that Tenure's
    /// signals caused, and a reported failure replaces exit code 0.
    pub fn use_reported_result(&mut self, succeeded: bool) {
        let reason = std::mem::replace(&mut self.reason, Reason::Exited);
        if reason != Reason::Exited || self.code == 0 {
            self.code = u8::from(!succeeded);
        }
    }

    pub fn verdict(self, what: &str, failed: Ending, timed_out: Ending) -> Result<(), Outcome> {
        let outcome = match (self.reason, self.code) {
            (Reason::Halt(outcome), _) => return Err(outcome),
            (Reason::Deadline(limit), _) => timed_out
                .because(format!("{what} was still running after {}", show_duration(limit))),
            (Reason::Exited, 0) => return Ok(()),
            (Reason::Exited | Reason::Lingered, 137) => {
                failed.because(format!("{what} was killed (exit code 137)"))
            }
            (Reason::Exited | Reason::Lingered, code) => {
                failed.because(format!("{what} exited with {code}"))
            }
        };
        Err(outcome.with_output(self.tail.into_text()))
    }
}
