//! The steps that take a result through the merge queue into the target. [`crate::domain::queue`]
//! says whose turn it is. The target moves only to a commit that was checked.

use super::check::{Check, Checked};
use super::landing::{Landed, Landing};
use super::{Action, Delivery, Earlier, Event, LeaseChange, Rules, Stage};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::queue::{Batch, Candidate, Place, Turn};
use crate::git::Oid;

/// How often a move of the target may fail before the result is left for later.
pub const MOVES: u8 = 20;
/// After the target has moved under this many checks, the next one is put off.
const BEFORE_PAUSE: u8 = 3;
/// After this many, the result is left for later.
pub const OVERTAKEN: u8 = 6;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Merge {
    delivery: Delivery,
    place: Place,
    /// How the check of its candidate failed, while it is not known whose fault that is.
    failure: Option<Failure>,
    /// The tip on which it was first in line.
    first_on: Option<Oid>,
    overtaken: u8,
    moves: u8,
    /// Its lease allows another worker to land it.
    has_allowed: bool,
    step: Step,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Failure {
    candidate: Candidate,
    outcome: Outcome,
    /// Other checks had to end before it could be looked into.
    is_old: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    Join,
    Await,
    Pause,
    /// Again, because the wait for a turn may have been long.
    ConfirmSettings {
        base: Oid,
        tip: Oid,
    },
    Build {
        base: Oid,
        tip: Oid,
    },
    /// It does not fit on the candidate `ahead`. If it does not fit on the tip either, that is final.
    TryOnTip {
        ahead: Oid,
        tip: Oid,
    },
    /// Before the check as well, so that a result which has to wait for the user's tree costs none.
    TryCheckout(Candidate, Batch),
    /// With whether it is first in line and covers no other result.
    Check(Candidate, bool, Box<Check>),
    Recheck(Candidate, Box<Check>),
    ConfirmWanted(Candidate),
    Allow(Candidate),
    Land(Candidate, Box<Landing>),
    /// It leaves the queue. A landing that it allowed may have happened until its lease says no.
    Disallow(Outcome),
    LastLook(Outcome),
}

impl Merge {
    pub fn begin(delivery: Delivery) -> Stage {
        Stage::Merge(Box::new(Merge {
            delivery,
            place: Place::Waiting,
            failure: None,
            first_on: None,
            overtaken: 0,
            moves: 0,
            has_allowed: false,
            step: Step::Join,
        }))
    }

    pub fn action(self) -> Action {
        // Not since the result's own base. That may be newer and hold the item already, because an
        // agent can rebase onto what a worker that lost the lease has landed meanwhile.
        let Delivery { start: since, result, .. } = self.delivery;
        match self.step {
            Step::Join => Action::JoinQueue(result),
            Step::Await => Action::AwaitTurn { place: self.place, since },
            Step::Pause => Action::BackOff(self.overtaken),
            Step::ConfirmSettings { .. } => Action::ConfirmSettings,
            Step::Build { base, .. } | Step::TryOnTip { tip: base, .. } => {
                Action::BuildCandidate { result, base }
            }
            Step::TryCheckout(it, batch) => Action::TryCheckout { from: batch.base, to: it.commit },
            Step::Check(.., check) | Step::Recheck(_, check) => check.action(),
            Step::ConfirmWanted(_) => Action::ConfirmWanted,
            Step::Allow(Candidate { base, commit }) => {
                Action::WriteLease(LeaseChange::Landing { result, base, candidate: commit })
            }
            Step::Land(_, landing) => landing.action(result),
            Step::Disallow(_) => Action::WriteLease(LeaseChange::Result(result)),
            Step::LastLook(_) => Action::ReadTarget { since },
        }
    }

    pub fn after(mut self, rules: &Rules, event: Event) -> Stage {
        match (std::mem::replace(&mut self.step, Step::Await), event) {
            (
                Step::Await | Step::LastLook(_),
                Event::Found { earlier: Some(Earlier::Landed(it)), .. },
            ) => Stage::landed(rules, it),
            (Step::Join | Step::Pause, Event::Done) => self.awaiting(Place::Waiting),
            (Step::Await, Event::Turn { tip, turn }) => self.take_turn(rules, tip, turn),
            (Step::ConfirmSettings { base, tip }, Event::Done) => {
                self.at(Step::Build { base, tip })
            }
            (Step::Build { base, .. }, Event::Candidate(commit)) => {
                self.awaiting(Place::Built(Candidate { base, commit }))
            }
            (Step::Build { base, tip }, Event::Failed(it))
                if base != tip && matches!(it.ending, Ending::Conflict | Ending::NoChange) =>
            {
                self.at(Step::TryOnTip { ahead: base, tip })
            }
            (Step::TryOnTip { ahead, .. }, Event::Candidate(_)) => {
                self.awaiting(Place::ConflictsWith(ahead))
            }
            (Step::TryCheckout(it, batch), Event::Done) => self.check(it, batch.others.is_empty()),
            (Step::TryCheckout(it, batch), Event::Failed(outcome)) => {
                self.cannot_land(it, !batch.others.is_empty(), outcome)
            }
            (Step::Check(it, ..), Event::Superseded) => self.awaiting(Place::Built(it)),
            (Step::Check(it, is_alone, check), event) => match check.after(rules, event) {
                Checked::Next(check) => self.at(Step::Check(it, is_alone, check)),
                Checked::Passed => self.awaiting(Place::Passed(it)),
                Checked::Failed(outcome) if outcome.ending == Ending::CheckFailed => {
                    self.failed(rules, Failure { candidate: it, outcome, is_old: !is_alone })
                }
                Checked::BaseFails(outcome) | Checked::Failed(outcome) => self.leave(outcome),
            },
            (Step::Recheck(it, check), event) => match check.after(rules, event) {
                Checked::Next(check) => self.at(Step::Recheck(it, check)),
                Checked::Passed => self.awaiting(Place::Passed(it)),
                Checked::BaseFails(outcome) | Checked::Failed(outcome) => self.leave(outcome),
            },
            (Step::ConfirmWanted(landing), Event::Done) => {
                Merge { has_allowed: true, ..self }.at(Step::Allow(landing))
            }
            (Step::Allow(landing), Event::Done) => {
                let ready =
                    self.place.candidate().map(|it| Place::Ready(it.clone(), landing.commit));
                self.awaiting(ready.unwrap_or(Place::Waiting))
            }
            (Step::Land(it, landing), event) => self.land(rules, it, *landing, event),
            (Step::Disallow(outcome), _) => self.at(Step::LastLook(outcome)),
            (Step::LastLook(outcome), _) => Stage::finish(outcome),
            (_, event) => self.leave(event.into_failure()),
        }
    }

    fn take_turn(mut self, rules: &Rules, tip: Oid, turn: Turn) -> Stage {
        match (turn, self.place.clone(), self.failure.clone()) {
            (Turn::Build(base), ..) => {
                self.failure = None;
                if self.first_on.take().is_some_and(|old| old != tip) && rules.has_check {
                    self.overtaken += 1;
                    if self.overtaken == OVERTAKEN {
                        return self.give_up(rules, format!("{OVERTAKEN} checks"));
                    } else if self.overtaken >= BEFORE_PAUSE {
                        return self.at(Step::Pause);
                    }
                }
                self.at(Step::ConfirmSettings { base, tip })
            }
            (Turn::Claim, Place::Failed(_), Some(_)) => self.awaiting(Place::Rechecking),
            (Turn::Claim, Place::Built(it) | Place::Ready(it, _) | Place::Failed(it), _) => {
                self.awaiting(Place::Checking(it))
            }
            (Turn::Yield, Place::Checking(it), _) => self.awaiting(Place::Built(it)),
            (Turn::Yield, Place::Rechecking, Some(failure)) => {
                self.failed(rules, Failure { is_old: true, ..failure })
            }
            (Turn::Check(_), Place::Checking(it), _) if !rules.has_check => {
                self.awaiting(Place::Passed(it))
            }
            (Turn::Check(batch), Place::Checking(it), _) if batch.base == tip => {
                Merge { first_on: Some(tip), ..self }.at(Step::TryCheckout(it, batch))
            }
            (Turn::Check(_), Place::Checking(it), _) => self.check(it, false),
            (Turn::Recheck, _, Some(Failure { candidate, outcome, is_old })) => {
                let check = Check::after_failure(rules, candidate.clone(), outcome, is_old);
                Merge { failure: None, ..self }.at(Step::Recheck(candidate, check))
            }
            (Turn::Allow(landing), ..) => self.at(Step::ConfirmWanted(landing)),
            (Turn::Land(batch), Place::Passed(it), _) => {
                let landing = Landing::new(batch, it.commit.clone());
                Merge { first_on: Some(tip), ..self }.at(Step::Land(it, landing))
            }
            (turn, ..) => self.leave(Event::Turn { tip, turn }.into_failure()),
        }
    }

    fn check(self, it: Candidate, is_alone: bool) -> Stage {
        let check = Check::new(it.commit.clone(), None);
        self.at(Step::Check(it, is_alone, check))
    }

    fn failed(self, rules: &Rules, failure: Failure) -> Stage {
        let place = match failure.is_old {
            true => Place::Failed(failure.candidate.clone()),
            false if rules.check_base => Place::Rechecking,
            false => return self.leave(failure.outcome),
        };
        Merge { failure: Some(failure), first_on: None, ..self }.awaiting(place)
    }

    fn land(mut self, rules: &Rules, it: Candidate, landing: Landing, event: Event) -> Stage {
        let is_shared = landing.is_shared();
        match landing.after(rules, event) {
            Landed::Next(landing) => self.at(Step::Land(it, landing)),
            Landed::Yes => Stage::landed(rules, it.commit),
            Landed::No if self.moves + 1 == MOVES => self.give_up(rules, format!("{MOVES} tries")),
            Landed::No => {
                self.moves += 1;
                self.awaiting(Place::Passed(it))
            }
            Landed::Failed(outcome) => self.cannot_land(it, is_shared, outcome),
        }
    }

    /// If the user's tree is in the way of a batch, halving it finds the results that have to wait.
    fn cannot_land(self, it: Candidate, is_shared: bool, outcome: Outcome) -> Stage {
        match is_shared && outcome.ending == Ending::Blocked {
            true => Merge { first_on: None, ..self }.awaiting(Place::Failed(it)),
            false => self.leave(outcome),
        }
    }

    fn give_up(self, rules: &Rules, during: String) -> Stage {
        self.leave(Ending::Undelivered.because(format!(
            "{} moved during each of {during}: commits reach it faster than results can be checked",
            rules.target
        )))
    }

    fn awaiting(self, place: Place) -> Stage {
        Merge { place, ..self }.at(Step::Await)
    }

    fn leave(self, outcome: Outcome) -> Stage {
        if self.has_allowed { self.at(Step::Disallow(outcome)) } else { Stage::finish(outcome) }
    }

    fn at(self, step: Step) -> Stage {
        Stage::Merge(Box::new(Merge { step, ..self }))
    }
}
