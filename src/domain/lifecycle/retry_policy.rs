//! How many attempts an item has, and the back-off between them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_lease::Record;

use crate::domain::config::WorkConfig;

/// Doubling stops here, unless `backoff` itself is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(15 * 60);

/// How often an item may fail, and how long it backs off after each failure.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RetryPolicy {
    pub attempts: usize,
    pub backoff: Duration,
}

impl RetryPolicy {
    pub fn of(work: &WorkConfig) -> RetryPolicy {
        RetryPolicy { attempts: work.attempts, backoff: work.backoff }
    }

    pub fn backoff_after(self, failures: u32) -> Duration {
        crate::base::backoff::doubled(self.backoff, failures.saturating_sub(1), LONGEST_BACKOFF)
    }

    /// The most agent runs that an item is paid for, whoever is to blame.
    pub fn paid_runs(self) -> usize {
        self.attempts.saturating_mul(2)
    }

    /// Whether the item could have another agent, after one more if it `launches` now.
    pub fn allows_another(self, record: &Record, launches: bool) -> bool {
        let mut after = record.clone();
        after.attempts += u32::from(launches);
        !self.is_spent_by(&after)
    }

    /// Whether the item may have no other agent.
    pub fn is_spent_by(self, record: &Record) -> bool {
        record.attempts as usize >= self.attempts
            || super::paid_runs(record) as usize >= self.paid_runs()
    }
}
