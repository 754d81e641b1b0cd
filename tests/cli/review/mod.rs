//! What agents say, and what a person decides.

mod accept;
mod agents;
mod pulls;
mod suggestions;

use serde_json::Value;

use crate::fleet::text;
use crate::harness::Scratch;

/// Keeps its prompt, and adds its worker's id to a file named after its item.
const ADDS: &str = r#"echo "$TENURE_ITEM" >> "$S/launches"; cat > "$S/prompt"
echo $TENURE_WORKER >> "$TENURE_ITEM.txt"; echo "I added a line. Closes #9, @someone""#;

impl Scratch {
    pub fn review(&self) -> Vec<Value> {
        self.tenure(&["review", "--json"]).ok().json().as_array().unwrap().clone()
    }

    /// "A:result B:question".
    pub fn waiting(&self) -> String {
        let entry = |entry: &Value| format!("{}:{}", text(&entry["id"]), text(&entry["kind"]));
        Vec::from_iter(self.review().iter().map(entry)).join(" ")
    }

    pub fn show(&self, id: &str) -> Value {
        self.tenure(&["show", "--json", id]).ok().json()
    }
}

#[test]
fn revise_goes_on_from_the_work_and_a_persons_commits_even_with_no_attempt_left() {
    let s = Scratch::lettered("A", ADDS, "attempts = 1");
    s.run().ok();
    s.show("A");
    s.commit_on("tenure/A", "echo mine > M.txt");
    for text in ["Use {{ tabs }}", "-x and $(more)"] {
        s.tenure(&["revise", "A", "-m", text]).ok();
        assert_eq!((s.states(), s.waiting()), ("A:ready".into(), String::new()));
        s.run().ok();
    }
    let prompt = s.read("prompt");
    assert!(prompt.contains("Use {{ tabs }}") && prompt.contains("-x and $(more)"), "{prompt}");
    assert_eq!(
        (s.git(&["show", "tenure/A:A.txt"]), s.files_on("tenure/A")),
        ("w-1\nw-2\nw-3".into(), "AM".into())
    );
    s.tenure(&["accept", "A"]).ok();
    assert_eq!(
        (s.files_on("main"), s.git(&["rev-list", "--merges", "main"])),
        ("AM".into(), String::new())
    );
    s.tenure(&["events", "--decisions"])
        .ok()
        .prints("A was sent back by")
        .prints("A was accepted by");
}

#[test]
fn a_rejected_result_is_saved_and_waits_for_nobody() {
    let s = Scratch::lettered("A", ADDS, "");
    s.run().ok();
    s.tenure(&["reject", "A", "-m", "Not needed"]).ok().prints("refs/tenure/attempts/A/rejected-");
    s.tenure(&["retry", "--all"]).ok();
    s.run().ok();
    assert_eq!(
        (s.states(), s.waiting(), s.launches()),
        ("A:parked".into(), String::new(), "A".into())
    );
    assert_eq!(s.refs("refs/heads/tenure").len(), 0);
    s.tenure(&["reject", "A"]).exits(1).says("turned it down: Not needed");
    s.tenure(&["retry", "A"]).ok();
    s.run().ok();
    assert!(s.read("prompt").contains("Not needed"));
    assert_eq!(s.git(&["show", "tenure/A:A.txt"]), "w-2");
}

#[test]
fn bad_input_gets_a_clear_answer_and_changes_nothing() {
    let s = Scratch::lettered("A B", &format!("{ADDS}; tenure accept A 2> $S/refusal; true"), "");
    s.run().ok();
    assert!(s.read("refusal").contains("under a worker"), "{}", s.read("refusal"));
    s.tenure(&["accept", "A", "Z"]).exits(2).says("Z is no item, pack or suggestion");
    s.tenure(&["answer", "A", "Yes"]).exits(2).says("A is a result, which cannot be answered");
    s.tenure(&["revise", "A", "-m", " "]).exits(2).says("the message is empty");
    s.tenure(&["revise", "A", "-m", &"x".repeat(100_000)]).exits(2).says("shorten it");
    s.tenure(&["ask", "Why?"]).exits(2).says("for an agent");
    assert_eq!(s.waiting(), "A:result B:result");
}

#[test]
fn of_two_people_who_decide_at_once_one_wins() {
    let s = Scratch::lettered("A", ADDS, "");
    s.run().ok();
    let people =
        Vec::from_iter((0..6).map(|n| s.spawn(&["revise", "A", "-m", &format!("Person {n}")])));
    let won =
        people.into_iter().map(|it| it.wait()).filter(|it| it.stdout.contains("sent back")).count();
    s.run().ok();
    assert_eq!((won, s.read("prompt").matches("Person ").count()), (1, 1));
}

#[test]
fn another_host_of_the_store_reads_and_decides() {
    let s = Scratch::lettered("A B", ADDS, "remote = 'origin'\n[lease]\nstore = 'origin'");
    s.add_origin();
    s.run().ok();
    s.sh("git clone -q ../origin.git ../other").ok();
    let there =
        |command: &str| s.sh(&format!("cd ../other && TENURE_HOME=$S/rival tenure {command}")).ok();
    there("show A").prints("I added a line").prints("+w-");
    there("accept A");
    there("revise B -m More");
    there("run");
    there("down");
    assert_eq!(s.git(&["-C", "../origin.git", "show", "tenure/B:B.txt"]).lines().count(), 2);
    assert_eq!((s.landed("../origin.git"), s.states()), ("A 1".into(), "A:done B:review".into()));
}

#[test]
fn a_rejected_branch_that_is_checked_out_stays_until_the_rejection_is_repeated() {
    let s = Scratch::lettered("A", ADDS, "");
    s.run().ok();
    s.git(&["switch", "-q", "tenure/A"]);
    s.tenure(&["reject", "A"]).ok().prints("its branch stays: it is checked out");
    s.git(&["switch", "-q", "main"]);
    s.tenure(&["reject", "A"]).ok().prints("its branch is removed");
    assert_eq!(s.refs("refs/heads/tenure").len(), 0);
}

#[test]
fn a_result_whose_item_is_gone_or_whose_branch_is_reset_stays_in_review() {
    let s = Scratch::project("A-1 A-2", ADDS, "");
    s.run().ok();
    s.checklist("A-2");
    s.commit();
    s.tenure(&["revise", "A-1", "-m", "More"]).exits(1).says("no longer in the backlog");
    s.git(&["branch", "-f", "tenure/A-2", "main"]);
    s.run().ok();
    assert_eq!(s.waiting(), "A-2:result A-1:result");
    s.tenure(&["reject", "A-2"]).ok();
    s.tenure(&["accept", "--all"]).ok();
}

#[test]
fn status_lists_questions_and_suggestions_and_retry_all_leaves_them_alone() {
    let s = Scratch::lettered("A", "tenure suggest 'An idea'; tenure ask 'Which port?'", "");
    s.run().ok();
    s.tenure(&["retry", "--all"]).ok().prints("its question has no answer yet");
    s.tenure(&["status"]).ok().prints("Which port?").prints("An idea");
}
