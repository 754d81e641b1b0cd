//! The steps that put a result into the target. What lands is exactly the commit that was checked.

use super::check::{Check, Checked};
use super::fence::{Fence, Fenced};
use super::{Action, BranchUpdate, Delivery, Earlier, Event, LeaseChange, Rules, Stage};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::Checkout;
use crate::git::Oid;

/// After the target has moved during this many checks in a row, the result is left for later.
pub const ROUNDS: u8 = 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Merge {
    delivery: Delivery,
    /// Counts the tips that the result was tried on, from 1.
    round: u8,
    step: Step,
}

/// The result as one commit on a tip of the target.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Candidate {
    base: Oid,
    commit: Oid,
}

/// A `Checkout` is the user's tree, if it has the target checked out and so has to follow it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    /// Again, because the wait for a turn or the last round may have been long.
    ConfirmSettings,
    ReadTarget,
    Build {
        base: Oid,
    },
    /// Before the check as well, so that a result which has to wait for the user's tree costs none.
    TryCheckout(Candidate),
    Check(Candidate, Box<Check>),
    ConfirmWanted(Candidate),
    LockCheckout(Candidate),
    /// Writing the candidate into the lease, so that a crash from here on costs no second agent.
    Announce(Candidate, Option<Checkout>),
    RecordCheckout(Candidate, Option<Checkout>),
    Move(Candidate, Option<Checkout>, Box<Fence>),
    /// With whether the target moved. It may have even after a failure, so this step always runs.
    ReleaseCheckout(Candidate, Option<Checkout>, Result<bool, Outcome>),
    /// An atomic push can be applied in part if the server dies, so only the target is believed.
    Verify(Candidate),
}

impl Merge {
    pub fn begin(delivery: Delivery) -> Stage {
        Stage::Merge(Merge { delivery, round: 1, step: Step::ConfirmSettings })
    }

    pub fn action(self) -> Action {
        let Delivery { start, result, .. } = self.delivery;
        match self.step {
            Step::ConfirmSettings => Action::ConfirmSettings,
            // Not since the result's own base. That may be newer and hold the item already, because
            // an agent can rebase onto what a worker that lost the lease has landed meanwhile.
            Step::ReadTarget => Action::ReadTarget { since: start },
            Step::Build { base } => Action::BuildCandidate { result, base },
            Step::TryCheckout(it) => Action::TryCheckout { from: it.base, to: it.commit },
            Step::Check(_, check) => check.action(),
            Step::ConfirmWanted(_) => Action::ConfirmWanted,
            Step::LockCheckout(it) => Action::LockCheckout { from: it.base, to: it.commit },
            Step::Announce(Candidate { base, commit }, _) => {
                Action::WriteLease(LeaseChange::Landing { result, base, candidate: commit })
            }
            Step::RecordCheckout(_, checkout) => Action::RecordCheckout(checkout),
            Step::Move(_, _, fence) => fence.action(),
            Step::ReleaseCheckout(_, checkout, _) => Action::ReleaseCheckout(checkout),
            Step::Verify(it) => Action::FindInTarget(it.commit),
        }
    }

    pub fn after(self, rules: &Rules, event: Event) -> Stage {
        let Merge { delivery, mut round, step } = self;
        let step = match (step, event) {
            (Step::ConfirmSettings, Event::Done) => Step::ReadTarget,
            (Step::ReadTarget, Event::Found { earlier: Some(Earlier::Landed(commit)), .. }) => {
                return Stage::landed(rules, commit);
            }
            (Step::ReadTarget, Event::Found { tip, earlier: None }) => Step::Build { base: tip },
            (Step::Build { base }, Event::Candidate(commit)) => match rules.has_check {
                true => Step::TryCheckout(Candidate { base, commit }),
                false => Step::ConfirmWanted(Candidate { base, commit }),
            },
            (Step::TryCheckout(it), Event::Done) => {
                let check = Check::new(it.commit.clone(), it.base.clone());
                Step::Check(it, check)
            }
            (Step::Check(it, check), event) => match check.after(rules, event) {
                Checked::Next(check) => Step::Check(it, check),
                Checked::Passed => Step::ConfirmWanted(it),
                Checked::BaseFails(outcome) | Checked::Failed(outcome) => {
                    return Stage::finish(outcome);
                }
            },
            (Step::ConfirmWanted(it), Event::Done) => Step::LockCheckout(it),
            (Step::LockCheckout(it), Event::Checkout(checkout)) => Step::Announce(it, checkout),
            (Step::Announce(it, checkout), Event::Done) => Step::RecordCheckout(it, checkout),
            (Step::RecordCheckout(it, checkout), Event::Done) => {
                let (old, new) = (Some(it.base.clone()), it.commit.clone());
                let update = BranchUpdate { branch: rules.target.branch.clone(), old, new };
                Step::Move(it, checkout, Fence::new(update, LeaseChange::Renew).into())
            }
            (Step::Move(it, checkout, fence), event) => match fence.after(rules, event) {
                Fenced::Next(fence) => Step::Move(it, checkout, fence),
                Fenced::Moved(moved) => Step::ReleaseCheckout(it, checkout, Ok(moved)),
                Fenced::Failed(failure) => Step::ReleaseCheckout(it, checkout, Err(failure)),
            },
            (Step::ReleaseCheckout(it, _, Ok(true)), Event::Done) => Step::Verify(it),
            (Step::ReleaseCheckout(_, _, Err(failure)), Event::Done) => {
                return Stage::finish(failure);
            }
            (Step::Verify(it), Event::InTarget(true)) => return Stage::landed(rules, it.commit),
            (Step::ReleaseCheckout(_, _, Ok(false)), Event::Done)
            | (Step::Verify(_), Event::InTarget(false)) => {
                if round == ROUNDS {
                    let cause = format!("{} moved during each of {ROUNDS} checks", rules.target);
                    return Stage::finish(Ending::Undelivered.because(cause));
                }
                round += 1;
                Step::ConfirmSettings
            }
            (_, event) => return Stage::finish(event.into_failure()),
        };
        Stage::Merge(Merge { delivery, round, step })
    }
}
