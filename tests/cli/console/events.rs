//! `tenure events`.

use crate::fleet::{WRITES, text};
use crate::harness::Scratch;

fn kinds(s: &Scratch, filter: &[&str]) -> String {
    let events = s.tenure(&[&["events", "--json"], filter].concat()).ok().json();
    let events = events.as_array().unwrap().iter();
    events.map(|event| text(&event["kind"])).collect::<Vec<_>>().join(" ")
}

#[test]
fn events_are_filtered_by_kind_item_worker_repository_and_time() {
    let s = Scratch::project("A-1 A-2", WRITES, "jobs = 1");
    s.run().ok();
    s.tenure(&["pause"]).ok();
    s.git(&["init", "-q", "../other"]);
    assert_eq!(kinds(&s, &["--item", "A-2"]), "reserved started ended");
    assert_eq!(kinds(&s, &["--worker", "w-1", "--kind", "ended,started"]), "started ended");
    assert_eq!(kinds(&s, &["--repo", ".", "--since", "1h", "-n", "2"]), "ended paused");
    assert_eq!(kinds(&s, &["--repo", "../other"]), "paused");
    assert_eq!(kinds(&s, &["--until", "1h"]), "");
    assert_eq!(kinds(&s, &["--since", "2999-01-01"]), "");
    s.tenure(&["events", "--kind", "parkd"]).exits(2).says("parked");
    s.tenure(&["events", "--since", "soon"]).exits(2).says("such as 12h");
}

#[test]
fn a_forced_release_joins_the_decision_record_if_the_home_has_a_ledger() {
    let s = Scratch::new();
    let force = "tenure lease claim X && tenure lease release --force X";
    s.sh(force).ok();
    assert!(!s.home.join("ledger.sqlite").exists());
    s.sh(&format!("tenure pause && {force} && tenure resume")).ok();
    assert_eq!(kinds(&s, &["--decisions"]), "paused override resumed");
    s.tenure(&["events", "--item", "X"]).ok().prints("released X, which was");
}

#[test]
fn following_begins_before_the_home_exists_and_ends_when_the_reader_leaves() {
    let s = Scratch::new();
    let home = r#"export TENURE_HOME="$S/not/yet""#;
    let script = format!("{home}; tenure events -f | head -n 2");
    let mut follower = crate::harness::Running::start(s.command("sh").args(["-c", &script]));
    s.sh(&format!(r#"{home}; tenure pause --why "$(printf 'a\033[2Jb')"; tenure resume"#)).ok();
    assert!(follower.line().ends_with(r"a\u{1b}[2Jb"));
    assert!(follower.line().ends_with("resumed"));
    assert_eq!(follower.wait().ok().stderr, "");
}
