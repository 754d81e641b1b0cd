//! No agent is paid again for a fault that is not its own, and what stalls is reported.

use crate::fleet::{WAITS, WRITES, ids};
use crate::harness::{Scratch, Signal, signal, until};

/// Notes in `$S/checks` what it checks, and needs a database, which is down while `$S/down` exists.
const NEEDS_DATABASE: &str =
    r#"check = 'echo "${TENURE_ITEM:-base}" >> "$S/checks"; test ! -e "$S/down"'"#;

fn base_checks(s: &Scratch) -> usize {
    s.read("checks").matches("base").count()
}

#[test]
fn no_agent_is_paid_again_for_a_fault_that_is_not_its_own() {
    for land in ["branch", "merge"] {
        let work = format!("{NEEDS_DATABASE}\njobs = 2\nattempts = 1\nland = '{land}'");
        let s = Scratch::project(&ids(5), &format!("{WAITS}\n{WRITES}"), &work);
        s.host_config("notify = 'cat >> \"$S/told\"'");
        let run = s.spawn(&["run"]);
        s.started(2);
        s.write("../down", "");
        s.release("all");

        assert!(s.lines("told", 1)[0].contains("nothing starts, because main itself fails"));
        assert!(s.status()["problems"].to_string().contains("nothing starts"));
        assert!(s.status()["problems"].to_string().contains("the work goes on"));
        s.tenure(&["why", "T-05"]).prints("nothing starts");
        s.tenure(&["plan"]).ok().says("nothing starts");
        let so_far = base_checks(&s);
        until("the base is tried twice more", || base_checks(&s) >= so_far + 2);
        // A result that joins the merge queue frees its slot before its check has failed.
        let most = if land == "merge" { 4 } else { 2 };
        assert!(ids(most).starts_with(&s.launches()), "{}", s.launches());

        s.sh("rm ../down").ok();
        run.wait().ok();
        assert_eq!((s.launches(), s.lines("told", 1).len()), (ids(5), 1));
        assert_eq!(
            s.states().matches(if land == "merge" { ":done" } else { ":review" }).count(),
            5
        );
        assert_eq!(s.status()["problems"].to_string(), "[]");
    }
}

#[test]
fn a_result_that_waited_for_a_commit_to_fix_the_base_is_checked_on_top_of_it() {
    let check = r#"check = 'test ! -e "$S/down" || test -e fix'"#;
    let s = Scratch::project("A-1", &format!("touch \"$S/down\"; {WRITES}"), check);
    let mut run = s.spawn(&["run"]);
    run.await_saying("nothing starts");
    s.write("fix", "");
    s.commit();
    run.wait().ok();
    assert_eq!((&*s.launches(), &*s.states()), ("A-1", "A-1:review"));
    assert_eq!(s.git(&["rev-parse", "tenure/A-1^"]), s.git(&["rev-parse", "main"]));
}

#[test]
fn a_setup_that_fails_once_before_the_check_is_tried_again() {
    let work = r#"setup = '! rm "$S/hiccup"'
check = 'true'"#;
    let s = Scratch::project("A-1", &format!("touch \"$S/hiccup\"; {WRITES}"), work);
    s.run().ok();
    assert_eq!((&*s.launches(), &*s.states()), ("A-1", "A-1:review"));
}

#[test]
fn a_base_check_that_fails_once_gets_a_second_try_at_once() {
    let s = Scratch::project("A-1", WRITES, "check = '! rm \"$S/hiccup\"'\nbackoff = '1h'");
    s.write("../hiccup", "");
    s.run().ok();
    assert_eq!(s.states(), "A-1:review");
}

#[test]
fn a_result_that_passes_on_a_rerun_is_marked_flaky() {
    let work = "check = '! rm \"$S/hiccup\"'\ncheck_reruns = 1";
    let script = format!("[ $TENURE_ITEM = A-2 ] || touch \"$S/hiccup\"; {WRITES}");
    let s = Scratch::project("A-1 A-2", &script, work);
    s.tenure(&["run", "-j", "1"]).ok();
    assert_eq!((&*s.launches(), &*s.states()), ("A-1 A-2", "A-1:review A-2:review"));
    s.tenure(&["why", "A-1"]).prints("flaky");
    assert_eq!(s.tenure(&["items"]).ok().stdout.matches("(flaky)").count(), 1);
}

#[test]
fn a_base_that_passed_lately_is_checked_again_only_if_it_or_the_commands_changed() {
    let s = Scratch::project(&ids(4), WRITES, NEEDS_DATABASE);
    let run = |item| {
        s.tenure(&["run", "--only", item]).ok();
        base_checks(&s)
    };
    assert_eq!([run("T-01"), run("T-02")], [1, 1]);
    s.commit();
    assert_eq!(run("T-03"), 2);
    s.config(&format!("{NEEDS_DATABASE}\nsetup = 'true'"));
    assert_eq!(run("T-04"), 3);
}

#[test]
fn a_setup_that_keeps_failing_under_the_keeper_is_a_problem_until_it_passes() {
    let s = Scratch::project("A-1 A-2", WRITES, "setup = 'test -e \"$S/up\"'\ncheck_base = false");
    s.host_config("notify = 'cat >> \"$S/told\"'");
    s.tenure(&["up", "."]).ok();
    assert!(s.lines("told", 1)[0].contains("work has stalled"));
    assert!(s.status()["problems"].to_string().contains("test -e"));
    s.tenure(&["why", "A-1"]).prints("work has stalled");
    s.write("../up", "");
    until("both are in review", || s.states() == "A-1:review A-2:review");
    until("the problem is over", || s.status()["problems"] == serde_json::json!([]));
    assert_eq!(s.lines("told", 1).len(), 1);
}

#[test]
fn an_agent_that_changes_nothing_on_one_item_after_another_gets_a_cooldown() {
    let script = r#"echo "$TENURE_ITEM" >> "$S/launches""#;
    let s = Scratch::project(&ids(9), script, "attempts = 1\nbackoff = '1h'");
    let mut run = s.spawn(&["run", "-j", "1"]);
    run.await_saying("4 items in a row with no change");
    assert_eq!(s.launches(), ids(4));
    assert_eq!(s.states().matches(":ready").count(), 5);
}

#[test]
fn the_ledgers_count_binds_when_the_lease_is_deleted_during_each_attempt() {
    // It stops by itself, so that a Tenure with no limit fails this test at once.
    let script = format!(
        r#"{WRITES}; [ $(wc -l < "$S/launches") -gt 5 ] && exit
git -C "$S/repo" update-ref -d refs/lease/A-1; exit 1"#
    );
    let s = Scratch::project("A-1", &script, "attempts = 1");
    s.run().exits(1);
    assert_eq!((&*s.launches(), &*s.states()), ("A-1", "A-1:parked"));
}

#[test]
fn a_result_outlives_a_lease_that_was_deleted_under_its_agent() {
    let script = format!("{WRITES}; git -C \"$S/repo\" update-ref -d refs/lease/A-1");
    let s = Scratch::project("A-1", &script, "attempts = 1");
    s.run().ok();
    assert_eq!((&*s.launches(), &*s.states()), ("A-1", "A-1:review"));
}

#[test]
fn a_landing_uses_the_settings_as_they_are_when_it_begins() {
    let s = Scratch::project("A-1 A-2", &format!("{WAITS}\n{WRITES}"), "land = 'merge'\njobs = 2");
    let (run, main) = (s.spawn(&["run"]), s.git(&["rev-parse", "main"]));
    s.started(2);
    s.config("land = 'branch'\njobs = 2\nattempts = 1\ncheck = 'test ! -e A-2.txt'");
    s.release("all");
    run.wait().exits(1);
    assert_eq!((&*s.launches(), &*s.states()), ("A-1 A-2", "A-1:review A-2:parked"));
    assert_eq!(s.git(&["rev-parse", "main"]), main);
}

#[test]
fn an_agent_that_finished_is_not_run_again_when_its_worker_dies_before_the_commit() {
    let s = Scratch::project("A-1", WRITES, "setup = 'echo by setup > README'");
    s.arm("drained", Signal::KILL);
    s.run().ok();
    s.hit("drained");
    assert_eq!((&*s.launches(), &*s.states()), ("A-1", "A-1:review"));
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "A-1.txt");
}

#[test]
fn an_agent_whose_worker_is_killed_uses_no_attempt_and_the_next_goes_on_from_its_work() {
    let script = format!("[ -e half ] || {{ echo 1 > half\n{WAITS}\n}}; {WRITES}");
    let s = Scratch::project("A-1", &script, "attempts = 1");
    let run = s.spawn(&["run"]);
    s.started(1);
    signal(s.worker_pid(), Signal::KILL);
    run.wait().ok();
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "A-1.txt\nhalf");
}
