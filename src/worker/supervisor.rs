//! Running one step (a setup, the agent, a commit with its hooks, a check) under a deadline, with
//! its output logged, until every process that it started is gone.
//!
//! It is all one thread. The lease is renewed between polls, so reaping and draining never meet a
//! git process of Tenure's own.

use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitOptions};
use tenure_lock::{Guard, Holder, Lock};

use super::drain::Drain;
use crate::agent::Environment;
use crate::error::{Context, Result};
use crate::family::{MARK_VARIABLE, Mark};
use crate::hold::Hold;
use crate::home::Home;
use crate::job::Job;
use crate::ledger::{Task, Worker};
use crate::log::Log;
use crate::outcome::{Ending, Outcome};
use crate::subprocess::Pipes;
use crate::sys;
use crate::units::show_duration;
use crate::watch::Signals;

/// How much of a failing step's output is kept for the next attempt and for people.
const TAIL: usize = 3000;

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
    tail: Vec<u8>,
}

/// Why a step was not left to end by itself.
enum Cut {
    Deadline(Duration),
    Halt(Outcome),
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
    pub fn go_on(&mut self, hold: Option<&mut Hold>) -> Result<(), Outcome> {
        self.stopped |= self.stops.take() > 0;
        if self.stopped {
            return Err(Ending::Interrupted.because("the worker was told to end"));
        }
        hold.map_or(Ok(()), |hold| hold.keep(self.stop_grace))
    }

    /// Waits for a lock without letting the lease run out or a stop go unheard.
    pub fn wait_for(
        &mut self,
        lock: &Lock,
        longest: Duration,
        mut hold: Option<&mut Hold>,
    ) -> Result<Result<Guard, Holder>, Outcome> {
        let end = Instant::now() + longest;
        loop {
            self.go_on(hold.as_deref_mut())?;
            let slice = hold
                .as_ref()
                .map_or(longest, |hold| hold.until_renewal())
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
        hold: Option<&mut Hold>,
    ) -> Result<(), Outcome> {
        let Some(script) = script else { return Ok(()) };
        self.log.note(format_args!("{name}: {script}"));
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "--", script]).current_dir(dir);
        let shown = crate::output::one_line(script, 60);
        self.run(&mut command, &[], hold)?.verdict(&format!("{name} `{shown}`"), ending, ending)
    }

    pub fn run(
        &mut self,
        command: &mut Command,
        input: &[u8],
        mut hold: Option<&mut Hold>,
    ) -> Result<Finished, Outcome> {
        self.go_on(hold.as_deref_mut())?;
        let step = self.start(command, input)?;
        Ok(self.finish(step, hold, |_| Ok(()))?)
    }

    pub fn start<'a>(&mut self, command: &mut Command, input: &'a [u8]) -> Result<Running<'a>> {
        self.environment.apply(command);
        let program = Path::new(command.get_program()).display().to_string();
        let (child, pipes) = Pipes::start(command, input).cannot(format_args!("run {program}"))?;
        Ok(Running { pid: Pid::from_child(&child), pipes })
    }

    /// Returns only when the step has no process left. `draining` is called, with the exit code if
    /// it is known, before any has to be ended.
    pub fn finish(
        &mut self,
        Running { pid, mut pipes }: Running<'_>,
        mut hold: Option<&mut Hold>,
        mut draining: impl FnMut(Option<u8>) -> Result<()>,
    ) -> Result<Finished> {
        let deadline = Instant::now() + self.timeout;
        let (mut code, mut cut, mut tail) = (None, None, Vec::new());
        let mut drain: Option<Drain> = None;
        loop {
            self.children.take();
            let alone = reap(pid, &mut code);
            if let Some(code) = code.filter(|_| alone) {
                // A process outside the family may hold a pipe open, so this does not wait.
                let mut reads = 0..64;
                while reads.next().is_some() && self.pump(&mut pipes, Duration::ZERO, &mut tail) {}
                return Ok(Finished { code, cut, tail });
            }
            let halt = self.go_on(hold.as_deref_mut()).err();
            if halt.is_some() {
                hold = None;
            }
            if drain.is_none() {
                let late = (Instant::now() >= deadline).then_some(Cut::Deadline(self.timeout));
                cut = halt.map(Cut::Halt).or(late).filter(|_| code.is_none());
                drain = (cut.is_some() || code.is_some())
                    .then(|| Drain::new(self.mark, self.stop_grace));
                if let Some(drain) = &mut drain {
                    // Signals go first. Neither a busy ledger nor a broken one may keep it alive.
                    let _ = drain.round();
                    let _ = draining(code);
                }
            }
            if let Some(drain) = drain.as_mut().filter(|drain| drain.until_round().is_zero())
                && let Err(error) = drain.round()
            {
                self.log.note(error);
                std::thread::sleep(super::drain::ROUND);
            }
            let wake = drain
                .as_ref()
                .map_or(deadline.saturating_duration_since(Instant::now()), Drain::until_round);
            let wake = hold.as_ref().map_or(wake, |hold| hold.until_renewal().min(wake));
            self.pump(&mut pipes, wake, &mut tail);
        }
    }

    fn pump(&mut self, pipes: &mut Pipes<'_>, timeout: Duration, tail: &mut Vec<u8>) -> bool {
        let signals = [self.children.as_fd(), self.stops.as_fd()];
        let pumped = pipes.pump(&signals, Some(timeout), |_, bytes| {
            self.log.write(bytes);
            tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL)..]);
            tail.drain(..tail.len().saturating_sub(TAIL));
        });
        pumped.unwrap_or(false)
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
    pub fn verdict(self, what: &str, failed: Ending, timed_out: Ending) -> Result<(), Outcome> {
        let outcome = match (self.cut, self.code) {
            (Some(Cut::Halt(outcome)), _) => return Err(outcome),
            (Some(Cut::Deadline(limit)), _) => timed_out
                .because(format!("{what} was still running after {}", show_duration(limit))),
            (None, 0) => return Ok(()),
            (None, 137) => failed.because(format!("{what} was killed (exit code 137)")),
            (None, code) => failed.because(format!("{what} exited with {code}")),
        };
        Err(outcome.with_output(String::from_utf8_lossy(&self.tail).trim_end().to_owned()))
    }
}
