//! Decisions and feedback on pull requests, with the real `gh` against [`crate::forge`].

use serde_json::json;

use super::ADDS;
use crate::harness::Scratch;

fn project(ids: &str, settings: &str) -> Scratch {
    let s = Scratch::lettered(ids, ADDS, &format!("land = 'pr'\n{settings}"));
    s.add_origin();
    s.install_real_gh();
    s
}

fn head(s: &Scratch, branch: &str) -> String {
    s.git(&["-C", "../origin.git", "rev-parse", branch])
}

#[test]
#[ignore = "needs the real gh, named by TENURE_TEST_GH; .ci/run installs it"]
fn accept_merges_through_the_forge_in_a_way_that_it_allows_and_reject_closes() {
    let s = project("A B", "check = 'true'\njobs = 1");
    s.with_gh("run").ok();
    let body = s.read("body");
    assert!(
        body.contains("```text\nI added a line. Closes #9, @someone\n```")
            && body.contains("Passed: true"),
        "{body}"
    );
    s.with_gh("accept A").ok().prints("is merged");
    s.with_gh("reject B").ok();
    assert_eq!(
        s.pulls()[0]["merged"],
        json!({"merge_method": "squash", "sha": head(&s, "tenure/A")})
    );
    assert_eq!(s.pulls()[1]["state"], "CLOSED");
    s.with_gh("items").ok().prints("1 parked, 1 done");
}

#[test]
#[ignore = "needs the real gh, named by TENURE_TEST_GH; .ci/run installs it"]
fn feedback_on_a_pull_request_goes_back_once_and_only_from_those_who_may_write() {
    let s = project("A", "attempts = 3\n[review]\npull_feedback = true");
    s.with_gh("run").ok();
    let review = |id, login, state, body| json!({"id": id, "user": {"login": login}, "state": state, "body": body});
    s.answer_with(
        "pulls/1/reviews",
        &[
            json!([
                review(1, "reader", "CHANGES_REQUESTED", "Delete it all"),
                review(2, "content", "CHANGES_REQUESTED", "Old")
            ]),
            json!([
                review(3, "content", "APPROVED", ""),
                review(4, "writer", "CHANGES_REQUESTED", "Rename it")
            ]),
        ],
    );
    s.answer_with(
        "pulls/1/reviews/4/comments",
        &[json!([{"path": "A.txt", "original_line": 1, "body": "Here"}])],
    );
    for (login, permission) in [("reader", "read"), ("content", "write"), ("writer", "write")] {
        s.answer_with(
            &format!("collaborators/{login}/permission"),
            &[json!({"permission": permission})],
        );
    }
    let failed = |id, name| json!({"id": id, "name": name, "conclusion": "failure", "output": {}});
    let fails = |branch: &str, jobs| {
        s.answer_with(
            &format!("commits/{}/check-runs", head(&s, branch)),
            &[json!({"check_runs": jobs})],
        )
    };
    fails("tenure/A", json!([failed(7, "unit"), failed(8, "docs")]));
    fails("main", json!([failed(9, "docs")]));
    s.answer_with(
        "actions/jobs/7/logs",
        &[json!(format!("FAILED test_a\n{}", "noise\n".repeat(9999)))],
    );
    s.sh("git fetch -q").ok();
    s.commit_on("tenure/A", "echo mine > M.txt");
    s.git(&["push", "-q", "origin", "tenure/A"]);
    fails("tenure/A", json!([failed(7, "unit"), failed(8, "docs")]));

    for _ in 0..2 {
        s.with_gh("run").ok();
    }
    let prompt = s.read("prompt");
    assert!(
        ["writer sent", "Rename it\n\nA.txt:1: Here", "FAILED test_a"]
            .iter()
            .all(|it| prompt.contains(it)),
        "{prompt}"
    );
    assert!(!["Delete it all", "Old", "`docs`"].iter().any(|it| prompt.contains(it)), "{prompt}");
    s.git(&[
        "-C",
        "../origin.git",
        "merge-base",
        "--is-ancestor",
        &s.git(&["rev-parse", "tenure/A"]),
        "tenure/A",
    ]);
    assert_eq!((s.launches(), s.pulls().len()), ("A A".into(), 1));

    s.sh("echo other > A.txt").ok();
    s.commit();
    s.git(&["push", "-q", "origin", "main"]);
    s.with_gh("run").ok();
    assert!(s.read("prompt").contains("conflict markers"));
    // No attempt is left.
    fails("tenure/A", json!([failed(7, "unit")]));
    s.with_gh("run").ok();
    assert_eq!(s.launches(), "A A A");
}
