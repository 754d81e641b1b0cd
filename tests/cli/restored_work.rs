//! Saved work is put into a new tree, in which `setup` runs too.

use crate::harness::{Scratch, Signal};

const COUNTS: &str = "echo A-1 >> $S/launches; n=$(wc -l < $S/launches)";

/// Runs it with a hook that refuses every commit, so that the work is kept, and then removes the hook.
fn with_uncommitted_work(s: &Scratch) {
    s.sh("printf '#!/bin/sh\nexit 1' > ../hook; install -D ../hook .git/hooks/pre-commit").ok();
    s.run().exits(1);
    s.sh("rm .git/hooks/pre-commit").ok();
}

#[test]
fn the_agents_change_to_a_file_that_setup_rewrites_lands() {
    let setup = "land = 'merge'\nsetup = 'sort -o deps deps; echo $TENURE_WORKER > generated'";
    let s = Scratch::project("A-1", &format!("{COUNTS}; echo a >> deps; touch code"), setup);
    s.commit_on("main", "printf 'b\nc\n' > deps");
    with_uncommitted_work(&s);
    s.run().ok();
    assert_eq!((&*s.git(&["show", "main:deps"]), &*s.launches()), ("b\nc\na", "A-1"));
    assert_eq!(s.git(&["show", "--name-only", "--format=", "main"]), "code\ndeps");
}

#[test]
fn work_that_breaks_setup_goes_back_to_its_agent() {
    let agent = format!("{COUNTS}; touch code; [ $n != 1 ] || echo bad > manifest");
    let s = Scratch::project("A-1", &agent, "setup = 'grep -q ok manifest'");
    s.commit_on("main", "echo ok > manifest");
    with_uncommitted_work(&s);
    s.run().ok();
    assert_eq!((&*s.states(), &*s.launches()), ("A-1:review", "A-1 A-1"));
}

#[test]
fn an_answered_agent_gets_its_work_back_and_setups_files_stay_out_of_the_result() {
    let agent = format!("{COUNTS}; touch part-$n; [ $n != 1 ] || tenure ask 'Which?'");
    let s = Scratch::project("A-1", &agent, "setup = 'echo $TENURE_WORKER > generated'");
    s.run().ok();
    s.tenure(&["answer", "A-1", "This"]).ok();
    s.run().ok();
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "part-1\npart-2");
}

#[test]
fn a_revision_keeps_a_persons_commit_where_setup_changes_the_same_file_as_the_agent() {
    let agent = format!("{COUNTS}; touch part-$n; echo mine >> shared");
    let s = Scratch::project("A-1", &agent, "setup = 'echo setup >> shared'");
    s.commit_on("main", "touch shared");
    s.run().ok();
    s.commit_on("tenure/A-1", "touch by-hand");
    s.tenure(&["revise", "A-1", "-m", "More"]).ok();
    s.run().ok();
    let changed = s.git(&["diff", "--name-only", "main", "tenure/A-1"]);
    assert_eq!(changed, "by-hand\npart-1\npart-2\nshared");
}

#[test]
fn finished_work_that_clean_has_saved_needs_no_second_agent() {
    let s = Scratch::project("A-1", &format!("{COUNTS}; touch code; tenure pause"), "");
    // No ref can be made below this one, so the tree is kept.
    s.git(&["update-ref", "refs/tenure/attempts/A-1", "HEAD"]);
    s.arm("drained", Signal::KILL);
    s.run();
    s.git(&["update-ref", "-d", "refs/tenure/attempts/A-1"]);
    s.tenure(&["clean"]).ok().prints("saved as");
    s.tenure(&["resume"]).ok();
    s.run().ok();
    assert_eq!((&*s.states(), &*s.launches()), ("A-1:review", "A-1"));
}

#[test]
fn what_setup_or_a_tick_in_the_backlog_changed_causes_no_conflict_after_a_kill() {
    let agent = format!("{COUNTS}; touch code; sed -i 's/ ]/x]/' todo.md; tenure pause");
    let s = Scratch::project("A-1", &agent, "setup = 'echo setup > lock'");
    s.commit_on("main", "echo old > lock");
    s.arm("drained", Signal::KILL);
    s.run();
    s.commit_on("main", "echo new > lock; echo '- [x] A-2: More' >> todo.md");
    s.tenure(&["resume"]).ok();
    s.run().ok();
    assert_eq!(
        (&*s.git(&["diff", "--name-only", "main", "tenure/A-1"]), &*s.launches()),
        ("code", "A-1")
    );
}

#[test]
fn a_persons_commit_is_taken_into_an_interrupted_revision_once_even_if_setup_makes_the_same() {
    let agent = format!("{COUNTS}; touch code; rm -f debug");
    let s = Scratch::project("A-1", &agent, "setup = 'echo v2 > lock'");
    s.commit_on("main", "echo v1 > lock");
    s.run().ok();
    s.commit_on("tenure/A-1", "touch debug; echo v2 > lock");
    s.tenure(&["revise", "A-1", "-m", "Remove debug"]).ok();
    s.arm("drained", Signal::KILL);
    s.run().ok();
    let changed = s.git(&["diff", "--name-only", "main", "tenure/A-1"]);
    assert_eq!((&*changed, &*s.launches()), ("code\nlock", "A-1 A-1"));
}
