//! Slots: each live worker of a host has a number of its own, which gives it its trees and its ports.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Ports are given out from here, and stay below those that the kernel picks by itself.
const FIRST_PORT: u64 = 20_000;
const PORTS_PER_SLOT: u64 = 10;
const PORT_RANGES: u64 = 1250;

/// From 1. Steps get it as `TENURE_SLOT`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot(pub u32);

impl Slot {
    /// The lowest free slot that has a cache for the repository, or else the lowest free one.
    pub fn choose(taken: &BTreeSet<Slot>, warm: &BTreeSet<Slot>) -> Slot {
        let mut all = warm.iter().copied().chain((1..u32::MAX).map(Slot));
        all.find(|slot| !taken.contains(slot)).unwrap_or(Slot(u32::MAX))
    }

    /// The first of its ports. `host` shifts all ranges, so that two hosts on one machine seldom
    /// share any.
    pub fn port(self, host: u64) -> u64 {
        FIRST_PORT + (host % PORT_RANGES + u64::from(self.0)) % PORT_RANGES * PORTS_PER_SLOT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warm_slot_goes_first_unless_it_is_taken() {
        let set = |numbers: &[u32]| numbers.iter().copied().map(Slot).collect();
        for (taken, warm, chosen) in
            [(&[][..], &[][..], 1), (&[1, 3], &[], 2), (&[3], &[3, 7], 7), (&[1, 7], &[7], 2)]
        {
            assert_eq!(Slot::choose(&set(taken), &set(warm)), Slot(chosen));
        }
    }

    #[test]
    fn the_ports_of_a_thousand_slots_do_not_overlap() {
        let ports: BTreeSet<u64> = (1..=1000).map(|n| Slot(n).port(u64::MAX)).collect();
        assert_eq!(ports.len(), 1000);
        assert!(ports.iter().all(|port| port % 10 == 0 && (20_000..32_760).contains(port)));
    }
}
