//! The fence: a branch moves only together with the lease, so a worker that lost it moves nothing.
//!
//! Where the lease is in the branch's repository, that is one transaction. Elsewhere, and on a remote
//! that takes no atomic pushes, the lease is renewed just before the move, and the compare-and-swap on
//! the branch still lets only one result in. The same goes for the lease of each item that the move
//! carries.

use super::{Action, BranchUpdate, Event, LeaseChange, Rules};
use crate::domain::outcome::Outcome;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Fence {
    update: BranchUpdate,
    change: LeaseChange,
    step: Step,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Upload,
    MoveBoth,
    ProveLease,
    ProveCarried,
    MoveBranch,
    ChangeLease,
}

pub enum Fenced {
    Next(Box<Fence>),
    /// If `false`, the branch or a carried item's lease was not as expected, and nothing has moved.
    Moved(bool),
    /// It failed. The branch may have moved all the same.
    Failed(Outcome),
}

impl Fence {
    pub fn new(update: BranchUpdate, change: LeaseChange) -> Fence {
        Fence { update, change, step: Step::Upload }
    }

    pub fn action(self) -> Action {
        match self.step {
            Step::Upload => Action::UploadLargeFiles(self.update.new),
            Step::MoveBoth => Action::MoveWithLease(self.update, self.change),
            Step::ProveLease => Action::WriteLease(LeaseChange::Renew),
            Step::ProveCarried => Action::ProveCarried(self.update),
            Step::MoveBranch => Action::MoveBranch(self.update),
            Step::ChangeLease => Action::WriteLease(self.change),
        }
    }

    pub fn after(self, rules: &Rules, event: Event) -> Fenced {
        let step = match (self.step, event) {
            (Step::Upload, Event::Done) if rules.lease_may_be_beside_target => Step::MoveBoth,
            (Step::Upload, Event::Done) | (Step::MoveBoth, Event::NoTransaction) => {
                Step::ProveLease
            }
            (Step::MoveBoth, Event::Moved(moved)) => return Fenced::Moved(moved),
            (Step::ProveLease, Event::Done) if !self.update.carries.is_empty() => {
                Step::ProveCarried
            }
            (Step::ProveLease | Step::ProveCarried, Event::Done) => Step::MoveBranch,
            (Step::MoveBranch, Event::Moved(true)) => Step::ChangeLease,
            (Step::ProveCarried | Step::MoveBranch, Event::Moved(false)) => {
                return Fenced::Moved(false);
            }
            (Step::ChangeLease, Event::Done) => return Fenced::Moved(true),
            (_, event) => return Fenced::Failed(event.into_failure()),
        };
        Fenced::Next(Box::new(Fence { step, ..self }))
    }
}
