//! The steps that decide whether a commit passes the check, and whose fault it is if not.

use super::{Action, Event, Rules};
use crate::domain::flag::{Flag, FlagKind};
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Check {
    commit: Oid,
    /// The commit of the target that it builds on.
    base: Oid,
    step: Step,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    First,
    /// With how often it has failed, and how it did last.
    Rerun(usize, Outcome),
    MarkFlaky(Flag),
    Base(Outcome),
}

pub enum Checked {
    Next(Box<Check>),
    Passed,
    /// The base fails too, so the result is kept for later.
    BaseFails(Outcome),
    Failed(Outcome),
}

impl Check {
    pub fn new(commit: Oid, base: Oid) -> Box<Check> {
        Box::new(Check { commit, base, step: Step::First })
    }

    pub fn action(self) -> Action {
        match self.step {
            Step::First | Step::Rerun(..) => Action::Check(self.commit),
            Step::MarkFlaky(flag) => Action::AddFlag(flag),
            Step::Base(_) => Action::CheckBase(self.base),
        }
    }

    pub fn after(self, rules: &Rules, event: Event) -> Checked {
        let failed = |failures: usize, failure: Outcome| match failures <= rules.check_reruns {
            true => Ok(Step::Rerun(failures, failure)),
            false if rules.check_base => Ok(Step::Base(failure)),
            false => Err(failure),
        };
        let step = match (self.step, event) {
            (Step::First | Step::MarkFlaky(_), Event::Done) => return Checked::Passed,
            (Step::First, Event::Failed(it)) if it.ending == Ending::CheckFailed => failed(1, it),
            (Step::Rerun(failures, _), Event::Failed(it)) if it.ending == Ending::CheckFailed => {
                failed(failures + 1, it)
            }
            (Step::Rerun(failures, last), Event::Done) => {
                let detail = format!("{}, and passed on run {}", last.cause, failures + 1);
                Ok(Step::MarkFlaky(Flag { kind: FlagKind::Flaky, detail }))
            }
            (Step::Base(failure), Event::Done) => Err(failure),
            (Step::Base(_), Event::Failed(it)) if it.ending == Ending::CheckFailed => {
                let cause = format!(
                    "on {} as it is, {}; the result is kept, and is checked again once that passes",
                    rules.target, it.cause
                );
                return Checked::BaseFails(Outcome { ending: Ending::Undelivered, cause, ..it });
            }
            (_, event) => Err(event.into_failure()),
        };
        step.map_or_else(Checked::Failed, |step| Checked::Next(Box::new(Check { step, ..self })))
    }
}
