//! Ending a process family: SIGTERM, a grace period, then SIGKILL, until no member is left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::family::Mark;

/// How often to look again for members that have started meanwhile.
pub const ROUND: Duration = Duration::from_millis(200);
/// The longest part of the grace period that a step gets to exit after SIGINT.
const AFTER_INTERRUPT: Duration = Duration::from_secs(3);

pub struct Drain {
    mark: Mark,
    kill_at: Instant,
    next_round: Instant,
    /// The members that got SIGTERM. A second one makes some programs skip their clean-up.
    terminated: HashSet<u32>,
    spared: Option<u32>,
}

impl Drain {
    pub fn new(mark: Mark, grace: Duration) -> Drain {
        let now = Instant::now();
        Drain {
            mark,
            kill_at: now + grace,
            next_round: now,
            terminated: HashSet::new(),
            spared: None,
        }
    }

    /// This member gets only SIGKILL, after the grace period.
    pub fn spare_from_term(&mut self, pid: u32) {
        self.spared = Some(pid);
    }

    /// Gives a step that got SIGINT time to exit by itself.
    pub fn delay_first_round(&mut self) {
        let now = Instant::now();
        self.next_round =
            now + AFTER_INTERRUPT.min(self.kill_at.saturating_duration_since(now) / 2);
    }

    /// Undoes [`Drain::delay_first_round`], for when the step has exited.
    pub fn cancel_delay(&mut self) {
        if self.terminated.is_empty() {
            self.next_round = Instant::now();
        }
    }

    pub fn until_round(&self) -> Duration {
        self.next_round.saturating_duration_since(Instant::now())
    }

    /// Sends each member the signal that is due, and returns the members.
    pub fn round(&mut self) -> Result<Vec<crate::base::family::Member>> {
        let (members, now) = (self.mark.members()?, Instant::now());
        for member in &members {
            if self.spared != Some(member.pid) && self.terminated.insert(member.pid) {
                member.terminate();
            } else if now >= self.kill_at {
                member.kill();
            }
        }
        // After the grace period, a new process gets SIGKILL a moment after its SIGTERM. Git needs
        // that moment to remove its lock files, and a fork loop must not get longer.
        let soon = now + ROUND / 10;
        self.next_round = (now + ROUND).min(self.kill_at.max(soon));
        if now >= self.kill_at + 5 * ROUND {
            members.iter().for_each(|member| member.kill());
        }
        Ok(members)
    }
}
