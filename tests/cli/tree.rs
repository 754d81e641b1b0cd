//! An attempt's tree: setup, copies, hooks, submodules, and what is left of it afterwards.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Scratch, Signal, alive, signal, until};

#[test]
fn what_setup_makes_and_what_is_copied_in_is_there_and_is_never_committed() {
    let work = "copy = ['.env', 'certs']\nsetup = 'mkdir deps; cp .env deps/lib; echo touched >> README'\ncheck = 'cat deps/lib certs/key'";
    let script = "cat .env deps/lib certs/key > $S/saw-$TENURE_ITEM
        [ $TENURE_ITEM = A-2 ] || { echo x > f; git add -A; git commit -qm Work; }";
    let s = Scratch::project("A-1 A-2", script, &format!("{work}\nattempts = 1"));
    s.write(".env", "secret\n");
    s.write("certs/key", "key\n");
    s.run().exits(1).prints("A-2  no change");
    assert_eq!(s.read("saw-A-1"), "secret\nsecret\nkey\n");
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "f");
    assert_eq!(s.git(&["log", "--all", "--format=%h", "--", ".env", "certs"]), "");
    s.sh("rm .env; tenure run").exits(2).says("`copy`").says(".env");
}

#[test]
fn a_setup_or_check_that_fails_on_the_target_costs_no_attempt() {
    for work in ["setup = 'echo no node_modules; false'", "check = 'echo no node_modules; false'"] {
        let s = Scratch::project("A-1", WRITES, work);
        s.run().exits(1).says("no node_modules").says("check_base = false");
        assert_eq!((s.launches(), s.refs("refs/lease").len()), (String::new(), 0));
        s.assert_tidy();
    }
}

#[test]
fn a_check_has_a_deadline_and_is_drained_like_an_agent() {
    let check = "check = '(setsid sleep 999 & echo $! > $S/left); sleep 999'";
    let s = Scratch::project(
        "A-1",
        WRITES,
        &format!("{check}\ncheck_base = false\nattempts = 1\ntimeout = '2s'"),
    );
    s.run().exits(1).prints("check failed").prints("still running after 2s");
    assert!(!alive(s.read("left").trim().parse().unwrap()));
}

#[test]
fn the_repositorys_commit_hooks_run_on_what_tenure_commits_for_an_agent() {
    let s = Scratch::project("A-1 A-2", WRITES, "attempts = 1");
    s.write(".git/hooks/pre-commit", "#!/bin/sh\n[ -e A-1.txt ] || { echo lint failed; exit 1; }\necho formatted > A-1.txt; git add A-1.txt");
    s.write(".git/hooks/commit-msg", "#!/bin/sh\nprintf '\\nChange-Id: 7\\n' >> $1");
    s.sh("chmod +x .git/hooks/*").ok();
    s.run().exits(1).prints("A-2  commit failed").prints("work: refs/tenure/attempts/A-2");
    assert_eq!(s.git(&["show", "tenure/A-1:A-1.txt"]), "formatted");
    assert_eq!(
        s.git(&["log", "-1", "--format=%(trailers)", "tenure/A-1"]),
        "Change-Id: 7\nTenure-Title: f54bd84f342399a8\nTenure-Item: A-1 1"
    );
}

#[test]
fn submodules_are_checked_out_and_work_inside_one_is_not_lost() {
    let script =
        "if [ $TENURE_ITEM = A-1 ]; then cp lib/README copy; else echo x >> lib/README; fi";
    let s = Scratch::project("A-1 A-2", script, "attempts = 1\ncheck = 'cat lib/README'");
    s.sh("git config --global protocol.file.allow always; git clone -q . ../lib; git submodule -q add $S/lib lib").ok();
    s.commit();
    s.run().exits(1).prints("lib is a repository of its own");
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "copy");
    s.tenure(&["clean"]).ok().prints("kept");
    assert_eq!(s.sh("cat ../home/trees/*/lib/README").stdout, "scratch\nx\n");
    assert_eq!(s.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_users_sparse_checkout_hides_nothing_from_an_attempt() {
    let s = Scratch::project("A-1", "cp far/file far/copy", "");
    s.write("far/file", "x");
    s.commit();
    s.git(&["sparse-checkout", "set", "near"]);
    s.run().ok();
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "far/copy");
}

#[test]
fn commits_that_an_agent_moved_away_from_are_saved_too() {
    for ending in ["exit 1", "echo x > other", "true", "git switch -q --orphan new; touch page"] {
        let script = format!(
            "echo x > precious; git add -A; git commit -qm Precious; git checkout -q HEAD~; {ending}"
        );
        let s = Scratch::project("A-1", &script, "attempts = 1");
        s.run();
        assert_eq!(
            s.git(&["log", "--all", "--format=%s", "--grep=^Precious"]),
            "Precious",
            "{ending}"
        );
        s.assert_tidy();
    }
}

#[test]
fn clean_loses_nothing_keeps_the_live_tree_and_has_a_dry_run() {
    let s = Scratch::project("A-1", &format!("{WAITS}\n{WRITES}"), "");
    let run = s.spawn(&["run"]);
    s.started(1);
    s.sh("t=../home/trees; for n in w-7-a w-8-b w-9-c; do git worktree add -q --detach $t/$n; done
        head -c 2000000 /dev/zero > $t/w-7-a/untracked
        git -C $t/w-8-b -c user.name=T -c user.email=t@t commit -q --allow-empty -m Unmerged")
        .ok();
    let dry =
        s.tenure(&["clean", "--dry-run"]).ok().prints("worker w-1 is at work on A-1").prints("2MB");
    dry.prints("not committed").prints("no ref reaches").prints("reachable from a ref");
    let worktrees = || s.git(&["worktree", "list"]).lines().count();
    assert_eq!((worktrees(), s.refs("refs/tenure/attempts").len()), (4, 0));

    s.tenure(&["clean"]).ok();
    assert_eq!(worktrees(), 1);
    assert_eq!(
        s.git(&["log", "--all", "--format=%s", "--", "untracked"]),
        "Unfinished work of w-7"
    );
    s.tenure(&["attempts", "w-8"]).ok().prints("Unmerged");
    s.release("all");
    run.wait().ok().prints("Ready for review");
}

#[test]
fn clean_removes_nothing_that_is_no_workers_tree() {
    let s = Scratch::project("A-1", "", "");
    s.write("../home/trees/mine.removed/notes", "kept");
    s.sh("git worktree add -q --detach ../side; ln -s $S/side ../home/trees/w-7-a").ok();
    s.tenure(&["clean"]).prints("no worker's tree");
    assert_eq!(s.read("home/trees/mine.removed/notes"), "kept");
    assert!(s.root.join("side/todo.md").exists());
}

#[test]
fn clean_saves_the_tree_of_a_worker_that_died_unnoticed() {
    let s = Scratch::project("A-1", &format!("echo half > notes\n{WAITS}"), "");
    let run = s.spawn(&["run"]);
    let (agent, worker) = (s.started(1), s.worker_pid());
    drop(run);
    signal(s.daemon_pid(), Signal::KILL);
    signal(worker, Signal::KILL);
    until("the worker is dead", || !alive(worker));
    s.tenure(&["clean"]).ok().prints("its worker had died");
    assert!(!alive(agent));
    s.assert_tidy();
    s.tenure(&["attempts", "A-1", "--checkout", "../look"]).ok();
    assert_eq!(s.read("look/notes"), "half\n");
}

#[test]
fn saved_attempts_expire_only_by_the_retention_and_only_for_finished_items() {
    let s = Scratch::project(
        "A-1 A-2",
        &format!("{WRITES}; [ $TENURE_ITEM = A-1 ]"),
        "land = 'merge'\nattempts = 1",
    );
    s.run().exits(1);
    s.tenure(&["attempts"]).ok().prints("landed").prints("agent failed");
    s.tenure(&["clean"]).ok().prints("Nothing to clean");
    s.config("keep_attempts = '0s'");
    s.tenure(&["clean"]).ok().prints("older than keep_attempts");
    assert_eq!(s.tenure(&["attempts", "--json"]).json()[0]["item"], "A-2");
    assert_eq!(s.refs("refs/tenure/attempts").len(), 1);
}
