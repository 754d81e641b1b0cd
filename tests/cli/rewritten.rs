//! A person rewrites the target after an item has landed.

use crate::fleet::{WAITS, WRITES};
use crate::harness::Scratch;

const MERGE: &str = "land = 'merge'";

/// B depends on A. The tag `before` is a commit below the one that A starts from, which adds `oops`.
fn chain(script: &str, work: &str) -> Scratch {
    let s = Scratch::project("", script, work);
    s.sh("git rm -q todo.md; git config user.name T; git config user.email t@t").ok();
    s.write("backlog.yml", "- {id: A, title: a}\n- {id: B, title: b, depends_on: [A]}\n");
    s.commit();
    s.sh("git tag before; echo secret > oops").ok();
    s.commit();
    s
}

fn run_a(s: &Scratch) {
    s.tenure(&["run", "--only", "A"]).ok();
}

#[test]
fn an_item_whose_work_a_force_push_dropped_waits_for_a_person_and_so_do_its_dependants() {
    let s = chain(WRITES, &format!("{MERGE}\nremote = 'origin'\nkeep_attempts = '0s'"));
    s.host_config("notify = 'cat >> \"$S/told\"'");
    s.add_origin();
    run_a(&s);
    s.sh("git push -qf origin before:main").ok();
    s.tenure(&["clean"]).ok().prints("no longer has its work");
    s.sh("git reflog expire --expire=now --all; git gc -q --prune=now").ok();

    s.run().exits(1).prints("was rewritten and no longer has its work");
    assert_eq!((&*s.states(), &*s.launches()), ("A:parked B:waiting", "A"));
    assert!(s.lines("told", 1)[0].contains("was rewritten"));
    s.tenure(&["status"]).prints("was rewritten");
    s.tenure(&["clean"]).ok();
    s.tenure(&["retry", "--all"]).ok().prints("A stays parked");

    s.tenure(&["retry", "A"]).ok().prints("with no agent");
    s.run().ok();
    assert_eq!((&*s.landed("../origin.git"), &*s.launches()), ("A 1, B 1", "A B"));
    let files = s.git(&["-C", "../origin.git", "diff", "--name-only", "before", "main"]);
    assert_eq!(files, "A.txt\nB.txt");
}

#[test]
fn rewording_rebasing_squashing_or_reverting_is_no_loss_and_dropping_is() {
    let s = chain(WRITES, MERGE);
    run_a(&s);
    s.git(&["tag", "landed"]);
    let squash = "echo more >> A.txt; git add -A; git reset -q --soft before; git commit -qm All";
    for (rewrite, states) in [
        ("git commit -q --amend -m Reworded", "A:done B:ready"),
        ("git rebase -q --onto before HEAD~", "A:done B:ready"),
        (
            "git reset -q --hard before; git cherry-pick -n landed; git commit -qm Mine",
            "A:done B:ready",
        ),
        (squash, "A:done B:ready"),
        ("git revert --no-edit HEAD", "A:done B:ready"),
        ("git commit -q --amend -m Reworded; git revert --no-edit HEAD", "A:done B:ready"),
        ("git reset -q --hard HEAD~", "A:parked B:waiting"),
        ("git revert --no-edit HEAD~; git rebase -q --onto landed~ landed", "A:parked B:waiting"),
    ] {
        s.sh(&format!("set -e; git reset -q --hard landed; {rewrite}")).ok();
        assert_eq!(s.states(), states, "{rewrite}");
    }
    s.run().exits(1);
    s.git(&["reset", "-q", "--hard", "landed"]);
    assert_eq!(s.states(), "A:done B:ready", "the work is back");
    s.git(&["reset", "-q", "--hard", "before"]);
    s.tenure(&["retry", "--accept-loss", "B"]).exits(2).says("no lost work");
    s.tenure(&["retry", "--accept-loss", "A"]).ok();
    assert_eq!(s.states(), "A:done B:ready");
}

#[test]
fn a_dependant_that_is_already_at_work_does_not_land_without_what_it_needs() {
    let s = chain(&format!("{WRITES}\n{WAITS}"), MERGE);
    s.release("A");
    let run = s.spawn(&["run"]);
    s.started(2);
    s.git(&["reset", "-q", "--hard", "before"]);
    s.release("B");
    run.wait();
    assert_eq!((&*s.landed(".git"), &*s.states()), ("", "A:parked B:waiting"));
    s.tenure(&["retry", "A"]).ok();
    s.run().ok();
    assert_eq!((&*s.landed(".git"), &*s.launches()), ("A 1, B 1", "A B"));
}

#[test]
fn dropped_work_that_was_closed_goes_to_review_again_without_the_other_dropped_commits() {
    let s = chain(WRITES, "");
    run_a(&s);
    s.sh("git merge -q tenure/A; git tag merged; sed -i 's/title: a/&, status: done/' backlog.yml")
        .ok();
    s.commit();
    run_a(&s);
    s.sh("git rebase -q --onto before merged").ok();
    assert_eq!(s.states(), "A:parked B:waiting");
    s.tenure(&["retry", "A"]).ok();
    s.run().ok();
    assert_eq!((&*s.states(), &*s.launches()), ("A:review B:waiting", "A"));
    assert_eq!(s.git(&["diff", "--name-only", "main...tenure/A"]), "A.txt");
    s.git(&["merge", "-q", "tenure/A"]);
    assert_eq!(s.states(), "A:done B:ready");
}
