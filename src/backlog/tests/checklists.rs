//! Markdown checklists.

use super::*;

#[test]
fn boxes_count_under_any_bullet_but_not_in_code_or_comments() {
    let text = "- [ ] a\n* [X] b\n+ [] c\n\n1. [x] d\n2) [-] e\n\n> - [/] f\n\n- [link](x)\n- [x](y)\n\
                - [1] note\n- [ ]\n\n```md\n- [ ] no\n```\n<!--\n- [ ] no\n-->\n";
    let backlog = file("b.md", text);
    assert_eq!(states(&backlog), "a b=done c d=done e=skipped f=waiting");
    assert_eq!(backlog.notices, [""; 0]);
}

#[test]
fn a_parent_waits_for_its_children() {
    let text = "- [ ] a\n  - [x] b\n  - plain\n    - [ ] c\n\t\t- [ ] d\n  - [-] e\n- [ ] f\n";
    assert_eq!(states(&file("b.md", text)), "a<b+c b=done c<d d e=skipped f");
    assert_eq!(states(&file("b.md", "- [ ] a\n\t- [ ] b\n\t- [ ] c\n")), "a<b+c b c");
}

#[test]
fn the_heading_and_the_indented_text_form_the_body() {
    let text = "---\ntitle: x\n---\n## Login\n\n- [ ] Fix `it`\n  Run $(this):\n\n      code\n\n  - [ ] Part\n";
    let items = file("b.md", text).items;
    assert_eq!(items[0].title, "Fix `it`");
    assert_eq!(items[0].body, "Section: Login\n\nRun $(this):\n\n    code\n\n- [ ] Part");
    assert_eq!(items[1].body, "Section: Login\n\nPart of: Fix `it`");
}

/// Leases are named after these ids, so they must never change.
#[test]
fn ids_are_explicit_or_made_from_the_text() {
    for (text, id, title) in [
        ("DOC-12: Write it", "DOC-12", "Write it"),
        ("**DOC-1.2** - Write it", "DOC-1.2", "Write it"),
        ("[T001] Write it", "T001", "Write it"),
        ("Write it <!-- id: 007 -->", "007", "Write it"),
        ("Write it {#docs}", "docs", "Write it"),
        ("Write it (id: docs)", "docs", "Write it"),
        ("UTF-8 in `find(id: x)`", "utf-8-in-find-id-x", ""),
        ("Don't **break** the login.", "dont-break-the-login", ""),
        ("Support C++", "support-c-3d4d89", ""),
        ("Übersetze das Menü", "ubersetze-das-menu-1c296a", ""),
        ("U\u{308}bersetze das\u{a0}Menu\u{308}", "ubersetze-das-menu-1c296a", ""),
        ("Don’t break the “login”", "dont-break-the-login", ""),
        ("日本語", "item-5f5c67", ""),
        (
            "Keep the worktree when the agent restarts in a city",
            "keep-the-worktree-when-the-agent-674468",
            "",
        ),
    ] {
        let item = file("b.md", format!("- [ ] {text}\n")).items.remove(0);
        assert_eq!(
            (item.id.as_str(), &*item.title),
            (id, if title.is_empty() { text } else { title })
        );
    }
}

#[test]
fn twins_are_told_apart_by_their_heading_not_their_order() {
    let (one, two) = ("# One\n- [x] Test\n", "# Two\n- [ ] Test\n");
    let forwards = file("b.md", [one, two].concat()).items;
    let backwards = file("b.md", [two, one].concat()).items;
    assert_ne!(forwards[0].id, forwards[1].id);
    assert_eq!((&forwards[0].id, &forwards[1].id), (&backwards[1].id, &backwards[0].id));
    refused("b.md", "- [ ] Test\n- [ ] Test\n", "b.md:2: duplicate id `test-");
}

#[test]
fn a_box_that_markdown_does_not_show_gets_a_notice() {
    for stray in [
        "\n-[ ] b",
        "# H\n    - [ ] b",
        "```\n- [ ] b",
        "\n[ ] b",
        "<div>\n- [ ] b",
        "\n\u{feff}- [ ] b",
    ] {
        let backlog = file("b.md", format!("- [ ] a\n{stray}\n"));
        assert_eq!(states(&backlog), "a");
        assert!(backlog.notices.first().is_some_and(|n| n.starts_with("b.md:3: `")), "{stray}");
    }
    refused("b.md", "# To do\n\n- one\n- two\n", "b.md: there is no checklist item here");
    assert_eq!(states(&file("b.md", "# To do\n")), "");
}
