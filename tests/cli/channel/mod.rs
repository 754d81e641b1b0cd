//! The worker's channel: the hook, `push` and `pack propose` under a worker.

mod bad_clients;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::fleet::{WAITS, WRITES, text};
use crate::harness::{Scratch, Signal, alive, ran, signal, until};

/// Shell functions for agents. `hook` appends the hook's exit code to `$S/verdicts`.
const TOOLS: &str = r#"
hook() {
  printf '{"tool_name":"Bash","tool_input":{"command":"%s"}}' "$1" | $RUN tenure guard hook 2>> "$S/said"
  echo $? >> "$S/verdicts"
}
propose() {
  printf -- '--- /dev/null\n+++ b/%s\n@@ -0,0 +1 @@\n+new\n' "$1" | $RUN tenure pack propose --why "$1"
}
"#;

fn project(script: &str, work: &str) -> Scratch {
    let s = Scratch::project("A-1", &format!("{TOOLS}{script}"), work);
    s.sh("git config user.name T; git config user.email t@example.invalid").ok();
    s
}

fn channels(s: &Scratch) -> Vec<PathBuf> {
    s.home.join("run/channels").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn events(s: &Scratch, kind: &str) -> Vec<String> {
    let ledger = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    let mut query = ledger.prepare("SELECT text FROM events WHERE kind = ? ORDER BY id").unwrap();
    query.query_map([kind], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// A remote that git reaches through a stand-in for ssh, which runs `script` first.
fn remote_behind(s: &Scratch, script: &str) {
    s.write("../ssh.sh", format!("{script}\nfor last; do :; done; exec sh -c \"$last\"\n"));
    s.sh("git clone -q --bare . ../origin.git; git remote add origin localhost:$S/origin.git
        git config core.sshCommand \"sh $S/ssh.sh\"; git config ssh.variant simple; git switch -qc mine")
        .ok();
}

#[test]
fn a_worker_keeps_the_rules_that_it_started_with_through_a_typo_in_any_file() {
    let calls = "hook ls; hook 'touch new'; hook 'npm publish'; hook 'touch a.snap'; hook make";
    for file in ["repo/tenure.toml", "repo/tenure-guard.toml", "home/guard.toml"] {
        let s = project(&format!("{WAITS}\n{calls}\n{WRITES}"), "[guard]\nprotect = ['*.snap']");
        s.write("tenure-guard.toml", "[[deny]]\ncommand = 'npm publish'\ninstead = 'wait'\n");
        s.write("../home/guard.toml", "[[deny]]\ncommand = 'make'\ninstead = 'use cargo'\n");
        s.commit();
        let run = s.spawn(&["run"]);
        s.started(1);
        let before = s.read(file);
        s.write(s.root.join(file), "[[tpyo");
        s.release("all");
        assert_eq!(s.lines("verdicts", 5), ["0", "0", "2", "2", "2"], "{}", s.read("said"));
        until("the result is on its branch", || s.refs("refs/heads/tenure").len() == 1);
        run.wait();
        s.write(s.root.join(file), before);
        s.await_no_workers();
        assert_eq!((&*s.states(), &*s.launches()), ("A-1:review", "A-1"));
        let rules: Vec<_> = events(&s, "denied").iter().map(|it| it[..6].to_owned()).collect();
        assert_eq!(rules, ["policy", "judge:", "policy"]);
    }
}

#[test]
#[ignore = "needs strace"]
fn the_agents_side_opens_neither_the_ledger_nor_any_configuration() {
    let script = r#"RUN="strace -f -A -o $S/trace -e trace=%file"
hook 'touch new'; hook 'git push'; propose a; git commit -q --allow-empty -m Work; $RUN tenure push"#;
    let s = project(script, "");
    remote_behind(&s, "");
    s.tenure(&["dispatch", "--wait"]).ok();
    assert_eq!(s.read("verdicts"), "0\n2\n");
    assert_eq!(["denied", "pack", "push"].map(|kind| events(&s, kind).len()), [1; 3]);
    let trace = s.read("trace");
    assert_eq!(trace.matches("execve(").count(), 4, "each command is traced, and starts nothing");
    // To find the project's directory, a command asks where a `tenure.toml` exists. It reads none.
    let trace = trace.replace("tenure.toml\", AT_STATX_SYNC_AS_STAT|AT_SYMLINK_NOFOLLOW", "");
    for file in ["ledger.sqlite", "tenure.toml", "guard.toml", "config.toml"] {
        assert!(!trace.contains(file), "{file} is in:\n{trace}");
    }
}

#[test]
fn a_denial_does_not_wait_for_a_busy_ledger_and_is_recorded_when_that_is_free() {
    let s = project(&format!("{WAITS}\nhook 'git push'; exec sleep 1000"), "");
    s.tenure(&["dispatch"]).ok();
    s.started(1);
    let ledger = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    ledger.execute_batch("BEGIN IMMEDIATE").unwrap();
    s.release("all");
    assert_eq!(s.lines("verdicts", 1), ["2"]);
    let calls = channels(&s)[0].join("calls");
    until("the worker has taken the report", || calls.read_dir().unwrap().count() == 1);
    drop(ledger);
    until("the denial is recorded", || events(&s, "denied").len() == 1);
    s.tenure(&["stop", "w-1"]).ok();
}

#[test]
fn the_channel_is_private_is_served_in_every_step_and_goes_with_its_worker() {
    let steps = "setup = '. $S/tools; hook \"git push\"'\ncheck = '. $S/tools; propose check'";
    let s = project(&format!("{WAITS}\n{WRITES}"), steps);
    s.write("../tools", TOOLS);
    s.write("../commit-hook", "#!/bin/sh\n. $S/tools; hook reboot\n");
    s.sh("install ../commit-hook .git/hooks/pre-commit").ok();
    let run = s.spawn(&["run"]);
    s.started(1);
    let modes = channels(&s).into_iter().map(|dir| dir.metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777).collect::<Vec<_>>(), [0o700]);
    s.release("all");
    run.wait().ok();
    let denied = events(&s, "denied").join("\n");
    assert!(denied.contains("[git push]") && denied.contains("[reboot]"), "{denied}");
    assert!(events(&s, "pack").last().unwrap().ends_with("waits: check"));
    assert_eq!(channels(&s).len(), 0);
}

#[test]
fn a_pack_has_its_worker_as_its_origin_whatever_the_agents_variables_say() {
    let script = r#"RUN="env -i PATH=$PATH TENURE_WORKER=w-77 TENURE_ITEM=B-2"
for n in 1 2 3 4 5 6 7 8 9; do propose $n >> "$S/ids" & done; wait
git init -q "$S/other"; cd "$S/other"; propose elsewhere 2> "$S/said"; [ $? = 2 ]"#;
    let s = project(script, "");
    s.run().ok();
    let packs = s.tenure(&["pack", "list", "--json"]).ok().json();
    assert_eq!(packs.as_array().unwrap().len(), 9);
    for pack in packs.as_array().unwrap() {
        assert_eq!((text(&pack["worker"]), text(&pack["item"])), ("w-1", "A-1"));
        assert!(s.read("ids").contains(text(&pack["id"])));
    }
    assert!(s.read("said").contains("w-1 does not work on"));
}

#[test]
fn a_push_has_the_workers_environment_and_makes_the_branch_the_workers_own() {
    let script = r#"[ -z "$LOGIN" ] || exit 9
git switch -qc pushed; git commit -q --allow-empty -m Work; env -i PATH="$PATH" tenure push --json
git switch -qc unpushed; git switch -q mine; hook 'git switch pushed'; hook 'git switch unpushed'"#;
    let s = project(script, "");
    remote_behind(&s, "[ \"$LOGIN\" = dummy ] || exit 1");
    ran(s.tenure_command(&["dispatch", "--wait"]).env("LOGIN", "dummy")).ok();
    let commit = s.git(&["--git-dir", "../origin.git", "rev-parse", "pushed"]);
    s.tenure(&["logs", "w-1"]).prints(&commit);
    assert_eq!(s.read("verdicts"), "0\n2\n");
}

#[test]
fn a_push_that_hangs_holds_up_neither_other_requests_nor_a_stop() {
    let script = r#"tenure push &
until [ -s "$S/ssh" ]; do sleep 0.02; done; propose meanwhile > "$S/ids"; wait"#;
    let s = project(script, "");
    remote_behind(&s, "echo $$ > \"$S/ssh\"; exec sleep 1000");
    s.tenure(&["dispatch"]).ok();
    s.lines("ids", 1);
    s.tenure(&["stop", "w-1"]).ok();
    assert!(!alive(s.lines("ssh", 1)[0].parse().unwrap()));
}

#[test]
fn a_dead_worker_answers_with_errors_and_recovery_removes_its_channel() {
    let after = r#"propose waiting 2>> "$S/said"; echo $? >> "$S/verdicts"
hook ls; tenure push 2>> "$S/said"; echo $? >> "$S/verdicts"; exec sleep 1000"#;
    let s = project(&format!("{WAITS}\n{after}"), "");
    s.tenure(&["dispatch"]).ok();
    s.started(1);
    let (worker, calls) = (s.worker_pid(), channels(&s)[0].join("calls"));
    signal(worker, Signal::STOP);
    s.release("all");
    until("a request waits", || calls.read_dir().unwrap().count() == 3);
    // Recovery would end the agent before it has its answers.
    s.arm("inherited", Signal::STOP);
    signal(worker, Signal::KILL);
    assert_eq!(s.lines("verdicts", 3), ["1", "2", "1"]);
    assert_eq!(s.read("said").matches("died").count(), 3, "{}", s.read("said"));
    signal(s.hit("inherited"), Signal::CONT);
    until("the channel is removed", || channels(&s).is_empty());
}

#[test]
fn a_pack_whose_helper_is_killed_is_an_error_for_the_agent_and_is_still_announced() {
    let s = project("propose orphan", "");
    s.arm("proposed", Signal::KILL);
    s.tenure(&["dispatch", "--wait"]).exits(1);
    s.tenure(&["logs", "w-1"]).prints("the worker gave no reply");
    assert!(matches!(&events(&s, "pack")[..], [event] if event.ends_with("waits: orphan")));
}
