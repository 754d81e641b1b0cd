//! Rebuilds a lease that was deleted or set back, as by `git fetch --prune` into a mirror.
//!
//! The lease holds an item's counts and its result. Without them the item would be paid for again,
//! as often as the lease is lost. So a worker's row has a copy of the lease that it claimed.

use jiff::Timestamp;
use tenure_lease::Record;

use crate::domain::feedback::AttemptId;
use crate::domain::lifecycle::{self, RetryPolicy};
use crate::domain::outcome::Ending;
use crate::domain::worker::Worker;

/// The record that the store would have after `last`, the item's last worker on this host. `None` if
/// `stored` can be believed.
pub fn rebuilt_lease(
    stored: Option<&Record>,
    last: &Worker,
    ledger_id: &str,
    retry_policy: RetryPolicy,
    now: Timestamp,
) -> Option<Record> {
    let is_older = |record: &Record| {
        AttemptId::of(&record.holder)
            .is_some_and(|it| it.ledger == ledger_id && it.worker < last.id)
    };
    let (claim, outcome) = (last.claim.as_ref()?, last.outcome.as_ref()?);
    // What was delivered is found again in git, by the next worker.
    let delivered = matches!(outcome.ending, Ending::Review | Ending::Landed);
    (stored.is_none_or(is_older) && !delivered)
        .then(|| lifecycle::settle(claim, outcome, &last.progress, retry_policy, now))
}
