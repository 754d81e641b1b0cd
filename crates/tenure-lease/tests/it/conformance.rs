//! What every store must do. Each case runs on the local store, a remote and etcd.

use std::sync::Barrier;
use std::thread::scope;

use tenure_lease::{
    Change, Claim, ErrorKind, Holder, Leases, Outcome, Owner, RefUpdate, State, Store, Swap, Terms,
};

use crate::leases::win;
use crate::repo::{Repo, id, put, record};
use crate::servers::Etcd;

/// An empty store, and a repository that uses it.
struct Place {
    repo: Repo,
    spec: String,
    origin: Option<Repo>,
    etcd: Option<Etcd>,
}

impl Place {
    fn open(&self) -> Store {
        Store::open(&self.repo.path, &self.spec).unwrap()
    }

    /// The repository that has the leases as refs.
    fn arbiter(&self) -> Option<&Repo> {
        self.etcd.is_none().then(|| self.origin.as_ref().unwrap_or(&self.repo))
    }
}

fn local() -> Vec<Place> {
    let place = |repo| Place { repo, spec: "local".into(), origin: None, etcd: None };
    Repo::of_every_kind().into_iter().map(place).collect()
}

fn remote() -> Vec<Place> {
    let place =
        |(repo, origin)| Place { repo, spec: "origin".into(), origin: Some(origin), etcd: None };
    ["sha1", "sha256"].map(Repo::with_origin).map(place).into()
}

#[cfg(feature = "etcd")]
fn etcd() -> Vec<Place> {
    let etcd = Etcd::start(1);
    vec![Place { repo: Repo::new(), spec: etcd.spec(), origin: None, etcd: Some(etcd) }]
}

macro_rules! on_every_store {
    ($($case:ident),* $(,)?) => {
        mod local {
            $(#[test] fn $case() { super::local().iter().for_each(super::$case) })*
        }
        mod remote {
            $(#[test] fn $case() { super::remote().iter().for_each(super::$case) })*
        }
        #[cfg(feature = "etcd")]
        mod etcd {
            $(#[test] #[ignore = "needs etcd; .ci/run installs it"]
            fn $case() { super::etcd().iter().for_each(super::$case) })*
        }
    };
}

on_every_store!(
    a_swap_wins_only_against_the_version_that_is_there,
    a_record_comes_back_as_it_was_written,
    any_id_has_an_entry_of_its_own,
    each_change_of_a_batch_wins_or_loses_alone,
    racing_batches_have_one_winner_for_each_item,
    a_release_frees_only_the_releasers_own_claim,
    the_fence_moves_the_lease_and_the_refs_together_or_not_at_all,
);

fn a_swap_wins_only_against_the_version_that_is_there(place: &Place) {
    let (store, same) = (place.open(), record("a"));
    assert_eq!(store.read(&id("a")), Ok(None));
    let first = put(&store, None, same.clone());
    assert_eq!(store.swap(Change::put(None, same.clone())), Ok(Swap::Lost));
    let second = put(&store, Some(&first), same.clone());
    assert_ne!(first, second, "an unchanged record is still a new version");
    assert_eq!(store.swap(Change::put(Some(&first), same.clone())), Ok(Swap::Lost));
    assert_eq!(store.swap(Change::delete(id("a"), &first)), Ok(Swap::Lost));
    assert_eq!(place.open().read(&id("a")).unwrap().unwrap().version, second);
    place.arbiter().map(|repo| repo.git(&["fsck", "--strict"]));
    assert_eq!(store.swap(Change::delete(id("a"), &second)), Ok(Swap::Won(None)));
    assert_eq!(store.swap(Change::delete(id("a"), &second)), Ok(Swap::Lost));
    assert_eq!(store.swap(Change::put(Some(&second), same)), Ok(Swap::Lost));
    assert_eq!(store.list(), Ok(vec![]));
}

fn a_record_comes_back_as_it_was_written(place: &Place) {
    let holders = [Holder::Process(Owner::current().unwrap()), Holder::attempt("h", "l", "w-1")];
    for (item, holder) in ["a", "b"].into_iter().zip(holders) {
        let mut written = record(item);
        written.holder = holder;
        written.state = State::Retry { not_before: jiff::Timestamp::now() };
        written.detail = serde_json::json!({"why": "line\n\n\0".repeat(20_000)});
        // A remote's record then has to be fetched.
        put(&place.arbiter().map_or_else(|| place.open(), Repo::store), None, written.clone());
        assert_eq!(place.open().read(&id(item)).unwrap().unwrap().record(), Some(&written));
    }
}

fn any_id_has_an_entry_of_its_own(place: &Place) {
    let (spaces, slashes, dots) = (" ".repeat(200), "/".repeat(200), ".".repeat(200));
    let mut ids = vec![
        "a",
        "a/b",
        "A",
        "a%2Fb",
        "Cargo.lock",
        "v1..2",
        "two words",
        "日本語",
        "-x",
        "@",
        "a@{1}",
        "x\ny",
        "\0",
        "\"q\"",
        "*",
        &spaces,
        &spaces[..80],
        &spaces[..81],
        &slashes,
        &dots,
    ];
    ids.sort_unstable();
    let store = place.open();
    for item in &ids {
        let version = put(&store, None, record(item));
        assert_eq!(store.read(&id(item)).unwrap().unwrap().version, version);
    }
    let listed = store.list().unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|e| e.record().unwrap().item.as_str())), ids);
}

fn each_change_of_a_batch_wins_or_loses_alone(place: &Place) {
    let store = place.open();
    put(&store, None, record("7"));
    let changes = Vec::from_iter((0..260).map(|n| Change::put(None, record(&n.to_string()))));
    let (swaps, listed) = (store.swap_each(&changes), store.list().unwrap());
    assert_eq!(listed.len(), 260);
    for entry in listed {
        let n: usize = entry.item.as_str().parse().unwrap();
        assert_eq!(swaps[n], Ok(if n == 7 { Swap::Lost } else { Swap::Won(Some(entry.version)) }));
    }
}

fn racing_batches_have_one_winner_for_each_item(place: &Place) {
    let (items, start) = (Vec::from_iter((0..12).map(|n| id(&n.to_string()))), Barrier::new(6));
    let contend = || {
        let (leases, terms) = (Leases::new(place.open()), Terms::new("test", Holder::Detached));
        start.wait();
        let claims = leases.claim_batch(&items, &terms, 2).unwrap().into_iter();
        Vec::from_iter(claims.filter_map(|claim| match claim.unwrap() {
            Claim::Won(lease) => Some((lease.item().clone(), lease.keep())),
            Claim::Lost(_) => None,
        }))
    };
    let mut won: Vec<_> = scope(|threads| {
        let contenders = Vec::from_iter((0..6).map(|_| threads.spawn(contend)));
        contenders.into_iter().flat_map(|it| it.join().unwrap()).collect()
    });
    won.sort_by(|a, b| a.0.cmp(&b.0));
    let listed = place.open().list().unwrap();
    let held = listed.iter().map(|it| (it.item.clone(), it.record().unwrap().token.clone()));
    assert_eq!((won.len(), won), (12, held.collect()));
}

fn a_release_frees_only_the_releasers_own_claim(place: &Place) {
    let leases = Leases::new(place.open());
    let displaced = win(&leases, "a");
    assert_eq!(displaced.renew(), Ok(Outcome::Done));
    leases.force_release(&id("a")).unwrap();
    let successor = win(&leases, "a");
    assert_eq!((displaced.renew(), displaced.release()), (Ok(Outcome::Lost), Ok(Outcome::Lost)));
    assert_eq!(successor.release(), Ok(Outcome::Done));
}

fn the_fence_moves_the_lease_and_the_refs_together_or_not_at_all(place: &Place) {
    let (store, repo) = (place.open(), &place.repo);
    let (base, next) = (repo.git(&["rev-parse", "main"]), repo.commit("Next"));
    let displaced = put(&store, None, record("a"));
    let held = put(&store, Some(&displaced), record("a"));
    let land = |lease, from: &str| {
        let refs = [
            RefUpdate::new("refs/heads/tenure/a", None, &next),
            RefUpdate::new("refs/heads/main", Some(from), &next),
        ];
        store.swap_with(Change::put(Some(lease), record("a")), &refs)
    };
    assert_eq!(land(&held, "").unwrap_err().kind(), ErrorKind::Invalid);
    let Some(arbiter) = place.arbiter() else {
        return assert_eq!(land(&held, &base).unwrap_err().kind(), ErrorKind::Invalid);
    };
    assert_eq!(land(&displaced, &base), Ok(Swap::Lost));
    assert_eq!(land(&held, &repo.commit("Elsewhere")), Ok(Swap::Lost));
    assert_eq!(arbiter.git(&["branch", "--format=%(objectname)"]), base);
    assert!(matches!(land(&held, &base), Ok(Swap::Won(Some(_)))));
    assert_eq!(arbiter.git(&["branch", "--format=%(objectname)"]), format!("{next}\n{next}"));

    // With several leases, one that has changed is enough to move nothing.
    let (last, old) = (repo.commit("Last"), put(&store, None, record("c")));
    let (own, other) = (put(&store, None, record("b")), put(&store, Some(&old), record("c")));
    let land = |other| {
        let refs = [RefUpdate::new("refs/heads/main", Some(&next), &last)];
        let others = [Change::put(Some(other), record("c"))];
        store.swap_together(Change::put(Some(&own), record("b")), &others, &refs)
    };
    assert_eq!((land(&old), arbiter.git(&["rev-parse", "main"])), (Ok(Swap::Lost), next.clone()));
    assert!(matches!(land(&other), Ok(Swap::Won(Some(_)))));
    assert_eq!(arbiter.git(&["rev-parse", "main"]), last);
    assert_ne!(store.read(&record("c").item).unwrap().unwrap().version, other);
}
