//! Waiting longer after each failure.

use std::time::Duration;

/// `first`, doubled `times` times. The result stops at `longest`, unless `first` itself is longer.
pub fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << times.min(30)).min(longest.max(first))
}

/// Shortens `span` by a random fraction between zero and `share`.
pub fn jittered(span: Duration, share: f64) -> Duration {
    let random = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    span.mul_f64(1.0 - share * random)
}
