//! A dispatcher's steps, in the order of `crate::fleet::dispatcher`: survey, update the lease, reserve, claim, send.
//!
//! A survey is one step. The product reads the lease before the ledger, so either the lease was
//! still that one when the ledger was read, or every swap against it is lost. The preflight is no
//! step, since it changes nothing that another process sees.

use tenure_lock::Verdict;

use super::Fleet;
use super::product::Intent;
use super::store::{Answer, Network, Write};
use super::world::{Event, Host, Id, Kind, Lease, World};
use crate::domain::outcome::Ending;
use crate::domain::worker::Transition;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dispatcher {
    pub host: Host,
    pub kind: Kind,
    pub next: Next,
    /// The lease is as it was surveyed.
    current: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Next {
    Survey,
    UpdateLease(Lease),
    Reserve { launches: bool },
    Claim(Id),
    Revoke(Id),
    Send(Id),
    Nothing,
}

impl Dispatcher {
    pub fn new(host: Host, kind: Kind) -> Dispatcher {
        let next = match kind {
            Kind::Item => Next::Survey,
            Kind::Tree => Next::Reserve { launches: true },
        };
        Dispatcher { host, kind, next, current: false }
    }

    /// The reservation that it has yet to send or revoke.
    pub fn reservation(&self) -> Option<Id> {
        match self.next {
            Next::Claim(id) | Next::Revoke(id) | Next::Send(id) => Some(id),
            Next::Survey | Next::UpdateLease(_) | Next::Reserve { .. } | Next::Nothing => None,
        }
    }

    pub fn writes_next(&self) -> bool {
        matches!(self.next, Next::UpdateLease(_) | Next::Claim(_))
    }

    pub fn mark_stale(&mut self) {
        self.current = false;
    }
}

/// `None` if it waits.
pub fn step(fleet: &Fleet, world: &mut World, index: usize, network: Network) -> Option<()> {
    let Dispatcher { host, kind, next, current } = world.dispatchers[index];
    let put = |lease: Lease| Write {
        claim: lease.claim,
        dispatcher: Some(host),
        lease: Some(lease),
        onto: None,
    };
    let next = match next {
        Next::Nothing => return None,
        // It is no fault that the TTL of a host that is gone runs out.
        Next::Survey => {
            let silent = world.lease.is_some_and(|lease| Some(lease.claim.0) == world.lost);
            return survey(fleet, world, index, silent);
        }
        Next::UpdateLease(settled) => {
            world.send(put(settled), current, network);
            Next::Survey
        }
        Next::Reserve { launches } => {
            match (fleet.product.admits(kind, launches, world.ledger(host)), kind) {
                (true, Kind::Item) => Next::Claim(world.reserve(host, kind)),
                (true, Kind::Tree) => Next::Send(world.reserve(host, kind)),
                (false, Kind::Item) => Next::Survey,
                (false, Kind::Tree) => return None,
            }
        }
        // Only a claim on the record that was surveyed can win, so it may as well be made from this.
        Next::Claim(id) => {
            match world.send(put(fleet.product.claim(id, world.lease)), current, network) {
                Answer::Won => Next::Send(id),
                Answer::Lost => {
                    world.events.push(Event::ClaimLost);
                    Next::Revoke(id)
                }
                Answer::Unknown => Next::Revoke(id),
            }
        }
        Next::Revoke(id) => {
            world.attempt(id).row.end(Transition::Revoke, Ending::Revoked);
            Next::Survey
        }
        Next::Send(id) => {
            let attempt = world.attempt(id);
            (attempt.row.sent, attempt.jobs) = (true, 1);
            if kind == Kind::Item { Next::Survey } else { Next::Nothing }
        }
    };
    let current = current && matches!(next, Next::Claim(_));
    world.dispatchers[index] = Dispatcher { host, kind, next, current };
    Some(())
}

/// A survey after the lease has stood unchanged for a whole TTL, though its host is still there.
pub fn survey_after_ttl(fleet: &Fleet, world: &mut World, index: usize) -> Option<()> {
    let host = world.dispatchers[index].host;
    let intent = |ttl_over| fleet.product.survey(host, world.lease, world.ledger(host), ttl_over);
    (intent(true) != intent(false)).then(|| survey(fleet, world, index, true))?
}

fn survey(fleet: &Fleet, world: &mut World, index: usize, ttl_over: bool) -> Option<()> {
    let host = world.dispatchers[index].host;
    let next = match fleet.product.survey(host, world.lease, world.ledger(host), ttl_over) {
        Intent::Wait => return None,
        Intent::UpdateLease(settled) => Next::UpdateLease(settled),
        Intent::Start { launches } => Next::Reserve { launches },
    };
    let dispatcher = &mut world.dispatchers[index];
    (dispatcher.next, dispatcher.current) = (next, true);
    Some(())
}

/// Another is started in its place, and knows nothing of it.
pub fn kill(world: &mut World, index: usize) {
    let dead = world.dispatchers[index];
    if let Some(id) = dead.reservation() {
        world.attempt(id).row.dispatcher = Verdict::Dead;
    }
    world.dispatchers[index] = Dispatcher::new(dead.host, dead.kind);
}
