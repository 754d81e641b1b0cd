//! The lease store and the target, which change only by compare-and-swap, over a network that fails.

use super::world::{Attempt, Event, Height, Host, Id, Lease, World};

/// A branch that only grows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Target {
    pub tip: Height,
    /// One bit for each height whose commit has the item's trailer.
    trailers: u16,
}

impl Target {
    pub fn landings(self) -> u32 {
        self.trailers.count_ones()
    }

    pub fn has_item_at(self, height: Height) -> bool {
        self.trailers & (1 << height) != 0
    }

    pub fn item_above(self, searched: Height) -> Option<Height> {
        (searched + 1..=self.tip).find(|height| self.has_item_at(*height))
    }
}

/// A swap of the lease, of the target, or of both in one transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Write {
    /// The claim that it makes, keeps, ends or lands for.
    pub claim: Id,
    /// The host of the dispatcher that sends it, unless it is from that claim's worker.
    pub dispatcher: Option<Host>,
    pub lease: Option<Lease>,
    /// Adds the item's commit to the target, if this is its tip.
    pub onto: Option<Height>,
}

/// What the network does to a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Network {
    Works,
    LosesReply,
    /// The sender gives up. The write arrives at any later time, or never.
    Delays,
    /// The server dies in an atomic push, with only the lease changed.
    TearsOffTarget,
    /// Likewise, with only the target changed.
    TearsOffLease,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Won,
    Lost,
    Unknown,
}

impl World {
    /// `current` says whether the sender's version of the lease is the store's.
    pub fn send(&mut self, write: Write, current: bool, network: Network) -> Answer {
        let fits = (current || write.lease.is_none())
            && write.onto.is_none_or(|base| base == self.target.tip);
        if fits {
            match network {
                Network::Works | Network::LosesReply => self.apply(write),
                Network::Delays => self.late.push(write),
                Network::TearsOffTarget => self.apply(Write { onto: None, ..write }),
                Network::TearsOffLease => self.apply(Write { lease: None, ..write }),
            }
        }
        match (network, fits) {
            (Network::Works, true) => Answer::Won,
            (Network::Works, false) => Answer::Lost,
            _ => Answer::Unknown,
        }
    }

    pub fn apply(&mut self, write: Write) {
        self.note_violations(write);
        if write.onto.is_some() {
            self.grow_target();
            self.target.trailers |= 1 << self.target.tip;
        }
        if write.lease.is_some() {
            self.lease = write.lease;
            self.late.retain(|late| late.lease.is_none());
            self.dispatchers.iter_mut().for_each(|dispatcher| dispatcher.mark_stale());
            let workers = self.attempts.iter_mut().flat_map(|attempt| &mut attempt.worker);
            workers.for_each(|worker| worker.current = false);
        }
    }

    pub fn grow_target(&mut self) {
        self.target.tip += 1;
        self.late.retain(|late| late.onto.is_none());
    }

    /// Judges a write by how things really stand, whatever its sender believes.
    fn note_violations(&mut self, write: Write) {
        let holder = self.holder();
        if write.onto.is_some() && holder != Some(write.claim) {
            self.events.push(Event::LandedWithoutLease);
        }
        let Some(holder) = holder.filter(|_| write.lease.is_some()) else { return };
        if holder != write.claim {
            self.events.push(Event::FreedAnothersClaim);
        }
        if let Some(host) = write.dispatcher
            && self.find(holder).is_some_and(Attempt::goes_on)
        {
            let local = host == holder.0;
            self.events.push(if local {
                Event::RobbedLocalHolder
            } else {
                Event::DisplacedLiveHolder
            });
        }
    }
}
