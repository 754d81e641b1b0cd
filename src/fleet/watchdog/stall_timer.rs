//! Measures how long a value has not changed, counting only the time in which it was observed.

use std::time::{Duration, Instant};

pub struct StallTimer<T> {
    value: Option<T>,
    last_observed: Instant,
    lasted: Duration,
}

impl<T: PartialEq> StallTimer<T> {
    pub fn new(now: Instant) -> StallTimer<T> {
        StallTimer { value: None, last_observed: now, lasted: Duration::ZERO }
    }

    /// Returns how long the value has been the same. Calls should be `period` apart. A longer gap
    /// means that the caller was suspended or starved, and probably the observed process too, so
    /// the excess does not count.
    pub fn observe(&mut self, value: T, now: Instant, period: Duration) -> Duration {
        let gap = now.duration_since(std::mem::replace(&mut self.last_observed, now));
        let same = self.value.as_ref() == Some(&value);
        self.lasted = if same { self.lasted + gap.min(period) } else { Duration::ZERO };
        self.value = Some(value);
        self.lasted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_between_late_observations_does_not_count() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut stall = StallTimer::new(start);
        let mut observe = |value, at| stall.observe(value, start + second * at, second).as_secs();
        assert_eq!(
            [observe('a', 0), observe('a', 1), observe('a', 28_800), observe('b', 28_801)],
            [0, 1, 2, 0]
        );
    }
}
