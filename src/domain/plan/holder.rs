//! Decides whether anyone still holds a lease, and how to settle one that was abandoned.

use std::sync::Arc;

use jiff::Timestamp;
use tenure_lease::{Content, Record};

use super::{Lease, waiting_result};
use crate::domain::lifecycle::{self, History, Holding, RetryPolicy};
use crate::domain::worker::Worker;

/// What an entry of the lease store contains.
#[expect(clippy::large_enum_variant, reason = "nearly every entry is a record")]
pub enum Parsed<'a> {
    Record(&'a Arc<Record>, History),
    /// A ref that a plain script made.
    Script,
    Unreadable(String),
}

/// A record whose history cannot be read is unreadable as a whole. Acting on it would overwrite
/// what it says, such as that a result has been paid for.
pub fn parse(content: &Content) -> Parsed<'_> {
    match content {
        Content::Record(record) => match History::read(record) {
            Ok(history) => Parsed::Record(record, history),
            Err(cause) => Parsed::Unreadable(cause),
        },
        Content::Foreign => Parsed::Script,
        Content::Unreadable(cause) => Parsed::Unreadable(cause.clone()),
    }
}

/// What a script's ref means for its item.
pub fn script_lease(abandoned: bool) -> Lease {
    match abandoned {
        true => Lease::Free,
        false => Lease::Taken { role: String::new(), by: "claimed by a script".into() },
    }
}

/// What this host knows of a lease's holder. All of it has to be read after the lease.
pub struct HolderFacts<'a> {
    pub ledger_id: &'a str,
    /// The live workers of this ledger.
    pub live: &'a [Worker],
    /// The holder's row. It is used only if the holder is a worker of this ledger and is not live.
    pub row: Option<Worker>,
    /// The holder's TTL is over, or its process is dead. This is ignored for a worker of this ledger.
    pub expired: bool,
    /// The record names a result whose commit this repository does not have.
    pub lacks_result: bool,
    /// Other machines use the store too.
    pub shared: bool,
    pub retry_policy: RetryPolicy,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum HolderVerdict {
    /// Nobody holds the lease, and its record stands as it is.
    Settled,
    /// The holder, described here, is still working.
    Taken(String),
    /// The holder is gone. This record has to be written before anyone claims the item.
    Abandoned(Box<Record>),
}

pub fn judge_holder(record: &Record, facts: HolderFacts<'_>) -> HolderVerdict {
    if !record.state.is_held() {
        return HolderVerdict::Settled;
    }
    let holding = Holding { record, ledger_id: facts.ledger_id };
    if !holding.is_over(facts.live, facts.expired) {
        return HolderVerdict::Taken(holding.to_string());
    }
    let is_own = holding.own_worker().is_some();
    let (outcome, progress) = holding.ending(facts.row.filter(|_| is_own));
    let mut settled = lifecycle::settle(record, &outcome, &progress, facts.retry_policy, facts.now);
    if facts.shared {
        settled = lifecycle::without_output(settled);
    }
    // The host that has the result has had a whole TTL to come back and land it.
    if !is_own && facts.lacks_result && waiting_result(&settled, &History::of(&settled)).is_some() {
        settled = lifecycle::without_result(&settled, facts.now);
    }
    HolderVerdict::Abandoned(settled.into())
}

/// For a lease that was read again after the ledger. If it has a new holder, that worker may be
/// too new to be among the live ones that were read, and must not be taken for dead.
pub fn claimed_since(old: &Record, newer: &Record) -> Option<Lease> {
    (newer.state.is_held() && newer.token != old.token)
        .then(|| Lease::Taken { role: newer.role.clone(), by: "claimed just now".into() })
}
