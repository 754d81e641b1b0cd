//! Failures that only a remote can have, and what must not happen to the user's clone.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use tenure_lease::{Change, ErrorKind, Leases, RefUpdate, Store, Swap};

use crate::repo::{Repo, id, put, record};
use crate::servers::{GitDaemon, Line};

struct Pair {
    clone: Repo,
    server: Repo,
    base: String,
}

impl Pair {
    fn new() -> Pair {
        let (clone, server) = Repo::with_origin("sha1");
        Pair { base: clone.git(&["rev-parse", "main"]), clone, server }
    }

    fn store(&self) -> Store {
        Store::open(&self.clone.path, "origin").unwrap()
    }

    fn hook(&self, name: &str, script: &str) {
        executable(&self.server.path.join("hooks").join(name), script);
    }

    /// Claims `a`, installs the hook, and moves `main` to a new commit under the fence.
    fn land(&self, hook: &str, script: &str) -> (Result<Swap, tenure_lease::Error>, bool) {
        let (store, next) = (self.store(), self.clone.commit("Next"));
        let held = put(&store, None, record("a"));
        self.hook(hook, script);
        let refs = [RefUpdate::new("refs/heads/main", Some(&self.base), &next)];
        let swap = store.swap_with(Change::put(Some(&held), record("a")), &refs);
        (swap, self.server.git(&["rev-parse", "main"]) == next)
    }
}

fn executable(path: &std::path::Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Written by a child, since another thread's fork could keep our descriptor to it open.
    let write = ["-c", "printf '#!/bin/sh\\n%s\\n' \"$0\" > \"$1\"", script];
    assert!(std::process::Command::new("sh").args(write).arg(path).status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_server_that_dies_after_it_committed_has_still_granted_the_write() {
    let pair = Pair::new();
    pair.hook("reference-transaction", "[ $1 != committed ] || { echo >> died; kill -9 $PPID; }");
    let store = pair.store();
    let version = put(&store, None, record("a"));
    assert_eq!(store.read(&id("a")).unwrap().unwrap().version, version);
    assert_eq!(store.swap(Change::delete(id("a"), &version)), Ok(Swap::Won(None)));
    assert!(fs::read(pair.server.path.join("died")).unwrap().len() >= 2);
}

#[test]
fn a_holder_that_is_displaced_in_the_middle_of_its_push_moves_nothing() {
    let displace = "env -u GIT_QUARANTINE_PATH git update-ref refs/lease/a main";
    assert_eq!(Pair::new().land("pre-receive", displace), (Ok(Swap::Lost), false));
}

#[test]
fn an_atomic_push_that_tore_is_finished_under_the_fence() {
    let pair = Pair::new();
    let tear = format!(
        "[ $1 = committed ] && mkdir torn || exit 0; echo {} > refs/heads/main; kill -9 $PPID",
        pair.base
    );
    let (swap, moved) = pair.land("reference-transaction", &tear);
    assert!(moved && pair.server.path.join("torn").exists());
    assert_eq!(swap, Ok(Swap::Won(Some(pair.store().read(&id("a")).unwrap().unwrap().version))));
}

#[test]
fn a_veto_is_an_error_that_names_its_cause() {
    let protect = "[ $1 != refs/heads/main ] || { echo main is protected; exit 1; }";
    let (swap, moved) = Pair::new().land("update", protect);
    let error = swap.unwrap_err().to_string();
    assert!(
        !moved && error.contains("refs/heads/main") && error.contains("is protected"),
        "{error}"
    );
}

#[test]
fn where_refs_cannot_be_deleted_a_release_still_frees_the_item() {
    let pair = Pair::new();
    pair.hook("update", "[ $3 != 0000000000000000000000000000000000000000 ]");
    let (leases, claim) = (Leases::new(pair.store()), record("a"));
    put(leases.store(), None, claim.clone());
    assert!(!leases.release(&id("a"), &claim.token).unwrap().is_lost());
    assert!(leases.list().unwrap().is_empty());
    pair.server.git(&["rev-parse", "refs/lease/a"]);
    crate::leases::win(&leases, "a").keep();
}

#[test]
fn no_hook_runs_and_no_ref_moves_in_the_clone_however_its_remote_is_set_up() {
    let pair = Pair::new();
    pair.clone.git(&["config", "--add", "remote.origin.fetch", "+refs/*:refs/mirror/*"]);
    pair.clone.git(&["config", "remote.origin.mirror", "true"]);
    pair.clone.git(&["config", "fetch.prune", "true"]);
    executable(&pair.clone.path.join(".git/hooks/pre-push"), "exit 1");
    let before = pair.clone.git(&["for-each-ref"]);
    put(&pair.server.store(), None, record("theirs"));
    assert!(pair.land("update", "true").1);
    assert_eq!(pair.store().list().unwrap().iter().flat_map(|it| it.record()).count(), 2);
    assert_eq!(pair.clone.git(&["for-each-ref"]), before);
    assert!(!pair.clone.path.join(".git/FETCH_HEAD").exists());
}

#[test]
fn a_batch_is_one_connection_and_so_is_a_listing_with_nothing_new() {
    let pair = Pair::new();
    let daemon = GitDaemon::serving(&pair.server.path);
    let store = Store::open(&pair.clone.path, &daemon.url).unwrap();
    let changes = Vec::from_iter((0..30).map(|n| Change::put(None, record(&n.to_string()))));
    assert!(store.swap_each(&changes).iter().all(|swap| matches!(swap, Ok(Swap::Won(_)))));
    assert_eq!(
        (daemon.connections(), store.list().unwrap().len(), daemon.connections()),
        (1, 30, 2)
    );
}

#[test]
fn a_remote_that_never_answers_is_an_error_by_the_deadline() {
    let pair = Pair::new();
    let daemon = GitDaemon::serving(&pair.server.path);
    daemon.set(Line::Dead);
    let store = Store::open(&pair.clone.path, &daemon.url).unwrap();
    store.set_deadline(Some(Instant::now() + Duration::from_millis(300)));
    let error = store.swap(Change::put(None, record("a"))).unwrap_err();
    assert!(error.to_string().contains("no answer"), "{error}");
}

#[test]
fn a_password_is_refused_in_an_address_and_never_repeated_from_a_remote() {
    let repo = Repo::new();
    for spec in [
        "https://me:secret@127.0.0.1:1/x",
        "https://secret@127.0.0.1:1/x",
        "https://me:secret/1@127.0.0.1:1/x",
        "ssh://me:secret@127.0.0.1:1/x",
        "ssh://me@x:secret@127.0.0.1:1/x",
        "ssh://me@x:secret/1@127.0.0.1:1/x",
        "etcd://me:secret@127.0.0.1:1/x",
    ] {
        let error = Store::open(&repo.path, spec).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && !format!("{error:?}").contains("secret"));
    }
    Store::open(&repo.path, "ssh://git@127.0.0.1:1/x@y").unwrap();
    repo.git(&["remote", "add", "origin", "git://me:secret@127.0.0.1:1/x"]);
    repo.git(&["config", "core.gitProxy", "false"]);
    let error = Store::open(&repo.path, "origin").unwrap().list().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Store && !format!("{error:?}").contains("secret"),
        "{error}"
    );
}

#[test]
fn an_at_sign_or_a_colon_elsewhere_in_an_address_is_no_password() {
    for spec in [
        "git@host:r",
        "ssh://git@host:22/r",
        "ssh://git@[::1]:22/@r",
        "https://host/@org/r",
        "file:///tmp/a:b@c.git",
    ] {
        assert!(!Store::holds_credentials(spec), "{spec}");
    }
}
