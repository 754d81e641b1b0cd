//! Who holds a lease, as the host "here" sees it.

use tenure_lease::Content;
use tenure_lock::Owner;

use super::*;
use crate::base::family::Mark;
use crate::base::sys::Moment;
use crate::domain::lifecycle::RetryPolicy;
use crate::domain::outcome::{Ending, Progress, Saved};
use crate::domain::worker::Worker;

const POLICY: RetryPolicy =
    RetryPolicy { attempts: 3, backoff: Duration::ZERO, cap: crate::base::usage::Cap::NONE };

fn saved() -> Saved {
    Saved::new("refs/result".into(), commit(), commit())
}

fn with_result(held: &Record) -> Record {
    lifecycle::with_result(held, &saved(), NOW)
}

/// Settled by a worker on `host` that paid for a result and could not deliver it.
fn undelivered(host: &str) -> Record {
    let progress = Progress { launched: true, result: Some(saved()), ..Progress::default() };
    lifecycle::settle(&held_on(host), &Ending::Undelivered.because(""), &progress, POLICY, NOW)
}

/// The row of w-1. If it has `started`, it has launched its agent too.
fn row(started: bool) -> Worker {
    let me = Owner::current().unwrap();
    serde_json::from_value(json!({
        "id": "w-1", "stage": "ended", "mark": Mark::new().unwrap(), "task": {"kind": "dispatch"},
        "repo": {"root": "/r", "git_dir": "/r/.git"}, "tree": "/t", "dispatcher": me, "sent": true,
        "grace_ends": Moment::now(), "process": started.then_some(&me),
        "progress": {"launched": started}, "reserved_at": NOW,
    }))
    .unwrap()
}

fn facts() -> HolderFacts<'static> {
    HolderFacts {
        ledger_id: "here",
        live: &[],
        row: None,
        expired: false,
        lacks_result: false,
        shared: true,
        retry_policy: POLICY,
        now: NOW,
    }
}

fn judged(record: &Record, facts: HolderFacts<'_>) -> String {
    match judge_holder(record, facts) {
        HolderVerdict::Settled => "settled".into(),
        HolderVerdict::Taken(by) => by,
        HolderVerdict::Abandoned(settled) => {
            assert!(!settled.state.is_held());
            let History { setback, result, .. } = History::of(&settled);
            let (ending, runs) = (setback.unwrap().ending, lifecycle::paid_runs(&settled));
            format!("{ending:?}, {runs} paid{}", if result.is_some() { ", result" } else { "" })
        }
    }
}

#[test]
fn the_ledger_decides_for_its_own_workers_and_expiry_for_all_other_holders() {
    let (own, other, script) = (held_on("here"), held_on("there"), held_by(Holder::Detached));
    let live = [row(true)];
    let ended = |started| HolderFacts { row: Some(row(started)), ..facts() };
    let expired = || HolderFacts { expired: true, ..facts() };
    for (record, facts, expected) in [
        (&undelivered("there"), expired(), "settled"),
        (&own, HolderFacts { live: &live, ..expired() }, "worker w-1"),
        (&own, ended(true), "Killed, 1 paid"),
        (&own, ended(false), "Revoked, 0 paid"),
        (&own, facts(), "Killed, 1 paid"),
        (&other, facts(), "worker w-1 of another Tenure on there"),
        // This ledger's w-1 is not the holder, and its row says nothing about the lease.
        (&other, HolderFacts { live: &live, ..expired() }, "Killed, 1 paid"),
        (&other, HolderFacts { expired: true, ..ended(false) }, "Killed, 1 paid"),
        (&script, facts(), "claimed by a detached lease"),
        (&script, expired(), "Revoked, 0 paid"),
    ] {
        assert_eq!(judged(record, facts), expected, "{record:?}");
    }
}

#[test]
fn an_abandoned_result_is_dropped_only_if_another_host_made_it_and_this_one_lacks_it() {
    for (host, lacks_result, kept) in
        [("there", true, false), ("there", false, true), ("here", true, true)]
    {
        let facts = HolderFacts { expired: true, lacks_result, ..facts() };
        let verdict = judged(&with_result(&held_on(host)), facts);
        assert_eq!(verdict.ends_with("result"), kept, "{host} {lacks_result}: {verdict}");
    }
}

#[test]
fn what_a_step_printed_is_not_written_to_a_shared_store() {
    for shared in [true, false] {
        let outcome = Some(Ending::CheckFailed.because("").with_output("a secret".into()));
        let facts = HolderFacts { row: Some(Worker { outcome, ..row(true) }), shared, ..facts() };
        let verdict = format!("{:?}", judge_holder(&held_on("here"), facts));
        assert_eq!(verdict.contains("a secret"), !shared);
    }
}

#[test]
fn a_record_with_a_damaged_history_is_unreadable_and_a_scripts_ref_is_free_once_abandoned() {
    let mut damaged = held_on("here");
    damaged.detail = json!({"result": 7});
    assert!(matches!(parse(&Content::Record(damaged.into())), Parsed::Unreadable(_)));
    let sound = Content::Record(undelivered("here").into());
    assert!(matches!(parse(&sound), Parsed::Record(_, history) if history.result == Some(saved())));
    assert!(matches!(parse(&Content::Foreign), Parsed::Script));
    assert!(matches!([true, false].map(script_lease), [Lease::Free, Lease::Taken { .. }]));
}

#[test]
fn a_lease_that_is_read_again_counts_as_taken_only_if_it_has_a_new_claim() {
    let old = held_on("here");
    let newer = [held_on("here"), with_result(&old), undelivered("here")];
    assert_eq!(newer.map(|newer| claimed_since(&old, &newer).is_some()), [true, false, false]);
}

#[test]
fn a_start_drops_a_result_that_this_host_lacks_and_gives_its_attempt_back() {
    let old = undelivered("there");
    assert_eq!(first_step(None, true, false, NOW), FirstStep::Claim { attempt: 1 });
    assert_eq!(first_step(Some(&old), true, false, NOW), FirstStep::Claim { attempt: 2 });
    assert_eq!(first_step(Some(&old), false, false, NOW), FirstStep::Claim { attempt: 1 });
    let FirstStep::DropResult(dropped) = first_step(Some(&old), false, true, NOW) else { panic!() };
    assert_eq!((History::of(&dropped).result, dropped.attempts), (None, 0));
}

/// Whether the item is taken, when to look again, whether a run waits, and the warnings.
fn adjusted(stored: &Record, seconds: u64, missing: bool) -> (bool, Option<u64>, bool, String) {
    let lease = match stored.state.is_held() {
        true => Lease::Taken { role: String::new(), by: "B".into() },
        false => Lease::Settled(stored.clone().into()),
    };
    let age = VersionAge { unchanged: Duration::from_secs(seconds), window: Some(Duration::ZERO) };
    let (timed, now) = (stored.state.is_held(), NOW + age.unchanged);
    let facts = SharedFacts { ledger_id: "here", age, timed, lacks_result: missing, now };
    let mut hosts = OtherHosts::default();
    let taken = matches!(hosts.adjust(lease, stored, &facts), Lease::Taken { .. });
    (taken, hosts.wake.map(|wake| wake.as_secs()), hosts.awaited, hosts.warnings.concat())
}

#[test]
fn another_host_has_one_ttl_to_renew_its_lease_or_to_land_a_result_that_only_it_has() {
    let silent = |who| format!("A: {who} has gone silent, and loses it when the TTL is over");
    let lander = "another Tenure on there, which has a result to land,";
    let free = || (false, None, false, String::new());
    for (stored, seconds, missing, expected) in [
        (held_on("there"), 10, false, (true, Some(50), false, String::new())),
        (held_on("there"), 35, false, (true, Some(20), true, silent("B"))),
        (undelivered("there"), 10, true, (true, Some(50), false, String::new())),
        (undelivered("there"), 50, true, (true, Some(10), true, silent(lander))),
        (undelivered("there"), 60, true, free()),
        (undelivered("there"), 10, false, free()),
        (undelivered("here"), 10, true, free()),
    ] {
        assert_eq!(adjusted(&stored, seconds, missing), expected, "{seconds}s, {stored:?}");
    }
}
