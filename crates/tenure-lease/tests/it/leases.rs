//! The rules on top of a store.

use jiff::Timestamp;
use tenure_lease::{Claim, Holder, Lease, Leases, Record, Standing, State, Sweep, Terms, Verdict};

use crate::repo::{HOUR, Repo, id, put, record};

#[track_caller]
fn win<'a>(leases: &'a Leases, item: &str) -> Lease<'a> {
    match leases.claim(&id(item), &Terms::new("test", Holder::Detached)).unwrap() {
        Claim::Won(lease) => lease,
        Claim::Lost(status) => panic!("{status:?}"),
    }
}

fn stored(leases: &Leases, item: &str) -> Option<Record> {
    leases.store().read(&id(item)).unwrap().map(|entry| entry.record().unwrap().clone())
}

#[test]
fn a_guard_releases_on_drop_unless_it_is_kept_or_displaced() {
    let repo = Repo::new();
    let leases = Leases::new(repo.store());
    drop(win(&leases, "a"));
    assert_eq!(stored(&leases, "a"), None);

    let displaced = win(&leases, "a");
    leases.force_release(&id("a")).unwrap();
    let successor = win(&leases, "a").keep();
    assert_eq!(displaced.renew(), Ok(false));
    drop(displaced);
    assert_eq!(stored(&leases, "a").unwrap().token, successor);
}

#[test]
fn an_outcome_keeps_claims_out_however_old_it_is() {
    let repo = Repo::new();
    let (leases, later) = (Leases::new(repo.store()), Timestamp::now() + HOUR);
    for state in [State::Review, State::Done, State::Parked, State::Retry { not_before: later }] {
        let mut old = record(state.name());
        (old.state, old.renewed_at) = (state, Timestamp::UNIX_EPOCH);
        put(leases.store(), None, old.clone());
        let claim = leases.claim(&old.item, &Terms::new("", Holder::Detached));
        assert!(matches!(claim, Ok(Claim::Lost(_))), "{claim:?}");
        assert_eq!(leases.release(&old.item, &old.token), Ok(false));
        assert!(leases.reclaim(&Sweep::default()).unwrap().is_empty());
        leases.force_release(&old.item).unwrap();
        drop(win(&leases, old.item.as_str()));
    }
}

#[test]
fn history_outlives_a_take_over_a_release_and_a_sweep() {
    let repo = Repo::new();
    let leases = Leases::new(repo.store());
    let due = State::Retry { not_before: Timestamp::UNIX_EPOCH };
    for (item, state) in [("due", due), ("expired", State::Held), ("swept", State::Held)] {
        let mut old = record(item);
        (old.state, old.renewed_at) = (state, Timestamp::UNIX_EPOCH);
        (old.attempts, old.generation, old.detail) = (2, 3, "check failed".into());
        put(leases.store(), None, old);
        match item {
            "swept" => assert_eq!(leases.reclaim(&Sweep::default()).unwrap().len(), 1),
            _ => assert_eq!(win(&leases, item).release(), Ok(true)),
        }
        let Record { state, attempts, generation, detail, .. } = stored(&leases, item).unwrap();
        assert_eq!(
            (state, attempts, generation, detail),
            (State::Released, 2, 3, "check failed".into())
        );
        drop(win(&leases, item));
    }
    assert!(leases.list().unwrap().is_empty());
}

#[test]
fn an_attempt_is_judged_by_its_ledger_and_else_by_its_ttl() {
    let repo = Repo::new();
    let leases =
        Leases::new(repo.store()).judging_attempts(|ledger, worker| match (ledger, worker) {
            ("ours", "running") => Verdict::Alive,
            ("ours", _) => Verdict::Dead,
            _ => Verdict::Unknown,
        });
    for (ledger, worker, age, standing) in [
        ("ours", "running", HOUR * 99, Standing::Alive),
        ("ours", "ended", HOUR / 60, Standing::Dead),
        ("theirs", "silent", HOUR * 2, Standing::Expired),
    ] {
        let mut held = record(worker);
        held.holder =
            Holder::Attempt { host: "h".into(), ledger: ledger.into(), worker: worker.into() };
        held.renewed_at -= age;
        put(leases.store(), None, held);
        let status =
            leases.list().unwrap().into_iter().find(|it| it.entry.item == id(worker)).unwrap();
        assert_eq!(status.standing, standing);
        assert_eq!(leases.abandoned(&status.entry), Ok(standing != Standing::Alive));
    }
}

#[test]
fn a_batch_too_large_for_one_transaction_is_won_whole() {
    for repo in Repo::of_every_kind() {
        let (leases, terms) = (Leases::new(repo.store()), Terms::new("", Holder::Detached));
        let _taken = win(&leases, "7");
        let items = Vec::from_iter((0..260).chain([0]).map(|n| id(&n.to_string())));
        let kept =
            leases.claim_batch(&items, &terms, usize::MAX).unwrap().into_iter().map(|claim| {
                match claim.unwrap() {
                    Claim::Won(lease) => Some(lease.keep()),
                    Claim::Lost(_) => None,
                }
            });
        assert_eq!(
            Vec::from_iter(kept.map(|token| token.is_some())),
            Vec::from_iter((0..260).map(|n| n != 7))
        );
        assert_eq!(repo.store().list().unwrap().iter().flat_map(|it| it.record()).count(), 260);
        repo.git(&["fsck", "--strict"]);
    }
}
