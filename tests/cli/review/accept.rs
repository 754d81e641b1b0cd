//! `tenure accept`.

use super::ADDS;
use crate::harness::Scratch;
use crate::queue::stack::chain;

#[test]
fn what_lands_was_checked_on_todays_target_and_what_cannot_land_stays_in_review() {
    let s = Scratch::lettered("A B C", ADDS, "check = '! [ -e B.txt -a -e new ]'");
    s.run().ok();
    s.write("new", "");
    s.write("C.txt", "mine\n");
    s.commit();
    let mergeable = Vec::from_iter(s.review().iter().map(|it| it["mergeable"].as_bool().unwrap()));
    assert_eq!(mergeable, [true, true, false]);
    s.tenure(&["accept", "--all"])
        .exits(1)
        .prints("A landed")
        .prints("check failed")
        .prints("conflict");
    assert_eq!((s.landed_items(), s.waiting()), ("A".into(), "B:result C:result".into()));
    s.tenure(&["events", "--decisions"]).ok().prints("B did not land");
    s.tenure(&["show", "B"]).ok().prints("it did not land (check failed");
    s.run().ok();
    assert_eq!((s.launches(), s.refs("refs/heads/tenure").len()), ("A B C".into(), 2));
}

#[test]
fn a_stacked_result_brings_its_parents_and_needs_no_agent_or_checked_out_target() {
    let s = chain("A B C", "");
    s.run().ok();
    s.sh("git switch -qc other && rm ../agent.sh").ok();
    s.tenure(&["accept", "B"]).ok();
    assert_eq!((s.landed_items(), s.files_on("other")), ("AB".into(), String::new()));
    s.tenure(&["accept", "C"]).ok();
    assert_eq!(s.landed_items(), "ABC");
}

#[test]
fn only_the_commit_that_was_shown_is_accepted() {
    let s = Scratch::lettered("A", ADDS, "");
    s.run().ok();
    s.tenure(&["review"]).ok().prints("I added a line").prints("1 file +1 -0 · merges");
    s.commit_on("tenure/A", "echo unseen > X.txt");
    s.tenure(&["accept", "A"]).exits(1).says("has changed since you saw it");
    s.tenure(&["show", "A"]).ok().prints("+unseen");
    s.tenure(&["accept", "A"]).ok();
    assert_eq!(s.files_on("main"), "AX");
    s.tenure(&["accept", "A"]).exits(1).says("it is done");
    s.tenure(&["show", "A"]).ok().prints("I added a line");
}

#[test]
fn nothing_lands_later_unasked_if_no_worker_could_start() {
    let s = Scratch::lettered("A", ADDS, "");
    s.run().ok();
    s.tenure(&["pause"]).ok();
    s.tenure(&["accept", "A"]).exits(1).prints("paused");
    s.tenure(&["resume"]).ok();
    s.run().ok();
    assert_eq!(s.states(), "A:review");
}

#[test]
fn a_result_that_became_a_pack_is_accepted_as_that() {
    let s = Scratch::lettered("A", "echo '# more' >> tenure.toml", "");
    s.run().ok();
    let [pack] = &s.review()[..] else { panic!("{}", s.waiting()) };
    let id = crate::fleet::text(&pack["id"]);
    s.tenure(&["show", id]).ok().prints("+# more");
    s.tenure(&["accept", id]).ok().prints("is applied");
    assert_eq!(s.states(), "A:done");
}
