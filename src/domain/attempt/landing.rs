//! The steps that move the target to a commit that has passed the check.

use super::fence::{Fence, Fenced};
use super::{Action, BranchUpdate, Event, LeaseChange, Rules};
use crate::domain::outcome::{Outcome, Saved};
use crate::domain::queue::Batch;
use crate::domain::worker::Checkout;
use crate::git::Oid;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Landing {
    batch: Batch,
    commit: Oid,
    step: Step,
}

/// A `Checkout` is the user's tree, if it has the target checked out and so has to follow it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    ConfirmWanted,
    LockCheckout,
    /// Writing the commit into the lease, so that a crash from here on costs no second agent.
    Announce(Option<Checkout>),
    RecordCheckout(Option<Checkout>),
    Move(Option<Checkout>, Box<Fence>),
    /// With whether the target moved. It may have even after a failure, so this step always runs.
    ReleaseCheckout(Option<Checkout>, Result<bool, Outcome>),
    /// An atomic push can be applied in part if the server dies, so only the target is believed.
    Verify,
}

pub enum Landed {
    Next(Box<Landing>),
    Yes,
    /// The target, or the lease of an item of the batch, was not as expected.
    No,
    Failed(Outcome),
}

impl Landing {
    pub fn new(batch: Batch, commit: Oid) -> Box<Landing> {
        Box::new(Landing { batch, commit, step: Step::ConfirmWanted })
    }

    pub fn is_shared(&self) -> bool {
        !self.batch.others.is_empty()
    }

    pub fn action(self, result: Saved) -> Action {
        let Landing { batch: Batch { base, .. }, commit, step } = self;
        match step {
            Step::ConfirmWanted => Action::ConfirmWanted,
            Step::LockCheckout => Action::LockCheckout { from: base, to: commit },
            Step::Announce(_) => {
                Action::WriteLease(LeaseChange::Landing { result, base, candidate: commit })
            }
            Step::RecordCheckout(checkout) => Action::RecordCheckout(checkout),
            Step::Move(_, fence) => fence.action(),
            Step::ReleaseCheckout(checkout, _) => Action::ReleaseCheckout(checkout),
            Step::Verify => Action::FindInTarget(commit),
        }
    }

    pub fn after(self, rules: &Rules, event: Event) -> Landed {
        let step = match (self.step, event) {
            (Step::ConfirmWanted, Event::Done) => Step::LockCheckout,
            (Step::LockCheckout, Event::Checkout(checkout)) => Step::Announce(checkout),
            (Step::Announce(checkout), Event::Done) => Step::RecordCheckout(checkout),
            (Step::RecordCheckout(checkout), Event::Done) => {
                let update = BranchUpdate {
                    branch: rules.target.branch.clone(),
                    old: Some(self.batch.base.clone()),
                    new: self.commit.clone(),
                    carries: self.batch.others.clone(),
                };
                Step::Move(checkout, Fence::new(update, LeaseChange::Renew).into())
            }
            (Step::Move(checkout, fence), event) => match fence.after(rules, event) {
                Fenced::Next(fence) => Step::Move(checkout, fence),
                Fenced::Moved(moved) => Step::ReleaseCheckout(checkout, Ok(moved)),
                Fenced::Failed(failure) => Step::ReleaseCheckout(checkout, Err(failure)),
            },
            (Step::ReleaseCheckout(_, Ok(true)), Event::Done) => Step::Verify,
            (Step::ReleaseCheckout(_, Err(failure)), Event::Done) => {
                return Landed::Failed(failure);
            }
            (Step::Verify, Event::InTarget(true)) => return Landed::Yes,
            (Step::ReleaseCheckout(_, Ok(false)), Event::Done)
            | (Step::Verify, Event::InTarget(false)) => return Landed::No,
            (_, event) => return Landed::Failed(event.into_failure()),
        };
        Landed::Next(Box::new(Landing { step, ..self }))
    }
}
