//! When a holder renews, how long it may wait for the store, and when it has to give up.
//!
//! Others may take over one TTL after the last write began. So an outage is tolerated while
//! the work can still be ended before then, and no call is allowed to hang beyond that.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::base::backoff::{self, jittered};

/// A holder does nothing else while it renews, so no one try takes longer than this.
const LONGEST_TRY: Duration = Duration::from_secs(20);

/// For the one try of a holder that was suspended or asleep, and is late already.
const LATE_TRY: Duration = Duration::from_secs(3);

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// A timer stands still while the machine sleeps. This is how soon after waking it is noticed.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// A moment on the monotonic clock and the wall clock. The first stops while the machine sleeps and
/// the second can be set back, so an age is the greater of the two.
#[derive(Debug, Clone, Copy)]
pub struct Begun(Instant, Timestamp);

impl Begun {
    pub fn now() -> Begun {
        Begun(Instant::now(), Timestamp::now())
    }

    /// A time that this host's clock gave.
    pub fn at(time: Timestamp) -> Begun {
        Begun(Instant::now(), time)
    }

    fn age(self) -> Duration {
        self.0.elapsed().max(Timestamp::now().duration_since(self.1).try_into().unwrap_or_default())
    }
}

pub struct Renewal {
    ttl: Duration,
    written: Begun,
    /// The age at which to try next.
    due: Duration,
    failures: u32,
}

impl Renewal {
    /// After a write that succeeded. Holders that began together drift apart.
    pub fn after(written: Begun, ttl: Duration) -> Renewal {
        Renewal { ttl, written, due: jittered(ttl / 3, 0.2), failures: 0 }
    }

    pub fn succeed(&mut self, written: Begun) {
        *self = Renewal::after(written, self.ttl);
    }

    pub fn is_due(&self) -> bool {
        self.written.age() >= self.due
    }

    /// The time until the holder has to check again.
    pub fn time_left(&self) -> Duration {
        self.due.saturating_sub(self.written.age()).min(LOOK_EVERY)
    }

    /// How long the next try may take, if ending the work takes `grace`.
    pub fn time_for_a_try(&self, grace: Duration) -> Duration {
        match self.tolerable(grace).checked_sub(self.written.age()) {
            Some(left) => left.min(LONGEST_TRY),
            None if self.failures == 0 => LATE_TRY,
            None => Duration::ZERO,
        }
    }

    /// Records a failed try. Returns `false` if the holder has to give up.
    pub fn bear_failure(&mut self, grace: Duration) -> bool {
        let (age, tolerable) = (self.written.age(), self.tolerable(grace));
        let first = (self.ttl / 30).min(Duration::from_secs(2));
        let backoff = backoff::doubled(first, self.failures, LONGEST_BACKOFF.min(self.ttl / 10));
        self.failures += 1;
        self.due = age + jittered(backoff, 0.5);
        self.due < tolerable
    }

    /// The time between TERM and KILL for work whose lease cannot be renewed: less than `grace`
    /// where a short TTL leaves no room for it.
    pub fn grace(&self, grace: Duration) -> Duration {
        if self.failures == 0 { grace } else { grace.min(self.ttl / 5) }
    }

    fn tolerable(&self, grace: Duration) -> Duration {
        self.ttl - grace.min(self.ttl / 5) - self.ttl / 10
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const GRACE: Duration = Duration::from_secs(10);

    /// Only the wall clock has moved, as when the machine slept.
    fn slept(span: Duration, ttl: Duration) -> Renewal {
        Renewal::after(Begun(Instant::now(), Timestamp::now() - span), ttl)
    }

    #[test]
    fn a_machine_that_slept_past_its_ttl_renews_at_once_and_has_one_try() {
        let mut renewal = slept(MINUTE * 90, MINUTE * 60);
        assert!(renewal.is_due() && renewal.time_left().is_zero());
        assert_eq!(renewal.time_for_a_try(GRACE), LATE_TRY);
        assert!(!renewal.bear_failure(GRACE));
        assert_eq!(renewal.time_for_a_try(GRACE), Duration::ZERO);
    }

    #[test]
    fn a_try_that_hangs_leaves_time_to_end_the_work_within_the_ttl() {
        for ttl in [MINUTE / 10, MINUTE, MINUTE * 60] {
            let age = ttl * 2 / 3;
            let mut renewal = slept(age, ttl);
            let hang = renewal.time_for_a_try(GRACE);
            assert!(renewal.bear_failure(GRACE));
            assert!(age + hang + renewal.grace(GRACE) <= ttl - ttl / 10, "{ttl:?}");
        }
    }
}
