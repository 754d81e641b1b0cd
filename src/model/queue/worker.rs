//! A worker in the model of the queue. An action that others can see, or that reads what they can
//! change, is a step. The other actions succeed at once.

use std::sync::Arc;

use super::{Queue, World};
use crate::domain::attempt::{self, Action, BranchUpdate, Earlier, Event, LeaseChange, Stage};
use crate::domain::outcome::{Ending, Saved};
use crate::domain::queue::{Carried, Entry, Line, Place, Turn};
use crate::git::Oid;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Worker {
    position: Arc<(Stage, Action)>,
    pub is_stopped: bool,
    /// Once it has read the leases that its landing carries: the items, and whether each is unchanged.
    fences: Option<Vec<(usize, bool)>>,
}

fn failure(ending: Ending) -> Option<Event> {
    Some(Event::Failed(ending.because("")))
}

impl Worker {
    /// With a saved result, which it takes up.
    pub fn new(queue: &Queue) -> Worker {
        let result = Saved::new(String::new(), Oid::new("result"), Oid::new("0"));
        let worker = Worker {
            position: attempt::begin(Some(result)).into(),
            is_stopped: false,
            fences: None,
        };
        worker.answered(queue, "", Event::Found { tip: Oid::new("0"), earlier: None })
    }

    pub fn outdate_fence(&mut self, item: usize) {
        self.fences.iter_mut().flatten().for_each(|(at, is_current)| *is_current &= *at != item);
    }

    pub fn step(mut self, queue: &Queue, world: &mut World, at: usize) {
        if let Some(event) = self.perform(queue, world, at) {
            self = self.answered(queue, queue.name(at), event);
        }
        let item = &mut world.items[at];
        match &*self.position {
            (Stage::Ended(outcome), _) => (item.ending, item.posted) = (Some(outcome.ending), None),
            _ => item.worker = Some(self),
        }
    }

    /// Goes on to the next action that is a step.
    fn answered(mut self, queue: &Queue, name: &str, mut event: Event) -> Worker {
        loop {
            self.position = attempt::next(&queue.rules, self.position.0.clone(), event).into();
            event = match &self.position.1 {
                Action::TakeUp { result, .. } => Event::Resumed(result.clone(), Vec::new()),
                Action::FindProtected(_) => Event::Protected(None),
                Action::Scan(_) => Event::Scanned(Default::default()),
                Action::BuildCandidate { base, .. } => {
                    Event::Candidate(Oid::new(&format!("{base}{name}")))
                }
                Action::LockCheckout { .. } => Event::Checkout(None),
                Action::ReadStopRequest => Event::StopRequest(None),
                Action::ConfirmWanted if self.is_stopped => {
                    Event::Failed(Ending::Stopped.because(""))
                }
                Action::AwaitTurn { .. }
                | Action::Check(_)
                | Action::CheckBase(_)
                | Action::ReadTarget { .. }
                | Action::FindInTarget(_)
                | Action::WriteLease(_)
                | Action::MoveWithLease(..)
                | Action::End(_) => return self,
                _ => Event::Done,
            };
        }
    }

    /// `None` if the action is not over yet.
    fn perform(&mut self, queue: &Queue, world: &mut World, at: usize) -> Option<Event> {
        let tip = world.tip.clone();
        let earlier = tip.as_str().contains(queue.name(at)).then(|| Earlier::Landed(tip.clone()));
        let is_held = world.items[at].is_held;
        match &Arc::clone(&self.position).1 {
            Action::AwaitTurn { .. } if self.is_stopped => failure(Ending::Stopped),
            Action::AwaitTurn { .. } if world.items[at].posted.is_none() && !is_held => {
                failure(Ending::Displaced)
            }
            Action::AwaitTurn { place, .. } if world.items[at].posted.as_ref() != Some(place) => {
                world.items[at].posted = Some(place.clone());
                None
            }
            Action::AwaitTurn { .. } | Action::ReadTarget { .. } if earlier.is_some() => {
                Some(Event::Found { tip, earlier })
            }
            Action::AwaitTurn { .. } => match turn(queue, world, at) {
                Turn::Wait => None,
                turn => Some(Event::Turn { tip, turn }),
            },
            Action::ReadTarget { .. } => Some(Event::Found { tip, earlier }),
            Action::Check(commit) | Action::CheckBase(commit) if commit.as_str().contains('X') => {
                failure(Ending::CheckFailed)
            }
            Action::Check(commit) => {
                world.passed.insert(commit.to_string());
                Some(Event::Done)
            }
            Action::CheckBase(_) => Some(Event::Done),
            Action::FindInTarget(commit) => {
                Some(Event::InTarget(tip.as_str().starts_with(commit.as_str())))
            }
            Action::WriteLease(_) | Action::MoveWithLease(..) if !is_held => {
                self.fences = None;
                failure(Ending::Displaced)
            }
            Action::WriteLease(change) => {
                let (is_held, allows) = match change {
                    LeaseChange::Landing { candidate, .. } => (true, Some(candidate.clone())),
                    change => (matches!(change, LeaseChange::Result(_)), None),
                };
                world.write_lease(at, is_held, allows);
                Some(Event::Done)
            }
            Action::MoveWithLease(update, _) => self.land(queue, world, update),
            action => unreachable!("{action:?} is no step"),
        }
    }

    /// First reads the leases that it carries, and then swaps them all with the target.
    fn land(&mut self, queue: &Queue, world: &mut World, update: &BranchUpdate) -> Option<Event> {
        let index = |it: &Carried| queue.items.find(it.item.as_str()).unwrap();
        let carried = Vec::from_iter(update.carries.iter().map(index));
        let allows = |world: &World, at: usize| {
            world.items[at].is_held && world.items[at].allows.as_ref() == Some(&update.new)
        };
        let Some(fences) = self.fences.take() else {
            if let Some(refuses) = carried.iter().find(|at| !allows(world, **at)) {
                world.items[*refuses].posted = None;
                return Some(Event::Moved(false));
            }
            let is_fenced =
                |at: &usize| !queue.unfenced.is_some_and(|it| queue.name(*at).contains(it));
            self.fences =
                Some(carried.into_iter().filter(is_fenced).map(|at| (at, true)).collect());
            return None;
        };
        let wins = update.old.as_ref() == Some(&world.tip)
            && fences.iter().all(|(_, is_current)| *is_current);
        if wins {
            world.tip = update.new.clone();
            world.landed_without_lease |= carried.iter().any(|at| !allows(world, *at));
            world.has_shared |= !carried.is_empty();
        }
        Some(Event::Moved(wins))
    }
}

fn turn(queue: &Queue, world: &World, me: usize) -> Turn {
    let entry = |at: usize, place: &Place| Entry {
        parallel: queue.parallel,
        batch: queue.batch,
        ..Entry::sample(queue.name(at), place.clone())
    };
    let posted =
        world.items.iter().enumerate().filter_map(|(at, item)| Some((at, item.posted.as_ref()?)));
    let entries = Vec::from_iter(posted.map(|(at, place)| entry(at, place)));
    let me = entries.iter().find(|it| it.item.as_str() == queue.name(me)).unwrap();
    Line::of(&world.tip, &entries).turn_of(me)
}
