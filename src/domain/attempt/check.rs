//! The steps that decide whether a commit passes the check, and whose fault it is if not.

use super::{Action, Event, Rules};
use crate::domain::flag::{Flag, FlagKind};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::queue::Candidate;
use crate::git::Oid;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Check {
    commit: Oid,
    /// The commit of the target that it builds on, if that is to show whose fault a failure is.
    base: Option<Oid>,
    step: Step,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    First,
    /// With how often it has failed, and how it did last.
    Rerun(usize, Outcome),
    MarkFlaky(Flag),
    Base(Oid, Outcome),
}

pub enum Checked {
    Next(Box<Check>),
    Passed,
    /// The base fails too, so the result is kept for later.
    BaseFails(Outcome),
    Failed(Outcome),
}

impl Check {
    pub fn new(commit: Oid, base: Option<Oid>) -> Box<Check> {
        Box::new(Check { commit, base, step: Step::First })
    }

    /// For a commit that has used its reruns. If it failed a while ago, it gets one more, because the
    /// base can only show whether the surroundings work now.
    pub fn after_failure(
        rules: &Rules,
        it: Candidate,
        failure: Outcome,
        is_old: bool,
    ) -> Box<Check> {
        let step = match is_old {
            true => Step::Rerun(rules.check_reruns + 1, failure),
            false => Step::Base(it.base.clone(), failure),
        };
        Box::new(Check { commit: it.commit, base: Some(it.base), step })
    }

    pub fn action(self) -> Action {
        match self.step {
            Step::First | Step::Rerun(..) => Action::Check(self.commit),
            Step::MarkFlaky(flag) => Action::AddFlags(vec![flag]),
            Step::Base(base, _) => Action::CheckBase(base),
        }
    }

    pub fn after(self, rules: &Rules, event: Event) -> Checked {
        let base = self.base.clone().filter(|_| rules.check_base);
        let failed = |failures: usize, failure: Outcome| match base {
            _ if failures <= rules.check_reruns => Ok(Step::Rerun(failures, failure)),
            Some(base) => Ok(Step::Base(base, failure)),
            None => Err(failure),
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
            (Step::Base(_, failure), Event::Done) => Err(failure),
            (Step::Base(..), Event::Failed(it)) if it.ending == Ending::CheckFailed => {
                let base = match rules.parents.is_empty() {
                    true => format!("{} without this result", rules.target),
                    false => "the results that it builds on".into(),
                };
                let cause = format!(
                    "on {base}, {}; the result is kept, and is checked again once that passes",
                    it.cause
                );
                return Checked::BaseFails(Outcome { ending: Ending::Undelivered, cause, ..it });
            }
            (_, event) => Err(event.into_failure()),
        };
        step.map_or_else(Checked::Failed, |step| Checked::Next(Box::new(Check { step, ..self })))
    }
}
