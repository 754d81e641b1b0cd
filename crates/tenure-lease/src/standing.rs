//! The rule for when a lease is free, as pure functions of facts and a time.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Verdict;

use crate::{Holder, Record, State};

/// Whether an entry keeps others from claiming its item, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// Taken: its holder is alive, and no age changes that.
    Alive,
    /// Taken until this time, unless it is renewed.
    Until(Timestamp),
    /// Taken: the item is in review, done or parked.
    Settled,
    /// Not known, so not free. [`Entry::error`](crate::Entry::error) says why.
    Unreadable,
    /// Free: its holder is dead.
    Dead,
    /// Free: its TTL passed with no renewal.
    Expired,
    /// Free: a script's ref with no logbook entry, whose grace period is over.
    Orphaned,
    /// Free: it was released, or its retry is due.
    Open,
}

impl Standing {
    /// Whether a claim would take it.
    pub fn is_free(self) -> bool {
        self.is_abandoned() || self == Standing::Open
    }

    /// Whether it has a holder that lost the right to it.
    pub fn is_abandoned(self) -> bool {
        match self {
            Standing::Dead | Standing::Expired | Standing::Orphaned => true,
            Standing::Alive
            | Standing::Until(_)
            | Standing::Settled
            | Standing::Unreadable
            | Standing::Open => false,
        }
    }

    /// `ttl` is the override from a `Sweep`. It cannot shorten the time of a holder that may be
    /// alive. `margin` allows for another machine's clock, and is never longer than the TTL.
    pub(crate) fn of_record(
        record: &Record,
        verdict: impl FnOnce(&Holder) -> Verdict,
        ttl: Option<Duration>,
        margin: Duration,
        now: Timestamp,
    ) -> Standing {
        match record.state {
            State::Released => Standing::Open,
            State::Retry { not_before } if now < not_before => Standing::Until(not_before),
            State::Retry { .. } => Standing::Open,
            State::Review | State::Done | State::Parked => Standing::Settled,
            State::Held | State::Landing { .. } => match verdict(&record.holder) {
                Verdict::Alive => Standing::Alive,
                Verdict::Dead => Standing::Dead,
                Verdict::Unknown => {
                    let ttl = match record.holder {
                        Holder::Detached => ttl.unwrap_or(record.ttl),
                        Holder::Process(_) | Holder::Command { .. } | Holder::Attempt { .. } => {
                            ttl.unwrap_or_default().max(record.ttl)
                        }
                    };
                    let span = ttl.saturating_add(margin.min(ttl));
                    Standing::timed(record.renewed_at, span, now, Standing::Expired)
                }
            },
        }
    }

    /// Taken for `span` from `since`, and `then` afterwards. A span of zero is over even if the
    /// clock that wrote `since` was ahead.
    pub(crate) fn timed(
        since: Timestamp,
        span: Duration,
        now: Timestamp,
        then: Standing,
    ) -> Standing {
        let end = since.checked_add(span).unwrap_or(Timestamp::MAX);
        if span.is_zero() || end <= now { then } else { Standing::Until(end) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn attempt() -> Holder {
        Holder::Attempt { host: "h".into(), ledger: "l".into(), worker: "w".into() }
    }

    fn is_free(holder: Holder, verdict: Verdict, ttl: Option<Duration>, age: Duration) -> bool {
        let record = Record::new("a".parse().unwrap(), "", holder, HOUR);
        Standing::of_record(&record, |_| verdict, ttl, Duration::ZERO, record.renewed_at + age)
            .is_free()
    }

    #[test]
    fn age_decides_only_where_the_holders_liveness_is_unknown() {
        assert!(!is_free(attempt(), Verdict::Alive, None, HOUR * 10_000));
        assert!(is_free(attempt(), Verdict::Dead, None, Duration::ZERO));
        assert!(!is_free(attempt(), Verdict::Unknown, None, HOUR - Duration::from_nanos(1)));
        assert!(is_free(attempt(), Verdict::Unknown, None, HOUR));
    }

    #[test]
    fn the_margin_for_another_clock_is_never_longer_than_the_ttl() {
        for (ttl, span) in [(HOUR, HOUR + HOUR / 4), (HOUR / 60, HOUR / 30)] {
            let record = Record::new("a".parse().unwrap(), "", attempt(), ttl);
            let (at, unknown) = (record.renewed_at, |_: &Holder| Verdict::Unknown);
            assert_eq!(
                Standing::of_record(&record, unknown, None, HOUR / 4, at),
                Standing::Until(at + span)
            );
        }
    }

    #[test]
    fn a_sweeps_ttl_cuts_short_only_a_detached_lease() {
        let none = Some(Duration::ZERO);
        assert!(is_free(Holder::Detached, Verdict::Unknown, none, Duration::ZERO));
        assert!(!is_free(attempt(), Verdict::Unknown, none, HOUR / 2));
        assert!(!is_free(Holder::Detached, Verdict::Unknown, Some(Duration::MAX), HOUR * 2));
    }
}
