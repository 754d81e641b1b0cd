//! `tenure retry`.

use crate::fleet::{WAITS, WRITES};
use crate::harness::Scratch;

#[test]
fn a_parked_item_gets_all_its_attempts_again() {
    let s = Scratch::project("A-1 A-2", r#"echo "$TENURE_ITEM" >> "$S/launches""#, "attempts = 1");
    s.run().exits(1);
    s.tenure(&["retry", "A-1", "A-9"]).exits(2).says("no item A-9");
    assert_eq!(s.states(), "A-1:parked A-2:parked");
    s.tenure(&["retry", "A-1"]).ok().prints("A-1 has 1 new attempt.");
    s.agent(WRITES);
    s.run().ok();
    assert_eq!(s.states(), "A-1:review A-2:parked");
    s.tenure(&["retry", "--all"]).ok().prints("A-2 has");
    assert_eq!((&*s.states(), &*s.launches()), ("A-1:review A-2:ready", "A-1 A-1 A-2"));
}

#[test]
fn a_finished_item_is_worked_again_only_when_that_is_spelled_out() {
    for (land, branch) in [("branch", "tenure/A-1"), ("merge", "main")] {
        let script = r#"echo A-1 >> "$S/launches"; cp "$S/launches" made"#;
        let s = Scratch::project("A-1", script, &format!("land = '{land}'"));
        s.run().ok();
        s.tenure(&["retry", "A-1"]).exits(2).says("tenure retry --again A-1");
        s.tenure(&["retry", "--again", "A-1"]).ok();
        s.run().ok();
        assert_eq!(s.launches(), "A-1 A-1");
        assert!(s.git(&["log", "-1", "--format=%B", branch]).ends_with("Tenure-Item: A-1 2"));
    }
}

#[test]
fn a_running_item_is_refused() {
    let s = Scratch::project("A-1", WAITS, "");
    let _run = s.spawn(&["run"]);
    s.started(1);
    s.tenure(&["retry", "--again", "A-1"]).exits(75).says("tenure stop A-1");
}

#[test]
fn a_hint_can_be_typed_whatever_the_id() {
    let s = Scratch::project("", "touch new", "");
    s.write("backlog.yml", "- {id: \"-it's $(odd)\", title: t}\n");
    s.run().ok();
    let refusal = s.tenure(&["retry", "--", "-it's $(odd)"]).exits(2).stderr;
    s.sh(refusal.split('`').nth(1).unwrap()).ok().prints("3 new attempts");
}
