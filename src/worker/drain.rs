//! Ending a family: TERM, wait, KILL, until nobody is left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::family::Mark;

/// How often to look again for members that were born meanwhile.
pub const ROUND: Duration = Duration::from_millis(200);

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

    pub fn until_round(&self) -> Duration {
        self.next_round.saturating_duration_since(Instant::now())
    }

    /// Signals the members as the time demands, and returns them.
    pub fn round(&mut self) -> Result<Vec<crate::family::Member>> {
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
