//! The phases of a round, and the check that the fleet gets somewhere once the faults stop.

use tenure_lease::State;

use super::promises::Promise;
use super::{ItemIndex, Millis, SECOND, Simulation};

/// Far longer than any back-off, TTL or suspension.
const PATIENCE: Millis = 4 * 3600 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Faults strike, and the person is hard to please.
    Faults,
    /// No faults and no person. Every item has to end up done, or waiting for a person.
    Unattended,
    /// Agents do sound work, and the person takes it. Every item has to end up done.
    Finishing,
    Over,
}

impl Simulation {
    pub fn advance_phase(&mut self) {
        let (items, time) = (self.leases.len(), self.now - self.phase_began);
        let is_idle = self.hosts.iter().all(|host| host.ledger.workers.is_empty());
        let open = (0..items).find(|item| !self.is_done(*item));
        let stuck = (0..items).find(|item| !self.is_done(*item) && !self.needs_person(*item));
        self.phase = match self.phase {
            Phase::Faults if open.is_none() || time > items as u64 * 120 * SECOND => {
                Phase::Unattended
            }
            Phase::Unattended if is_idle && stuck.is_none() => Phase::Finishing,
            Phase::Finishing if is_idle && open.is_none() => Phase::Over,
            phase => {
                let detail =
                    format_args!("{phase:?} does not end; see the item {:?}", stuck.or(open));
                return self.require(time < PATIENCE, Promise::Progress, detail);
            }
        };
        self.phase_began = self.now;
        self.trace(format_args!("phase: {:?}", self.phase));
    }

    fn state_of(&self, item: ItemIndex) -> Option<&State> {
        self.leases[item].as_ref().map(|lease| &lease.stored.record.state)
    }

    pub fn is_done(&self, item: ItemIndex) -> bool {
        self.state_of(item) == Some(&State::Done)
            || self.leases[item].as_ref().is_some_and(|it| it.stored.history().closed.is_some())
    }

    /// An item that has no attempt left is parked, whatever its lease's state is called.
    pub fn is_parked(&self, item: ItemIndex) -> bool {
        self.leases[item].as_ref().is_some_and(|lease| match lease.stored.record.state {
            State::Retry { .. } | State::Released => {
                lease.stored.history().result.is_none()
                    && self.scenario.retry_policy().is_spent_by(&lease.stored.record)
            }
            ref state => *state == State::Parked,
        })
    }

    /// It is in review or parked, or a dependency or `max_review` keeps it behind items that are.
    fn needs_person(&self, item: ItemIndex) -> bool {
        let waits_in_review = |at: &ItemIndex| {
            self.state_of(*at) == Some(&State::Review)
                || self.leases[*at].as_ref().is_some_and(|it| it.stored.history().result.is_some())
        };
        match self.state_of(item) {
            Some(State::Review) => true,
            _ if self.is_parked(item) => true,
            Some(State::Held | State::Landing { .. }) => false,
            _ if self.scenario.dependency_of(item).is_some_and(|it| !self.is_done(it)) => true,
            _ if waits_in_review(&item) => false,
            _ => {
                let waiting = (0..self.leases.len()).filter(waits_in_review).count();
                waiting >= self.scenario.config.work.max_review
            }
        }
    }
}
