//! Promise 16, and what the next agent is given.

use super::ADDS;
use crate::fleet::text;
use crate::harness::{Scratch, Signal};

#[test]
fn the_agents_last_word_reaches_the_person() {
    let agent = r#"case $TENURE_ITEM in
      A) touch a; echo 'I failed, do not merge'; echo noise >&2 ;;
      B) echo 'It works already' ;;
      C) tenure ask 'Which port?'; exit 3 ;;
      D) tenure decline 'That file is gone' ;;
    esac"#;
    let s = Scratch::lettered("A B C D", agent, "attempts = 1");
    s.host_config("notify = 'cat >> $S/told'");
    s.tenure(&["run", "--only", "C", "--only", "D"]).ok();
    s.run().exits(1);
    assert_eq!(s.waiting(), "C:question A:result D:declined B:parked");
    let said = ["Which port?", "I failed, do not merge", "That file is gone", "It works already"];
    for (entry, said) in s.review().iter().zip(said) {
        assert_eq!(entry["summary"], said);
        s.tenure(&["why", text(&entry["id"])]).ok().prints(said);
        s.tenure(&["report"]).ok().prints(said);
    }
    assert!(s.lines("told", 3).concat().contains("Which port?"));
    assert_eq!(s.tenure(&["why", "--json", "C"]).json()["attempts_used"], 0);
}

#[test]
fn a_question_outlasts_its_worker_and_the_answer_goes_on_from_the_work() {
    let s = Scratch::lettered(
        "A",
        &format!("{ADDS}; tenure ask 'Which port?' 2> $S/refusal; true"),
        "",
    );
    s.arm("drained", Signal::KILL);
    s.run().ok();
    assert_eq!(s.waiting(), "A:question");
    s.tenure(&["answer", "A", "8080"]).ok();
    s.run().ok();
    assert!(s.read("refusal").contains("answered already: 8080"));
    let prompt = s.read("prompt");
    assert!(
        ["Which port?", "8080", "tenure decline"].iter().all(|it| prompt.contains(it)),
        "{prompt}"
    );
    assert_eq!(s.git(&["show", "tenure/A:A.txt"]), "w-1\nw-2");
}

#[test]
fn an_item_has_only_so_many_questions() {
    let s = Scratch::lettered(
        "A",
        r#"touch a; tenure ask "What of $TENURE_WORKER?" 2> $S/refusal; true"#,
        "",
    );
    for _ in 0..5 {
        s.run().ok();
        s.tenure(&["answer", "A", "Yes"]).ok();
    }
    s.run().ok();
    assert!(s.read("refusal").contains("has had its 5 questions"));
    assert_eq!(s.waiting(), "A:result");
}

#[test]
fn a_retry_from_the_work_gets_the_failure_out_of_a_long_output_and_no_diff() {
    let check =
        "check = '[ $(wc -l < A.txt) = 2 ] || { echo FAILED: two lines; seq 99999; false; }'";
    let s =
        Scratch::lettered("A", ADDS, &format!("retry_from = 'work'\ncheck_base = false\n{check}"));
    s.run().ok();
    let prompt = s.read("prompt");
    assert!(
        prompt.contains("\nFAILED: two lines\n1\n") && !prompt.contains("diff --git"),
        "{prompt}"
    );
    assert!(prompt.contains("has to pass this check:\n\n[ $(wc") && prompt.len() < 6000);
}

#[test]
fn a_person_is_told_once_of_a_question_wherever_its_worker_is_killed() {
    for point in ["parking", "settled"] {
        let s = Scratch::project("A-1", "tenure ask 'Which port?'", "");
        s.arm(point, crate::harness::Signal::KILL);
        s.run().ok();
        s.hit(point);
        let events = s.tenure(&["events", "--kind", "parked"]).ok().stdout;
        assert_eq!(events.matches("Which port?").count(), 1, "{point}: {events}");
    }
}
