//! The limit on what one item can cost, whatever fails.

use std::collections::HashMap;

use jiff::Timestamp;
use proptest::prelude::*;
use tenure_lease::{Holder, Record};

use crate::backlog::Item;
use crate::domain::config::Config;
use crate::domain::lifecycle::{self, History, RetryPolicy};
use crate::domain::outcome::{Ending, Prevented, Progress, Saved};
use crate::domain::plan::{self, Facts, FirstStep, HolderFacts, HolderVerdict, Lease, Next};
use crate::domain::worker::{Worker, WorkerId};
use crate::git::Oid;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// What becomes of the lease while a worker holds it.
#[derive(Debug, Clone, Copy)]
enum Fate {
    Released,
    /// The worker does not release it, and a dispatcher settles it from the row.
    Abandoned,
    Deleted,
    /// It is put back to what it was before the claim.
    SetBack,
}

/// How one worker fares.
#[derive(Debug, Clone)]
struct Trouble {
    ending: Ending,
    starts_agent: bool,
    prevented: Option<Prevented>,
    /// With whether it is committed.
    result: Option<bool>,
    fate: Fate,
    /// The result's commit is gone by the time that the next worker is to land it.
    loses_result: bool,
}

fn trouble() -> impl Strategy<Value = Trouble> {
    use strum::IntoEnumIterator;
    let unfinished = |ending: &Ending| !matches!(ending, Ending::Review | Ending::Landed);
    let ending = prop::sample::select(Vec::from_iter(Ending::iter().filter(unfinished)));
    let prevented = prop::sample::select(&[None, Some(Prevented::AtOnce), Some(Prevented::Midway)]);
    let fate =
        prop::sample::select(&[Fate::Released, Fate::Abandoned, Fate::Deleted, Fate::SetBack]);
    (ending, any::<bool>(), prevented, any::<Option<bool>>(), fate, any::<bool>()).prop_map(
        |(ending, starts_agent, prevented, result, fate, loses_result)| Trouble {
            ending,
            starts_agent,
            prevented,
            result,
            fate,
            loses_result,
        },
    )
}

/// Works one item as a dispatcher would, until it may not start, and counts the runs that cost money.
fn paid_runs(attempts: usize, troubles: &[Trouble], rebuilds: bool) -> usize {
    let config = Config::sample(&format!("work = {{ attempts = {attempts}, backoff = '0s' }}"));
    let (policy, items) = (RetryPolicy::of(&config.work), [Item::sample("A")]);
    let (mut stored, mut last, mut paid) = (None::<Record>, None::<Worker>, 0);
    for (number, trouble) in (1..).zip(troubles) {
        let rebuilt = |last| plan::rebuilt_lease(stored.as_ref(), last, "l", policy, NOW);
        stored = last.as_ref().filter(|_| rebuilds).and_then(rebuilt).or(stored.clone());
        let has_result = stored.as_ref().is_some_and(|it| History::of(it).result.is_some());
        if let FirstStep::DropResult(record) =
            plan::first_step(stored.as_ref(), false, has_result && trouble.loses_result, NOW)
        {
            stored = Some(*record);
        }
        let lease = |record: &Record| (record.item.clone(), Lease::Settled(record.clone().into()));
        let (leases, postponed) = (&stored.iter().map(lease).collect(), &HashMap::new());
        let facts = Facts {
            items: &items,
            leases,
            postponed,
            work: &Default::default(),
            config: &config,
            now: NOW,
        };
        let next = plan::standings(&facts)[0].next;
        if next == Next::Nothing {
            break;
        }

        let holder = Holder::attempt("h", "l", &WorkerId(number).to_string());
        let fresh = Record::new(items[0].id.clone(), "", holder, config.lease.ttl);
        let claim = lifecycle::claim(fresh, stored.as_ref());
        let (launched, commit) =
            (next == Next::Launch && trouble.starts_agent, Oid::new(&"c".repeat(40)));
        let result = trouble.result.filter(|_| launched).map(|committed| Saved {
            uncommitted: !committed,
            ..Saved::new("r".into(), commit.clone(), commit)
        });
        let prevented = trouble.prevented.filter(|_| launched && result.is_none());
        let prevented = prevented.filter(|_| trouble.ending == Ending::Interrupted);
        paid += usize::from(launched && prevented != Some(Prevented::AtOnce));
        let outcome = trouble.ending.because("");
        let row = Worker {
            claim: Some(claim.clone().into()),
            progress: Progress { launched, result, prevented, ..Progress::default() },
            outcome: Some(outcome.clone()),
            ..Worker::sample(WorkerId(number))
        };
        let settled_from_row = || {
            let facts = HolderFacts {
                ledger_id: "l",
                live: &[],
                row: Some(row.clone()),
                expired: false,
                lacks_result: false,
                shared: false,
                retry_policy: policy,
                now: NOW,
            };
            let HolderVerdict::Abandoned(record) = plan::judge_holder(&claim, facts) else {
                panic!()
            };
            *record
        };
        stored = match trouble.fate {
            Fate::Released => lifecycle::release(&claim, &outcome, &row.progress, policy, NOW)
                .or_else(|| Some(settled_from_row())),
            Fate::Abandoned => Some(settled_from_row()),
            Fate::Deleted => None,
            Fate::SetBack => stored,
        };
        last = Some(row);
    }
    paid
}

proptest! {
    #[test]
    fn an_items_paid_runs_have_a_limit_whatever_fails(
        attempts in 1..4_usize,
        troubles in prop::collection::vec(trouble(), 60),
        always_alike: bool,
    ) {
        let troubles = if always_alike { vec![troubles[0].clone(); 60] } else { troubles };
        prop_assert!(paid_runs(attempts, &troubles, true) <= 2 * attempts);
    }
}

#[test]
fn without_the_ledgers_copy_a_lease_that_keeps_being_deleted_has_no_limit() {
    let (ending, fate) = (Ending::AgentFailed, Fate::Deleted);
    let (prevented, result, loses_result) = Default::default();
    let deleted =
        vec![Trouble { ending, starts_agent: true, prevented, result, fate, loses_result }; 40];
    assert_eq!([true, false].map(|rebuilds| paid_runs(1, &deleted, rebuilds)), [1, 40]);
}
