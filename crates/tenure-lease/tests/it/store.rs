//! What every store must do, and what only git's refs can do wrong.

use std::fs;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::scope;

use tenure_lease::{Change, Content, ErrorKind, Holder, Owner, RefUpdate, State, Store, Swap};

use crate::repo::{Repo, id, put, record};

#[test]
fn a_swap_wins_only_against_the_version_that_is_there() {
    for repo in Repo::of_every_kind() {
        let (store, same) = (repo.store(), record("a"));
        assert_eq!(store.read(&id("a")), Ok(None));
        let first = put(&store, None, same.clone());
        assert_eq!(store.swap(Change::put(None, record("a"))), Ok(Swap::Lost));
        let second = put(&store, Some(&first), same.clone());
        assert_ne!(first, second, "an unchanged record is still a new version");
        assert_eq!(store.swap(Change::put(Some(&first), same)), Ok(Swap::Lost));
        assert_eq!(store.swap(Change::delete(id("a"), &first)), Ok(Swap::Lost));
        assert_eq!(repo.store().read(&id("a")).unwrap().unwrap().version, second);
        repo.git(&["fsck", "--strict"]);
        assert_eq!(store.swap(Change::delete(id("a"), &second)), Ok(Swap::Won(None)));
        assert_eq!(store.swap(Change::delete(id("a"), &second)), Ok(Swap::Lost));
        assert_eq!(store.list(), Ok(vec![]));
    }
}

#[test]
fn a_record_comes_back_as_it_was_written() {
    let repo = Repo::new();
    let holders = [Holder::Process(Owner::current().unwrap()), Holder::attempt("h", "l", "w-1")];
    for (item, holder) in ["a", "b"].into_iter().zip(holders) {
        let mut written = record(item);
        written.holder = holder;
        written.state = State::Retry { not_before: jiff::Timestamp::now() };
        written.detail = serde_json::json!({"why": "line\n\n\0".repeat(20_000)});
        put(&repo.store(), None, written.clone());
        assert_eq!(repo.store().read(&id(item)).unwrap().unwrap().record(), Some(&written));
    }
}

#[test]
fn a_repeated_listing_reads_no_record_again() {
    let repo = Repo::new();
    let store = repo.store();
    put(&store, None, record("a"));
    let (first, object) = (store.list().unwrap(), repo.git(&["rev-parse", "refs/lease/a"]));
    fs::remove_file(repo.path.join(".git/objects").join(&object[..2]).join(&object[2..])).unwrap();
    assert_eq!(store.list().unwrap(), first);
    assert_ne!(repo.store().list().unwrap(), first);
}

#[test]
fn any_id_has_a_ref_of_its_own() {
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
    for repo in Repo::of_every_kind() {
        let store = repo.store();
        for item in &ids {
            let version = put(&store, None, record(item));
            assert_eq!(store.read(&id(item)).unwrap().unwrap().version, version);
        }
        let listed = store.list().unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|e| e.record().unwrap().item.as_str())), ids);
    }
}

#[test]
fn a_name_that_git_could_guess_at_is_not_a_lease() {
    let repo = Repo::new();
    let described = format!("v1-2-g{}", &repo.git(&["rev-parse", "main"])[..8]);
    repo.git(&["branch", "refs/lease/x"]);
    assert_eq!(repo.store().read(&id(&described)), Ok(None));
    assert_eq!(repo.store().read(&id("x")), Ok(None));
}

#[test]
fn the_fence_moves_the_lease_and_the_refs_together_or_not_at_all() {
    for repo in Repo::of_every_kind() {
        let (store, base, next) =
            (repo.store(), repo.git(&["rev-parse", "main"]), repo.commit("Next"));
        let displaced = put(&store, None, record("a"));
        let held = put(&store, Some(&displaced), record("a"));
        let land = |lease, from: &str| {
            let refs = [
                RefUpdate::new("refs/heads/tenure/a", None, &next),
                RefUpdate::new("refs/heads/main", Some(from), &next),
            ];
            store.swap_with(Change::put(Some(lease), record("a")), &refs)
        };
        assert_eq!(land(&displaced, &base), Ok(Swap::Lost));
        assert_eq!(land(&held, &repo.commit("Elsewhere")), Ok(Swap::Lost));
        assert_eq!(land(&held, "").unwrap_err().kind(), ErrorKind::Invalid);
        assert_eq!(repo.git(&["branch", "--format=%(objectname)"]), base);
        assert!(matches!(land(&held, &base), Ok(Swap::Won(Some(_)))));
        assert_eq!(repo.git(&["branch", "--format=%(objectname)"]), format!("{next}\n{next}"));
    }
}

#[test]
fn sixteen_writers_have_one_winner_while_git_packs_and_collects() {
    for repo in Repo::of_every_kind() {
        let (store, start, done) = (repo.store(), Barrier::new(16), AtomicBool::new(false));
        let contend = || {
            let rounds = (0..6).map(|round| {
                start.wait();
                store.swap(Change::put(None, record(&round.to_string())))
            });
            Vec::from_iter(rounds)
        };
        let swaps: Vec<_> = scope(|threads| {
            threads.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    repo.try_git(&["pack-refs", "--all"]);
                    repo.try_git(&["gc", "-q"]);
                }
            });
            let writers = Vec::from_iter((0..16).map(|_| threads.spawn(contend)));
            let swaps = writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect();
            done.store(true, Ordering::Relaxed);
            swaps
        });
        let mut won: Vec<_> = swaps.into_iter().map(Result::unwrap).collect();
        won.retain(|swap| *swap != Swap::Lost);
        let listed = store.list().unwrap();
        assert_eq!((won.len(), listed.len()), (6, 6));
        assert!(listed.into_iter().all(|entry| won.contains(&Swap::Won(Some(entry.version)))));
    }
}

#[test]
fn leases_that_come_and_go_are_never_errors_to_each_other_or_to_a_reader() {
    for repo in Repo::of_every_kind() {
        let store = repo.store();
        let churn = |item: String| {
            for _ in 0..5 {
                let version = put(&store, None, record(&item));
                assert!(store.list().unwrap().iter().all(|entry| entry.record().is_some()));
                assert_eq!(store.swap(Change::delete(id(&item), &version)), Ok(Swap::Won(None)));
            }
        };
        scope(|threads| (0..16).for_each(|n| drop(threads.spawn(move || churn(n.to_string())))));
    }
}

#[test]
fn what_cannot_be_read_is_neither_free_nor_lost() {
    let repo = Repo::new();
    let commit = |message| repo.git(&["commit-tree", "-m", message, "main^{tree}"]);
    put(&repo.store(), None, record("a"));
    for (item, content, cause) in [
        ("empty", String::new(), "is broken"),
        ("garbage", "garbage\n".to_owned(), "is broken"),
        ("dangling", "1".repeat(40), "is missing"),
        ("newer", commit("tenure-lease 2\n\n{}"), "format 2"),
        ("damaged", commit("tenure-lease 1\n\n{"), "damaged"),
        ("copied", repo.git(&["rev-parse", "refs/lease/a"]), "the record of a"),
    ] {
        fs::write(repo.path.join(".git/refs/lease").join(item), content).unwrap();
        let entry = repo.store().read(&id(item)).unwrap().unwrap();
        assert!(
            matches!(&entry.content, Content::Unreadable(why) if why.contains(cause)),
            "{entry:?}"
        );
        assert!(repo.store().list().unwrap().contains(&entry));
    }
    let error = repo.store().swap(Change::put(None, record("empty"))).unwrap_err();
    assert!(error.to_string().contains(".git/refs/lease/empty"), "{error}");
}

#[test]
fn a_scripts_ref_is_foreign_even_where_we_would_spell_it_otherwise() {
    let repo = Repo::new();
    let store = repo.store();
    for item in ["DOC-020", "a/b"] {
        repo.git(&["update-ref", &format!("refs/lease/{item}"), "HEAD", ""]);
        let entry = store.read(&id(item)).unwrap().unwrap();
        assert_eq!(entry.content, Content::Foreign);
        assert!(store.list().unwrap().contains(&entry));
        put(&store, Some(&entry.version), record(item));
    }
    let names = repo.git(&["for-each-ref", "--format=%(refname)", "refs/lease"]);
    assert_eq!(names, "refs/lease/DOC-020\nrefs/lease/a%2Fb");
}

#[test]
fn no_other_store_falls_back_to_the_local_one() {
    let error = Store::open(&Repo::new().path, "https://me:secret@host/x").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(!error.to_string().contains("secret"));
}
