//! `tenure status`, and what all views promise.

use crate::fleet::{WAITS, WRITES};
use crate::harness::{Running, Scratch, Signal, alive, signal, until};

const VIEWS: &str = "tenure status && tenure why A-1 && tenure events && tenure report";

#[test]
fn looking_creates_no_state_and_starts_nothing() {
    let s = Scratch::project("A-1", WRITES, "");
    let files = || s.sh(r#"find "$S" -printf '%p %s\n' | sort"#).ok().stdout;
    let before = files();
    s.sh(VIEWS).ok();
    s.sh(&format!(r#"export TENURE_HOME="$S/none"; {VIEWS}"#)).ok();
    assert_eq!((files(), s.processes()), (before, vec![]));
}

#[test]
fn looking_goes_on_while_the_admission_lock_is_held() {
    let s = Scratch::project("A-1", WRITES, "");
    let _holder = s.suspended_at("admitting", &["run"]);
    s.sh(VIEWS).ok().prints("1 ready");
}

#[test]
fn no_commit_fails_while_status_is_polled() {
    let s = Scratch::project("A-1", WRITES, "");
    s.run().ok();
    // A closed item with a lease is what makes a view run `git status`.
    s.write("todo.md", "- [x] A-1: Write about A-1\n");
    let poll =
        r#"until [ -e "$S/over" ]; do tenure status > /dev/null && echo >> "$S/polls"; done"#;
    let poller = Running::start(s.command("sh").args(["-c", poll]));
    s.lines("polls", 1);
    s.sh("for i in $(seq 200); do echo $i > README; touch todo.md
          git -c user.name=T -c user.email=t@example.invalid commit -qm $i README || exit; done")
        .ok();
    s.write(s.root.join("over"), "");
    poller.wait().ok();
    assert!(s.read("polls").len() > 1);
}

#[test]
fn two_hundred_workers_fit_one_screen_even_with_everything_broken() {
    let s = Scratch::project("A-1", WAITS, "");
    let _run = s.spawn(&["run"]);
    s.started(1);
    s.tenure(&["status"]).ok().prints("1 running").prints("Write about A-1");
    super::multiply(&s, 199, 1);
    s.write("tenure.toml", "[wrok]");
    s.host_config("max_workers = 'many'");
    let status = s.tenure(&["status"]).ok().prints("Workers (200)").prints("more; `--all`");
    assert!(status.prints("wrok").prints("config.toml").stdout.lines().count() < 40);
    s.tenure(&["status", "--all"]).ok().prints("X-1199");
}

#[test]
fn a_backlog_command_that_hangs_is_given_up_and_ended() {
    let s = Scratch::new();
    let command = format!("echo $$ > {}/pid; exec sleep 600", s.root.display());
    s.write("tenure.toml", format!("[backlog]\ncommand = ['sh', '-c', {command:?}]"));
    s.tenure(&["status"]).ok().prints("no answer within 2s").prints("No workers.");
    let pid = s.lines("pid", 1)[0].parse().unwrap();
    until("the command has ended", || !alive(pid));
}

#[test]
fn a_dead_worker_is_shown_as_awaiting_recovery() {
    let s = Scratch::project("A-1", WAITS, "");
    let run = s.spawn(&["run"]);
    s.started(1);
    let pids = [run.pid(), s.daemon_pid(), s.worker_pid()];
    for pid in pids {
        signal(pid, Signal::KILL);
        until("it is dead", || !alive(pid));
    }
    s.tenure(&["status"]).ok().prints("died, awaits recovery");
    s.tenure(&["why", "A-1"]).ok().prints("w-1 died, and awaits recovery");
}

#[test]
fn what_waits_for_a_person_is_listed() {
    let s = Scratch::project("A-1 A-2", "[ $TENURE_ITEM = A-1 ] && echo x > x", "attempts = 1");
    s.run().exits(1);
    s.sh("echo more >> README; git diff | tenure pack propose --why 'A new rule'").ok();
    let needs = s.status()["backlogs"][0]["needs"].clone();
    assert_eq!([0, 1, 2].map(|at| needs[at]["kind"].clone()), ["pack", "parked", "review"]);
    s.tenure(&["status"]).ok().prints("Waiting for you (3)").prints("tenure/A-1");
}
