//! Decides about `check_base`: no agent starts while setup or check fails on the unchanged target.

use crate::agent::Withheld;
use crate::base::error::Error;
use crate::domain::config::WorkConfig;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::target::Target;
use crate::domain::worker::WorkerId;
use crate::git::Oid;

/// How many base checks in a row may end without a verdict, as when their worker is killed.
const TRIES: u32 = 5;
/// How many of the last lines of a failed check's output the error shows.
const LINES_SHOWN: usize = 10;

/// The result holds for one tip and one pair of commands. It is not kept between runs, because it
/// also depends on what is installed.
#[derive(Default)]
pub struct BaseCheck {
    commands: (Option<String>, Option<String>),
    pass_env: Vec<String>,
    state: State,
    undecided: u32,
}

#[derive(Default)]
enum State {
    #[default]
    Unknown,
    Running(WorkerId, Oid),
    /// Holds the last tip that was accepted, which is `None` right after the check. Work then starts
    /// on any tip, because a target that moves faster than the check runs would block it for ever.
    Passed(Option<Oid>),
    Failed(Oid, WorkerId, Outcome),
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    StartAgent,
    /// The check is running.
    Wait,
    StartCheck,
    Failed(Error),
}

impl BaseCheck {
    pub fn applies(work: &WorkConfig) -> bool {
        work.check_base && (work.setup.is_some() || work.check.is_some())
    }

    /// Forgets the result if it was for other commands or variables.
    pub fn configure(&mut self, work: &WorkConfig, pass_env: &[String]) {
        let commands = (work.setup.clone(), work.check.clone());
        if commands != self.commands || pass_env != self.pass_env {
            *self = BaseCheck { commands, pass_env: pass_env.to_vec(), ..BaseCheck::default() };
        }
    }

    /// Whether the check passed on another tip than this one.
    pub fn passed_on_another_tip(&self, tip: &Oid) -> bool {
        matches!(&self.state, State::Passed(Some(at)) if at != tip)
    }

    /// `landed_by_tenure` says that the tip has Tenure's trailer, and so was checked before it
    /// landed. It matters only if [`BaseCheck::passed_on_another_tip`] holds.
    pub fn verdict(&mut self, target: &Target, tip: &Oid, landed_by_tenure: bool) -> Verdict {
        match &self.state {
            State::Running(..) => Verdict::Wait,
            State::Passed(_) if landed_by_tenure || !self.passed_on_another_tip(tip) => {
                self.state = State::Passed(Some(tip.clone()));
                Verdict::StartAgent
            }
            State::Failed(at, id, outcome) if at == tip => {
                Verdict::Failed(failure(target, *id, outcome, &self.pass_env))
            }
            State::Unknown | State::Passed(_) | State::Failed(..) => Verdict::StartCheck,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(..))
    }

    pub fn started(&mut self, id: WorkerId, tip: Oid) {
        self.state = State::Running(id, tip);
    }

    /// Ignores any worker but the one that runs the check.
    pub fn ended(&mut self, worker: WorkerId, outcome: &Outcome) {
        let State::Running(id, tip) = &self.state else { return };
        if *id != worker {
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

fn failure(target: &Target, id: WorkerId, outcome: &Outcome, pass_env: &[String]) -> Error {
    if outcome.ending != Ending::CheckFailed {
        let message =
            format!("nothing starts, because the check of {target} came to no verdict ({outcome})");
        return Error::failed(message).hint(format!("see `tenure logs {id}`, and start again"));
    }
    let earlier = outcome.output.lines().count().saturating_sub(LINES_SHOWN);
    let output: String =
        outcome.output.lines().skip(earlier).map(|line| format!("\n  | {line}")).collect();
    let cause = &outcome.cause;
    let withheld = Withheld::find(pass_env, &outcome.output);
    let withheld = withheld.map(|it| format!(". Also, {}", it.advice())).unwrap_or_default();
    Error::failed(format!("nothing starts, because on {target} as it is, {cause}{output}")).hint(format!(
        "`tenure logs {id}` has the whole output. Fix {target}, add a `setup` command, or, if agents \
         are meant to make it pass, set `check_base = false` under [work] in tenure.toml{withheld}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tip(digit: &str) -> Oid {
        serde_json::from_value(digit.repeat(40).into()).unwrap()
    }

    fn verdict(check: &mut BaseCheck, digit: &str, landed_by_tenure: bool) -> String {
        let target = Target { branch: "main".into(), remote: None };
        match check.verdict(&target, &tip(digit), landed_by_tenure) {
            Verdict::Failed(error) => error.message,
            other => format!("{other:?}"),
        }
    }

    /// After one check of the tip `a` for each outcome.
    fn after(outcomes: &[Outcome]) -> BaseCheck {
        let mut check = BaseCheck::default();
        for outcome in outcomes {
            check.started(WorkerId(1), tip("a"));
            check.ended(WorkerId(2), &Ending::Finished.because("another worker"));
            assert_eq!(verdict(&mut check, "a", false), "Wait");
            check.ended(WorkerId(1), outcome);
        }
        check
    }

    #[test]
    fn the_verdict_follows_from_how_the_last_checks_ended() {
        let ended = |ending: Ending, times| vec![ending.because("why"); times];
        let no_verdict =
            "nothing starts, because the check of main came to no verdict (worker killed: why)";
        for (outcomes, tip, expected) in [
            (Vec::new(), "a", "StartCheck"),
            (ended(Ending::Finished, 1), "a", "StartAgent"),
            (ended(Ending::Finished, 1), "b", "StartAgent"),
            (ended(Ending::CheckFailed, 1), "a", "nothing starts, because on main as it is, why"),
            (ended(Ending::CheckFailed, 1), "b", "StartCheck"),
            (ended(Ending::Killed, 4), "a", "StartCheck"),
            (ended(Ending::Killed, 5), "a", no_verdict),
        ] {
            assert_eq!(verdict(&mut after(&outcomes), tip, false), expected, "{outcomes:?}");
        }
    }

    #[test]
    fn a_pass_carries_over_only_to_tips_that_tenure_landed_and_to_the_same_commands() {
        let mut check = after(&[Ending::Finished.because("")]);
        let tips = [("a", false), ("b", true), ("b", false), ("c", false)];
        let verdicts = tips.map(|(tip, landed)| verdict(&mut check, tip, landed));
        assert_eq!(verdicts, ["StartAgent", "StartAgent", "StartAgent", "StartCheck"]);
        check.configure(&WorkConfig::default(), &[]);
        assert_eq!(verdict(&mut check, "b", false), "StartAgent");
        check.configure(&WorkConfig { check: Some("make".into()), ..WorkConfig::default() }, &[]);
        assert_eq!(verdict(&mut check, "b", false), "StartCheck");
    }

    #[test]
    fn a_failure_shows_the_end_of_the_output() {
        let output = (1..=12).map(|n| format!("{n}\n")).collect();
        let mut check = after(&[Ending::CheckFailed.because("why").with_output(output)]);
        let message = verdict(&mut check, "a", false);
        assert!(message.contains("why\n  | 3\n") && message.ends_with("\n  | 12"), "{message}");
    }
}
