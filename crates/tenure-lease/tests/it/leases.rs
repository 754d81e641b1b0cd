//! The rules on top of a store.

use tenure_lease::{
    Claim, ErrorKind, Fence, Holder, Lease, Leases, Outcome, Record, RefUpdate, Standing, State,
    Sweep, Terms, Timestamp, Value, Verdict,
};

use crate::repo::{HOUR, Repo, id, put, record};

#[track_caller]
pub fn win(leases: &Leases, item: &str) -> Lease {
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
    assert_eq!(displaced.renew(), Ok(Outcome::Lost));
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
        assert_eq!(leases.release(&old.item, &old.token), Ok(Outcome::Lost));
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
            _ => assert_eq!(win(&leases, item).release(), Ok(Outcome::Done)),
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
    let leases = Leases::new(repo.store()).judging_attempts(|holder| match holder {
        Holder::Attempt { worker, .. } if worker == "running" => Verdict::Alive,
        Holder::Attempt { ledger, .. } if ledger == "ours" => Verdict::Dead,
        _ => Verdict::Unknown,
    });
    for (ledger, worker, age, standing) in [
        ("ours", "running", HOUR * 99, Standing::Alive),
        ("ours", "ended", HOUR / 60, Standing::Dead),
        ("theirs", "silent", HOUR * 2, Standing::Expired),
    ] {
        let mut held = record(worker);
        held.holder = Holder::attempt("h", ledger, worker);
        held.renewed_at -= age;
        put(leases.store(), None, held);
        let status =
            leases.list().unwrap().into_iter().find(|it| it.entry.item == id(worker)).unwrap();
        assert_eq!(status.standing, standing);
        assert_eq!(leases.is_abandoned(&status.entry), Ok(standing != Standing::Alive));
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

#[test]
fn a_guard_outlives_its_leases_and_renews_in_another_thread() {
    let repo = Repo::new();
    let lease = win(&Leases::new(repo.store()), "a");
    assert_eq!(std::thread::spawn(move || lease.renew()).join().unwrap(), Ok(Outcome::Done));
    assert_eq!(repo.store().list(), Ok(vec![]));
}

#[test]
fn a_guard_moves_a_ref_only_while_it_holds_the_item() {
    let repo = Repo::new();
    let leases = Leases::new(repo.store());
    let (first, second) = (repo.git(&["rev-parse", "main"]), repo.commit("Second"));
    let moving = |old, new| [RefUpdate::new("refs/heads/main", Some(old), new)];
    let lease = win(&leases, "a");
    assert_eq!(lease.fence(&moving(&first, &second)), Ok(Fence::Moved));
    assert_eq!(lease.fence(&moving(&first, &first)), Ok(Fence::Conflict));
    leases.force_release(&id("a")).unwrap();
    let _successor = win(&leases, "a");
    assert_eq!(lease.fence(&moving(&second, &first)), Ok(Fence::Lost));
    assert_eq!(repo.git(&["rev-parse", "main"]), second);
}

#[test]
fn a_change_that_the_logbook_missed_is_still_a_change() {
    let repo = Repo::new();
    let book = repo.path.join("book.yml");
    let leases = Leases::new(repo.store()).with_logbook(&book);
    let (lease, _forced) = (win(&leases, "a"), win(&leases, "b"));
    std::fs::write(&book, "not: a list").unwrap();
    assert!(matches!(lease.renew(), Ok(Outcome::StaleLogbook(_))));
    assert!(matches!(lease.release(), Ok(Outcome::StaleLogbook(_))));
    assert_eq!(leases.force_release(&id("b")).unwrap_err().kind(), ErrorKind::StaleLogbook);
    assert_eq!(repo.store().list(), Ok(vec![]));
}

#[test]
fn a_forced_release_keeps_only_the_generation() {
    let repo = Repo::new();
    let leases = Leases::new(repo.store());
    let mut old = record("a");
    (old.state, old.attempts, old.generation, old.detail) = (State::Parked, 3, 2, "failed".into());
    put(leases.store(), None, old);
    assert!(leases.force_release(&id("a")).unwrap().is_some());
    let Record { state, attempts, generation, detail, .. } = stored(&leases, "a").unwrap();
    assert_eq!((state, attempts, generation, detail), (State::Released, 0, 2, Value::Null));
    assert_eq!(leases.force_release(&id("a")), Ok(None));
}
