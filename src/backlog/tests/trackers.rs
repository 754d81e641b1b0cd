//! Beads, Backlog.md and Task Master.

use serde_json::json;

use super::*;

#[test]
fn beads_offers_only_open_work() {
    let on = |id: &str, kind: &str| json!({"depends_on_id": id, "type": kind});
    let links = [
        on("b", "blocks"),
        on("c", "parent-child"),
        on("gone", "blocks"),
        on("d", "waits-for"),
        on("e", "blocks"),
    ];
    let lines = [
        json!({"id": "a", "status": "open", "issue_type": "bug", "description": "D", "design": "E", "dependencies": links}),
        json!({"id": "b", "status": "closed", "ephemeral": true}),
        json!({"id": "c", "status": "open", "ephemeral": true}),
        json!({"id": "d", "status": "pending"}),
        json!({"id": "e", "status": "tombstone"}),
        json!({"id": "f", "status": "open", "issue_type": "gate"}),
        json!({"_type": "memory", "key": "k", "value": "v"}),
        json!({"id": "g", "status": "open", "defer_until": "2999-01-01T00:00:00Z"}),
        json!({"id": "h", "status": "open", "defer_until": "2001-01-01", "priority": 0}),
    ];
    let text = lines.map(|line| format!("{line}\n")).concat();
    let repo = Repo::with(&[(".beads/issues.jsonl", &text), ("copy.jsonl", &text)]);
    for settings in ["", "path = '.beads'", "path = 'copy.jsonl'"] {
        let backlog = repo.read(settings).unwrap();
        let expected = "h a<b b=done c=skipped d=waiting e=skipped f=skipped g=waiting";
        assert_eq!(states(&backlog), expected);
        assert_eq!(backlog.items[1].body, "D\n\n## Design\n\nE");
        assert!(backlog.refresh.is_some(), "the deferral will end");
    }
}

#[test]
fn backlog_md_follows_its_own_statuses_and_ids() {
    let task = |front: &str| format!("---\n{front}\n---\n\nText\n---\n");
    let repo = Repo::with(&[
        ("backlog/config.yml", "statuses: [Neu, Aktiv, Fertig]\ntask_prefix: back\n"),
        ("backlog/tasks/readme.md", "About"),
        (
            "backlog/tasks/a.md",
            &task("id: BACK-10\nstatus: Neu\nassignee: @me\ndependencies: [task-024.1, doc-9]"),
        ),
        ("backlog/tasks/b.md", &task("id: BACK-9\nstatus: Aktiv\nassignee: [@me, '@you']")),
        (
            "backlog/tasks/c.md",
            &task("id: BACK-11\nstatus: FERTIG\nordinal: 1\nassignee:\n  - @me"),
        ),
        ("backlog/completed/d.md", &task("id: BACK-24.1\nstatus: Neu")),
    ]);
    for settings in ["", "path = 'backlog/'", "path = 'backlog/tasks'"] {
        let backlog = repo.read(settings).unwrap();
        assert_eq!(
            states(&backlog),
            "BACK-11=done BACK-9=waiting BACK-10<BACK-24.1+doc-9 BACK-24.1=done"
        );
        assert_eq!((&*backlog.items[0].body, backlog.notices.len()), ("Text\n---", 0));
    }
    repo.write("backlog/tasks/e.md", b"---\nid: BACK-12\ntitle: Cut o");
    assert_eq!(
        repo.read("").unwrap_err().message,
        "backlog/tasks/e.md:1: the front matter never ends"
    );
}

#[test]
fn task_master_reads_the_current_tag_with_subtasks_in_the_body() {
    let subtasks =
        json!([{"id": 1, "title": "S", "status": "done"}, {"id": 2, "title": "T", "details": "x"}]);
    let tasks = json!({
        "master": {"tasks": [
            {"id": 1, "description": "D", "details": "E", "subtasks": subtasks},
            {"id": "2", "dependencies": [1, "1.1"]},
            {"id": 3, "dependencies": ["1.2", "2"], "status": "in-progress"},
        ]},
        "next": {"tasks": [{"id": 9, "status": "pending"}]},
    });
    let repo = Repo::with(&[(".taskmaster/tasks/tasks.json", &tasks.to_string())]);
    let backlog = repo.read("").unwrap();
    assert_eq!(states(&backlog), "1 2<1 3=waiting<1+2");
    assert_eq!(
        backlog.items[0].body,
        "D\n\n## Details\n\nE\n\n## Subtasks\n\n- [x] S\n- [ ] T\n  x"
    );
    assert!(backlog.paths.contains(&repo.0.path().join(".taskmaster/state.json")));

    repo.write(".taskmaster/state.json", br#"{"currentTag": "next"}"#);
    assert_eq!(states(&repo.read("path = '.taskmaster'").unwrap()), "next-9");
    repo.write(".taskmaster/state.json", br#"{"currentTag": "gone"}"#);
    assert!(repo.read("").unwrap_err().message.ends_with("no list of tasks for the tag `gone`"));
}

#[test]
fn beads_children_and_gates_wait_as_bd_ready_has_it() {
    let issue = |id: &str, status: &str, link: &str| {
        let links = Vec::from_iter(
            link.split_once(' ').map(|(kind, on)| json!({"depends_on_id": on, "type": kind})),
        );
        format!(
            "{}\n",
            json!({"id": id, "status": status, "close_reason": id, "dependencies": links})
        )
    };
    let lines = [
        issue("first", "open", ""),
        issue("epic", "open", "blocks first"),
        issue("child", "open", "parent-child epic"),
        issue("leaf", "open", "parent-child child"),
        issue("sum", "open", "waits-for epic"),
        issue("later", "deferred", ""),
        issue("part", "open", "parent-child later"),
        issue("failed", "closed", ""),
        issue("fine", "closed", ""),
        issue("x", "open", "conditional-blocks failed"),
        issue("y", "open", "conditional-blocks fine"),
        issue("z", "open", "conditional-blocks first"),
    ];
    assert_eq!(
        states(&file(".beads/issues.jsonl", lines.concat())),
        "first epic<first child<first leaf<first sum<child later=waiting part=waiting failed=done fine=done x y=skipped z=waiting"
    );
}

#[test]
fn backlog_md_is_found_through_its_configuration_at_the_root() {
    let repo = Repo::with(&[
        (
            "backlog.config.yml",
            "project_name: x\nbacklog_directory: \"docs/work\"\nstatuses: [Neu, Fertig]\n",
        ),
        ("docs/work/tasks/a.md", "---\r\nid: task-1\r\nstatus: Neu\r\n---\r\nstatus: x\r\n"),
    ]);
    for settings in ["", "path = 'docs/work'", "path = 'backlog.config.yml'"] {
        assert_eq!(states(&repo.read(settings).unwrap()), "task-1");
    }
    let dir = repo.0.path().join("docs/work/tasks");
    let task = task_file(&dir, &"task-1".parse().unwrap()).unwrap().unwrap();
    let marked = mark_task_done(&task, &fs::read(dir.join(&task.name)).unwrap()).unwrap();
    assert_eq!(marked, b"---\r\nid: task-1\r\nstatus: Fertig\r\n---\r\nstatus: x\r\n");
}
