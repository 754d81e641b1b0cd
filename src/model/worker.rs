//! A worker's steps, in the order of `crate::work::worker`, `crate::store::held_lease` and `crate::work::land`.

use tenure_lock::Verdict;

use super::store::{Answer, Line, Write};
use super::world::{Errand, Event, Height, Id, Lease, Made, World};
use super::{Flaw, Fleet};
use crate::domain::outcome::Ending;
use crate::domain::worker::Transition;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Worker {
    pub next: Next,
    /// The record as it last wrote it, as far as it knows.
    hold: Option<Lease>,
    /// It has the lease's present version.
    pub current: bool,
    /// The tip when it began, up to which it has looked for the trailer.
    pub start: Height,
}

/// A height is the base of the candidate, except in `Done`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Next {
    Take,
    Begin,
    Launch,
    /// The agent runs. At this step it exits, and its result is saved.
    Save,
    /// Reads the tip, looks for the trailer, builds the candidate and checks it.
    Check,
    Intend(Height),
    Fence(Height),
    /// With a separate store, these three stand for the fence.
    Prove(Height),
    Swap(Height),
    Advance(Height),
    Confirm(Height),
    /// With what an error means here.
    Done(Height, Ending),
    Settle(Ending),
    End(Ending),
    /// The process is a recovery, which ends the agent of a worker that was killed.
    EndFamily,
}

impl Worker {
    fn at(next: Next) -> Worker {
        Worker { next, hold: None, current: false, start: 0 }
    }

    pub fn writes_next(&self) -> bool {
        use Next::*;
        match self.next {
            Intend(_) | Fence(_) | Prove(_) | Swap(_) | Advance(_) | Done(..) | Settle(_) => true,
            Take | Begin | Launch | Save | Check | Confirm(_) | End(_) | EndFamily => false,
        }
    }
}

/// A copy of the job reaches a new process, which tries the ticket.
pub fn redeem(fleet: &Fleet, world: &mut World, id: Id) {
    let attempt = world.attempt(id);
    attempt.jobs -= 1;
    if fleet.product.has_lapsed(attempt.row) {
        attempt.row.end(Transition::Revoke, Ending::Revoked);
    }
    if attempt.row.advance(Transition::Redeem) || fleet.has(Flaw::NoTicket) {
        let first = if attempt.row.errand == Errand::Item { Next::Take } else { Next::Launch };
        (attempt.row.process, attempt.worker) = (Some(Verdict::Alive), Some(Worker::at(first)));
    } else {
        world.events.push(Event::TicketRefused);
    }
}

/// What any process of the host does about a row that is left lying. `None` if that is nothing.
pub fn reconcile(fleet: &Fleet, world: &mut World, id: Id) -> Option<()> {
    let attempt = world.attempt(id);
    if fleet.product.has_lapsed(attempt.row) {
        attempt.row.end(Transition::Revoke, Ending::Revoked);
    } else if fleet.product.is_orphaned(attempt.row) && attempt.row.advance(Transition::Drain) {
        attempt.row.process = Some(Verdict::Alive);
        attempt.worker = Some(Worker::at(Next::EndFamily));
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
}

/// One live worker, for the length of one step.
pub struct Turn<'a> {
    fleet: &'a Fleet,
    world: &'a mut World,
    id: Id,
    me: Worker,
}

/// How a write through the hold ended, short of an error.
enum Written {
    Yes,
    /// The target was not as expected.
    No,
    /// It lost to an earlier write of its own, and is to be tried again.
    Again,
}

impl<'a> Turn<'a> {
    pub fn of(fleet: &'a Fleet, world: &'a mut World, id: Id) -> Turn<'a> {
        let me = world.attempt(id).worker.unwrap();
        Turn { fleet, world, id, me }
    }

    pub fn step(mut self, line: Line) {
        if let Next::End(ending) = self.me.next {
            self.world.attempt(self.id).row.end(Transition::End, ending);
            return kill(self.world, self.id);
        }
        let next = self.work(line).unwrap_or_else(|ending| match (ending, self.me.next) {
            (_, Next::Settle(ending)) => Next::End(ending),
            (Ending::Error, Next::Done(_, meaning)) => Next::Settle(meaning),
            (Ending::Error, _) => Next::Settle(Ending::Undelivered),
            (ending, _) => Next::Settle(ending),
        });
        self.then(next);
    }

    pub fn exit(mut self, exit: Exit) {
        let next = self.save(exit);
        self.then(next);
    }

    /// While the agent runs. An outage is borne, and a lost lease ends the agent.
    pub fn renew(mut self, line: Line) {
        let mut next = Next::Save;
        if let Err(Ending::Displaced) = self.write(self.hold(), None, line) {
            self.world.attempt(self.id).agent = false;
            next = Next::Settle(Ending::Displaced);
        }
        self.then(next);
    }

    fn then(self, next: Next) {
        let me =
            if let Next::End(_) = next { Worker::at(next) } else { Worker { next, ..self.me } };
        self.world.attempt(self.id).worker = Some(me);
    }

    fn work(&mut self, line: Line) -> Result<Next, Ending> {
        let (product, target) = (&self.fleet.product, self.world.target);
        let (row, now) = (self.world.attempt(self.id).row, self.me.next);
        let once = |written, next| if let Written::Yes = written { next } else { now };
        Ok(match now {
            Next::Take if self.holds() => {
                (self.me.hold, self.me.current) = (self.world.lease, true);
                Next::Begin
            }
            Next::Take => Next::End(Ending::Displaced),
            Next::Begin => {
                self.me.start = target.tip;
                match (self.find_trailer(0), self.hold().result) {
                    (Some(landed), _) => Next::Done(landed, Ending::NotStarted),
                    (None, None) => Next::Launch,
                    (None, Some(_)) => {
                        self.world.attempt(self.id).row.advance(Transition::Drain);
                        Next::Check
                    }
                }
            }
            Next::Launch => {
                let attempt = self.world.attempt(self.id);
                (attempt.row.launched, attempt.agent) = (true, true);
                Next::Save
            }
            Next::Save => self.save(Exit::Plain),
            Next::Check => {
                let short = self.fleet.has(Flaw::ShortSearch);
                match self.find_trailer(if short { self.result().base } else { self.me.start }) {
                    Some(landed) => Next::Done(landed, Ending::Undelivered),
                    None => Next::Intend(target.tip),
                }
            }
            Next::Intend(base) => {
                let intent = product.landing(self.hold(), self.result(), base);
                let fence = match self.fleet.scenario.separate_store {
                    _ if self.fleet.has(Flaw::NoFence) => Next::Swap(base),
                    true => Next::Prove(base),
                    false => Next::Fence(base),
                };
                once(self.write(intent, None, line)?, fence)
            }
            Next::Fence(base) => match self.write(self.hold(), Some(base), line)? {
                Written::Yes => Next::Confirm(base),
                Written::No => Next::Check,
                Written::Again => now,
            },
            Next::Prove(base) => once(self.write(self.hold(), None, line)?, Next::Swap(base)),
            Next::Swap(base) => {
                let push =
                    Write { claim: self.id, dispatcher: None, lease: None, onto: Some(base) };
                match self.world.send(push, false, line) {
                    Answer::Won => Next::Advance(base),
                    Answer::Lost => Next::Check,
                    Answer::Unknown => return Err(Ending::Error),
                }
            }
            Next::Advance(base) => once(self.write(self.hold(), None, line)?, Next::Confirm(base)),
            Next::Confirm(base) if target.has_item_at(base + 1) => {
                Next::Done(base + 1, Ending::Undelivered)
            }
            Next::Confirm(_) => Next::Check,
            Next::Done(landed, _) => {
                let done = product.done(self.hold(), row.launched, landed);
                once(self.write(done, None, line)?, Next::Settle(Ending::Landed))
            }
            Next::Settle(ending) => match product.release(self.hold(), ending, row) {
                None => Next::End(ending),
                Some(settled) => {
                    self.me.current |= self.fleet.has(Flaw::NoCompareOnRelease);
                    once(self.write(settled, None, line)?, Next::End(ending))
                }
            },
            Next::EndFamily => {
                if std::mem::take(&mut self.world.attempt(self.id).agent) {
                    self.world.events.push(Event::OrphanEnded);
                }
                Next::End(Ending::Killed)
            }
            Next::End(_) => unreachable!("the last step leaves no worker"),
        })
    }

    fn save(&mut self, exit: Exit) -> Next {
        let base = if exit == Exit::Rebased { self.world.target.tip } else { self.me.start };
        let attempt = self.world.attempt(self.id);
        attempt.agent = false;
        attempt.row.advance(Transition::Drain);
        match (attempt.row.errand, exit) {
            (Errand::Tree, _) => Next::End(Ending::Finished),
            (Errand::Item, Exit::Failed) => Next::Settle(Ending::AgentFailed),
            (Errand::Item, Exit::Plain | Exit::Rebased) => {
                attempt.row.result = Some(Made { host: self.id.0, base });
                Next::Check
            }
        }
    }

    /// `HeldLease::write_with`. A swap that is lost changes nothing, so the read after it is no new step.
    fn write(&mut self, lease: Lease, onto: Option<Height>, line: Line) -> Result<Written, Ending> {
        let write = Write { claim: self.id, dispatcher: None, lease: Some(lease), onto };
        let answer = self.world.send(write, self.me.current, line);
        self.me.current = self.world.attempt(self.id).worker.is_some_and(|me| me.current);
        match answer {
            Answer::Won => {
                (self.me.hold, self.me.current) = (Some(lease), true);
                Ok(Written::Yes)
            }
            Answer::Unknown => Err(Ending::Error),
            Answer::Lost if !self.holds() => {
                self.world.events.extend(match self.me.next {
                    Next::Fence(_) | Next::Prove(_) => Some(Event::FencedOut),
                    Next::Settle(_) => self.world.holder().map(|_| Event::LateReleaseRefused),
                    _ => None,
                });
                Err(Ending::Displaced)
            }
            Answer::Lost if self.me.current => Ok(Written::No),
            Answer::Lost => {
                self.me.current = true;
                self.world.events.push(Event::OwnWriteFound);
                Ok(Written::Again)
            }
        }
    }

    fn find_trailer(&mut self, searched: Height) -> Option<Height> {
        self.world
            .target
            .item_above(searched)
            .inspect(|_| self.world.events.push(Event::TrailerFound))
    }

    fn holds(&self) -> bool {
        self.world.lease.is_some_and(|lease| self.fleet.product.is_held_by(lease, self.id))
    }

    fn hold(&self) -> Lease {
        self.me.hold.unwrap()
    }

    fn result(&self) -> Made {
        self.hold().result.or(self.world.find(self.id).unwrap().row.result).unwrap()
    }
}
