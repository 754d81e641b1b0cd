//! Items that a dispatcher leaves alone for a while after a failure that used no attempt.
//!
//! This is kept only in memory, so a new `run` tries again at once: whoever starts one has usually
//! just fixed the cause.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tenure_lease::ItemId;

use crate::base::error::Error;
use crate::base::quote::typed;
use crate::base::text::count;
use crate::domain::lifecycle::RetryPolicy;
use crate::domain::outcome::Ending;
use crate::domain::worker::Worker;

/// After this many failures in a row, an item is a problem.
const STALLED: u32 = 3;
const SHORTEST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Postponed(HashMap<ItemId, Postponement>);

struct Postponement {
    why: String,
    failures: u32,
    /// After this many failures a `run` no longer waits for the item.
    tries: u32,
    until: Instant,
}

impl Postponed {
    /// Postpones the worker's item or forgets it, depending on how the worker ended.
    pub fn worker_ended(&mut self, row: &Worker, retry_policy: RetryPolicy) {
        let (Some(item), Some(outcome)) = (row.item(), &row.outcome) else { return };
        let unpaid = !row.progress.launched || row.progress.result.is_some();
        let tries = match outcome.ending {
            // The item waits for a person.
            Ending::Blocked | Ending::Withdrawn => 1,
            Ending::Undelivered | Ending::NotStarted => 3,
            Ending::Error if unpaid => 3,
            // The second try has a fresh tree. After that the item waits for a person.
            Ending::CommitFailed if row.progress.awaits_commit() => 2,
            // Claiming it again at once would keep it from hosts that can start workers.
            Ending::Lapsed => 3,
            Ending::Killed | Ending::Displaced if unpaid => 10,
            // No cooldown sets the pace, as it does for an agent that was interrupted.
            Ending::Interrupted if !row.progress.launched => 10,
            Ending::Revoked | Ending::Interrupted => return,
            Ending::Review
            | Ending::Landed
            | Ending::Finished
            | Ending::Asked
            | Ending::Declined
            | Ending::NoChange
            | Ending::AgentFailed
            | Ending::TimedOut
            | Ending::CommitFailed
            | Ending::CheckFailed
            | Ending::Conflict
            | Ending::SentBack
            | Ending::Killed
            | Ending::Error
            | Ending::Stopped
            | Ending::Capped
            | Ending::Displaced => return drop(self.0.remove(item)),
        };
        self.postpone(item, outcome.to_string(), tries, retry_policy);
    }

    pub fn postpone(&mut self, item: &ItemId, why: String, tries: u32, retry_policy: RetryPolicy) {
        let failures = self.0.get(item).map_or(0, |entry| entry.failures) + 1;
        let backoff = if failures < tries {
            retry_policy.backoff_after(failures)
        } else {
            crate::base::backoff::doubled(
                Duration::from_secs(15),
                failures - tries,
                LONGEST_BACKOFF,
            )
        };
        let until = Instant::now() + backoff.clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        self.0.insert(item.clone(), Postponement { why, failures, tries, until });
    }

    fn current(&self, now: Instant) -> impl Iterator<Item = (&ItemId, &Postponement)> {
        self.0.iter().filter(move |(_, entry)| entry.until > now)
    }

    /// Why each item is postponed, for the planner.
    pub fn reasons(&self, now: Instant) -> HashMap<ItemId, String> {
        self.current(now).map(|(item, entry)| (item.clone(), entry.why.clone())).collect()
    }

    pub fn next_due(&self, now: Instant) -> Option<Duration> {
        self.current(now).map(|(_, entry)| entry.until - now).min()
    }

    /// Lets all be tried now, because a cause that they may share is over.
    pub fn end_waits(&mut self, now: Instant) {
        self.0.values_mut().for_each(|entry| entry.until = now);
    }

    pub fn has(&self, item: &ItemId) -> bool {
        self.0.contains_key(item)
    }

    /// What a person has to hear, if any of the items that are still `open` keeps failing.
    pub fn problem<'a>(&self, open: impl Iterator<Item = &'a ItemId>) -> Option<Error> {
        let entries = open.filter_map(|item| Some((item, self.0.get(item)?)));
        let mut stalled = entries.filter(|(_, entry)| entry.failures >= STALLED);
        let (item, Postponement { why, .. }) = stalled.next()?;
        // Only the first line tells one problem from the next, so it names no item.
        let others = match stalled.count() {
            0 => String::new(),
            others => format!(" and {}", count(others, "other item")),
        };
        let message = format!("work has stalled: {why}\n  it holds up {item}{others}");
        let hint = format!("see `tenure logs {}`; it is tried again by itself", typed(item));
        Some(Error::failed(message).hint(hint))
    }

    /// Whether any postponed item has tries left.
    pub fn has_tries_left(&self, now: Instant) -> bool {
        self.current(now).any(|(_, entry)| entry.failures < entry.tries)
    }
}
