//! Running one step (a setup, the agent, a commit with its hooks, a check) under a deadline, with
//! its output logged, until every process that it started is gone.
//!
//! It is all one thread. The lease is renewed between polls, so reaping and draining never meet a
//! git process of Tenure's own.

use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process};
use tenure_lock::{Guard, Holder, Lock};

use super::drain::Drain;
use crate::admit::job::Job;
use crate::agent::Environment;
use crate::base::error::{Context, Result};
use crate::base::family::{MARK_VARIABLE, Mark};
use crate::base::home::Home;
use crate::base::subprocess::{Pipes, Stream};
use crate::base::sys;
use crate::base::units::show_duration;
use crate::base::watch::Signals;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::{Task, Worker};
use crate::store::held_lease::HeldLease;
use crate::store::log::Log;

/// How much of a failing step's output is kept for the next attempt and for people.
const TAIL: usize = 3000;
/// As a shell reports a command that TERM ended.
const ENDED: u8 = 143;

pub struct Supervisor {
    pub log: Log,
    pub environment: Environment,
    mark: Mark,
    timeout: Duration,
    stop_grace: Duration,
    children: Signals,
    stops: Signals,
    stopped: bool,
}

pub struct Running<'a> {
    pid: Pid,
    pipes: Pipes<'a>,
}

pub struct Finished {
    /// 128 + N for a death by signal N.
    pub code: u8,
    cut: Option<Cut>,
    pub tail: Tail,
}

/// The last of what a step printed.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL)..]);
        self.0.drain(..self.0.len().saturating_sub(TAIL));
    }
}

/// Follows a step while it runs.
pub trait Observer {
    fn hear(&mut self, _: Stream, bytes: &[u8], log: &mut Log) {
        log.write(bytes);
    }

    /// Called after each round of output, until the step drains.
    fn attend(&mut self) -> Attention {
        Attention::None
    }

    /// Whether a step that is cut short gets SIGINT, and a moment to answer it, before TERM.
    fn wants_last_words(&self) -> bool {
        false
    }

    /// The step's processes are being ended. The exit code is given if it is known.
    fn draining(&mut self, _code: Option<u8>) {}
}

pub enum Attention {
    None,
    /// It wants to be called again by then.
    At(Instant),
    /// The step has said all that it will.
    Over,
}

/// For a step whose output is only logged.
struct Logged;

impl Observer for Logged {}

/// Why a step was not left to end by itself.
enum Cut {
    Deadline(Duration),
    Halt(Outcome),
    /// It gave its result and stayed.
    Lingered,
}

impl Supervisor {
    pub fn new(job: &Job) -> Result<Supervisor> {
        sys::adopt_orphans().cannot("become a subreaper")?;
        Ok(Supervisor {
            log: Log::open(&job.home, job.worker, job.host.max_log)?,
            environment: Environment::allowed(&job.config.agent.pass_env),
            mark: job.mark,
            timeout: job.config.work.timeout,
            stop_grace: job.host.stop_grace,
            children: Signals::catch(&[libc::SIGCHLD])?,
            stops: Signals::catch(&[libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?,
            stopped: false,
        })
    }

    /// Tells the steps whose they are.
    pub fn introduce(&mut self, row: &Worker, home: &Home) {
        let (item, role) = match &row.task {
            Task::Item { item, role, .. } => (item.as_str(), role.as_str()),
            Task::Dispatch | Task::Timer { .. } | Task::Baseline => ("", ""),
        };
        self.environment.set("TENURE_ITEM", item);
        self.environment.set("TENURE_ROLE", role);
        self.environment.set("TENURE_WORKER", row.id.to_string());
        self.environment.set(MARK_VARIABLE, row.mark.to_string());
        if let Some(dir) = home.variable() {
            self.environment.set("TENURE_HOME", dir);
        }
    }

    /// Renews the lease if it is due, and fails if the worker has to give up.
    pub fn go_on(&mut self, lease: Option<&mut HeldLease>) -> Result<(), Outcome> {
        self.stopped |= self.stops.take() > 0;
        if self.stopped {
            // If Tenure asked for this, the row says why, and that takes this outcome's place.
            return Err(Ending::Killed.because("something sent it a signal to end"));
        }
        lease.map_or(Ok(()), |lease| lease.keep(self.stop_grace))
    }

    /// Waits for a lock without letting the lease run out or a stop go unheard.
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
        dir: &Path,
        ending: Ending,
        lease: Option<&mut HeldLease>,
    ) -> Result<(), Outcome> {
        let Some(script) = script else { return Ok(()) };
        self.log.note(format_args!("{name}: {script}"));
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "--", script]).current_dir(dir);
        let shown = crate::base::text::one_line(script, 60);
        self.run(&mut command, &[], lease)?.verdict(&format!("{name} `{shown}`"), ending, ending)
    }

    pub fn run(
        &mut self,
        command: &mut Command,
        input: &[u8],
        mut lease: Option<&mut HeldLease>,
    ) -> Result<Finished, Outcome> {
        self.go_on(lease.as_deref_mut())?;
        let step = self.start(command, input)?;
        Ok(self.finish(step, lease, &mut Logged)?)
    }

    pub fn start<'a>(&mut self, command: &mut Command, input: &'a [u8]) -> Result<Running<'a>> {
        self.environment.apply(command);
        let program = Path::new(command.get_program()).display().to_string();
        let (child, pipes) = Pipes::start(command, input).cannot(format_args!("run {program}"))?;
        Ok(Running { pid: Pid::from_child(&child), pipes })
    }

    /// Returns only when the step has no process left.
    pub fn finish(
        &mut self,
        Running { pid, mut pipes }: Running<'_>,
        mut lease: Option<&mut HeldLease>,
        observer: &mut dyn Observer,
    ) -> Result<Finished> {
        let deadline = Instant::now() + self.timeout;
        let (mut code, mut cut, mut tail) = (None, None, Tail::default());
        let mut drain: Option<Drain> = None;
        // With a pipe that failed, the step has only part of its input, or we of its output.
        let mut torn = None;
        loop {
            self.children.take();
            let alone = reap(pid, &mut code);
            if let Some(code) = code.filter(|_| alone) {
                // A process outside the family may hold a pipe open, so this does not wait.
                let mut reads = 0..64;
                while reads.next().is_some()
                    && self.pump(&mut pipes, Duration::ZERO, &mut tail, &mut torn, observer)
                {
                }
                let cut = cut.or(torn.map(Cut::Halt));
                // A step may answer a signal with 0, which must not read as a success.
                let code = if cut.is_some() && code == 0 { ENDED } else { code };
                return Ok(Finished { code, cut, tail });
            }
            let halt = self.go_on(lease.as_deref_mut()).err();
            let grace =
                lease.as_ref().map_or(self.stop_grace, |lease| lease.grace(self.stop_grace));
            if halt.is_some() {
                lease = None;
            }
            let mut due = deadline;
            if drain.is_none() {
                let mut late = (Instant::now() >= deadline).then_some(Cut::Deadline(self.timeout));
                match observer.attend() {
                    Attention::None => {}
                    Attention::At(time) => due = due.min(time),
                    Attention::Over => late = Some(Cut::Lingered),
                }
                cut = halt.or(torn.clone()).map(Cut::Halt).or(late).filter(|_| code.is_none());
                drain = (cut.is_some() || code.is_some()).then(|| Drain::new(self.mark, grace));
                if let Some(drain) = &mut drain {
                    // Signals go first. Neither a busy ledger nor a broken one may keep it alive.
                    if code.is_none() && observer.wants_last_words() {
                        // It is not reaped, so the pid is still its own.
                        let _ = kill_process(pid, Signal::INT);
                        drain.allow_last_words();
                    } else {
                        let _ = drain.round();
                    }
                    observer.draining(code);
                }
            } else if let Some(drain) = drain.as_mut().filter(|_| code.is_some()) {
                drain.hurry();
            }
            if let Some(drain) = drain.as_mut().filter(|drain| drain.until_round().is_zero())
                && let Err(error) = drain.round()
            {
                self.log.note(error);
                std::thread::sleep(super::drain::ROUND);
            }
            let wake = drain
                .as_ref()
                .map_or(due.saturating_duration_since(Instant::now()), Drain::until_round);
            let wake = lease.as_ref().map_or(wake, |lease| lease.until_renewal().min(wake));
            self.pump(&mut pipes, wake, &mut tail, &mut torn, observer);
        }
    }

    fn pump(
        &mut self,
        pipes: &mut Pipes<'_>,
        timeout: Duration,
        tail: &mut Tail,
        torn: &mut Option<Outcome>,
        observer: &mut dyn Observer,
    ) -> bool {
        let signals = [self.children.as_fd(), self.stops.as_fd()];
        let pumped = pipes.pump(&signals, Some(timeout), |stream, bytes| {
            observer.hear(stream, bytes, &mut self.log);
            tail.push(bytes);
        });
        pumped.cannot("serve the pipes of a process").unwrap_or_else(|error| {
            torn.get_or_insert(error.into());
            false
        })
    }
}

/// Collects the children that have ended, and says whether none is left. A subreaper that has no
/// child has no descendant.
fn reap(step: Pid, code: &mut Option<u8>) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == step && code.is_none() => {
                let signalled = status.terminating_signal().map(|signal| 128 + signal);
                *code = status.exit_status().or(signalled).map(|code| code as u8);
            }
            Ok(Some(_)) | Err(rustix::io::Errno::INTR) => {}
            Ok(None) => return false,
            Err(_) => return true,
        }
    }
}

impl Finished {
    pub fn halted(&self) -> bool {
        matches!(self.cut, Some(Cut::Halt(_)))
    }

    pub fn timed_out(&self) -> bool {
        matches!(self.cut, Some(Cut::Deadline(_)))
    }

    pub fn lingered(&self) -> bool {
        matches!(self.cut, Some(Cut::Lingered))
    }

    /// For a step that reported its own result. That stands over an exit code that came of being
    /// ended, and a failure stands over 0.
    pub fn take_its_word(&mut self, succeeded: bool) {
        if self.cut.take().is_some() || self.code == 0 {
            self.code = u8::from(!succeeded);
        }
    }

    pub fn verdict(self, what: &str, failed: Ending, timed_out: Ending) -> Result<(), Outcome> {
        let outcome = match (self.cut, self.code) {
            (Some(Cut::Halt(outcome)), _) => return Err(outcome),
            (Some(Cut::Deadline(limit)), _) => timed_out
                .because(format!("{what} was still running after {}", show_duration(limit))),
            (None, 0) => return Ok(()),
            (None | Some(Cut::Lingered), 137) => {
                failed.because(format!("{what} was killed (exit code 137)"))
            }
            (None | Some(Cut::Lingered), code) => {
                failed.because(format!("{what} exited with {code}"))
            }
        };
        Err(outcome.with_output(String::from_utf8_lossy(&self.tail.0).trim_end().to_owned()))
    }
}
