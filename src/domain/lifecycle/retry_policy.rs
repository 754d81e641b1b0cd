//! How many attempts an item has, and the back-off between them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_lease::Record;

use super::History;
use crate::base::usage::{Cap, Usage};
use crate::domain::config::WorkConfig;

/// Doubling stops here, unless `backoff` itself is longer.
const LONGEST_BACKOFF: Duration = Duration::from_secs(15 * 60);

/// How often an item may fail, and how long it backs off after each failure.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RetryPolicy {
    pub attempts: usize,
    pub backoff: Duration,
    #[serde(default)]
    pub cap: Cap,
}

impl RetryPolicy {
    pub fn of(work: &WorkConfig) -> RetryPolicy {
        RetryPolicy { attempts: work.attempts, backoff: work.backoff, cap: work.cap() }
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
            || self.cap_left(Some(record)).is_empty()
    }

    /// What the item's next agent may use.
    pub fn cap_left(self, record: Option<&Record>) -> Cap {
        self.cap.after(record.filter(|_| self.cap != Cap::NONE).map(spent).unwrap_or_default())
    }

    /// Set if that is nothing.
    pub fn capped(self, record: &Record) -> Option<String> {
        let figures = self.cap.reached_by(spent(record))?;
        Some(format!("it has used {figures}; raise `max_usd` or `max_tokens` first"))
    }
}

fn spent(record: &Record) -> Usage {
    History::of(record).spent.unwrap_or_default()
}
