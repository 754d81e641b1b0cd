//! What the next agent on an item is told.

use serde_json::{Value, json};

use crate::harness::Scratch;

const FAILS: &str = r#"cat > "$S/prompt"; echo "work of $TENURE_WORKER" > f; echo "output of $TENURE_WORKER"; exit 3"#;

/// Changes the `detail` of A-1's lease, as another host would.
fn edit_history(s: &Scratch, edit: impl FnOnce(&mut Value)) {
    let body = s.git(&["log", "-1", "--format=%b", "refs/lease/A-1"]);
    let mut record: Value = serde_json::from_str(&body).unwrap();
    edit(&mut record["detail"]);
    let message = format!("tenure-lease 1\n\n{record}");
    let commit = s.git(&["commit-tree", "-m", &message, "refs/lease/A-1^{tree}"]);
    s.git(&["update-ref", "refs/lease/A-1", &commit]);
}

#[test]
fn every_kind_of_feedback_reaches_the_agent_and_only_failures_replace_each_other() {
    let s = Scratch::project("A-1", FAILS, "attempts = 1");
    s.run().exits(1);
    edit_history(&s, |history| {
        let messages = [
            json!({"finding": {"severity": "high", "title": "Off by one", "file": "f", "line": 7, "probe": "test -s g"}}),
            json!({"comment": {"by": "Owner", "text": "Use {{ tabs }}"}}),
            json!({"answer": {"question": "Which port?", "by": "Owner", "text": "8080"}}),
        ];
        let feedback = history["feedback"].as_array_mut().unwrap();
        feedback.extend(messages.map(|message| json!({ "message": message })));
    });
    for last in ["w-1", "w-2"] {
        s.tenure(&["retry", "A-1"]).ok();
        s.run().exits(1);
        let prompt = s.read("prompt");
        for told in ["in f:7: Off by one", "test -s g", "Use {{ tabs }}", "Which port?", "8080"] {
            assert!(prompt.contains(told), "{prompt}");
        }
        assert_eq!(prompt.matches("did not finish").count(), 1, "{prompt}");
        assert!(prompt.contains(&format!("output of {last}")), "{prompt}");
        assert!(prompt.contains("Its changes are already in your tree"), "{prompt}");
    }
}

#[test]
fn a_failure_on_another_host_is_not_given_the_output_of_one_on_this_host() {
    let s = Scratch::project("A-1", FAILS, "attempts = 1");
    s.run().exits(1);
    // A shared store has no output. Both attempts failed for the same cause.
    let prompt_if_it_ran_on = |ledger: Option<&str>| {
        edit_history(&s, |history| {
            let feedback = &mut history["feedback"][0];
            feedback["message"]["failure"]["output"] = json!("");
            ledger.inspect(|id| feedback["attempt"]["ledger"] = json!(id));
        });
        s.tenure(&["retry", "A-1"]).ok();
        s.run().exits(1);
        s.read("prompt")
    };
    assert!(prompt_if_it_ran_on(None).contains("output of w-1"));
    let prompt = prompt_if_it_ran_on(Some("another"));
    assert!(prompt.contains("exited with 3") && !prompt.contains("output of"), "{prompt}");
}

#[test]
fn a_lease_with_a_field_that_this_release_does_not_know_is_refused_and_left_whole() {
    let s = Scratch::project("A-1", FAILS, "attempts = 1");
    s.run().exits(1);
    edit_history(&s, |history| history["place_in_line"] = json!(3));
    let before = s.git(&["rev-parse", "refs/lease/A-1"]);
    s.config("attempts = 2");
    s.run().exits(1).says("place_in_line").says("upgrade");
    s.tenure(&["retry", "A-1"]).exits(1);
    assert_eq!(s.git(&["rev-parse", "refs/lease/A-1"]), before);
}
