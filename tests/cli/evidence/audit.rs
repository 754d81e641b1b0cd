//! `tenure audit`, by hand and from a timer.

use super::reviewer::{finding, project};
use crate::fleet::text;
use crate::harness::until;

#[test]
fn a_finding_is_suggested_once_and_its_probe_joins_the_items_check() {
    let refuted = r#"'{"severity": "high", "title": "Untrue", "probe": "true"}'"#;
    let found = format!("{},{refuted}", finding("high", "grep 2 A.txt"));
    let s = project(&format!("if [ $n -le 2 ]; then say {found}; else say; fi"), "land = 'merge'");
    s.commit_on("main", "echo '- {id: Z, title: Old, status: done}' > backlog.yml");
    s.tenure(&["audit", "--prompt", "The sizes"]).ok().prints("Too small");
    assert!(s.read("asked").contains("The sizes"));
    s.tenure(&["audit"]).ok();
    let [suggestion] = &s.review()[..] else { panic!("{}", s.waiting()) };
    let finding = &suggestion["findings"][0];
    assert_eq!((&finding["severity"], &finding["confirmed"]), (&"high".into(), &true.into()));
    s.tenure(&["accept", text(&suggestion["id"])]).ok();
    s.commit();
    s.run().ok();
    assert_eq!(s.read("repo/A.txt"), "2\n");
    s.assert_tidy();
}

#[test]
fn an_audit_with_no_verdict_fails() {
    project("true", "").tenure(&["audit"]).exits(1).says("gave no verdict");
}

#[test]
fn a_timer_can_audit() {
    let s = project(&format!("say {}", finding("low", "false")), "");
    s.commit_on("main", "echo '- {id: Z, title: Old, status: done}' > backlog.yml");
    s.host_config("[[timer]]\nname = 'nightly'\nevery = '1h'\nrepo = '~/repo'\naudit = true");
    s.tenure(&["up"]).ok();
    until("the audit has made its suggestion", || s.waiting().ends_with(":suggestion"));
    s.tenure(&["down"]).ok();
}
