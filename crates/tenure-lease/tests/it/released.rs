//! A program that was written against the first release. It has only to compile, so it may grow
//! and is never changed.

#![allow(clippy::type_complexity)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_lease::{
    Change, Claim, Content, Entry, Error, ErrorKind, Fence, Holder, ItemId, Lease, Leases, Outcome,
    Owner, Record, RefUpdate, Standing, State, Status, Store, Swap, Sweep, Terms, Timestamp, Token,
    Value, Verdict, Version,
};

type Result<T> = std::result::Result<T, Error>;

const _: fn(&Path, &str) -> Result<Store> = Store::open;
const _: fn(&str) -> bool = Store::holds_credentials;
const _: fn(&Store) -> bool = Store::is_shared;
const _: fn(&Store, Option<Instant>) = Store::set_deadline;
const _: fn(&Store) -> Result<Vec<Entry>> = Store::list;
const _: fn(&Store, &ItemId) -> Result<Option<Entry>> = Store::read;
const _: fn(&Store, Change) -> Result<Swap> = Store::swap;
const _: fn(&Store, &[Change]) -> Vec<Result<Swap>> = Store::swap_each;
const _: fn(&Store, Change, &[RefUpdate]) -> Result<Swap> = Store::swap_with;
const _: fn(Option<&Version>, Record) -> Change = Change::put;
const _: fn(ItemId, &Version) -> Change = Change::delete;
const _: fn(&str, Option<&str>, &str) -> RefUpdate = RefUpdate::new;
const _: fn(&Entry) -> Option<&Record> = Entry::record;
const _: fn(&Entry) -> &str = Entry::ref_name;
const _: fn(&Entry) -> Option<Error> = Entry::error;

const _: fn(Store) -> Leases = Leases::new;
const _: fn(&Leases) -> &Store = Leases::store;
const _: fn(Leases, fn(&Holder) -> Verdict) -> Leases = Leases::judging_attempts;
const _: fn(Leases, PathBuf) -> Leases = Leases::with_logbook;
const _: fn(&Leases, &Entry) -> Result<bool> = Leases::is_abandoned;
const _: fn(&Leases, &Entry) -> Result<Standing> = Leases::standing;
const _: fn(&Leases) -> Result<Vec<Status>> = Leases::list;
const _: fn(&[Status]) -> String = Leases::format_logbook;
const _: fn(&Leases, &Sweep) -> Result<Vec<Result<Status>>> = Leases::reclaim;
const _: fn(&Leases, &ItemId, &Terms) -> Result<Claim> = Leases::claim;
const _: fn(&Leases, &[ItemId], &Terms, usize) -> Result<Vec<Result<Claim>>> = Leases::claim_batch;
const _: fn(&Leases, &ItemId, &Token) -> Result<Outcome> = Leases::renew;
const _: fn(&Leases, &ItemId, &Token) -> Result<Outcome> = Leases::release;
const _: fn(&Leases, &ItemId) -> Result<Option<Entry>> = Leases::force_release;
const _: fn(&str, Holder) -> Terms = Terms::new;
const _: fn(Terms, Duration) -> Terms = Terms::ttl;

const _: fn(&Lease) -> &ItemId = Lease::item;
const _: fn(&Lease) -> &Token = Lease::token;
const _: fn(&Lease) -> Result<bool> = Lease::is_held;
const _: fn(&Lease) -> Result<Outcome> = Lease::renew;
const _: fn(&Lease, &Holder) -> Result<Outcome> = Lease::transfer;
const _: fn(&Lease, &[RefUpdate]) -> Result<Fence> = Lease::fence;
const _: fn(Lease) -> Result<Outcome> = Lease::release;
const _: fn(Lease) -> Token = Lease::keep;
const _: fn(&Outcome) -> bool = Outcome::is_lost;
const _: [fn(Standing) -> bool; 2] = [Standing::is_free, Standing::is_abandoned];

const _: fn(ItemId, &str, Holder, Duration) -> Record = Record::new;
const _: fn(Owner) -> Holder = Holder::Process;
const _: fn(Owner, Owner) -> Holder = Holder::command;
const _: fn(&str, &str, &str) -> Holder = Holder::attempt;
const _: Holder = Holder::Detached;
const _: fn(&State) -> bool = State::is_held;
const _: fn(&State) -> &'static str = State::name;
const _: fn(&ItemId) -> &str = ItemId::as_str;
const _: [fn(&ItemId) -> String; 2] = [ItemId::encoded, ItemId::ref_name];
const _: fn(&Token) -> &str = Token::as_str;
const _: fn(&Error) -> ErrorKind = Error::kind;
const _: fn(&Error) -> Option<&str> = Error::hint;

const _: fn(Entry) -> (ItemId, Version, Content) = |it| (it.item, it.version, it.content);
const _: fn(Sweep) -> [Option<Duration>; 2] = |it| [it.ttl, it.grace];
const _: fn(Status) -> (Entry, Standing, Option<String>, Option<Timestamp>) =
    |it| (it.entry, it.standing, it.role, it.claimed_at);
const _: fn(Record) -> (ItemId, String, Holder, Token, State, Value) =
    |it| (it.item, it.role, it.holder, it.token, it.state, it.detail);
const _: fn(Record) -> ([Timestamp; 2], Duration, [u32; 2]) =
    |it| ([it.claimed_at, it.renewed_at], it.ttl, [it.attempts, it.generation]);
const _: fn(Holder) -> Option<[Box<Owner>; 2]> = |it| match it {
    Holder::Command { process, wrapper, .. } => Some([process, wrapper]),
    _ => None,
};
const _: fn(Holder) -> Option<[String; 3]> = |it| match it {
    Holder::Attempt { host, ledger, worker, .. } => Some([host, ledger, worker]),
    _ => None,
};

// These enums may gain variants.
const _: [ErrorKind; 4] =
    [ErrorKind::Invalid, ErrorKind::Unreadable, ErrorKind::Store, ErrorKind::StaleLogbook];
const _: fn(Timestamp) -> [Standing; 8] = |time| {
    use Standing::{Alive, Dead, Expired, Open, Orphaned, Settled, Unreadable, Until};
    [Alive, Until(time), Settled, Unreadable, Dead, Expired, Orphaned, Open]
};

// These may not, since programs match them with no wildcard.
const _: fn(Fence) = |(Fence::Moved | Fence::Conflict | Fence::Lost)| ();
const _: fn(Claim) -> (Option<Lease>, Option<Status>) = |it| match it {
    Claim::Won(lease) => (Some(lease), None),
    Claim::Lost(status) => (None, Some(status)),
};
const _: fn(Swap) -> Option<Version> = |it| match it {
    Swap::Won(version) => version,
    Swap::Lost => None,
};
const _: fn(Outcome) -> Option<Error> = |it| match it {
    Outcome::StaleLogbook(error) => Some(error),
    Outcome::Done | Outcome::Lost => None,
};
const _: fn(Content) -> std::result::Result<Option<Arc<Record>>, String> = |it| match it {
    Content::Record(record) => Ok(Some(record)),
    Content::Foreign => Ok(None),
    Content::Unreadable(cause) => Err(cause),
};
const _: fn(State) -> (Option<Timestamp>, Option<[String; 2]>) = |it| match it {
    State::Retry { not_before } => (Some(not_before), None),
    State::Landing { base, candidate } => (None, Some([base, candidate])),
    State::Held | State::Review | State::Done | State::Parked | State::Released => (None, None),
};

const _: () = {
    const fn shared<T: Debug + Send + Sync + 'static>() {}
    const fn value<T: Clone + Debug + Send + Sync>() {}
    const fn stored<T: Clone + Eq + Serialize + DeserializeOwned>() {}
    const fn name<T: Display + Hash + FromStr<Err = Error> + TryFrom<String, Error = Error>>() {}
    const fn error<T: std::error::Error + Clone + Eq + Send + Sync>() {}
    let _ = (shared::<Store>, shared::<Lease>, shared::<Claim>, error::<Error>, Sweep::default);
    let _ = (value::<Leases>, value::<Terms>, value::<Entry>, value::<Status>, value::<Change>);
    let _ =
        (stored::<Record>, stored::<Holder>, stored::<State>, stored::<ItemId>, stored::<Token>);
    let _ = (name::<ItemId>, name::<Token>, ItemId::cmp);
};
