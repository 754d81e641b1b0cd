//! Promise 19: the second opinion.

use super::MERGE;
use crate::harness::{Scratch, Signal};

/// Keeps its prompt, and writes the number of its run.
const AUTHOR: &str = r#"cat > $S/prompt; echo A >> $S/launches; wc -l < $S/launches > A.txt"#;

/// `say FINDING` hands in a verdict with that finding, if any. `$n` counts the reviews.
const REVIEWER: &str = r#"cat > $S/asked; echo >> $S/reviews; n=$(wc -l < $S/reviews)
say() { echo '{"summary": "I have read it", "findings": ['"$1"']}' | tenure verdict; }"#;

pub fn project(reviewer: &str, work: &str) -> Scratch {
    let s = super::project(AUTHOR, "");
    s.write("../reviewer.sh", format!("{REVIEWER}\n{reviewer}\n"));
    let agent = format!("command = ['sh', {:?}]", s.root.join("reviewer.sh"));
    s.config(&format!(
        "check = 'sh check.sh'\n{work}\n[review]\nagent = 'second'\n[agents.second]\n{agent}"
    ));
    s.commit();
    s
}

pub fn finding(severity: &str, probe: &str) -> String {
    format!(r#"'{{"severity": "{severity}", "title": "Too small", "probe": "{probe}"}}'"#)
}

impl Scratch {
    /// The item's state, and how often its author and its reviewer ran.
    fn course(&self) -> (String, [usize; 2]) {
        (self.states(), ["launches", "reviews"].map(|file| self.read(file).lines().count()))
    }
}

#[test]
fn the_reviewer_gets_the_evidence_and_nothing_that_it_writes_is_kept() {
    let s = project("ls -A > $S/tree; touch junk; git add .; git commit -qm Junk; say", MERGE);
    s.commit_on("main", "mkdir .claude .codex; touch .claude/settings.json .codex/config.toml");
    s.run().ok();
    assert_eq!(s.course(), ("A:done".into(), [1, 1]));
    let asked = s.read("asked");
    assert!(["Write about A", "+1", "sh check.sh"].iter().all(|it| asked.contains(it)), "{asked}");
    assert!(s.read("tree").contains("A.txt") && !s.read("tree").contains(".c"));
    assert!(!s.repo.join("junk").exists());
    let runs = s.tenure(&["logs", "--json", "A"]).ok().json()["runs"].clone();
    assert_eq!([&runs[0]["purpose"], &runs[1]["purpose"]], ["author", "reviewer"]);
    s.assert_tidy();
}

#[test]
fn a_missing_review_is_not_an_approval() {
    for reviewer in [
        "echo Looks good to me",
        "exit 1",
        "kill -9 $$",
        r#"echo '{"summary": "Fine"}' | tenure verdict; [ $? = 2 ] || say"#,
        r#"say '{"severity": "none", "title": "Fine"}'; true"#,
    ] {
        let s = project(reviewer, MERGE);
        s.run().ok();
        assert_eq!((s.course(), s.flags("A")), (("A:review".into(), [1, 2]), "unreviewed".into()));
    }
    let s = project("[ $n = 1 ] || say", MERGE);
    s.run().ok();
    assert_eq!(s.course(), ("A:done".into(), [1, 2]));
}

#[test]
fn an_author_cannot_review_itself() {
    let s = project("true", MERGE);
    s.agent(
        r#"touch a; echo '{"summary": "", "findings": []}' | tenure verdict 2> $S/refusal; true"#,
    );
    s.run().ok();
    assert_eq!(s.flags("A"), "unreviewed");
    assert!(s.read("refusal").contains("reviewer"), "{}", s.read("refusal"));
}

#[test]
fn a_confirmed_finding_goes_back_and_its_probe_has_to_pass_whatever_is_said_next() {
    let once = format!("if [ $n = 1 ]; then say {}; else say; fi", finding("high", "grep 3 A.txt"));
    let s = project(&once, "land = 'merge'\nattempts = 3");
    s.run().ok();
    assert_eq!((s.course(), s.read("repo/A.txt")), (("A:done".into(), [3, 2]), "3\n".into()));
    assert!(s.read("prompt").contains("Too small") && s.read("prompt").contains("grep 3 A.txt"));

    let s = project(&once, "land = 'merge'\nattempts = 2");
    s.run().ok();
    assert_eq!((s.course(), s.flags("A")), (("A:review".into(), [2, 1]), "findings".into()));
    assert_eq!(s.show("A")["findings"][0]["confirmed"], true);
}

#[test]
fn a_refuted_or_minor_finding_sends_nothing_back() {
    for (severity, probe, confirmed) in
        [("blocking", "true", false), ("low", "false", true), ("low", "missing-program", false)]
    {
        let s = project(&format!("say {}", finding(severity, probe)), MERGE);
        s.run().ok();
        assert_eq!((s.course(), s.flags("A")), (("A:done".into(), [1, 1]), String::new()));
        assert_eq!(s.show("A")["findings"][0]["confirmed"], confirmed);
    }
}

#[test]
fn a_result_that_breaks_the_setup_which_a_probe_needs_has_failed() {
    let s = project(
        &format!("say {}", finding("high", "true")),
        "attempts = 1\nsetup = '! [ -e A.txt ]'",
    );
    s.sh("sed -i /^check/d tenure.toml").ok();
    s.commit();
    s.run().exits(1).prints("check failed: setup");
    assert_eq!(s.course(), ("A:parked".into(), [1, 1]));
}

#[test]
fn a_result_that_fails_its_check_is_not_reviewed() {
    let s = project("say", "land = 'merge'\nattempts = 1");
    s.agent("echo 41 > answer");
    s.run().exits(1);
    assert_eq!(s.read("reviews"), "");
}

#[test]
fn a_review_outlasts_its_worker() {
    let refuted = finding("high", "true");
    let in_message = format!(r#"echo '{{"summary": "", "findings": ['{refuted}']}}'"#);
    for (point, reviewer) in [
        ("examined", &in_message),
        ("probed", &format!("say {refuted}")),
        ("reviewed", &in_message),
    ] {
        let s = project(reviewer, MERGE);
        s.arm(point, Signal::KILL);
        s.run().ok();
        s.hit(point);
        assert_eq!(s.course(), ("A:done".into(), [1, 1]), "{point}");
    }
}

#[test]
fn a_result_waits_for_the_budget_that_its_review_needs() {
    let s = project("say", MERGE);
    s.host_config("budget.runs = 1");
    s.run().prints("has yet to be reviewed");
    assert_eq!((s.course().1, s.landed(".git")), ([1, 0], String::new()));
    s.host_config("");
    s.run().ok();
    assert_eq!(s.course(), ("A:done".into(), [1, 1]));
    assert!(
        !s.tenure(&["events"]).ok().stdout.contains("--force"),
        "a probe of the guard is recorded"
    );
}
