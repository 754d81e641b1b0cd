//! Landing: branches for review, merges, the user's tree and remotes.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Running, Scratch, Signal, signal, until};

const MERGE: &str = "land = 'merge'";

impl Scratch {
    /// A bare repository at `$S/origin.git` that has `main`.
    pub fn add_origin(&self) {
        self.sh("git clone -q --bare . ../origin.git && git remote add origin ../origin.git && git fetch -q").ok();
    }

    /// The trailers on a branch, oldest first.
    pub fn landed(&self, git_dir: &str) -> String {
        let format = "--format=%(trailers:key=Tenure-Item,valueonly,separator=)";
        let log = self.git(&["--git-dir", git_dir, "log", "--reverse", format, "main"]);
        log.lines().filter(|line| !line.is_empty()).collect::<Vec<_>>().join(", ")
    }

    fn chain(work: &str) -> Scratch {
        let s = Scratch::project("", &format!("{WRITES}; ls *.txt > $S/saw-$TENURE_ITEM"), work);
        s.sh("git rm -q todo.md").ok();
        s.write("backlog.yml", "- {id: A, title: a}\n- {id: B, title: b, depends_on: [A]}\n");
        s.commit();
        s
    }
}

#[test]
fn a_merge_a_rebase_or_a_squash_frees_the_review_place_and_the_dependents() {
    for merging in [
        "git merge -q --no-ff -m Merge tenure/A",
        "git cherry-pick tenure/A && git branch -qD tenure/A",
        "git merge -q --squash tenure/A && git commit -qm Squashed && echo later >> A.txt && git commit -qam Later && git branch -qD tenure/A",
        "git merge -q --squash tenure/A && echo more > extra && git add extra && git commit -qm 'Squashed with more'",
        "git merge -q --squash tenure/A && echo more > extra && git add extra && git commit -qm More && echo edited > A.txt && git commit -qam Edit",
        "git branch -m tenure/A renamed; tenure run; git merge -q -m Merge renamed",
        "git merge -q -m Merge tenure/A && git branch -qD tenure/A && git branch -m main trunk",
    ] {
        let s = Scratch::chain("max_review = 1");
        s.sh("git config user.name T; git config user.email t@t").ok();
        s.run().ok();
        s.sh("echo moved > other; git add other; git commit -qm Other").ok();
        assert_eq!(s.states(), "A:review B:waiting");
        s.sh(merging).ok();
        assert_eq!(s.states(), "A:done B:ready", "{merging}");
        s.run().ok();
        assert_eq!(s.read("saw-B"), "A.txt\nB.txt\n");
    }
}

#[test]
fn a_branch_deleted_unmerged_parks_its_item_until_it_is_retried() {
    let s = Scratch::project("A-1", WRITES, "");
    s.run().ok();
    s.git(&["branch", "-D", "tenure/A-1"]);
    s.run().exits(1).prints("deleted without being merged");
    assert_eq!((s.launches(), s.states()), ("A-1".into(), "A-1:parked".into()));
    s.tenure(&["retry", "A-1"]).ok();
    s.run().ok().prints("Ready for review");
}

#[test]
fn a_branch_that_is_in_the_way_stays_reachable() {
    let s = Scratch::project("A-1", WRITES, "");
    s.sh("git switch -qc tenure/A-1; echo mine > mine").ok();
    s.commit();
    s.sh("git switch -q main; git worktree add -q ../mine tenure/A-1").ok();
    s.run().exits(75).prints("is checked out in");
    s.git(&["worktree", "remove", "../mine"]);
    s.run().ok();
    assert_eq!(s.git(&["show", &format!("{}:mine", s.refs("refs/tenure/replaced")[0])]), "mine");
    assert_eq!(s.launches(), "A-1");
}

#[test]
fn merges_land_in_order_of_dependency_and_bring_the_users_tree_along() {
    let s = Scratch::chain(MERGE);
    s.write("README", "an edit of the user's\n");
    s.run().ok().prints("Done (2)");
    assert_eq!((s.landed(".git"), s.read("saw-B")), ("A 1, B 1".into(), "A.txt\nB.txt\n".into()));
    assert_eq!(
        (s.git(&["status", "--porcelain"]), s.read("repo/B.txt")),
        ("M README".into(), "done\n".into())
    );
    s.assert_tidy();
}

#[test]
fn of_two_changes_to_one_line_one_lands_and_the_other_is_told_of_the_conflict() {
    let script = format!("cat > $S/prompt-$TENURE_WORKER\n{WAITS}\necho $TENURE_ITEM >> README");
    let s = Scratch::project("A-1 A-2", &script, MERGE);
    let run = s.spawn(&["run"]);
    s.started(2);
    s.release("A-1");
    until("the first has landed", || s.landed(".git") == "A-1 1");
    s.release("A-2");
    run.wait().ok().says("A-2 conflict");
    assert_eq!(s.read("repo/README"), "scratch\nA-1\nA-2\n");
    let told = s.read("prompt-w-3");
    assert!(
        told.contains("conflict") && told.contains("README") && told.contains("+A-2"),
        "{told}"
    );
    assert_eq!(s.refs("refs/tenure/attempts/A-2").len(), 2);
}

#[test]
fn two_changes_that_pass_alone_and_fail_together_never_both_land() {
    let work = format!("{MERGE}\nattempts = 1\ncheck = '! ls A-1.txt A-2.txt'");
    let s = Scratch::project("A-1 A-2", &format!("{WAITS}\n{WRITES}"), &work);
    let run = s.spawn(&["run"]);
    s.started(2);
    s.release("all");
    run.wait().exits(1).prints("Done (1)").prints("check failed");
    assert_eq!(s.git(&["ls-tree", "--name-only", "main"]).matches(".txt").count(), 1);
}

#[test]
fn a_person_who_commits_or_pushes_during_a_landing_loses_nothing() {
    for (work, git_dir) in [("", ".git"), ("remote = 'origin'", "../origin.git")] {
        let check = "check = 'git rev-parse HEAD >> $S/checked'\ncheck_base = false";
        let s = Scratch::project("A-1", WRITES, &format!("{MERGE}\n{check}\n{work}"));
        s.add_origin();
        let (run, worker) = s.suspended_at("fencing", &["run"]);
        s.write("theirs", "");
        s.commit();
        s.git(&["push", "-q", "origin", "main"]);
        signal(worker, Signal::CONT);
        run.wait().ok();
        let log = s.git(&["--git-dir", git_dir, "log", "--format=%H", "-2", "main"]);
        assert!(log.starts_with(&s.lines("checked", 2)[1]), "what landed is what was checked last");
        assert_eq!(
            s.git(&["--git-dir", git_dir, "ls-tree", "--name-only", "main", "theirs", "A-1.txt"]),
            "A-1.txt\ntheirs"
        );
    }
}

#[test]
fn a_result_waits_for_the_users_tree_and_lands_later_without_the_agent() {
    let script = format!("{WRITES}; echo agent >> README");
    for (obstacle, cause, remedy) in [
        ("echo mine >> README", "in the way; commit or stash README", "git checkout README"),
        (
            "echo A-1.txt > .git/info/exclude; echo mine > A-1.txt",
            "A-1.txt is in the way",
            "rm A-1.txt",
        ),
        ("tenure dispatch -- sleep 999", "already occupied (live)", "tenure stop w-1"),
    ] {
        let s = Scratch::project("A-1", &format!("{script}; git add -f A-1.txt"), MERGE);
        s.sh(obstacle).ok();
        let before = s.sh("git rev-parse main; cat README A-1.txt").stdout;
        s.run().exits(75).prints(cause);
        s.tenure(&["items"]).ok().prints("result waits");
        assert_eq!(s.sh("git rev-parse main; cat README A-1.txt").stdout, before);
        s.sh(remedy).ok();
        s.run().ok().prints("Done (1)");
        assert_eq!(
            (s.launches(), s.git(&["status", "--porcelain"])),
            ("A-1".into(), String::new())
        );
    }
}

#[test]
fn no_crash_while_landing_lands_twice_or_leaves_the_tree_behind() {
    let local =
        ["checked", "fencing", "moved", "followed", "settling"].map(|point| (point, "", ".git"));
    let remote = ["proven", "swapped", "followed"]
        .map(|point| (point, "remote = 'origin'", "../origin.git"));
    for (point, work, git_dir) in local.into_iter().chain(remote) {
        let s = Scratch::project("A-1", WRITES, &format!("{MERGE}\nattempts = 1\n{work}"));
        s.add_origin();
        s.arm(point, Signal::KILL);
        s.run().ok().prints("Done (1)");
        s.hit(point);
        assert_eq!(
            (s.landed(git_dir), s.launches(), s.states()),
            ("A-1 1".into(), "A-1".into(), "A-1:done".into()),
            "{point}"
        );
        assert_eq!(s.git(&["status", "--porcelain"]), "", "{point}");
        s.assert_tidy();
    }
}

#[test]
fn an_item_lands_at_most_once_and_only_from_its_current_holder() {
    let remote = "remote = 'origin'";
    for (point, work, git_dir) in [
        ("fencing", "", ".git"),
        ("fencing", "remote = 'origin'\n[lease]\nstore = 'origin'", "../origin.git"),
        ("fencing", remote, "../origin.git"),
        ("proven", remote, "../origin.git"),
    ] {
        let script = "echo > $(basename $TENURE_HOME)-$TENURE_WORKER.txt";
        let s = Scratch::project("A-1", script, &format!("{MERGE}\ntarget = 'main'\n{work}"));
        s.add_origin();
        s.sh("git switch -qc aside; cp -r ../home ../other").ok();
        let (run, worker) = s.suspended_at(point, &["run"]);
        s.tenure(&["lease", "release", "--force", "A-1"]).ok();
        // Before its last proof, the target stays where the displaced worker expects it, so that
        // only the lease can stop it. After that proof, only the target can.
        let mut successors = "home-w-2.txt";
        if point == "proven" {
            s.sh("TENURE_HOME=$S/other tenure run").ok();
            successors = "other-w-1.txt";
        }
        signal(worker, Signal::CONT);
        run.wait().ok().says("lease lost");
        let files = s.git(&[
            "--git-dir",
            git_dir,
            "log",
            "--format=",
            "--name-only",
            "main",
            "--",
            "*.txt",
        ]);
        assert_eq!((&*s.landed(git_dir), &*files), ("A-1 1", successors), "{point} {work}");
    }
}

/// The leases are not in the target's repository, so a holder can be displaced after its last proof.
#[test]
fn what_a_displaced_holder_lands_while_its_successors_agent_works_is_not_landed_again() {
    for catching_up in ["", "git pull -q --rebase origin main"] {
        let script =
            format!("{WAITS}\necho > $$.txt; git add -A; git commit -qm Work\n{catching_up}");
        let s = Scratch::project("A-1", &script, &format!("{MERGE}\nremote = 'origin'"));
        s.add_origin();
        s.sh("git remote set-url origin $S/origin.git; cp -r ../home ../other; touch ../go-all")
            .ok();
        let (run, displaced) = s.suspended_at("proven", &["run"]);
        s.sh("rm ../go-all; tenure lease release --force A-1").ok();
        let successor =
            Running::start(s.tenure_command(&["run"]).env("TENURE_HOME", s.root.join("other")));
        s.started(2);
        signal(displaced, Signal::CONT);
        until("the displaced holder has landed", || s.landed("../origin.git") == "A-1 1");
        s.release("all");
        successor.wait().ok();
        run.wait().says("lease lost");
        assert_eq!(s.landed("../origin.git"), "A-1 1", "{catching_up}");
        assert_eq!(s.states(), "A-1:done");
    }
}

#[test]
fn an_item_is_done_only_once_it_is_seen_in_the_target() {
    let s = Scratch::project("A-1", WRITES, &format!("{MERGE}\ntarget = 'main'"));
    s.git(&["switch", "-qc", "aside"]);
    let (run, worker) = s.suspended_at("moved", &["run"]);
    s.git(&["branch", "-f", "main", "aside"]);
    signal(worker, Signal::CONT);
    run.wait().ok().prints("Done (1)");
    assert_eq!((s.landed(".git"), s.launches()), ("A-1 1".into(), "A-1".into()));
}

#[test]
fn a_lost_lease_costs_no_second_attempt_at_what_has_landed_or_is_published() {
    for (work, state) in [(MERGE, "A-1:done"), ("", "A-1:review")] {
        let s = Scratch::project("A-1", WRITES, work);
        s.run().ok();
        s.git(&["update-ref", "-d", "refs/lease/A-1"]);
        s.run().ok();
        assert_eq!((s.launches(), s.states()), ("A-1".into(), state.into()));
    }
}

#[test]
fn a_trailer_that_an_agent_wrote_proves_nothing() {
    let script = format!("{WRITES}; git add -A; git commit -qm Work -m 'Tenure-Item: A-2 1'");
    let s = Scratch::project("A-1 A-2", &script, &format!("{MERGE}\njobs = 1"));
    s.run().ok();
    assert_eq!((s.landed(".git"), s.launches()), ("A-1 1, A-2 1".into(), "A-1 A-2".into()));
}

#[test]
fn tenure_never_commits_on_a_branch_that_the_agent_switched_to() {
    let s = Scratch::project(
        "A-1",
        "git switch -q main; echo x > bad",
        "target = 'main'\nattempts = 1\ncheck = '! ls bad'",
    );
    s.git(&["switch", "-qc", "feature"]);
    s.run().exits(1).prints("check failed");
    assert_eq!(s.git(&["rev-parse", "main"]), s.git(&["rev-parse", "feature"]));
}

#[test]
fn a_rejected_push_or_a_remote_that_is_gone_keeps_the_result_and_names_the_cause() {
    let hook = "h=$S/origin.git/hooks/pre-receive; printf '#!/bin/sh\\necho protected branch; exit 1' > $h; chmod +x $h";
    for (land, branch) in [(MERGE, "main"), ("", "tenure/A-1")] {
        for (damage, cause, remedy) in [
            (hook, "protected branch", "rm $S/origin.git/hooks/pre-receive"),
            ("mv $S/origin.git $S/away", "origin.git", "mv $S/away $S/origin.git"),
        ] {
            let s = Scratch::project(
                "A-1",
                &format!("{WRITES}; {damage}"),
                &format!("{land}\nremote = 'origin'\nattempts = 1"),
            );
            s.host_config("tick = '50ms'");
            s.add_origin();
            s.run().exits(1).says(cause);
            s.sh(remedy).ok();
            s.run().ok();
            assert_eq!(
                s.git(&["--git-dir", "../origin.git", "show", &format!("{branch}:A-1.txt")]),
                "done"
            );
            assert_eq!((s.launches(), s.refs("refs/heads").len()), ("A-1".into(), 1));
        }
    }
}

#[test]
fn an_item_that_is_closed_or_removed_while_its_agent_works_is_kept_but_not_landed() {
    for (backlog, launches_after_return) in
        [("- [x] A-1: Closed\n", "A-1 A-1"), ("- [x] A-2: Other\n", "A-1")]
    {
        let s = Scratch::project("A-1", &format!("{WAITS}\n{WRITES}"), MERGE);
        let run = s.spawn(&["run"]);
        s.started(1);
        s.write("todo.md", backlog);
        s.release("all");
        run.wait().ok().prints("withdrawn").prints("work: refs/tenure/attempts/A-1/");
        assert_eq!(s.landed(".git"), "");
        s.checklist("A-1");
        s.run().ok().prints("Done (1)");
        assert_eq!(s.launches(), launches_after_return);
    }
}

#[test]
fn a_reopened_item_is_worked_again_but_an_older_checkout_reopens_nothing() {
    let s = Scratch::project(
        "A-1",
        "echo $TENURE_WORKER >> notes",
        &format!("{MERGE}\ntarget = 'main'\n[backlog]\nmark_done = true"),
    );
    s.git(&["branch", "older"]);
    s.run().ok();
    assert_eq!(s.read("repo/todo.md"), "- [x] A-1: Write about A-1\n");
    assert_eq!(s.git(&["show", "--format=", "--name-only", "main"]), "notes\ntodo.md");
    s.git(&["switch", "-q", "older"]);
    s.run().ok().prints("No agent was started");
    s.git(&["switch", "-q", "main"]);
    s.checklist("A-1");
    s.commit();
    s.run().ok();
    assert_eq!(
        (s.landed(".git"), s.read("repo/notes")),
        ("A-1 1, A-1 2".into(), "w-1\nw-2\n".into())
    );
}

#[test]
fn a_checkout_that_was_cut_short_is_completed_and_spares_what_a_person_wrote_since() {
    let s =
        Scratch::project("A-1", "echo whole > new; echo whole > theirs; git rm -q README", MERGE);
    let (run, worker) = s.suspended_at("moved", &["run"]);
    s.write("new", "wh");
    s.write("theirs", "mine");
    signal(worker, Signal::KILL);
    run.wait().ok().prints("Done (1)");
    assert_eq!(
        (s.git(&["status", "--porcelain"]), s.read("repo/theirs")),
        ("M theirs".into(), "mine".into())
    );
}

#[test]
fn no_landing_removes_an_ignored_file_of_the_users() {
    for (mine, change) in [("data/db", "echo x > data"), ("data", "mkdir data; echo x > data/new")]
    {
        let s = Scratch::project("A-1", &format!("{change}; git add -f data"), MERGE);
        s.write(".git/info/exclude", "data\n");
        s.write(mine, "precious");
        s.run().exits(75).prints("your untracked data is in the way");
        assert_eq!(s.read(&format!("repo/{mine}")), "precious");
    }
}

#[test]
fn an_id_that_is_done_under_another_title_is_pointed_out() {
    let s = Scratch::project("A-1", WRITES, MERGE);
    assert!(!s.run().ok().stderr.contains("warning"));
    s.write("todo.md", "- [ ] A-1: Something new\n");
    s.run().ok().says("under the title `A-1: Write about A-1`").says("tenure retry --again A-1");
}

#[test]
#[ignore = "needs git-lfs; .ci/run installs it"]
fn large_files_reach_the_remote_with_their_pointers() {
    let s =
        Scratch::project("A-1", "echo picture > logo.png", &format!("{MERGE}\nremote = 'origin'"));
    s.sh("git lfs install && git lfs track '*.png'").ok();
    s.commit();
    s.add_origin();
    s.sh("git remote set-url origin file://$S/origin.git; tenure run; git clone -q file://$S/origin.git ../fresh").ok();
    assert_eq!(s.read("fresh/logo.png"), "picture\n");
}

#[test]
fn a_remote_that_is_called_local_is_not_taken_for_the_local_store() {
    let s = Scratch::project("A-1", WRITES, "land = 'merge'\nremote = 'local'");
    s.add_origin();
    s.git(&["remote", "rename", "origin", "local"]);
    s.run().ok();
    assert_eq!([s.landed("../origin.git"), s.landed(".git")], ["A-1 1", ""]);
}
