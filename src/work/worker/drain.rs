//! Ending a family: TERM, wait, KILL, until nobody is left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::family::Mark;

/// How often to look again for members that were born meanwhile.
pub const ROUND: Duration = Duration::from_millis(200);
/// The most that a step gets to answer an interrupt, out of the grace.
const LAST_WORDS: Duration = Duration::from_secs(3);

pub struct Drain {
    mark: Mark,
    kill_at: Instant,
    next_round: Instant,
    /// Each is asked once. A second TERM makes some programs skip their clean-up.
    asked: HashSet<u32>,
}

impl Drain {
    pub fn new(mark: Mark, grace: Duration) -> Drain {
        let now = Instant::now();
        Drain { mark, kill_at: now + grace, next_round: now, asked: HashSet::new() }
    }

    /// Puts the first round off, so that a step which was interrupted can end by itself.
    pub fn allow_last_words(&mut self) {
        let now = Instant::now();
        self.next_round = now + LAST_WORDS.min(self.kill_at.saturating_duration_since(now) / 2);
    }

    /// The step has ended, so the others need not wait for its last words.
    pub fn hurry(&mut self) {
        if self.asked.is_empty() {
            self.next_round = Instant::now();
        }
    }

    pub fn until_round(&self) -> Duration {
        self.next_round.saturating_duration_since(Instant::now())
    }

    /// Signals the members as the time demands, and returns them.
    pub fn round(&mut self) -> Result<Vec<crate::base::family::Member>> {
        let (members, now) = (self.mark.members()?, Instant::now());
        for member in &members {
            if self.asked.insert(member.pid) {
                member.terminate();
            } else if now >= self.kill_at {
                member.kill();
            }
        }
        // After the grace a newborn gets its TERM, and its KILL a moment later: git needs that
        // moment to remove its lock files, and a fork loop must not get more.
        let soon = now + ROUND / 10;
        self.next_round = (now + ROUND).min(self.kill_at.max(soon));
        if now >= self.kill_at + 5 * ROUND {
            members.iter().for_each(|member| member.kill());
        }
        Ok(members)
    }
}
