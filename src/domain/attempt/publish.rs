//! The steps that check a result and put it on its own branch, for a person to review.

use super::check::{Check, Checked};
use super::fence::{Fence, Fenced};
use super::{Action, BranchUpdate, Delivery, Earlier, Event, LeaseChange, Rules, Stage};
use crate::domain::config::Land;
use crate::domain::lifecycle::Published;
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;

/// How often the branch may be found somewhere unexpected.
const TRIES: u8 = 3;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Publish {
    delivery: Delivery,
    step: Step,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    Check {
        check: Box<Check>,
        rebased: bool,
    },
    /// The result's base fails the check. If that was fixed by a commit, the result needs that too.
    ReadTarget(Outcome),
    Rebase(Oid),
    ConfirmWanted,
    PrepareBranch,
    Move {
        published: Published,
        tries: u8,
        fence: Box<Fence>,
    },
    /// The branch is from an earlier generation of the item, or is a person's.
    SetAside {
        published: Published,
        tries: u8,
    },
}

impl Publish {
    pub fn begin(rules: &Rules, delivery: Delivery) -> Stage {
        let step = if rules.has_check { check(&delivery, false) } else { Step::ConfirmWanted };
        Stage::Publish(Publish { delivery, step })
    }

    pub fn action(self) -> Action {
        match self.step {
            Step::Check { check, .. } => check.action(),
            Step::ReadTarget(_) => Action::ReadTarget { since: self.delivery.start },
            Step::Rebase(base) => Action::Rebase { result: self.delivery.result, base },
            Step::ConfirmWanted => Action::ConfirmWanted,
            Step::PrepareBranch => Action::PrepareBranch(self.delivery.result),
            Step::Move { fence, .. } => fence.action(),
            Step::SetAside { .. } => Action::SetBranchAside,
        }
    }

    pub fn after(self, rules: &Rules, event: Event) -> Stage {
        let Publish { mut delivery, step } = self;
        let step = match (step, event) {
            (Step::Check { check, rebased }, event) => match check.after(rules, event) {
                Checked::Next(check) => Step::Check { check, rebased },
                Checked::Passed => Step::ConfirmWanted,
                Checked::BaseFails(outcome) if !rebased && rules.parents.is_empty() => {
                    Step::ReadTarget(outcome)
                }
                Checked::BaseFails(outcome) | Checked::Failed(outcome) => {
                    return Stage::finish(outcome);
                }
            },
            (Step::ReadTarget(_), Event::Found { earlier: Some(Earlier::Landed(commit)), .. }) => {
                return Stage::landed(rules, commit);
            }
            (Step::ReadTarget(outcome), Event::Found { tip, .. }) => {
                if tip == delivery.result.base {
                    return Stage::finish(outcome);
                }
                Step::Rebase(tip)
            }
            (Step::Rebase(_), Event::Collected(result)) => {
                delivery.result = result;
                check(&delivery, true)
            }
            (Step::ConfirmWanted, Event::Done) => Step::PrepareBranch,
            (Step::PrepareBranch, Event::ForBranch(published, old)) => {
                move_from(rules, &delivery, published, old, 1)
            }
            (Step::Move { published, tries, fence }, event) => match fence.after(rules, event) {
                Fenced::Next(fence) => Step::Move { published, tries, fence },
                Fenced::Moved(true) if rules.land == Land::Pr => {
                    return Stage::PullRequest { published, packs: delivery.packs };
                }
                Fenced::Moved(true) => {
                    let review = rules.review(Some(published), delivery.packs, None);
                    return Stage::finish(Ending::Review.because(review));
                }
                Fenced::Moved(false) if rules.is_rework => {
                    let cause = format!("{} has new commits to take in", published.branch);
                    return Stage::finish(Ending::Interrupted.because(cause));
                }
                Fenced::Moved(false) if tries < TRIES => Step::SetAside { published, tries },
                Fenced::Moved(false) => {
                    let cause = format!("someone keeps moving the branch {}", published.branch);
                    return Stage::finish(Ending::Undelivered.because(cause));
                }
                Fenced::Failed(failure) => return Stage::finish(failure),
            },
            (Step::SetAside { published, tries }, Event::Branch(old)) => {
                move_from(rules, &delivery, published, old, tries + 1)
            }
            (_, event) => return Stage::finish(event.into_failure()),
        };
        Stage::Publish(Publish { delivery, step })
    }
}

fn check(Delivery { result, .. }: &Delivery, rebased: bool) -> Step {
    Step::Check { check: Check::new(result.commit.clone(), Some(result.base.clone())), rebased }
}

fn move_from(
    rules: &Rules,
    delivery: &Delivery,
    published: Published,
    old: Option<Oid>,
    tries: u8,
) -> Step {
    let change = match rules.land {
        // The item stays held until it has its pull request.
        Land::Pr => LeaseChange::OnBranch(delivery.result.clone(), published.commit.clone()),
        Land::Branch | Land::Merge => {
            LeaseChange::Review(rules.review(Some(published.clone()), delivery.packs.clone(), None))
        }
    };
    let (branch, new) = (published.branch.clone(), published.commit.clone());
    let update = BranchUpdate { branch, old, new, carries: Vec::new() };
    Step::Move { published, tries, fence: Fence::new(update, change).into() }
}
