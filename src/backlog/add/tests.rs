use super::*;

fn added(name: &str, text: &str, title: &str, body: &str, after: &[&str]) -> Result<String> {
    let (path, settings) = (Path::new(name), Settings::default());
    let after = after.iter().map(|id| id.parse().unwrap()).collect();
    let new = NewItem { id: None, title: title.into(), body: body.into(), after };
    let items =
        crate::backlog::parse_file(path, text.as_bytes(), &"A-1".parse().unwrap(), &settings)?;
    let id = fresh_id(&items, title, |_| false)?;
    Ok(String::from_utf8(with_item(path, text.as_bytes(), &id, &new, &settings)?).unwrap())
}

#[test]
fn a_new_item_takes_the_style_of_the_others_and_leaves_the_rest_as_it_is() {
    // The file, with `§` where the addition goes.
    for (name, file, addition) in [
        ("a.md", "# To do\n\n* [x] A-09: One\n  more\n§\nNotes\n", "* [ ] A-10: New\n"),
        ("a.md", "- [ ] Fix it\r\n§", "- [ ] New\r\n"),
        ("a.md", "- [ ] Fix it§", "\n- [ ] New\n"),
        ("a.md", "# To do\n§", "- [ ] New\n"),
        (
            "a.yml",
            "tasks:\n  - key: T1 # c\n    name: x\n    state: open\n§\nmeta: 1\n",
            "  - key: T2\n    name: New\n    state: open\n",
        ),
        ("a.yml", "- {id: 7, title: x}\n§# end\n", "- {id: 8, title: New}\n"),
        ("a.yml", "items: [§]\n", " {id: new, title: New}"),
        (
            "a.json",
            "[\n  {\n    \"id\": 1,\n    \"title\": \"x\",\n    \"tags\": []\n  }§\n]\n",
            ",\n  {\n    \"id\": 2,\n    \"title\": \"New\"\n  }",
        ),
        (
            "a.jsonl",
            "{\"id\": \"a-1\", \"title\": \"x\"}\n§",
            "{\"id\": \"a-2\", \"title\": \"New\"}\n",
        ),
    ] {
        let got = added(name, &file.replace('§', ""), "New", "", &[]);
        assert_eq!(got.map_err(|it| it.message), Ok(file.replace('§', addition)));
    }
}

#[test]
fn any_text_stays_text_and_dependencies_are_kept() {
    let body = "- [ ] not an item\n\n# no heading\n\"quoted\": {x} ```";
    for (name, file) in [
        ("a.md", "- [ ] A-1: One\n"),
        ("a.yml", "- id: A-1\n  title: One\n"),
        ("a.json", "[{\"id\": \"A-1\", \"title\": \"One\"}]"),
    ] {
        for title in ["no", "a: b # c", "- [x] $(date) 日本"] {
            let text = added(name, file, title, body, &["A-1"]).unwrap();
            let items = crate::backlog::parse_file(
                Path::new(name),
                text.as_bytes(),
                &"A-1".parse().unwrap(),
                &Settings::default(),
            );
            let [first, new] = &items.unwrap()[..] else { panic!("{text}") };
            assert_eq!(
                (&*new.title, &new.depends_on[..]),
                (title, std::slice::from_ref(&first.id))
            );
        }
    }
}

#[test]
fn a_source_that_is_not_written_says_what_to_do() {
    let refusal = added("a.csv", "id,title\n1,x\n", "New", "", &[]).unwrap_err();
    assert_eq!(refusal.hint.as_deref(), Some("add a row to that table"));
}

#[test]
fn an_item_is_added_to_org_todo_txt_and_ralph() {
    let org = added("a.org", "* TODO A-1 One", "Two", "Text", &["A-1"]).unwrap();
    assert!(
        org.ends_with(
            "One\n* TODO Two\n:PROPERTIES:\n:CUSTOM_ID: A-2\n:BLOCKER: A-1\n:END:\n  Text\n"
        ),
        "{org}"
    );
    assert_eq!(added("todo.txt", "One\n", "Two", "", &["one"]).unwrap(), "One\nTwo dep:one\n");
    let ralph = added(
        "prd.json",
        r#"{"userStories": [{"id": "US-1", "title": "One", "passes": false}]}"#,
        "Two",
        "",
        &[],
    );
    assert!(ralph.unwrap().ends_with(r#"{"id": "US-2", "title": "Two", "passes": false}]}"#));
}
