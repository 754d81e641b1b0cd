//! Running one step (a setup, the agent, a commit with its hooks, a check) under a deadline, with
//! its output logged, until every process that it started is gone.

use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::running::{Observer, Step};
use super::{Finished, LEDGER_CHECK, Supervisor};
use crate::agent::Lookup;
use crate::base::error::{Context, Result};
use crate::base::excerpt::Excerpt;
use crate::base::subprocess::Pipes;
use crate::domain::outcome::{Ending, Outcome};
use crate::store::held_lease::HeldLease;
use crate::work::channel::Server;
use crate::work::sandbox::{Confined, Scope};
use crate::work::worker::drain::Drain;
use crate::work::worker::step::{Action, Attention, Facts, Processes, Reason, State};

/// The most reads of output that is still in the pipes when a step's last process has gone.
const FINAL_READS: usize = 64;

/// For a step whose output is only logged.
struct Logged;

impl Observer for Logged {}

impl Supervisor {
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
