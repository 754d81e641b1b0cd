//! Bad input, damage and crashes. None may read as won, lost or free.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, geteuid, kill_process_group};

use super::{claim, ids, intercepting, lease, listed};
use crate::harness::{Ran, Scratch, Signal, TENURE, ran, until};

#[test]
fn wrong_usage_gets_exit_2_and_the_cause_and_claims_nothing() {
    let s = Scratch::new();
    lease(&s, "claim good ''").exits(2).says("the id is empty");
    lease(&s, &format!("claim good {}", "x".repeat(201))).exits(2).says("201 bytes");
    lease(&s, "claim --ttl soon X").exits(2).says("not a duration");
    lease(&s, "claim --owner 2147483647 X").exits(2).says("no live process");
    lease(&s, "claim --store origin X").exits(2).says("`origin` is no remote of");
    lease(&s, "claim --repo nowhere X").exits(2).says("nowhere");
    lease(&s, "claim --repo \"$S\" X").exits(2).says("not in a git repository");
    lease(&s, "release X").exits(2).says("--token");
    lease(&s, "release --token '' X").exits(2).says("one word");
    assert!(listed(&s).is_empty());
}

#[test]
fn an_unreadable_lease_is_an_error_to_every_command_and_spoils_no_batch() {
    let s = Scratch::new();
    let newer = s.git(&["commit-tree", "-m", "tenure-lease 2", "HEAD^{tree}"]);
    let cases =
        [("", ".git/refs/lease/X is empty"), (&"1".repeat(40), "is missing"), (&newer, "format 2")];
    for (n, (content, cause)) in cases.into_iter().enumerate() {
        s.write(".git/refs/lease/X", content);
        for words in [
            "claim X",
            "run X -- echo ran",
            "renew --token t X",
            "release --token t X",
            "reclaim --ttl 1h --grace 0s",
        ] {
            assert_eq!(lease(&s, words).exits(1).says(cause).stdout, "", "{words}");
        }
        lease(&s, "list").exits(1).prints("unreadable").says(cause);
        assert_eq!(ids(&lease(&s, &format!("claim X {n}")).exits(1)), [n.to_string()]);
        lease(&s, "release --force X").exits(if content.is_empty() { 1 } else { 0 });
    }
}

#[test]
fn a_lock_file_that_git_left_behind_is_named() {
    let s = Scratch::new();
    let release = format!("release --token {} held", claim(&s, "held"));
    s.sh("touch -t 202001010000 .git/refs/lease/X.lock .git/packed-refs.lock").ok();
    let batch = lease(&s, "claim X Y").exits(1).says(".git/refs/lease/X.lock").says("remove it");
    assert_eq!(ids(&batch), ["Y"]);
    lease(&s, &release).exits(1).says(".git/packed-refs.lock");
    assert_eq!(listed(&s).len(), 2);

    if s.sh("git init -q --ref-format=reftable ../table").code == 0 {
        s.sh("touch -t 202001010000 ../table/.git/reftable/tables.list.lock").ok();
        lease(&s, "claim --repo ../table X").exits(1).says("reftable/tables.list.lock");
    }
}

#[test]
fn a_lock_file_of_a_running_git_is_waited_for() {
    let s = Scratch::new();
    s.write(".git/refs/lease/X.lock", "");
    let fail_once = r#"git "$@"; code=$?; rm "$S/repo/.git/refs/lease/X.lock"; exit $code"#;
    ran(&mut intercepting(&s, "update-ref", fail_once, "tenure lease claim X")).ok();
}

/// Runs `tenure lease` after a `chmod`, as a user whom that binds.
fn after_chmod(s: &Scratch, chmod: &str, args: &[&str]) -> Ran {
    s.write(s.root.join(".gitconfig"), "[safe]\ndirectory = *\n");
    s.sh(&format!("cp '{TENURE}' ../tenure && chmod -R a+rX .. && chmod {chmod}")).ok();
    let mut command = s.command(s.root.join("tenure").to_str().unwrap());
    if geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    let outcome = ran(command.arg("lease").args(args));
    s.sh("chmod -R u+rwX .git").ok();
    outcome
}

#[test]
fn a_read_only_repository_is_an_error() {
    let s = Scratch::new();
    let token = claim(&s, "held");
    for args in [&["claim", "X"][..], &["release", "--token", &token, "held"]] {
        let outcome = after_chmod(&s, "-R a-w .git", args);
        assert_eq!(outcome.exits(1).says("must be able to write").stdout, "");
    }
}

#[test]
fn leases_that_this_user_may_not_see_are_not_free() {
    let s = Scratch::new();
    let token = claim(&s, "held");
    for args in [&["list"][..], &["renew", "--token", &token, "held"]] {
        after_chmod(&s, "0 .git/refs/lease", args).exits(1).says("Permission denied");
    }
}

#[test]
fn a_write_whose_git_dies_is_settled_by_reading() {
    let s = Scratch::new();
    let (after, before) = (r#"git "$@"; kill -KILL $$"#, "kill -KILL $$");
    for (id, death) in [("after", after), ("before", before)] {
        let won =
            ran(&mut intercepting(&s, "update-ref", death, &format!("tenure lease claim {id}")));
        lease(&s, &format!("renew --token {} {id}", super::token(&won.ok()))).ok();
    }
}

#[test]
fn a_transaction_that_is_cut_short_applies_nothing() {
    let s = Scratch::new();
    let cut = r#"head -c -7 | git "$@"; kill -KILL $PPID"#;
    ran(&mut intercepting(&s, "update-ref", cut, "tenure lease claim A B")).exits(137);
    assert_eq!(s.sh("find .git/refs/lease -type f").stdout, "");
}

#[test]
fn a_group_kill_at_any_moment_leaves_all_of_a_write_or_none_and_no_lock_file() {
    let s = Scratch::new();
    let start = |round: u32| {
        let ids = Vec::from_iter((0..20).map(|n| format!("{round}-{n}")));
        s.spawn(&Vec::from_iter(["lease", "claim"].into_iter().chain(ids.iter().map(|id| &**id))))
    };
    let began = Instant::now();
    start(0).wait().ok();
    let whole = began.elapsed().min(Duration::from_millis(200));
    for round in 1..=20 {
        let claimer = start(round);
        std::thread::sleep(whole * round / 20);
        let _ = kill_process_group(Pid::from_child(&claimer.child), Signal::KILL);
        drop(claimer);
        until("its git has ended", || s.processes().is_empty());
        assert_eq!(s.sh("find .git -name '*.lock'").stdout, "");
        assert_eq!(listed(&s).len() % 20, 0);
    }
}

#[test]
fn a_lease_whose_token_cannot_be_printed_is_given_back() {
    let s = Scratch::new();
    lease(&s, "claim X >/dev/full").exits(1).says("standard output");
    assert!(listed(&s).is_empty());
}
