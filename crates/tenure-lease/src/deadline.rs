//! How long a call may wait for the network, and how it waits between tries.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The default time limit for a call that carries only records.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(30);

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The caller's limit, which a store shares with its backend.
#[derive(Clone, Default)]
pub struct Deadline(Arc<Mutex<Option<Instant>>>);

impl Deadline {
    pub fn set(&self, deadline: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
    }

    /// Starts the clock for one call.
    pub fn start(&self, default: Duration) -> TimeLimit {
        let set = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        TimeLimit { end: set.unwrap_or_else(|| Instant::now() + default), pause: FIRST_PAUSE }
    }
}

/// What is left of one call's time.
pub struct TimeLimit {
    end: Instant,
    pause: Duration,
}

impl TimeLimit {
    pub fn left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    /// Waits before another try: twice as long each time, and by a random share, so that callers
    /// who failed together do not return together. `false` at once if no time would be left.
    pub fn pause(&mut self) -> bool {
        let share = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
        let pause = self.pause.mul_f64(0.5 + share);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        let worthwhile = pause < self.left();
        if worthwhile {
            std::thread::sleep(pause);
        }
        worthwhile
    }
}
