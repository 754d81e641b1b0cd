//! Waiting longer after each failure.

use std::time::Duration;

/// `first`, doubled so many times. It stops at `longest`, unless `first` itself is longer.
pub fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << times.min(30)).min(longest.max(first))
}
