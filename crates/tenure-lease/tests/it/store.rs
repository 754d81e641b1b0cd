//! Failures that only a repository's own refs can have.

use std::fs;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::scope;

use tenure_lease::{Change, Content, Swap};

use crate::repo::{Repo, id, put, record};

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
fn a_name_that_git_could_guess_at_is_not_a_lease() {
    let repo = Repo::new();
    let described = format!("v1-2-g{}", &repo.git(&["rev-parse", "main"])[..8]);
    repo.git(&["branch", "refs/lease/x"]);
    assert_eq!(repo.store().read(&id(&described)), Ok(None));
    assert_eq!(repo.store().read(&id("x")), Ok(None));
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
