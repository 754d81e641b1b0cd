//! When another machine's lease expires, decided without trusting that machine's clock.
//!
//! Every write makes a new version, so a version that stays the same means that its holder is
//! silent. This host measures on its monotonic clock how long the version has stayed. A take-over
//! swaps against that same version, so it fails if a renewal came after all.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Holder, Record, State};

/// How far apart two clocks may be. It matters only for a lease that is older than the first
/// listing: without it, runs that are all shorter than the TTL would never free that lease.
const WIDEST_SKEW: Duration = Duration::from_secs(15 * 60);

/// The longest that a run with nothing else to do waits for a holder that may be gone.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);

/// What this host has observed of the age of one version of a lease.
#[derive(Debug, Clone, Copy, Default)]
pub struct VersionAge {
    /// The time since this host first saw the version.
    pub unchanged: Duration,
    /// The version was written at most this long before it was first seen. Unset if the first
    /// listing already had it.
    pub window: Option<Duration>,
}

/// The expiry of a lease that only its TTL can free.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Expiry {
    /// The time until the lease may be taken over, unless it is renewed.
    pub left: Duration,
    /// The holder has missed a renewal.
    pub silent: bool,
    /// The holder may be gone, and that will be known soon.
    pub worth_waiting: bool,
}

impl VersionAge {
    pub fn predates_first_listing(self) -> bool {
        self.window.is_none()
    }

    pub fn expiry(self, record: &Record, now: Timestamp) -> Expiry {
        let (ttl, unobserved) = (record.ttl, self.predates_first_listing());
        let recorded = age(record.renewed_at, now);
        let trusted =
            if unobserved { recorded.saturating_sub(WIDEST_SKEW) } else { Duration::ZERO };
        let left = ttl.saturating_sub(self.unchanged.max(trusted));
        // A worker renews three times a TTL. A script need not renew at all.
        let is_worker = matches!(record.holder, Holder::Attempt { .. });
        let silent = is_worker && left < ttl / 2;
        let doubtful = silent || (unobserved && (is_worker || recorded >= ttl));
        Expiry { left, silent, worth_waiting: doubtful && left <= LONGEST_WAIT }
    }

    /// The latest moment, by this clock, at which the version can have been written.
    pub fn first_seen(self, now: Timestamp) -> Timestamp {
        now.checked_sub(self.unchanged).unwrap_or(now)
    }

    /// Moves a back-off onto this host's clock. Its length is kept. Its recorded start is kept only
    /// if that agrees with when this host saw the version.
    pub fn localise(self, record: &mut Record, now: Timestamp) {
        let State::Retry { not_before } = record.state else { return };
        let (seen, length) = (self.first_seen(now), age(record.renewed_at, not_before));
        let fits = record.renewed_at <= seen
            && self.window.is_none_or(|window| age(record.renewed_at, seen) <= window);
        if !fits {
            record.renewed_at = seen;
            record.state =
                State::Retry { not_before: seen.checked_add(length).unwrap_or(not_before) };
        }
    }
}

fn age(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const MINUTE: Duration = Duration::from_secs(60);

    fn held(ttl: Duration) -> Record {
        Record::new("a".parse().unwrap(), "", Holder::attempt("h", "l", "w-1"), ttl)
    }

    fn observed(unchanged: Duration) -> VersionAge {
        VersionAge { unchanged, window: Some(SECOND) }
    }

    #[test]
    fn a_write_that_was_observed_lasts_its_ttl_whatever_the_clocks_say() {
        let record = held(MINUTE);
        for now in [record.renewed_at + MINUTE * 600, record.renewed_at - MINUTE * 600] {
            assert_eq!(observed(SECOND * 59).expiry(&record, now).left, SECOND);
            assert_eq!(observed(MINUTE).expiry(&record, now).left, Duration::ZERO);
        }
    }

    #[test]
    fn a_lease_from_before_the_first_listing_is_free_once_no_skew_explains_its_age() {
        let record = held(MINUTE);
        let left = |age| VersionAge::default().expiry(&record, record.renewed_at + age).left;
        assert_eq!((left(MINUTE * 11), left(MINUTE * 16)), (MINUTE, Duration::ZERO));
    }

    #[test]
    fn a_run_waits_only_briefly_and_only_for_a_holder_that_may_be_gone() {
        let waits = |observed_age: VersionAge, ttl, age| {
            let record = held(ttl);
            observed_age.expiry(&record, record.renewed_at + age).worth_waiting
        };
        assert!(waits(VersionAge::default(), MINUTE, SECOND));
        assert!(!waits(observed(SECOND * 20), MINUTE, SECOND * 20));
        assert!(waits(observed(SECOND * 40), MINUTE, SECOND * 40));
        assert!(!waits(VersionAge::default(), MINUTE * 60, MINUTE * 50));
        assert!(waits(VersionAge::default(), MINUTE * 60, MINUTE * 72));
    }

    #[test]
    fn a_back_off_keeps_its_length_on_a_clock_that_is_ten_minutes_off() {
        let mut written = held(MINUTE);
        written.state = State::Retry { not_before: written.renewed_at + SECOND * 10 };
        for now in [written.renewed_at + MINUTE * 10, written.renewed_at - MINUTE * 10] {
            let mut record = written.clone();
            observed(SECOND * 4).localise(&mut record, now);
            assert_eq!(record.state, State::Retry { not_before: now + SECOND * 6 });
        }
    }
}
