//! A worker in the model. It drives the product's own state machine, and performs each action on
//! the modelled store and target.
//!
//! An action that another process can see, or that reads what another can change, is a step of the
//! model. The others succeed at once, within the step before them.

use tenure_lock::Verdict;

use super::product::{Position, height, oid, saved};
use super::store::{Answer, Network, Write};
use super::world::{Event as Seen, Height, HostResult, Id, Kind, Lease, World};
use super::{Flaw, Fleet};
use crate::base::error::Error;
use crate::domain::attempt::{Action, BranchUpdate, Earlier, Event, LeaseChange};
use crate::domain::outcome::Ending;
use crate::domain::queue::{Entry, Line, Place};
use crate::domain::worker::Transition;
use crate::git::Oid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Worker {
    pub next: Next,
    /// The record as it last wrote it, as far as it knows.
    lease: Option<Lease>,
    /// It has the lease's present version.
    pub current: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Next {
    TakeLease,
    Attempt(Position),
    /// It runs one agent in the user's tree.
    Dispatch,
    End(Ending),
    /// The process is a recovery, which ends the agent of a worker that was killed.
    Recover,
}

impl Worker {
    fn at(next: Next) -> Worker {
        Worker { next, lease: None, current: false }
    }

    pub fn action(&self) -> Option<&'static Action> {
        if let Next::Attempt(position) = self.next { Some(position.action()) } else { None }
    }
}

/// A copy of the job reaches a new process, which tries to redeem the reservation.
pub fn redeem(fleet: &Fleet, world: &mut World, id: Id) {
    let attempt = world.attempt(id);
    attempt.jobs -= 1;
    if fleet.product.has_lapsed(attempt.row) {
        attempt.row.end(Transition::Revoke, Ending::Revoked);
    }
    if attempt.row.advance(Transition::Redeem) || fleet.has(Flaw::NoTicket) {
        let first = if attempt.row.kind == Kind::Item { Next::TakeLease } else { Next::Dispatch };
        (attempt.row.process, attempt.worker) = (Some(Verdict::Alive), Some(Worker::at(first)));
    } else {
        world.events.push(Seen::TicketRefused);
    }
}

/// What any process of the host does about a row that has no worker. `None` if that is nothing.
pub fn reconcile(fleet: &Fleet, world: &mut World, id: Id) -> Option<()> {
    let attempt = world.attempt(id);
    if fleet.product.has_lapsed(attempt.row) {
        attempt.row.end(Transition::Revoke, Ending::Revoked);
    } else if fleet.product.is_orphaned(attempt.row) && attempt.row.advance(Transition::Drain) {
        attempt.row.process = Some(Verdict::Alive);
        attempt.worker = Some(Worker::at(Next::Recover));
    } else {
        return None;
    }
    Some(())
}

pub fn kill(world: &mut World, id: Id) {
    let attempt = world.attempt(id);
    (attempt.row.process, attempt.worker) = (Some(Verdict::Dead), None);
}

/// How an agent can end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Plain,
    /// It has rebased its work onto the newest tip.
    Rebased,
    Failed,
    /// Its work is good, but Tenure cannot commit it.
    CommitFails,
}

/// One live worker, for the length of one step.
pub struct Turn<'a> {
    fleet: &'a Fleet,
    world: &'a mut World,
    id: Id,
    me: Worker,
    /// How its agent has just ended.
    exit: Exit,
}

impl<'a> Turn<'a> {
    pub fn of(fleet: &'a Fleet, world: &'a mut World, id: Id) -> Turn<'a> {
        let me = world.attempt(id).worker.unwrap();
        Turn { fleet, world, id, me, exit: Exit::Plain }
    }

    pub fn step(mut self, network: Network) {
        let attempt = self.world.attempt(self.id);
        match self.me.next {
            Next::Recover => {
                if std::mem::take(&mut attempt.agent) {
                    self.world.events.push(Seen::OrphanEnded);
                }
                self.then(Next::End(Ending::Killed));
            }
            Next::End(ending) => {
                attempt.row.end(Transition::End, ending);
                kill(self.world, self.id);
            }
            Next::Dispatch | Next::Attempt(_) if attempt.agent => self.exit(Exit::Plain),
            Next::Dispatch => (attempt.row.launched, attempt.agent) = (true, true),
            Next::TakeLease => match self.world.lease.filter(|_| self.holds()) {
                Some(lease) => {
                    (self.me.lease, self.me.current) = (Some(lease), true);
                    let first = self.fleet.product.begin(lease.result);
                    self.then(Next::Attempt(first));
                }
                None => self.then(Next::End(Ending::Displaced)),
            },
            Next::Attempt(position) => {
                let event = self.perform(position.action(), network);
                self.answer(event);
            }
        }
    }

    pub fn exit(mut self, exit: Exit) {
        let attempt = self.world.attempt(self.id);
        attempt.agent = false;
        attempt.row.advance(Transition::Drain);
        self.exit = exit;
        match (self.me.next, exit) {
            (Next::Dispatch, _) => self.then(Next::End(Ending::Finished)),
            (_, Exit::Failed) => self.answer(Some(failure(Ending::AgentFailed))),
            (_, Exit::Plain | Exit::Rebased | Exit::CommitFails) => {
                self.answer(Some(Event::Packs(Vec::new())))
            }
        }
    }

    /// While the agent runs. It goes on through an outage, and is ended if the lease is lost.
    pub fn renew(mut self, network: Network) {
        let renewed = self.write(&LeaseChange::Renew, None, network);
        let lost = renewed.filter(|event| *event == failure(Ending::Displaced));
        self.world.attempt(self.id).agent &= lost.is_none();
        self.answer(lost);
    }

    /// Gives the state machine its event, if there is one yet, and performs the actions that follow
    /// until one is a step of its own.
    fn answer(mut self, mut event: Option<Event>) {
        let Next::Attempt(mut position) = self.me.next else { unreachable!("it is no attempt") };
        while let Some(answer) = event {
            position = self.fleet.product.next(position, answer);
            event = self.perform_unseen(position.action());
        }
        self.then(match position.action() {
            Action::End(outcome) => Next::End(outcome.ending),
            _ => Next::Attempt(position),
        });
    }

    fn then(self, next: Next) {
        let me =
            if let Next::End(_) = next { Worker::at(next) } else { Worker { next, ..self.me } };
        self.world.attempt(self.id).worker = Some(me);
    }

    /// `None` for an action that is a step of its own.
    fn perform_unseen(&mut self, action: &Action) -> Option<Event> {
        let tip = self.world.target.tip;
        let row = &mut self.world.attempt(self.id).row;
        Some(match action {
            Action::TakeUp { result, .. } => {
                row.advance(Transition::Drain);
                Event::Resumed(result.clone(), Vec::new())
            }
            // Nothing is lost by a look that is out of date, so only the first and the last are steps.
            Action::AwaitTurn {
                place: place @ (Place::Built(it) | Place::Checking(it)), ..
            } => turn_alone(place, it.base.clone()),
            Action::PrepareTree(_) => Event::Prepared(Vec::new()),
            Action::RestoreWork { .. } => {
                self.world.events.push(Seen::WorkRestored);
                Event::Prepared(Vec::new())
            }
            Action::Collect { start, .. } => {
                let base = if self.exit == Exit::Rebased { tip } else { height(start) };
                let uncommitted = self.exit == Exit::CommitFails;
                let result = *row.result.insert(HostResult { host: self.id.0, base, uncommitted });
                if uncommitted {
                    failure(Ending::CommitFailed)
                } else {
                    Event::Collected(saved(result))
                }
            }
            Action::FindProtected(_) => Event::Protected(None),
            Action::Scan(_) => Event::Scanned(Default::default()),
            Action::BuildCandidate { result, base } => {
                assert!(!result.uncommitted, "work that no hook has passed is about to land");
                Event::Candidate(oid(height(base) + 1))
            }
            Action::LockCheckout { .. } => Event::Checkout(None),
            Action::ReadStopRequest => Event::StopRequest(None),
            Action::CompleteCheckouts
            | Action::JoinQueue(_)
            | Action::BackOff(_)
            | Action::TryCheckout { .. }
            | Action::Check(_)
            | Action::ConfirmSettings
            | Action::ConfirmWanted
            | Action::RecordCheckout(_)
            | Action::UploadLargeFiles(_)
            | Action::ReleaseCheckout(_)
            | Action::SaveWork
            | Action::RemoveTree => Event::Done,
            Action::FindEarlierResult
            | Action::RunAgent(_)
            | Action::AwaitTurn { .. }
            | Action::FindInTarget(_)
            | Action::WriteLease(_)
            | Action::MoveWithLease(..)
            | Action::MoveBranch(_)
            | Action::End(_) => return None,
            Action::CheckBase(_) | Action::AddFlags(_) | Action::Review(_) => {
                unreachable!("the model's checks pass")
            }
            Action::MakePack { .. }
            | Action::Rebase { .. }
            | Action::PrepareBranch(_)
            | Action::ReadTarget { .. }
            | Action::ProveCarried(_)
            | Action::SetBranchAside
            | Action::OpenPullRequest(_) => unreachable!("the model merges one item, with no pack"),
        })
    }

    /// `None` if the action is not over yet.
    fn perform(&mut self, action: &'static Action, network: Network) -> Option<Event> {
        match action {
            Action::FindEarlierResult => Some(self.read_target(0)),
            Action::RunAgent(_) => {
                let attempt = self.world.attempt(self.id);
                (attempt.row.launched, attempt.agent) = (true, true);
                None
            }
            Action::AwaitTurn { place, since } => {
                let mut since = height(since);
                if self.fleet.has(Flaw::ShortSearch) {
                    since = self
                        .lease()
                        .result
                        .or(self.world.attempt(self.id).row.result)
                        .unwrap()
                        .base;
                }
                Some(match self.read_target(since) {
                    Event::Found { tip, earlier: None } => turn_alone(place, tip),
                    found => found,
                })
            }
            Action::FindInTarget(commit) => {
                Some(Event::InTarget(self.world.target.has_item_at(height(commit))))
            }
            Action::WriteLease(change) => {
                let releases = matches!(change, LeaseChange::Release(_));
                self.me.current |= releases && self.fleet.has(Flaw::NoCompareOnRelease);
                self.write(change, None, network)
            }
            Action::MoveWithLease(update, change) if !self.fleet.has(Flaw::NoFence) => {
                self.write(change, Some(base_of(update)), network)
            }
            Action::MoveWithLease(update, _) | Action::MoveBranch(update) => {
                let onto = Some(base_of(update));
                let push = Write { claim: self.id, dispatcher: None, lease: None, onto };
                Some(match self.world.send(push, false, network) {
                    Answer::Unknown => no_answer(),
                    answer => Event::Moved(answer == Answer::Won),
                })
            }
            action => unreachable!("{action:?} is no step of its own"),
        }
    }

    fn read_target(&mut self, since: Height) -> Event {
        let landed = self.world.target.item_above(since);
        self.world.events.extend(landed.map(|_| Seen::TrailerFound));
        let earlier = landed.map(|height| Earlier::Landed(oid(height)));
        Event::Found { tip: oid(self.world.target.tip), earlier }
    }

    /// One try of `HeldLease::write_with`. A swap that is lost changes nothing, so the read after it
    /// is no new step. `None` if it lost to an earlier write of its own, and has to try again.
    fn write(
        &mut self,
        change: &'static LeaseChange,
        onto: Option<Height>,
        network: Network,
    ) -> Option<Event> {
        let row = self.world.attempt(self.id).row;
        let Some(lease) = self.fleet.product.change(change, self.lease(), row) else {
            return Some(Event::Done);
        };
        let write = Write { claim: self.id, dispatcher: None, lease: Some(lease), onto };
        let answer = self.world.send(write, self.me.current, network);
        self.me.current = self.world.attempt(self.id).worker.is_some_and(|me| me.current);
        match answer {
            Answer::Won => {
                (self.me.lease, self.me.current) = (Some(lease), true);
                Some(onto.map_or(Event::Done, |_| Event::Moved(true)))
            }
            Answer::Unknown => Some(no_answer()),
            Answer::Lost if !self.holds() => {
                let agent_runs = self.world.attempt(self.id).agent;
                self.world.events.extend(match change {
                    LeaseChange::Renew if !agent_runs => Some(Seen::FencedOut),
                    LeaseChange::Release(_) => {
                        self.world.holder().map(|_| Seen::LateReleaseRefused)
                    }
                    _ => None,
                });
                Some(failure(Ending::Displaced))
            }
            Answer::Lost if self.me.current => Some(Event::Moved(false)),
            Answer::Lost => {
                self.me.current = true;
                self.world.events.push(Seen::OwnWriteFound);
                None
            }
        }
    }

    fn holds(&self) -> bool {
        self.world.lease.is_some_and(|lease| self.fleet.product.is_held_by(lease, self.id))
    }

    fn lease(&self) -> Lease {
        self.me.lease.unwrap()
    }
}

/// Each worker takes itself for the only one in the queue, which is the worst that a board can do.
fn turn_alone(place: &Place, tip: Oid) -> Event {
    let entry = Entry::sample("A", place.clone());
    Event::Turn { turn: Line::of(&tip, [&entry]).turn_of(&entry), tip }
}

fn base_of(update: &BranchUpdate) -> Height {
    height(update.old.as_ref().unwrap())
}

fn failure(ending: Ending) -> Event {
    Event::Failed(ending.because(""))
}

fn no_answer() -> Event {
    Event::Failed(Error::failed("no answer").into())
}
