//! Judging another machine's leases without believing its clock.
//!
//! Every write makes a new version, so a version that stays is a holder that is silent. How long it
//! has stayed is measured here, on the monotonic clock. A take-over swaps against that very version,
//! so it fails if a renewal came after all.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tenure_lease::{Entry, Holder, ItemId, Record, State, Version};

/// How far apart two clocks may be. It matters only for a lease that was there before the first
/// listing: without it, runs that are all shorter than the TTL would never free that one.
const WIDEST_SKEW: Duration = Duration::from_secs(15 * 60);

/// The longest that a run with nothing else to do stays for a holder that may be gone.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Observer {
    /// When the last listing was asked for.
    listed: Option<Instant>,
    seen: HashMap<ItemId, Sighting>,
}

struct Sighting {
    version: Version,
    at: Instant,
    /// The time in which it must have been written, unless it was there from the start.
    window: Option<Duration>,
}

/// What is known of one version's age.
#[derive(Debug, Clone, Copy, Default)]
pub struct Watched {
    /// Since it was first seen.
    unchanged: Duration,
    window: Option<Duration>,
}

/// A lease that only time can free.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Term {
    /// Until it may be taken over, unless it is renewed.
    pub left: Duration,
    /// Its holder has missed a renewal.
    pub silent: bool,
    /// Its holder may be gone, and that will be known soon.
    pub worth_waiting: bool,
}

impl Observer {
    /// Takes note of a listing that was asked for at `asked`.
    pub fn note(&mut self, asked: Instant, entries: &[Entry]) {
        let (at, mut before) = (Instant::now(), std::mem::take(&mut self.seen));
        let window = self.listed.replace(asked).map(|listed| at - listed);
        for Entry { item, version, .. } in entries {
            let same = before.remove(item).filter(|seen| seen.version == *version);
            let seen = same.unwrap_or_else(|| Sighting { version: version.clone(), at, window });
            self.seen.insert(item.clone(), seen);
        }
    }

    /// A version from after the last listing is new.
    pub fn watched(&self, entry: &Entry) -> Watched {
        match self.seen.get(&entry.item).filter(|seen| seen.version == entry.version) {
            Some(seen) => Watched { unchanged: seen.at.elapsed(), window: seen.window },
            None => Watched { unchanged: Duration::ZERO, window: Some(Duration::ZERO) },
        }
    }
}

impl Watched {
    /// Whether it was there before the first listing.
    pub fn is_inherited(self) -> bool {
        self.window.is_none()
    }

    pub fn term(self, record: &Record, now: Timestamp) -> Term {
        let (ttl, inherited) = (record.ttl, self.is_inherited());
        let recorded = age(record.renewed_at, now);
        let believed =
            if inherited { recorded.saturating_sub(WIDEST_SKEW) } else { Duration::ZERO };
        let left = ttl.saturating_sub(self.unchanged.max(believed));
        // A worker renews three times a TTL. A script need not renew at all.
        let is_worker = matches!(record.holder, Holder::Attempt { .. });
        let silent = is_worker && left < ttl / 2;
        let doubtful = silent || (inherited && (is_worker || recorded >= ttl));
        Term { left, silent, worth_waiting: doubtful && left <= LONGEST_WAIT }
    }

    /// The latest moment, by this clock, at which it can have been written.
    pub fn first_seen(self, now: Timestamp) -> Timestamp {
        now.checked_sub(self.unchanged).unwrap_or(now)
    }

    /// Moves a back-off onto this clock. Its length is sure, and its start is believed only if it
    /// fits what was seen.
    pub fn localise(self, record: &mut Record, now: Timestamp) {
        let State::Retry { not_before } = record.state else { return };
        let (seen, rest) = (self.first_seen(now), age(record.renewed_at, not_before));
        let fits = record.renewed_at <= seen
            && self.window.is_none_or(|window| age(record.renewed_at, seen) <= window);
        if !fits {
            record.renewed_at = seen;
            record.state =
                State::Retry { not_before: seen.checked_add(rest).unwrap_or(not_before) };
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

    fn witnessed(unchanged: Duration) -> Watched {
        Watched { unchanged, window: Some(SECOND) }
    }

    #[test]
    fn a_write_that_was_witnessed_lasts_its_ttl_whatever_the_clocks_say() {
        let record = held(MINUTE);
        for now in [record.renewed_at + MINUTE * 600, record.renewed_at - MINUTE * 600] {
            assert_eq!(witnessed(SECOND * 59).term(&record, now).left, SECOND);
            assert_eq!(witnessed(MINUTE).term(&record, now).left, Duration::ZERO);
        }
    }

    #[test]
    fn a_lease_from_before_the_first_listing_is_free_once_no_skew_explains_its_age() {
        let record = held(MINUTE);
        let left = |age| Watched::default().term(&record, record.renewed_at + age).left;
        assert_eq!((left(MINUTE * 11), left(MINUTE * 16)), (MINUTE, Duration::ZERO));
    }

    #[test]
    fn a_run_waits_only_briefly_and_only_for_a_holder_that_may_be_gone() {
        let waits = |watched: Watched, ttl, age| {
            let record = held(ttl);
            watched.term(&record, record.renewed_at + age).worth_waiting
        };
        assert!(waits(Watched::default(), MINUTE, SECOND));
        assert!(!waits(witnessed(SECOND * 20), MINUTE, SECOND * 20));
        assert!(waits(witnessed(SECOND * 40), MINUTE, SECOND * 40));
        assert!(!waits(Watched::default(), MINUTE * 60, MINUTE * 50));
        assert!(waits(Watched::default(), MINUTE * 60, MINUTE * 72));
    }

    #[test]
    fn a_back_off_keeps_its_length_on_a_clock_that_is_ten_minutes_off() {
        let mut written = held(MINUTE);
        written.state = State::Retry { not_before: written.renewed_at + SECOND * 10 };
        for now in [written.renewed_at + MINUTE * 10, written.renewed_at - MINUTE * 10] {
            let mut record = written.clone();
            witnessed(SECOND * 4).localise(&mut record, now);
            assert_eq!(record.state, State::Retry { not_before: now + SECOND * 6 });
        }
    }
}
