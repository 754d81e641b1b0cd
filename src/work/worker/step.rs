//! The life cycle of one step, as a pure decision. The supervisor gathers the facts and acts.

use std::time::{Duration, Instant};

use super::drain::Drain;
use crate::domain::outcome::Outcome;

/// The exit code that a shell reports for a command that SIGTERM ended.
const TERMINATED: u8 = 143;

pub enum State {
    /// The step may run until `deadline`, which is `limit` after its start.
    Running { deadline: Instant, limit: Duration },
    /// The step's processes are being signalled until none is left.
    Ending { reason: Reason, drain: Drain },
}

/// Why a step ends.
#[derive(Debug, Clone, PartialEq)]
pub enum Reason {
    /// Its own process exited before anything else happened.
    Exited,
    /// It was still running after this long.
    Deadline(Duration),
    /// The worker has to give up: it was stopped, lost its lease, or cannot use the step's pipes.
    Halt(Outcome),
    /// It reported its result and did not exit.
    Lingered,
}

/// Which of a step's processes are left. The number is the exit code of the step's own process.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Processes {
    Running,
    OnlyDescendants(u8),
    Gone(u8),
}

impl Processes {
    pub fn exit_code(self) -> Option<u8> {
        match self {
            Processes::Running => None,
            Processes::OnlyDescendants(code) | Processes::Gone(code) => Some(code),
        }
    }
}

/// What a step's observer wants next.
#[derive(Debug, Clone, PartialEq)]
pub enum Attention {
    None,
    /// The observer wants to be called again by this time.
    At(Instant),
    /// The step has reported its result and has had enough time to exit.
    Over,
    /// The step has to be ended, with this outcome.
    Halt(Outcome),
}

pub struct Facts {
    pub now: Instant,
    pub processes: Processes,
    /// Set if the worker was stopped or has lost its lease.
    pub halt: Option<Outcome>,
    /// Set if a pipe failed, so that the step's input or output is incomplete.
    pub pipe_failure: Option<Outcome>,
    pub attention: Attention,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Serve the step until this time, unless something happens sooner.
    RunUntil(Instant),
    /// Move to [`State::Ending`].
    BeginEnding(Reason),
    KeepEnding,
    Finish {
        reason: Reason,
        code: u8,
    },
}

impl State {
    pub fn is_running(&self) -> bool {
        matches!(self, State::Running { .. })
    }

    pub fn next(&self, facts: Facts) -> Action {
        let Facts { now, processes, halt, pipe_failure, attention } = facts;
        match (self, processes) {
            (State::Running { .. }, Processes::Gone(code)) => {
                finish(Reason::Exited, code, pipe_failure)
            }
            (State::Running { .. }, Processes::OnlyDescendants(_)) => {
                Action::BeginEnding(Reason::Exited)
            }
            (&State::Running { deadline, limit }, Processes::Running) => {
                match (halt.or(pipe_failure), attention) {
                    (Some(outcome), _) | (None, Attention::Halt(outcome)) => {
                        Action::BeginEnding(Reason::Halt(outcome))
                    }
                    (None, Attention::Over) => Action::BeginEnding(Reason::Lingered),
                    (None, _) if now >= deadline => Action::BeginEnding(Reason::Deadline(limit)),
                    (None, Attention::At(time)) => Action::RunUntil(deadline.min(time)),
                    (None, Attention::None) => Action::RunUntil(deadline),
                }
            }
            (State::Ending { reason, .. }, Processes::Gone(code)) => {
                finish(reason.clone(), code, pipe_failure)
            }
            (State::Ending { .. }, Processes::Running | Processes::OnlyDescendants(_)) => {
                Action::KeepEnding
            }
        }
    }
}

fn finish(reason: Reason, code: u8, pipe_failure: Option<Outcome>) -> Action {
    let reason = match (reason, pipe_failure) {
        (Reason::Exited, Some(outcome)) => Reason::Halt(outcome),
        (reason, _) => reason,
    };
    // A step may answer a signal by exiting with 0, which must not read as a success.
    let code = if reason != Reason::Exited && code == 0 { TERMINATED } else { code };
    Action::Finish { reason, code }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::family::Mark;
    use crate::domain::outcome::Ending;

    const LIMIT: Duration = Duration::from_secs(60);

    fn facts(now: Instant, processes: Processes) -> Facts {
        Facts { now, processes, halt: None, pipe_failure: None, attention: Attention::None }
    }

    fn ending(reason: Reason) -> State {
        State::Ending { reason, drain: Drain::new(Mark::new().unwrap(), LIMIT) }
    }

    fn stop() -> Outcome {
        Ending::Killed.because("a signal")
    }

    #[test]
    fn a_step_runs_until_its_deadline_or_until_its_observer_wants_a_call() {
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let deadline = now + LIMIT;
        let state = State::Running { deadline, limit: LIMIT };
        for (attention, until) in [
            (Attention::None, deadline),
            (Attention::At(now + second), now + second),
            (Attention::At(deadline + second), deadline),
        ] {
            let facts = Facts { attention, ..facts(now, Processes::Running) };
            assert_eq!(state.next(facts), Action::RunUntil(until));
        }
    }

    #[test]
    fn an_exit_outranks_a_halt_which_outranks_a_result_which_outranks_the_deadline() {
        let now = Instant::now();
        let state = State::Running { deadline: now, limit: LIMIT };
        for (processes, halt, attention, reason) in [
            (Processes::OnlyDescendants(0), Some(stop()), Attention::Over, Reason::Exited),
            (Processes::Running, Some(stop()), Attention::Over, Reason::Halt(stop())),
            (Processes::Running, None, Attention::Over, Reason::Lingered),
            (Processes::Running, None, Attention::None, Reason::Deadline(LIMIT)),
        ] {
            let facts = Facts { halt, attention, ..facts(now, processes) };
            assert_eq!(state.next(facts), Action::BeginEnding(reason));
        }
    }

    #[test]
    fn a_step_finishes_only_when_no_process_is_left_and_keeps_its_first_reason() {
        let state = ending(Reason::Lingered);
        let next = |left| state.next(Facts { halt: Some(stop()), ..facts(Instant::now(), left) });
        assert_eq!(next(Processes::Running), Action::KeepEnding);
        assert_eq!(next(Processes::OnlyDescendants(3)), Action::KeepEnding);
        assert_eq!(next(Processes::Gone(3)), Action::Finish { reason: Reason::Lingered, code: 3 });
    }

    #[test]
    fn exit_code_0_stands_only_for_a_step_that_exited_by_itself() {
        for (reason, code) in [(Reason::Exited, 0), (Reason::Deadline(LIMIT), TERMINATED)] {
            let action = ending(reason.clone()).next(facts(Instant::now(), Processes::Gone(0)));
            assert_eq!(action, Action::Finish { reason, code });
        }
    }

    #[test]
    fn a_failed_pipe_fails_the_step_even_if_it_has_exited_with_0() {
        let now = Instant::now();
        let state = State::Running { deadline: now + LIMIT, limit: LIMIT };
        let next = |left| state.next(Facts { pipe_failure: Some(stop()), ..facts(now, left) });
        assert_eq!(next(Processes::Running), Action::BeginEnding(Reason::Halt(stop())));
        let finish = Action::Finish { reason: Reason::Halt(stop()), code: TERMINATED };
        assert_eq!(next(Processes::Gone(0)), finish);
    }
}
