//! Upgrading from release 1, with that release's real binary. `.ci/release-1` builds it.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::fleet::{WAITS, WRITES, pid, text};
use crate::harness::{Ran, Running, Scratch, Signal, TENURE, alive, ran, signal, until};

/// Asks the `tenure` on PATH about a command, as an agent CLI would, and notes the exit code.
const ASKS_HOOK: &str = r#"ask() {
  printf '{"cwd": "%s", "tool_name": "Bash", "tool_input": {"command": "%s"}}' "$PWD" "$1" |
    tenure guard hook 2>> "$S/denials"
  echo $? >> "$S/verdicts"
}"#;

/// Where the new binary goes.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Install {
    OverTheOld,
    Elsewhere,
}

impl Scratch {
    fn old_binary(&self) -> PathBuf {
        self.root.join("old/tenure")
    }

    /// Copied by another process, since a file that a forking test has open cannot be executed.
    fn install(&self, binary: &str) {
        let script =
            r#"mkdir -p "$S/old" && cp "$1" "$S/old/new" && mv "$S/old/new" "$S/old/tenure""#;
        ran(self.command("sh").args(["-c", script, "sh", binary])).ok();
    }

    fn install_release_1(&self) {
        self.install(&std::env::var("TENURE_TEST_RELEASE_1").expect("run .ci/release-1"));
    }

    /// The binary in `$S/old`, which is also the `tenure` on its PATH.
    fn old_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.old_binary().to_str().unwrap());
        let path = format!("{}/old:{}", self.root.display(), std::env::var("PATH").unwrap());
        command.args(args).env("PATH", path);
        command
    }

    fn old(&self, args: &[&str]) -> Ran {
        ran(&mut self.old_command(args))
    }

    fn ledger_version(&self) -> u32 {
        let ledger = rusqlite::Connection::open(self.home.join("ledger.sqlite")).unwrap();
        ledger.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
    }

    fn lease_record(&self, item: &str) -> Value {
        let body = self.git(&["log", "-1", "--format=%b", &format!("refs/lease/{item}")]);
        serde_json::from_str(&body).unwrap()
    }
}

#[test]
#[ignore = "needs release 1's binary; .ci/release-1 runs it"]
fn a_release_1_worker_that_runs_during_the_upgrade_finishes_its_item() {
    for install in [Install::OverTheOld, Install::Elsewhere] {
        let agent = format!("{ASKS_HOOK}\n{WAITS}\nask ls; ask 'git push --force'\n{WRITES}");
        let s = Scratch::project("A-1 A-2 A-3", &agent, "land = 'merge'\ncheck = 'true'");
        s.install_release_1();
        let old_run = Running::start(&mut s.old_command(&["run", "--only", "A-1"]));
        s.started(1);
        drop(old_run);
        if install == Install::OverTheOld {
            s.install(TENURE);
        }

        // A new worker is live while the old one lands, which makes the old one read its row.
        let new_run = s.spawn(&["run", "--only", "A-2"]);
        s.started(2);
        assert_eq!((s.workers().len(), s.ledger_version()), (2, 1));
        s.release("A-1");
        until("A-1 has landed", || s.workers().len() == 1);
        assert_eq!(s.states(), "A-1:done A-2:running A-3:ready", "{install:?}");
        assert_eq!(s.read("verdicts"), "0\n2\n", "{install:?}: {}", s.read("denials"));
        assert!(s.read("denials").starts_with("denied (push)"), "{}", s.read("denials"));

        s.release("all");
        new_run.wait().ok();
        s.run().ok();
        assert_eq!((&*s.launches(), &*s.landed(".git")), ("A-1 A-2 A-3", "A-1 1, A-2 1, A-3 1"));
        assert_eq!(s.ledger_version(), 2);
        s.install_release_1();
        s.old(&["run"]).exits(1).says("schema version 2").says("upgrade Tenure");
    }
}

#[test]
#[ignore = "needs release 1's binary; .ci/release-1 runs it"]
fn release_1_loses_no_work_when_it_recovers_a_newer_worker() {
    let s = Scratch::project("A-1 A-2", &format!("echo half > $TENURE_ITEM.half\n{WAITS}"), "");
    s.install_release_1();
    let _old_run = Running::start(&mut s.old_command(&["run", "--only", "A-1"]));
    s.started(1);
    let new_run = s.spawn(&["run", "--only", "A-2"]);
    let agent = s.started(2);
    let worker = pid(s.workers().iter().find(|it| it["item"] == "A-2").unwrap());
    let parent =
        s.sh(&format!("cut -d' ' -f4 /proc/{worker}/stat")).ok().stdout.trim().parse().unwrap();
    drop(new_run);
    for process in [parent, worker] {
        signal(process, Signal::KILL);
        until("it is gone", || !alive(process));
    }

    s.old(&["clean"]);
    until("release 1 has recovered the worker", || !alive(agent) && s.workers().len() == 1);
    s.old(&["clean"]);
    s.tenure(&["clean"]).ok();
    let saved = s.git(&["log", "--glob=refs/tenure/attempts", "--format=", "--name-only"]);
    assert!(saved.contains("A-2.half"), "{saved}");
}

#[test]
#[ignore = "needs release 1's binary; .ci/release-1 runs it"]
fn the_agent_of_a_release_1_worker_can_push_and_propose_with_the_new_binary() {
    let agent = format!(
        "set -e; {WAITS}\ngit switch -qc mine; echo x > x; git add x; git commit -qm X; tenure push
        echo '# more' >> tenure.toml; git diff | tenure pack propose --why Late; git checkout -q ."
    );
    let s = Scratch::project("", &agent, "");
    s.sh("git config user.name T; git config user.email t@t").ok();
    s.add_origin();
    s.install_release_1();
    let dispatch = Running::start(&mut s.old_command(&["dispatch", "--wait"]));
    s.started(1);
    s.install(TENURE);
    s.release("all");
    assert_eq!(dispatch.wait().code, 0, "{}", s.tenure(&["logs", "w-1"]).stdout);
    assert!(s.git(&["ls-remote", "origin", "mine"]).starts_with(&s.git(&["rev-parse", "HEAD"])));
    s.tenure(&["pack", "list"]).ok().prints("w-1").prints("Late");
    s.tenure(&["events"]).ok().prints("waits: Late");
}

#[test]
#[ignore = "needs release 1's binary; .ci/release-1 runs it"]
fn what_release_1_stored_is_taken_up_where_it_stopped() {
    let agent = r#"cat > "$S/prompt-$TENURE_ITEM"; echo "$TENURE_ITEM" >> "$S/launches"
        case $TENURE_ITEM in
          PACK-1) echo '# more' >> tenure.toml ;;
          FAIL-1) echo first-try > f; [ -e "$S/fixed" ] || { echo it-broke; exit 3; } ;;
          *) echo done > "$TENURE_ITEM.txt" ;;
        esac"#;
    let s = Scratch::project("GOOD-1 FAIL-1 PACK-1", agent, "attempts = 1\njobs = 1");
    s.sh("git config user.name T; git config user.email t@t").ok();
    s.install_release_1();
    s.old(&["run"]).exits(1);
    let views: [&[&str]; 4] = [
        &["items", "--json"],
        &["events", "--json"],
        &["pack", "list", "--json"],
        &["attempts", "--json"],
    ];
    let before = views.map(|view| s.old(view).ok().json());
    assert_eq!(views.map(|view| s.tenure(view).ok().json()), before);
    assert_eq!(s.ledger_version(), 1, "a view changes nothing");
    s.tenure(&["resume"]).ok();
    assert_eq!((views.map(|view| s.tenure(view).ok().json()), s.ledger_version()), (before, 2));

    s.write("../fixed", "");
    s.tenure(&["retry", "FAIL-1"]).ok();
    s.run().ok();
    for told in ["the agent exited with 3", "it-broke", "+first-try"] {
        assert!(s.read("prompt-FAIL-1").contains(told), "{}", s.read("prompt-FAIL-1"));
    }
    let pack = s.tenure(&["pack", "list", "--json"]).json()[0]["id"].take();
    s.tenure(&["pack", "apply", text(&pack)]).ok();
    s.git(&["merge", "-q", "--no-edit", "tenure/GOOD-1"]);
    assert_eq!(s.states(), "GOOD-1:done FAIL-1:review PACK-1:done");
    assert_eq!(s.launches(), "FAIL-1 FAIL-1 GOOD-1 PACK-1");
    assert_eq!(s.tenure(&["report", "--json"]).json()["cost"]["runs"], 4);
    let exit_codes = ["w-2", "w-4"]
        .map(|worker| s.tenure(&["logs", "--json", worker]).json()["runs"][0]["exit_code"].take());
    assert_eq!(exit_codes, [3, 0]);
}

#[test]
#[ignore = "needs release 1's binary; .ci/release-1 runs it"]
fn a_release_1_host_refuses_a_newer_lease_and_drops_nothing_from_it() {
    let items = ["REVIEW-1", "PARKED-1", "RETRY-1"];
    let agent = format!("{WRITES}; [ $TENURE_ITEM = REVIEW-1 ]");
    let s = Scratch::project(&items.join(" "), &agent, "attempts = 1");
    s.run().exits(1);
    s.tenure(&["retry", "RETRY-1"]).ok();
    let (launches, records) = (s.launches(), items.map(|item| s.lease_record(item)));
    assert!(records[2]["detail"]["feedback"].is_array(), "release 1 does not know this field");

    s.install_release_1();
    s.write("../other/config.toml", s.read("home/config.toml"));
    let old = |args: &[&str]| ran(s.old_command(args).env("TENURE_HOME", s.root.join("other")));
    // Each of these would make release 1 rewrite a lease that it could read.
    s.git(&["merge", "-q", "tenure/REVIEW-1"]);
    s.write("todo.md", s.read("repo/todo.md").replace("[ ] PARKED", "[x] PARKED"));
    old(&["run"]).exits(1).says("upgrade Tenure on this host");
    for item in items {
        assert_ne!(old(&["retry", "--again", item]).code, 0);
        old(&["stop", item]);
    }
    old(&["retry", "--all"]);
    old(&["clean"]).ok();
    old(&["lease", "reclaim"]).ok();
    assert_eq!((s.launches(), items.map(|item| s.lease_record(item))), (launches, records.clone()));

    // Scripts and programs that use release 1's library still take turns with the new release.
    old(&["lease", "run", "RETRY-1", "--", "true"]).ok();
    let after = s.lease_record("RETRY-1");
    assert_ne!(after["token"], records[2]["token"]);
    assert_eq!(
        (&after["detail"], &after["state"]),
        (&records[2]["detail"], &json!({"name": "released"}))
    );
}

#[test]
#[ignore = "needs release 1; run .ci/release-1"]
fn what_release_1_finished_under_another_id_stays_finished_also_in_a_fresh_clone() {
    let s = Scratch::project(
        "",
        WRITES,
        "land = 'merge'\n[backlog]\npath = ['.taskmaster', 'specs/a/tasks.md']",
    );
    s.install_release_1();
    s.write(".taskmaster/state.json", r#"{"currentTag": "x"}"#);
    s.write(".taskmaster/tasks/tasks.json", r#"{"x": {"tasks": [{"id": 1, "title": "One"}]}, "y": {"tasks": [{"id": 1, "title": "Other"}]}}"#);
    s.write("specs/a/tasks.md", "- [ ] T001 [P] Two\n");
    s.commit();
    s.old(&["run"]).ok();
    s.old(&["down"]).ok();
    assert_eq!(s.states(), "x-1:done a-T001:done");
    s.sh("git clone -q . ../clone; cd ../clone; tenure run").ok();
    assert_eq!(s.launches(), "1 T001");
    s.write(".taskmaster/state.json", r#"{"currentTag": "y"}"#);
    s.run().ok();
    assert_eq!(s.launches(), "1 T001 y-1");
}
