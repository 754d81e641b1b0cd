//! The steps that gather the evidence about a result, and decide whether it needs a person.
//!
//! A result that is to be merged and calls for no more than the check gets that in the queue alone.

use super::check::{Check, Checked};
use super::merge::Merge;
use super::publish::Publish;
use super::{Action, Delivery, Earlier, Event, Rules, Stage};
use crate::domain::finding::Opinion;
use crate::domain::flag::{Flag, FlagKind};
use crate::domain::lifecycle::Published;
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;

/// What a result's diff shows, and which further checks it calls for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Scan {
    pub flags: Vec<Flag>,
    pub old_standard: Option<OldStandard>,
    /// The base with only the result's tests.
    pub new_tests: Option<Oid>,
}

/// The result, with the tests and the check put back as its base has them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct OldStandard {
    pub commit: Oid,
    /// The flags that it gets if that fails, each with the files that are its cause.
    pub touched: Vec<(FlagKind, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Verify {
    delivery: Delivery,
    /// What is still to be checked is taken out of it, and new flags are put in.
    scan: Scan,
    is_rebased: bool,
    is_reviewed: bool,
    /// It passed the check before, and was found on its branch with nothing to say what else was known.
    published: Option<Published>,
    step: Step,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    Scan,
    Check(Box<Check>),
    /// The result's base fails the check. If that was fixed by a commit, the result needs that too.
    ReadTarget(Outcome),
    Rebase(Oid),
    OldStandard(OldStandard, Box<Check>),
    NewTests(Oid),
    Review,
    AddFlags(Vec<Flag>),
}

impl Verify {
    pub fn begin(delivery: Delivery, published: Option<Published>) -> Stage {
        let (scan, is_rebased, is_reviewed) = Default::default();
        Verify { delivery, scan, is_rebased, is_reviewed, published, step: Step::Scan }
            .at(Step::Scan)
    }

    pub fn action(self) -> Action {
        match self.step {
            Step::Scan => Action::Scan(self.delivery.result),
            Step::Check(check) | Step::OldStandard(_, check) => check.action(),
            Step::ReadTarget(_) => Action::ReadTarget { since: self.delivery.start },
            Step::Rebase(base) => Action::Rebase { result: self.delivery.result, base },
            Step::NewTests(commit) => Action::Check(commit),
            Step::Review => Action::Review(self.delivery.result),
            Step::AddFlags(flags) => Action::AddFlags(flags),
        }
    }

    pub fn after(mut self, rules: &Rules, event: Event) -> Stage {
        match (std::mem::replace(&mut self.step, Step::Scan), event) {
            (Step::Scan, Event::Scanned(scan)) => Verify { scan, ..self }.scanned(rules),
            (Step::Check(check), event) => match check.after(rules, event) {
                Checked::Next(check) => self.at(Step::Check(check)),
                Checked::Passed => self.go_on(rules),
                Checked::BaseFails(outcome) if !self.is_rebased && rules.parents.is_empty() => {
                    self.at(Step::ReadTarget(outcome))
                }
                Checked::BaseFails(outcome) | Checked::Failed(outcome) => Stage::finish(outcome),
            },
            (Step::ReadTarget(_), Event::Found { earlier: Some(Earlier::Landed(commit)), .. }) => {
                Stage::landed(rules, commit)
            }
            (Step::ReadTarget(outcome), Event::Found { tip, .. }) => {
                match tip == self.delivery.result.base {
                    true => Stage::finish(outcome),
                    false => self.at(Step::Rebase(tip)),
                }
            }
            (Step::Rebase(_), Event::Collected(result)) => {
                (self.delivery.result, self.is_rebased) = (result, true);
                self.at(Step::Scan)
            }
            (Step::OldStandard(old, check), event) => match check.after(rules, event) {
                Checked::Next(check) => self.at(Step::OldStandard(old, check)),
                Checked::Passed => self.go_on(rules),
                Checked::Failed(Outcome { ending: Ending::CheckFailed, cause, output }) => {
                    let flag = |(kind, files): (FlagKind, String)| {
                        kind.because(
                            format!("with the target's version of {files}, {cause}\n{output}")
                                .trim_end(),
                        )
                    };
                    self.flagged(old.touched.into_iter().map(flag).collect())
                }
                Checked::BaseFails(outcome) | Checked::Failed(outcome) => Stage::finish(outcome),
            },
            (Step::NewTests(_), Event::Done) => self.flagged(vec![
                FlagKind::Untested.because("its new tests pass without its other changes"),
            ]),
            (Step::NewTests(_), Event::Failed(it)) if it.ending == Ending::CheckFailed => {
                self.go_on(rules)
            }
            (Step::Review, Event::Reviewed(opinion)) => {
                Verify { is_reviewed: true, ..self }.judge(rules, opinion)
            }
            (Step::AddFlags(_), Event::Done) => self.go_on(rules),
            (_, event) => Stage::finish(event.into_failure()),
        }
    }

    fn scanned(self, rules: &Rules) -> Stage {
        let Scan { old_standard, new_tests, .. } = &self.scan;
        let needs_more = old_standard.is_some() || new_tests.is_some() || rules.needs_review;
        if !rules.has_check || self.published.is_some() || (self.merges(rules) && !needs_more) {
            return self.go_on(rules);
        }
        let result = &self.delivery.result;
        let check = Check::new(result.commit.clone(), Some(result.base.clone()));
        self.at(Step::Check(check))
    }

    fn go_on(mut self, rules: &Rules) -> Stage {
        if let Some(old) = self.scan.old_standard.take() {
            let check = Check::new(old.commit.clone(), None);
            return self.at(Step::OldStandard(old, check));
        }
        if let Some(commit) = self.scan.new_tests.take() {
            return self.at(Step::NewTests(commit));
        }
        let has_secret = self.holding(rules).any(|kind| kind == FlagKind::Secret);
        match (rules.needs_review && !self.is_reviewed, has_secret) {
            (true, true) => {
                let missing =
                    Opinion::Missing("a result with a secret is shown to no reviewer".into());
                Verify { is_reviewed: true, ..self }.judge(rules, missing)
            }
            (true, false) => self.at(Step::Review),
            (false, _) if let Some(published) = self.published => {
                Stage::published(rules, published, self.delivery.packs)
            }
            (false, _) if self.merges(rules) => Merge::begin(self.delivery),
            (false, true) if rules.target.remote.is_some() => Stage::in_review(rules.review(
                None,
                self.delivery.packs,
                Some(self.delivery.result),
            )),
            (false, _) => Publish::begin(self.delivery),
        }
    }

    fn judge(self, rules: &Rules, opinion: Opinion) -> Stage {
        match (opinion.objection(&rules.block), opinion) {
            (Some(objection), _) if rules.may_send_back && self.published.is_none() => {
                Stage::finish(Ending::SentBack.because(objection))
            }
            (Some(objection), _) => self.flagged(vec![FlagKind::Findings.because(objection)]),
            (None, Opinion::Missing(cause)) => {
                self.flagged(vec![FlagKind::Unreviewed.because(cause)])
            }
            (None, _) => self.go_on(rules),
        }
    }

    /// Beside a pack, a result is only half of the work, so it does not land by itself.
    fn merges(&self, rules: &Rules) -> bool {
        rules.merges() && self.delivery.packs.is_empty() && self.holding(rules).next().is_none()
    }

    fn holding(&self, rules: &Rules) -> impl Iterator<Item = FlagKind> {
        self.scan.flags.iter().map(|flag| flag.kind).filter(|kind| kind.holds(&rules.allow))
    }

    fn flagged(mut self, flags: Vec<Flag>) -> Stage {
        self.scan.flags.extend(flags.iter().cloned());
        self.at(Step::AddFlags(flags))
    }

    fn at(self, step: Step) -> Stage {
        Stage::Verify(Box::new(Verify { step, ..self }))
    }
}
