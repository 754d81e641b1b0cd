//! Marking an item done.

use super::*;

fn marked(name: &str, content: &[u8]) -> Result<Option<Vec<u8>>> {
    mark_done(Path::new(name), content, &"a".parse().unwrap())
}

#[test]
fn only_the_status_changes() {
    for (before, after) in [
        (
            "# é\n- id: b\n  status: todo\n- id: a\n  status:  todo # x\n",
            "# é\n- id: b\n  status: todo\n- id: a\n  status:  done # x\n",
        ),
        ("- {title: é, id: a, Status: \"To Do\"}\n", "- {title: é, id: a, Status: \"Done\"}\n"),
        ("- id: a\r\n  title: x\r\n", "- id: a\r\n  status: done\r\n  title: x\r\n"),
        ("- id: a\n  status:\n  title: x\n", "- id: a\n  status: done\n  title: x\n"),
        ("- body: |\n    x\n  id: a\n", "- status: done\n  body: |\n    x\n  id: a\n"),
        ("- { id: a }\n", "- { status: done, id: a }\n"),
        ("- id: a\n  done: false\n", "- id: a\n  done: true\n"),
        ("- A\n- B\n", "- title: A\n  status: done\n- B\n"),
        ("a:\n  title: x\n", "a:\n  title: x\n  status: done\n"),
        (
            "- {id: b, status: &s todo}\n- {id: a, status: *s}\n",
            "- {id: b, status: &s todo}\n- {id: a, status: done}\n",
        ),
        (
            "x: &x {status: todo}\nitems:\n- id: a\n  <<: *x\n- {id: b, <<: *x}\n",
            "x: &x {status: todo}\nitems:\n- id: a\n  status: done\n  <<: *x\n- {id: b, <<: *x}\n",
        ),
        (
            "x: &x {status: todo}\nitems:\n- id: a\n  <<: *x\n",
            "x: &x {status: todo}\nitems:\n- id: a\n  status: done\n  <<: *x\n",
        ),
        ("- id: a\n  status: closed\n", "- id: a\n  status: closed\n"),
    ] {
        let result = marked("b.yml", before.as_bytes()).unwrap().unwrap();
        assert_eq!(String::from_utf8(result).unwrap(), after);
    }
}

#[test]
fn a_box_is_ticked_in_the_encoding_that_the_file_has() {
    let text = |mark: char| format!("# Café\r\n- [ ] p\r\n\t1. [{mark}] a\r\n- [ ] b");
    let windows = |text: &str| encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
    for save in [utf16, windows, |text: &str| format!("\u{feff}{text}").into_bytes()] {
        assert_eq!(marked("b.md", &save(&text(' '))), Ok(Some(save(&text('x')))));
    }
}

#[test]
fn an_edit_that_would_change_another_item_is_refused() {
    let error =
        marked("b.yml", b"- {id: a, status: &s todo}\n- {id: b, status: *s}\n").unwrap_err();
    assert!(error.message.starts_with("b.yml:1: cannot mark `a` done"));
}

#[test]
fn other_items_and_other_formats_are_left_alone() {
    assert_eq!(marked("b.yml", b"- id: b\n"), Ok(None));
    assert_eq!(marked(".beads/issues.jsonl", b"{\"id\": \"a\"}\n"), Ok(None));
}

#[test]
fn in_json_and_org_only_that_items_bytes_change() {
    for (name, before, after) in [
        (
            "b.json",
            r#"[{"id":"é","status":"todo"},{"id":"a", "status" : "To Do"}]"#,
            r#"[{"id":"é","status":"todo"},{"id":"a", "status" : "Done"}]"#,
        ),
        (
            "b.json",
            "[\r\n {\r\n\t\"id\": \"a\"\r\n }\r\n]",
            "[\r\n {\r\n\t\"status\": \"done\",\r\n\t\"id\": \"a\"\r\n }\r\n]",
        ),
        (
            "b.jsonl",
            "{\"id\":\"b\"}\n{\"id\":\"a\",\"done\":false}\n",
            "{\"id\":\"b\"}\n{\"id\":\"a\",\"done\":true}\n",
        ),
        ("b.json", r#"["A", "B"]"#, r#"[{"title": "A", "status": "done"}, "B"]"#),
        (
            "prd.json",
            r#"{"userStories":[{"id":"a","passes":false},{"id":"b","passes":false}]}"#,
            r#"{"userStories":[{"id":"a","passes":true},{"id":"b","passes":false}]}"#,
        ),
        (
            "b.yml",
            "phase_1:\n- id: b\nphase_2:\n- id: a\n",
            "phase_1:\n- id: b\nphase_2:\n- id: a\n  status: done\n",
        ),
        (
            "b.org",
            "#+TODO: GO | KILLED OVER\n** GO a\n** GO b\n",
            "#+TODO: GO | KILLED OVER\n** OVER a\n** GO b\n",
        ),
    ] {
        let result = marked(name, before.as_bytes()).unwrap().unwrap();
        assert_eq!(String::from_utf8(result).unwrap(), after);
    }
    let todo = String::from_utf8(marked("todo.txt", b"b\n(A) a\n").unwrap().unwrap()).unwrap();
    assert!(todo.starts_with("b\nx 20") && todo.ends_with(" (A) a\n"), "{todo}");
}

#[test]
fn a_task_that_recurs_in_todo_txt_can_be_marked() {
    let marked = marked("todo.txt", b"x 2026-01-01 A\nx 2026-01-02 Other\nA\n").unwrap().unwrap();
    assert!(String::from_utf8(marked).unwrap().lines().all(|line| line.starts_with("x ")));
}
