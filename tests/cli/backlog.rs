//! Backlogs through the binary. The readers' own tests are in `src/backlog/tests`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{Ran, Scratch};

/// The items in order, such as `a=ready b=done`.
fn states(ran: &Ran) -> String {
    let show = |item: &Value| format!("{}={}", item["id"], item["state"]).replace('"', "");
    ran.json().as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
}

#[test]
fn several_sources_form_one_backlog() {
    let s = Scratch::new();
    s.write("tenure.toml", "[backlog]\npath = ['todo.md', 'more.csv']\ncommand = 'cat $S/items'\n");
    s.write("todo.md", "- [x] First\n");
    s.write("more.csv", "ID;Title;Depends On\r\n007;Second;first\r\n008;Third;gone\r\n");
    s.write("../items", r#"[{"id": 1.10, "priority": "high"}]"#);
    let all = s.tenure(&["items", "--json"]).ok();
    assert_eq!(states(&all), "1.10=ready first=done 007=ready 008=waiting");
    assert_eq!(states(&s.tenure(&["items", "--json", "--backlog", "todo.md"]).ok()), "first=done");
}

#[test]
fn a_backlog_that_is_not_whole_starts_nothing() {
    let s = Scratch::new();
    let run = || s.tenure(&["run", "--", "sh", "-c", "echo ran >> $TENURE_HOME/../ran"]);
    s.write("todo.md", "- [ ] a\n<<<<<<< HEAD\n- [ ] b\n=======\n>>>>>>> other\n");
    run().exits(2).says("todo.md:2: the backlog holds git conflict markers");
    s.write("tenure.toml", "[backlog]\ncommand = '''echo '[\"a\"]'; exit 1'''\n");
    run().exits(1).says("the backlog command");
    assert_eq!((s.read("ran"), s.git(&["for-each-ref", "refs/lease"])), ("".into(), "".into()));
}

#[test]
fn control_sequences_in_items_do_not_reach_the_terminal() {
    let s = Scratch::new();
    let text = "x\u{1b}[2Jy";
    s.write(
        "backlog.json",
        json!([{"id": text, "title": text, "status": text, "priority": text}]).to_string(),
    );
    let ran = s.tenure(&["items"]).ok().prints("x\\u{1b}[2Jy");
    assert!(!ran.stdout.contains('\u{1b}') && !ran.stderr.contains('\u{1b}'));
}

/// Like `gh issue list`, it stops at 30 unless told otherwise, and an old one refuses `blockedBy`.
const GH: &str = r#"#!/bin/sh
limit=30 state=open
while [ $# -gt 0 ]; do
  case $1 in --limit) limit=$2;; --state) state=$2;; --json) fields=$2;; esac
  shift
done
case $fields in *blockedBy*) [ -e "$S/old" ] && { echo 'Unknown JSON field: "blockedBy"' >&2; exit 1; };; esac
[ -e "$S/$state" ] || { echo 'HTTP 502' >&2; exit 1; }
printf '[%s]\n' "$(head -n "$limit" "$S/$state" | paste -s -d, -)"
"#;

fn issue(number: u64, state: &str, labels: &[&str]) -> Value {
    let labels: Vec<Value> = labels.iter().map(|name| json!({"name": name})).collect();
    let url = format!("https://github.com/o/r/issues/{number}");
    json!({"number": number, "title": "T", "body": "", "state": state, "labels": labels, "url": url})
}

fn with_issues(open: &[Value], closed: &[Value]) -> Scratch {
    let s = Scratch::new();
    s.write("tenure.toml", "[backlog.github]\nlabel = 'agent'\n");
    s.write("../bin/gh", GH);
    std::fs::set_permissions(s.root.join("bin/gh"), PermissionsExt::from_mode(0o755)).unwrap();
    for (name, issues) in [("../open", open), ("../closed", closed)] {
        s.write(name, issues.iter().map(|issue| format!("{issue}\n")).collect::<String>());
    }
    s
}

fn issues(s: &Scratch) -> Ran {
    s.sh("PATH=$S/bin:$PATH tenure items --json")
}

#[test]
fn only_labelled_issues_that_nothing_blocks_are_ready() {
    let blocked = |number, blocker: Value| {
        let mut issue = issue(number, "OPEN", &["agent"]);
        issue["blockedBy"] = json!({"nodes": [blocker], "totalCount": 1});
        issue
    };
    let foreign =
        json!({"number": 1, "state": "OPEN", "url": "https://github.com/o/other/issues/1"});
    let open = [
        issue(6, "OPEN", &["Agent", "priority: high"]),
        blocked(5, foreign),
        blocked(4, issue(99, "CLOSED", &[])),
        blocked(3, issue(6, "OPEN", &[])),
        issue(2, "OPEN", &["bug"]),
    ];
    let s = with_issues(&open, &[issue(1, "CLOSED", &["agent"])]);
    let expected = "gh-6=ready gh-1=done gh-2=skipped gh-3=waiting gh-4=ready gh-5=waiting";
    assert_eq!(states(&issues(&s).ok()), expected);
}

#[test]
fn issues_are_read_past_the_default_limit_and_any_limit_is_told() {
    let open: Vec<Value> = (1..=45).map(|number| issue(number, "OPEN", &["agent"])).collect();
    let s = with_issues(&open, &[]);
    s.write("../old", "");
    let ran = issues(&s).ok().says("cannot list what blocks an issue");
    assert_eq!(states(&ran).matches("=ready").count(), 45);
    s.write("tenure.toml", "[backlog]\ngithub = { label = 'agent', limit = 40 }\n");
    issues(&s).ok().says("the limit of 40 open issues was reached");
}

#[test]
fn a_failing_gh_is_never_an_empty_backlog() {
    let s = with_issues(&[], &[]);
    std::fs::remove_file(s.root.join("open")).unwrap();
    issues(&s).exits(1).says("HTTP 502");
}
