//! The steps that put a checked result on its own branch, for a person to review.

use super::fence::{Fence, Fenced};
use super::{Action, BranchUpdate, Delivery, Event, LeaseChange, Rules, Stage};
use crate::domain::config::Land;
use crate::domain::lifecycle::Published;
use crate::domain::outcome::Ending;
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
    pub fn begin(delivery: Delivery) -> Stage {
        Stage::Publish(Publish { delivery, step: Step::ConfirmWanted })
    }

    pub fn action(self) -> Action {
        match self.step {
            Step::ConfirmWanted => Action::ConfirmWanted,
            Step::PrepareBranch => Action::PrepareBranch(self.delivery.result),
            Step::Move { fence, .. } => fence.action(),
            Step::SetAside { .. } => Action::SetBranchAside,
        }
    }

    pub fn after(self, rules: &Rules, event: Event) -> Stage {
        let Publish { delivery, step } = self;
        let step = match (step, event) {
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
