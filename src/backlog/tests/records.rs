//! YAML, JSON and JSON Lines.

use serde_json::json;

use super::*;

#[test]
fn order_is_priority_then_position() {
    let priorities = ["~", "low", "P1", "10", "high", "p0", "2", "'P1 - soon'", "whenever"];
    let items =
        priorities.iter().zip('a'..).map(|(p, id)| format!("- {{id: {id}, priority: {p}}}\n"));
    let backlog = file("b.yml", items.collect::<String>());
    assert_eq!(states(&backlog), "f c e h g b d a i");
    assert!(backlog.notices[0].starts_with("b.yml:9: priority `whenever`"));
}

#[test]
fn statuses_read_in_any_case_and_spacing_and_unknown_ones_wait() {
    let words = ["To Do", "' OPEN '", "to-do", "~", "Closed", "canceled", "drafting", "'-'", "✅"];
    let items = words.iter().zip('a'..).map(|(word, id)| format!("- ID: {id}\n  Status: {word}\n"));
    let backlog = file("b.yml", items.collect::<String>());
    assert_eq!(states(&backlog), "a b c d e=done f=skipped g=waiting h=waiting i=waiting");
    let why = "its status is `drafting`, which is not in `ready_statuses` or `done_statuses` under [backlog]";
    assert_eq!(backlog.items[6].status, Status::Waiting(why.into()));
    assert_eq!(states(&file("b.yml", "- {id: a, done: yes}\n- {id: b, done: no}\n")), "a=done b");
}

#[test]
fn ids_stay_as_typed() {
    let yaml =
        "- id: 007\n- id: 1.10\n- id: 1e3\n- id: null\n- id: no\n  Depends On: [007, 1.10]\n";
    assert_eq!(states(&file("b.yml", yaml)), "007 1.10 1e3 null no<007+1.10");
    let json = r#"[{"id": 1.10}, {"id": 1e3}, {"id": 123456789012345678901, "dependsOn": 1.10}]"#;
    assert_eq!(states(&file("b.json", json)), "1.10 1e3 123456789012345678901<1.10");
}

#[test]
fn the_list_is_found_wherever_people_put_it() {
    for text in [
        "- id: a\n- id: b\n",
        "title: Our plan\nlabels: [x]\nitems:\n- id: a\n-\n- id: b\n",
        "name: Our plan\nchores:\n- id: a\n- id: b\n",
        "---\n- id: a\n---\nbacklog: [{id: b}]\n---\n",
        "id: a\ntags: [x]\n---\nid: b\n",
        "tasks:\n  a: {title: A}\n  b: {title: B}\n",
        "- A\n- B\n",
    ] {
        assert_eq!(states(&file("b.yml", text)), "a b", "{text}");
    }
    assert_eq!(
        states(&file("b.jsonl", "{\"id\":\"a\"}\n\n{\"id\":\"b\",\"tasks\":[\"x\"]}\n")),
        "a b"
    );
    for empty in ["[]", "items: []", "backlog:\n"] {
        assert_eq!(states(&file("b.yml", empty)), "");
    }
}

#[test]
fn anchors_and_merges_fill_in_fields() {
    let text = "base: &base {status: done, kind: x}\nitems:\n- {<<: *base, id: a}\n\
                - {status: todo, <<: [*base], id: b}\n";
    assert_eq!(states(&file("b.yml", text)), "a=done b");
}

#[test]
fn every_field_reaches_the_prompt() {
    let text =
        "- {id: 7, title: T, Brief: B, type: bug, Source URL: u, size: 3, code: 007, hot: false}\n";
    let expected = json!({
        "id": "7", "title": "T", "body": "B", "brief": "B", "kind": "bug", "type": "bug",
        "source_url": "u", "size": 3, "code": "007", "hot": false, "labels": [], "depends_on": [],
    });
    assert_eq!(json!(file("b.yml", text).items[0]), expected);
}

#[test]
fn a_large_body_stays_byte_for_byte() {
    let body = "- \"quoted\" 'too' `ticks` $(touch x) \\ \r\n\t{{ x }} \u{1b}[2J \n".repeat(6000);
    let text = json!([{"id": "a", "body": body}]).to_string();
    assert!(file("b.json", &text).items[0].body == body);
    assert!(file("b.yml", &text).items[0].body == body);
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    for (text, message) in [
        ("- id: a\n  title: x\n  id: b\n", "3: one item has `id` twice"),
        ("- id: a\n  Status: done\n  status: todo\n", "3: one item has `status` twice"),
        ("- id: a\n- id: a\n", "2: duplicate id `a`, first used at b.yml:1"),
        ("- id: a\n  title: Fix: this\n", "2: not valid YAML"),
        ("- id: a\n  title: [WIP]\n", "2: `title` must be a single value"),
        ("- id: a\n  title: !urgent fix\n", "2: YAML reads `!urgent` as a tag"),
        ("- id: a\n  status: [done]\n", "2: `status` must be a single value"),
        ("- id: a\n- kind: bug\n", "2: this item has no id and no title"),
        ("todo: [a]\nbacklog: [b]\n", "2: both `todo` and `backlog` could hold the items"),
        ("just some words\n", "1: this is text"),
        (&format!("- id: {}\n", "x".repeat(201)), "1: `xxx"),
    ] {
        refused("b.yml", text, &format!("b.yml:{message}"));
    }
    refused("b.json", "[\n{\"id\": 1},\n]", "b.json:3: not valid JSON");
    refused("b.json", "[{\"id\": 1,\n\n\"id\": 2}]", "b.json:3: one item has `id` twice");
}

#[test]
fn what_may_be_a_slip_gets_a_notice() {
    for (text, notice) in [
        ("- id: a\n  title: Fix bug #12\n", "b.yml:2: YAML drops the text from `#` on"),
        ("- id: a\n  staus: done\n", "b.yml:2: `staus` has no meaning; is it `status`?"),
        ("items: [{id: a}]\nlater: [{id: b}]\n", "b.yml:2: `later` is not read"),
    ] {
        let notices = file("b.yml", text).notices;
        assert!(notices.len() == 1 && notices[0].starts_with(notice), "{notices:?}");
    }
    assert!(file("b.yml", "- id: a # note\n  title: 'Fix #12'\n").notices.is_empty());
}
