//! Items that a dispatcher leaves alone for a while after a setback that used no attempt.
//!
//! It is this dispatcher's own memory, so a new `run` tries again at once: whoever starts one has
//! usually just mended the cause.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tenure_lease::ItemId;

use crate::domain::lifecycle::RetryPolicy;
use crate::domain::outcome::Ending;
use crate::domain::worker::Worker;

const SHORTEST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Postponed(HashMap<ItemId, Place>);

struct Place {
    why: String,
    setbacks: u32,
    /// After this many setbacks a `run` no longer stays for it.
    tries: u32,
    until: Instant,
}

impl Postponed {
    /// Takes note of how a worker ended.
    pub fn after(&mut self, row: &Worker, retry_policy: RetryPolicy) {
        let (Some(item), Some(outcome)) = (row.item(), &row.outcome) else { return };
        let unpaid = !row.progress.launched || row.progress.result.is_some();
        let tries = match outcome.ending {
            // It waits for a person.
            Ending::Blocked | Ending::Withdrawn => 1,
            Ending::Undelivered | Ending::NotStarted => 3,
            Ending::Error if unpaid => 3,
            // Claiming it again at once would keep it from hosts that can start workers.
            Ending::Lapsed => 3,
            Ending::Killed | Ending::Displaced if unpaid => 10,
            Ending::Revoked | Ending::Interrupted => return,
            Ending::Review
            | Ending::Landed
            | Ending::Finished
            | Ending::NoChange
            | Ending::AgentFailed
            | Ending::TimedOut
            | Ending::CommitFailed
            | Ending::CheckFailed
            | Ending::Conflict
            | Ending::Killed
            | Ending::Error
            | Ending::Stopped
            | Ending::Displaced => return drop(self.0.remove(item)),
        };
        self.postpone(item, outcome.to_string(), tries, retry_policy);
    }

    pub fn postpone(&mut self, item: &ItemId, why: String, tries: u32, retry_policy: RetryPolicy) {
        let setbacks = self.0.get(item).map_or(0, |place| place.setbacks) + 1;
        let backoff = if setbacks < tries {
            retry_policy.backoff_after(setbacks)
        } else {
            crate::base::backoff::doubled(
                Duration::from_secs(15),
                setbacks - tries,
                LONGEST_BACKOFF,
            )
        };
        let until = Instant::now() + backoff.clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        self.0.insert(item.clone(), Place { why, setbacks, tries, until });
    }

    fn sitting(&self, now: Instant) -> impl Iterator<Item = (&ItemId, &Place)> {
        self.0.iter().filter(move |(_, place)| place.until > now)
    }

    /// For the planner.
    pub fn reasons(&self, now: Instant) -> HashMap<ItemId, String> {
        self.sitting(now).map(|(item, place)| (item.clone(), place.why.clone())).collect()
    }

    pub fn next_return(&self, now: Instant) -> Option<Duration> {
        self.sitting(now).map(|(_, place)| place.until - now).min()
    }

    /// Whether one that is sitting out has tries left.
    pub fn has_hope(&self, now: Instant) -> bool {
        self.sitting(now).any(|(_, place)| place.setbacks < place.tries)
    }
}
