//! Dependencies and completion that are stated in words, or as trackers export them.

use serde_json::json;

use super::*;

#[test]
fn a_plain_statement_makes_an_item_wait() {
    for words in [
        "\n  Depends on: M-1",
        "\n  - **Blocked by:** M-1",
        " (depends on M-1)",
        " — blocked by task M-1.",
        " (after M-1)",
        "\n  Dependencies:\n  - `M-1`",
        "\n  Requires: M-1",
        "\n  Prerequisites: M-1",
    ] {
        let backlog = file("b.md", format!("- [ ] M-1 One\n- [ ] M-2 Two{words}\n"));
        assert_eq!((&*states(&backlog), backlog.notices.len()), ("M-1 M-2<M-1", 0), "{words}");
    }
    assert_eq!(
        states(&file(
            "b.md",
            "- [ ] Fix it\n- [ ] b\n  Depends on: Fix it\n- [ ] c\n  Depends on: X-9\n"
        )),
        "fix-it b<fix-it c<X-9"
    );
}

#[test]
fn an_unclear_statement_gets_a_warning_and_other_prose_none() {
    for (words, warnings) in [
        ("Depends on: the new database", 1),
        ("This one depends on M-1 being there.", 1),
        ("Depends on: none", 0),
        ("It no longer depends on M-1.", 0),
        ("The price depends on the weight.", 0),
        ("Requires: Node 20", 0),
        ("After M-1 we rest.", 0),
    ] {
        let backlog = file("b.md", format!("- [ ] M-1 One\n- [ ] M-2 Two\n  {words}\n"));
        assert_eq!((&*states(&backlog), backlog.notices.len()), ("M-1 M-2", warnings), "{words}");
    }
    let backlog = file("b.md", "- [ ] A-1 One ✅\n- [ ] A-2 Two\n  **Status:** Done\n");
    assert_eq!((&*states(&backlog), backlog.notices.len()), ("A-1=waiting A-2=waiting", 2));
}

#[test]
fn the_exports_of_jira_and_linear_keep_their_links_and_endings() {
    let csv = "Issue key,Summary,Status,Status Category,Resolution,Inward issue link (Blocks),Inward issue link (Blocks),Outward issue link (Blocks)\n\
               J-1,a,To Do,To Do,,J-2,J-3,J-4\nJ-2,b,Released,Done,Done,,,\nJ-3,c,To Do,To Do,Won't Do,,,\nJ-4,d,To Do,To Do,,,,\n";
    assert_eq!(states(&file("b.csv", csv)), "J-1<J-2+J-3 J-2=done J-3=skipped J-4<J-1");
    let done = json!({"name": "Released", "statusCategory": {"key": "done"}});
    let link = |kind: &str, issue| json!({"type": {"name": kind}, "inwardIssue": issue});
    let links = [
        link("Blocks", json!({"key": "J-2"})),
        link("Relates", json!({"key": "J-8"})),
        link("Blocks", json!({"key": "J-9", "fields": {"status": done}})),
    ];
    let jira = json!({"issues": [
        {"id": "1", "key": "J-1", "fields": {"summary": "a", "issuelinks": links, "customfield_7": "Keep the old address working"}},
        {"id": "2", "key": "J-2", "fields": {"summary": "b", "status": done}},
    ]});
    let backlog = file("b.json", jira.to_string());
    assert_eq!(states(&backlog), "1<2 2=done");
    assert!(backlog.items[0].text().contains("Keep the old address working"));
    let linear = json!([
        {"identifier": "L-1", "title": "a", "inverseRelations": {"nodes": [{"type": "blocks", "issue": {"identifier": "L-2"}}]}},
        {"identifier": "L-2", "title": "b", "state": {"name": "Shipped", "type": "completed"}},
    ]);
    assert_eq!(states(&file("b.json", linear.to_string())), "L-1<L-2 L-2=done");
    let csv = "ID,Title,Status,Blocked by,Duplicate of\nL-1,a,Todo,\"L-2, L-3\",\nL-2,b,Todo,,L-3\nL-3,c,Canceled,,\n";
    assert_eq!(states(&file("b.csv", csv)), "L-1<L-2+L-3 L-2=waiting L-3=skipped");
}

#[test]
fn the_text_of_a_github_project_item_reaches_the_agent() {
    let project = json!({"items": [{"id": "P1", "title": "a", "status": "Todo", "content": {"body": "One\nTwo"}}], "totalCount": 1});
    assert_eq!(
        file("b.json", project.to_string()).items[0].text(),
        "## content\n\n- body: One\n  Two"
    );
}

#[test]
fn a_list_may_have_remarks_and_ranges() {
    for words in ["M-1 (schema), M-2 (API) and M-3", "M-1 through M-3", "M-1, M-2, M-3; blocks M-5"]
    {
        let backlog = file(
            "b.md",
            format!(
                "- [x] M-1 a\n- [ ] M-2 b\n- [ ] M-3 c\n- [ ] M-4 d\n  Depends on: {words}\n- [ ] M-5 e\n"
            ),
        );
        assert_eq!(states(&backlog), "M-1=done M-2 M-3 M-4<M-1+M-2+M-3 M-5", "{words}");
    }
}

#[test]
fn a_parent_does_not_wait_for_what_a_finished_child_did() {
    let text = "- [ ] A-1 Parent\n  - [x] A-2 Child (blocked by X-9)\n    Depends on: X-8\n  Depends on: X-7\n";
    let waits_for = &file("b.md", text).items[0].depends_on;
    assert_eq!(Vec::from_iter(waits_for.iter().map(|id| id.as_str())), ["A-2", "X-7"]);
}
