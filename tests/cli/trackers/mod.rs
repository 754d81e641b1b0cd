//! Backlogs that other tools keep, and what their trackers are told.

mod recipes;

use serde_json::{Value, json};

use crate::fleet::{WRITES, text};
use crate::harness::{Scratch, Signal};

pub const POINT: &str = "update_sent";
const UPDATE: &str = "[backlog]\nupdate = 'sh $S/update'";

fn with_update(ids: &str, agent: &str, work: &str, update: &str) -> Scratch {
    let s = Scratch::project(ids, agent, &format!("{work}\n{UPDATE}"));
    s.write("../update", update);
    s
}

fn heard(s: &Scratch, id: &str) -> Vec<Value> {
    let all = Vec::from_iter(
        s.read("heard").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    all.into_iter().filter(|it| it["id"] == id).collect()
}

fn states(s: &Scratch, id: &str) -> String {
    Vec::from_iter(heard(s, id).iter().map(|it| text(&it["state"]))).join(" ")
}

#[test]
fn update_hears_each_change_in_order_before_run_exits() {
    let agent =
        format!("grep -q Blue || {{ tenure ask 'Which colour?'; exit; }}; {WRITES}; echo Painted.");
    let s = with_update("A-1", &agent, "", "cat >> $S/heard");
    s.run().ok();
    assert_eq!(
        heard(&s, "A-1")[1],
        json!({"id": "A-1", "state": "parked", "summary": "Which colour?", "url": null})
    );
    s.tenure(&["answer", "A-1", "Blue"]).ok();
    assert_eq!(states(&s, "A-1"), "running parked ready");
    s.run().ok();
    assert_eq!(states(&s, "A-1"), "running parked ready running review");
    assert_eq!(heard(&s, "A-1")[4]["summary"], "Painted.");
    s.tenure(&["accept", "A-1"]).ok();
    assert_eq!(states(&s, "A-1"), "running parked ready running review done");
}

#[test]
fn a_failing_update_is_a_problem_holds_up_nothing_and_is_sent_later() {
    let update = "read -r it; case $it in *A-1*) [ -e $S/fixed ] || { echo No such ticket >&2; exit 1; } esac; echo \"$it\" >> $S/heard";
    let s = with_update("A-1 A-2", WRITES, "land = 'merge'", update);
    s.run().ok().says("No such ticket");
    assert_eq!(
        (s.states(), states(&s, "A-1"), states(&s, "A-2")),
        ("A-1:done A-2:done".into(), "".into(), "running done".into())
    );
    assert!(s.status()["problems"].to_string().contains("No such ticket"));
    s.write("../fixed", "");
    s.run().ok();
    assert_eq!(states(&s, "A-1"), "running done");
    assert_eq!(s.status()["problems"], json!([]));
}

#[test]
fn no_change_is_lost_when_the_dispatcher_is_killed() {
    for point in [POINT, "redeemed"] {
        let s = with_update("A-1", WRITES, "", "cat >> $S/heard");
        s.arm(point, if point == POINT { Signal::KILL } else { Signal::STOP });
        let run = s.spawn(&["run"]);
        let hit = s.hit(point);
        if point != POINT {
            run.signal(Signal::KILL);
            crate::harness::signal(hit, Signal::CONT);
        }
        run.wait();
        s.await_no_workers();
        s.run().ok();
        let mut got = heard(&s, "A-1");
        assert!(point != POINT || got[0] == got[1], "what was not noted as sent is sent again");
        got.dedup();
        assert_eq!(
            Vec::from_iter(got.iter().map(|it| text(&it["state"]))),
            ["running", "review"],
            "{point}"
        );
    }
}

#[test]
fn one_comment_on_a_github_issue_is_kept_up_to_date() {
    let mut s = Scratch::project(
        "",
        &format!("{WRITES}; echo 'Done, @all'"),
        "[backlog.github]\nlabel = 'go'\ncomment = true",
    );
    let issue = json!([{"number": 7, "title": "It", "state": "OPEN", "labels": [{"name": "go"}]}]);
    let comment = |id, own| json!({"body": "<!-- tenure -->", "url": format!("https://h.example/o/r/issues/7#issuecomment-{id}"), "viewerDidAuthor": own});
    s.write("../list", issue.to_string());
    s.write("../view", json!({"comments": [comment(1, false)]}).to_string());
    s.write("../after", json!({"comments": [comment(1, false), comment(2, true)]}).to_string());
    s.put_on_path("gh", r#"case $2 in list | view) exec cat $S/$2 ;; comment) cp $S/after $S/view ;; esac; printf '%s\n' "$* $(tr '\n' ' ')" >> $S/calls"#);
    s.run().ok();
    let calls = s.lines("calls", 2);
    assert!(
        calls.len() == 2
            && calls[0].starts_with("issue comment 7")
            && calls[0].contains("is working"),
        "{calls:?}"
    );
    assert!(
        calls[1].starts_with("api --hostname h.example --method PATCH repos/o/r/issues/comments/2"),
        "{calls:?}"
    );
    assert!(calls[1].contains("```text") && calls[1].contains("Done, @all"), "{calls:?}");
}

#[test]
fn a_pull_request_to_a_fork_closes_the_upstream_issue_and_goes_to_the_real_host() {
    let mut s = Scratch::project("", WRITES, "land = 'pr'\n[backlog.github]\nlabel = 'go'");
    s.add_origin();
    let origin = s.git(&["remote", "get-url", "origin"]);
    s.sh("git remote add upstream https://h.example/them/r; git remote set-url origin work:me/r; git config ssh.variant simple").ok();
    let ssh = format!(
        r#"[ "$1" = -G ] && exec echo hostname h.example; exec sh -c "${{2%% *}} {origin}""#
    );
    s.put_on_path("ssh", &ssh);
    let issue = json!([{"number": 7, "title": "It", "state": "OPEN", "labels": [{"name": "go"}], "url": "https://h.example/them/r/issues/7"}]);
    s.write("../issues", issue.to_string());
    s.put_on_path("gh", r#"case "$1 $2" in issue*) cat $S/issues ;; *list) echo [] ;; *) { echo $GH_REPO; cat; } > $S/pull; echo https://h.example/me/r/pull/1 ;; esac"#);
    s.run().ok();
    let pull = s.read("pull");
    assert!(
        pull.starts_with("git@h.example:me/r\n") && pull.contains("Closes them/r#7\n"),
        "{pull}"
    );
}

#[test]
fn beads_is_read_through_bd_or_its_export_is_called_missing_or_stale() {
    let mut s = Scratch::project("LEFTOVER-1", WRITES, "");
    s.write(".beads/embeddeddolt/data", "");
    // A `bd` of this machine must not be found.
    let items = "mkdir -p ../few; ln -sf $(command -v git) $(command -v tenure) ../few; PATH=$S/few tenure items";
    s.sh(items).exits(2).says("export of Beads is missing");
    s.sh(r#"echo '{"id":"bd-1","title":"Old","status":"open"}' > .beads/issues.jsonl; touch -t 202001010000 .beads/issues.jsonl"#).ok();
    s.sh(items).ok().says("is stale").prints("waiting");
    s.put_on_path("bd", r#"[ "$*" = 'export --all' ] && echo '{"id":"bd-1","status":"closed"}{"id":"bd-2","status":"open"}'"#);
    assert_eq!(s.states(), "bd-1:done bd-2:ready");
}

#[test]
fn each_format_is_found_by_init_worked_in_order_and_marked_done() {
    let task = |id, after| {
        format!("---\nid: task-{id}\ntitle: T{id}\nstatus: To Do\ndependencies: [{after}]\n---\n")
    };
    let (first, second) = (task(1, ""), task(2, "task-1"));
    let formats: [&[(&str, &str)]; 7] = [
        &[(
            "prd.json",
            r#"{"userStories": [{"id": "US-1", "passes": false}, {"id": "US-2", "passes": false}]}"#,
        )],
        &[("specs/001-a/tasks.md", "- [ ] T001 One\n- [ ] T002 Two\n")],
        &[(".kiro/specs/a/tasks.md", "- [ ] 1. One\n- [ ] 2. Two\n")],
        &[("TODO.org", "* TODO Two\n** TODO One\n")],
        &[("todo.txt", "One\nTwo dep:one\n")],
        &[
            ("backlog/tasks/1.md", &first),
            ("backlog/tasks/2.md", &second),
            ("backlog/config.yml", "statuses: [To Do, Done]\n"),
        ],
        &[
            (".taskmaster/state.json", r#"{"currentTag": "x"}"#),
            (
                ".taskmaster/tasks/tasks.json",
                r#"{"x": {"tasks": [{"id": 1}, {"id": 2, "dependencies": [1]}]}}"#,
            ),
        ],
    ];
    for files in formats {
        let s = Scratch::new();
        files.iter().for_each(|(name, text)| s.write(name, text));
        s.agent("ls *.out | wc -l >> $S/seen; echo > $TENURE_ITEM.out");
        s.commit();
        s.tenure(&["init", "--json"]).ok();
        let path = s
            .read("repo/tenure.toml")
            .lines()
            .find(|it| it.starts_with("path = "))
            .unwrap()
            .to_owned();
        s.config(&format!("land = 'merge'\n[backlog]\nmark_done = true\n{path}"));
        s.commit();
        s.run().ok();
        assert_eq!(Vec::from_iter(s.read("seen").split_whitespace()), ["0", "1"], "{path}");
        // A clone has no leases, so only the backlog can say this.
        let items = s.sh("git clone -q . ../clone; cd ../clone; tenure items --json").ok().json();
        assert!(items.as_array().unwrap().iter().all(|it| it["state"] == "done"), "{items}");
    }
}

#[test]
fn a_backlog_that_is_named_like_a_trackers_settings_is_marked_done() {
    let settings = "land = 'merge'\n[backlog]\nmark_done = true\npath = 'work/config.yml'";
    let s = Scratch::project("", WRITES, settings);
    s.write("work/config.yml", "- {id: A-1, title: One, status: todo}\n");
    s.commit();
    s.run().ok();
    assert_eq!(s.git(&["show", "main:work/config.yml"]), "- {id: A-1, title: One, status: done}");
}

#[test]
fn ctrl_c_ends_the_wait_for_a_tracker_and_the_next_run_sends_the_rest() {
    let s = with_update("A-1", WRITES, "", "[ -e $S/is-up ] || exec sleep 1000; cat >> $S/heard");
    let mut run = s.spawn(&["run"]);
    run.await_saying("still sending updates to the tracker");
    run.signal(Signal::INT);
    run.wait().ok().prints("Ready for review");
    s.write("../is-up", "");
    s.run().ok();
    assert_eq!(states(&s, "A-1"), "running review");
}

#[test]
fn two_tags_of_task_master_with_the_same_number_are_two_items() {
    let s = Scratch::project("", WRITES, "land = 'merge'");
    s.write(".taskmaster/tasks/tasks.json", r#"{"master": {"tasks": [{"id": 1, "title": "A"}]}, "x": {"tasks": [{"id": 1, "title": "B"}]}}"#);
    s.commit();
    s.run().ok();
    s.write(".taskmaster/state.json", r#"{"currentTag": "x"}"#);
    s.run().ok();
    assert_eq!(s.launches(), "1 x-1");
}
