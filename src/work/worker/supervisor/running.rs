//! The processes of a step that has started: reaping them, and ending them.

use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process};

use crate::base::excerpt::Excerpt;
use crate::base::subprocess::{Pipes, Stream};
use crate::domain::outcome::Outcome;
use crate::store::log::Log;
use crate::work::sandbox::Confined;
use crate::work::worker::drain::{self, Drain};
use crate::work::worker::step::{Attention, Processes, Reason, State};

/// A step that has started. [`super::Supervisor::finish`] sees it to its end.
pub struct Step<'a> {
    pub(super) pid: Pid,
    pub(super) pipes: Pipes<'a>,
    pub(super) state: State,
    pub(super) processes: Processes,
    pub(super) tail: Excerpt,
    pub(super) pipe_failure: Option<Outcome>,
    pub(super) confined: Option<Confined>,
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

impl Step<'_> {
    /// Collects the children that have ended. The worker is a subreaper, so if it has no child it
    /// has no descendant.
    pub(super) fn reap(&mut self, mut other_child_exited: impl FnMut(Pid)) {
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

    pub(super) fn begin_ending(
        &mut self,
        reason: Reason,
        mut drain: Drain,
        observer: &mut dyn Observer,
    ) {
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
    pub(super) fn keep_ending(&mut self, log: &mut Log) -> Duration {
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
