//! `check_base`: no agent is paid for while setup or check fails on the target as it is.

use crate::base::error::{Error, Result};
use crate::domain::config::WorkConfig;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::target::Target;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid};

/// How many base checks in a row may end without a verdict, as when their worker is killed.
const TRIES: u32 = 5;

/// The answer is for one tip and one pair of commands, and is not kept between runs: it also
/// depends on what is installed.
#[derive(Default)]
pub struct Baseline {
    commands: (Option<String>, Option<String>),
    state: State,
    undecided: u32,
}

#[derive(Default)]
enum State {
    #[default]
    Unknown,
    Running(WorkerId, Oid),
    /// `None` right after the check. Work then starts whatever the tip is, or a target that moves
    /// faster than the check runs would hold it up for ever.
    Passed(Option<Oid>),
    Failed(Oid, WorkerId, Outcome),
}

pub enum Verdict {
    Go,
    Wait,
    Check,
}

impl Baseline {
    pub fn applies(work: &WorkConfig) -> bool {
        work.check_base && (work.setup.is_some() || work.check.is_some())
    }

    pub fn verdict(
        &mut self,
        git: &Git,
        work: &WorkConfig,
        target: &Target,
        tip: &Oid,
    ) -> Result<Verdict> {
        let commands = (work.setup.clone(), work.check.clone());
        if commands != self.commands {
            *self = Baseline { commands, ..Baseline::default() };
        }
        match &self.state {
            State::Running(..) => Ok(Verdict::Wait),
            // What Tenure made was checked before it landed.
            State::Passed(at)
                if at.as_ref().is_none_or(|at| at == tip) || Trailer::is_on(git, tip)? =>
            {
                self.state = State::Passed(Some(tip.clone()));
                Ok(Verdict::Go)
            }
            State::Failed(at, id, outcome)
                if at == tip && outcome.ending != Ending::CheckFailed =>
            {
                Err(Error::failed(format!(
                    "nothing starts, because the check of {target} came to no verdict ({outcome})"
                ))
                .hint(format!("see `tenure logs {id}`, and start again")))
            }
            State::Failed(at, id, outcome) if at == tip => {
                let output: String = outcome
                    .output
                    .lines()
                    .rev()
                    .take(10)
                    .map(|line| format!("\n  | {line}"))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .rev()
                    .collect();
                Err(Error::failed(format!("nothing starts, because on {target} as it is, {}{output}", outcome.cause)).hint(format!(
                    "`tenure logs {id}` has it all. Mend {target}, add a `setup` command, or, if agents are meant to make it pass, set `check_base = false` under [work] in tenure.toml"
                )))
            }
            State::Unknown | State::Passed(_) | State::Failed(..) => Ok(Verdict::Check),
        }
    }

    pub fn started(&mut self, id: WorkerId, tip: Oid) {
        self.state = State::Running(id, tip);
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(..))
    }

    pub fn after(&mut self, row: &Worker) {
        let (State::Running(id, tip), Some(outcome)) = (&self.state, &row.outcome) else { return };
        if *id != row.id {
            return;
        }
        let undecided = [Ending::Killed, Ending::Revoked, Ending::Lapsed, Ending::Interrupted]
            .contains(&outcome.ending);
        self.undecided = if undecided { self.undecided + 1 } else { 0 };
        self.state = match outcome.ending == Ending::Finished {
            true => State::Passed(None),
            false if undecided && self.undecided < TRIES => State::Unknown,
            false => State::Failed(tip.clone(), *id, outcome.clone()),
        };
    }
}
