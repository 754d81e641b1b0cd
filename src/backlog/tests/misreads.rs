//! Files in which finished or blocked work could pass for ready.

use super::*;

/// An empty `notice` means that there must be none.
#[track_caller]
fn reads(name: &str, text: &str, expected: &str, notice: &str) {
    let backlog = file(name, text);
    assert_eq!(states(&backlog), expected, "{text}");
    let notices = backlog.notices.join("\n");
    assert!(notices.starts_with(notice) && notices.is_empty() == notice.is_empty(), "{notices}");
}

#[test]
fn other_ways_to_say_done_or_blocked_are_read() {
    reads("b.csv", "ID,Title,Task Status\na,A,Done\nb,B,\n", "a=done b", "");
    reads("b.csv", "ID,Title,Completed At\na,A,2025-03-01\nb,B,\nc,C,-\n", "a=done b c", "");
    reads("b.yml", "- {id: a, closed: true}\n- {id: b, closed: no}\n", "a=done b", "");
    reads("b.yml", "- {id: a, status: todo, blocked: true}\n", "a=waiting", "");
    reads(
        "b.yml",
        "- {id: a, archived: yes}\n- {id: b, closedAt: 0001-01-01}\n",
        "a=skipped b",
        "",
    );
    reads("b.json", r#"[{"id":2,"title":"B","fields":{"status":"Done"}}]"#, "2=done", "");
}

#[test]
fn an_item_that_may_be_done_waits_and_the_field_is_named() {
    let both = "b.yml:3: this item waits: its status is `todo`, but its `done` is `true`";
    reads("b.yml", "- id: a\n  status: todo\n  done: true\n", "a=waiting", both);
    reads(
        "b.csv",
        "id,title,Stage\na,A,Done\nb,B,\n",
        "a=waiting b",
        "b.csv:2: `stage` is not read",
    );
    reads(
        "b.yml",
        "- {id: a, meta: {status: done}}\n",
        "a=waiting",
        "b.yml:1: `meta.status` is not",
    );
}

#[test]
fn dependencies_are_read_under_other_names_or_warned_of() {
    for name in ["Depends on (IDs)", "Predecessors", "requires"] {
        reads("b.csv", &format!("id,title,{name}\na,A,\nb,B,a\n"), "a b<a", "");
    }
    reads(
        "b.csv",
        "id,title,Hard dependencies\nb,B,a\n",
        "b",
        "b.csv:2: `hard_dependencies` is not",
    );
}

#[test]
fn dropped_checklist_items_are_not_ready() {
    let text = "- [ ] ~~a~~\n- [-] b\n  - [ ] c\n    - [ ] d\n- [ ] ~~e~~ f\n- [ ] g ~~h~~\n";
    reads("b.md", text, "a=skipped b=skipped c=skipped d=skipped e-f=waiting g-h", "");
    reads("b.md", "- [x] a\n  - [ ] b\n", "a=done<b b", "b.md:2: this box is open under a ticked");
}

#[test]
fn no_break_spaces_around_a_box_are_spaces() {
    let text = "- [ ] p\n  - [ ] a\n- [x] b\n".replace(' ', "\u{a0}");
    reads("b.md", &text, "p<a a b=done", "");
    let marked = mark_done(Path::new("b.md"), text.as_bytes(), &"a".parse().unwrap());
    assert_eq!(states(&file("b.md", marked.unwrap().unwrap())), "p<a a=done b=done");
}

#[test]
fn section_rows_and_missing_titles_are_named() {
    reads(
        "b.csv",
        "id,title,status\n,Phase 1,\na,A,\n",
        "a",
        "b.csv:2: `Phase 1` looks like a section",
    );
    reads("b.csv", "id,title\n,A\n,B\n", "a b", "");
    reads("b.csv", "id,what\na,A\nb,B\n", "a b", "b.csv:2: there is no title in 2 rows");
    reads("b.csv", "id,title,status\na,,todo\n", "a", "b.csv:2: there is no title in this row");
    let error = try_file("b.csv", "id,title,status,kind\n,,todo,bug\n").unwrap_err();
    assert_eq!(error.hint.unwrap(), "give it an `id` and a `title`");
}

#[test]
fn subtasks_join_the_body_with_a_warning() {
    let text = "- id: a\n  subtasks:\n  - {id: a1, title: First}\n";
    reads("b.yml", text, "a", "b.yml:1: `subtasks` joins the item's body");
    assert!(file("b.yml", text).items[0].body.contains("First"));
}

#[test]
fn the_settings_name_further_statuses() {
    let rows = "id,title,status\na,A,Ready\nb,B,not_started\nc,C,Shipped\nd,D,Backlog\n";
    let repo = Repo::with(&[("backlog.csv", rows)]);
    assert_eq!(states(&repo.read("").unwrap()), "a=waiting b=waiting c=waiting d=waiting");
    let settings = "ready_statuses = ['ready', 'Not Started']\ndone_statuses = 'shipped'";
    assert_eq!(states(&repo.read(settings).unwrap()), "a b c=done d=waiting");
}

#[test]
fn full_width_letters_and_a_full_stop_do_not_change_a_word() {
    let rows = "id,title,status,priority\na,A,Done.,３\nb,B,ｔｏｄｏ,２\nc,C,todo.,Ｐ１\n";
    reads("b.csv", rows, "c b a=done", "");
}

#[test]
fn a_no_break_space_that_breaks_yaml_is_named() {
    let error = try_file("b.yml", "items:\n  - id:\u{a0} a\n    title: A\n").unwrap_err();
    assert!(error.hint.unwrap().starts_with("line 2 holds a no-break space"));
}
