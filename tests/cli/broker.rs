//! Admission: occupancy, capacity, pause, reservations and the ledger.

use std::process::Stdio;

use rusqlite::Connection;
use serde_json::Value;

use crate::fleet::{WAITS, WRITES, text};
use crate::harness::{Running, Scratch, Signal, alive, signal, until};

fn refused(s: &Scratch, args: &[&str], reason: &str) -> String {
    let answer =
        s.tenure(&[&["dispatch", "--json"], args].concat()).exits(75).says("refused: ").json();
    assert_eq!(answer["refused"], reason, "{answer}");
    text(&answer["message"]).to_owned()
}

fn ledger(s: &Scratch) -> Connection {
    Connection::open(s.home.join("ledger.sqlite")).unwrap()
}

fn live_rows(s: &Scratch) -> u32 {
    ledger(s).query_row("SELECT count(*) FROM workers WHERE live", [], |row| row.get(0)).unwrap()
}

#[test]
fn a_dispatch_runs_one_agent_in_the_tree_as_it_stands() {
    let s =
        Scratch::project("", "cat > prompt; echo $TENURE_WORKER $(umask) >> README; exit 7", "");
    s.write("README", "mine\n");
    s.sh("mkdir sub; cd sub; umask 027; tenure dispatch --wait --json --prompt '-x $(y)'")
        .exits(7)
        .prints(r#"{"worker":"w-1"}"#);
    assert_eq!(
        (s.read("repo/prompt"), s.read("repo/README")),
        ("-x $(y)".into(), "mine\nw-1 0027\n".into())
    );
    assert_eq!(s.git(&["status", "--porcelain"]), "M README\n?? prompt");
    s.sh("printf 'a\\377' | tenure dispatch --wait --prompt-file -").exits(7);
    assert_eq!(std::fs::read(s.repo.join("prompt")).unwrap(), b"a\xff");
    s.tenure(&["dispatch", "--prompt-file", "nowhere"]).exits(2).says("nowhere");
}

#[test]
fn one_agent_per_working_tree_by_whatever_path() {
    let s = Scratch::project("", WAITS, "");
    s.sh("mkdir sub; ln -s repo/sub ../link; git worktree add -q ../sibling; git worktree add -q sub/inner").ok();
    s.tenure(&["dispatch"]).ok();
    for path in [".", "sub", "../link", "sub/../../repo"] {
        assert!(
            refused(&s, &["--repo", path], "occupied")
                .contains("already occupied (live)\n  by worker w-1")
        );
    }
    s.tenure(&["dispatch", "--repo", "../sibling"]).ok();
    s.tenure(&["dispatch", "--repo", "sub/inner"]).ok();
    s.started(3);
}

#[test]
fn of_sixteen_racing_dispatches_one_gets_the_tree_and_one_daemon_starts() {
    let s = Scratch::project("", WAITS, "");
    let racing: Vec<Running> = (0..16).map(|_| s.spawn(&["dispatch"])).collect();
    let mut codes: Vec<i32> = racing.into_iter().map(|dispatch| dispatch.wait().code).collect();
    codes.sort();
    assert_eq!(codes, [[0].as_slice(), &[75; 15]].concat());
    s.started(1);
    assert_eq!(s.workers().len(), 1);
}

#[test]
fn thirty_dispatches_at_three_slots_never_make_more_than_three() {
    let s = Scratch::project("", WAITS, "");
    s.host_config("max_workers = 3");
    s.sh("for n in $(seq 30); do git worktree add -q --detach ../t$n; done").ok();
    let racing: Vec<Running> =
        (1..=30).map(|n| s.spawn(&["dispatch", "--repo", &format!("../t{n}")])).collect();
    let (won, lost): (Vec<_>, Vec<_>) =
        racing.into_iter().map(Running::wait).partition(|ran| ran.code == 0);
    assert_eq!(won.len(), 3);
    lost.into_iter().for_each(|ran| drop(ran.exits(75).says("3 of 3 workers")));
    let is_daemon = |pid: &u32| {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|words| words == b"tenure\0daemon\0")
    };
    assert_eq!(s.processes().into_iter().filter(is_daemon).count(), 1);
    assert_eq!(s.read("home/run/errors.log"), "");
}

#[test]
fn a_floor_above_what_is_free_refuses_with_both_figures() {
    let s = Scratch::project("", WRITES, "");
    for what in ["memory", "disk"] {
        s.host_config(&format!("min_free_{what} = '900PB'"));
        let message = refused(&s, &[], "capacity");
        assert!(message.starts_with(|c: char| c.is_ascii_digit()), "{message}");
        assert!(
            message.ends_with(&format!("B of {what} is free, and min_free_{what} is 900PB")),
            "{message}"
        );
    }
}

#[test]
fn an_agent_that_a_person_started_occupies_its_tree_and_is_never_signalled() {
    let s = Scratch::project("", WAITS, "");
    s.sh("mkdir sub; git worktree add -q ../sibling").ok();
    s.write(s.root.join("claude"), "echo up; read line");
    let mut outsider = Running::start(
        s.command("sh")
            .arg(s.root.join("claude"))
            .current_dir(s.repo.join("sub"))
            .stdin(Stdio::piped()),
    );
    outsider.line();
    let message = refused(&s, &[], "occupied");
    assert!(
        message
            .contains(&format!("already occupied (foreign)\n  by claude, pid {}", outsider.pid())),
        "{message}"
    );

    s.tenure(&["dispatch", "--repo", "../sibling", "--", "sh", "../claude"]).ok();
    s.tenure(&["stop", "w-1"]).ok();
    assert!(alive(outsider.pid()));
    drop(outsider);
    s.tenure(&["dispatch"]).ok();
}

#[test]
fn a_tree_in_the_middle_of_a_merge_or_rebase_is_refused() {
    let s = Scratch::project("", WRITES, "");
    for (branch, start) in [("side", "main"), ("other", "main")] {
        s.git(&["switch", "-qc", branch, start]);
        s.write("README", branch);
        s.commit();
    }
    for command in ["merge", "rebase"] {
        s.sh(&format!("git -c user.name=T -c user.email=t@t {command} side")).exits(1);
        assert!(refused(&s, &[], "occupied").ends_with(&format!("in the middle of a {command}")));
        s.git(&[command, "--abort"]);
    }
    s.tenure(&["dispatch", "--wait"]).ok();
}

#[test]
fn pause_binds_every_caller_and_is_asked_again_when_a_ticket_is_redeemed() {
    let s = Scratch::project("A-1", WRITES, "");
    let (dispatch, worker) = s.suspended_at("booting", &["dispatch"]);
    s.tenure(&["pause", "--why", "release day"]).ok();
    signal(worker, Signal::CONT);
    dispatch.wait().exits(75).says("release day");
    signal(s.daemon_pid(), Signal::KILL);
    assert!(refused(&s, &[], "paused").contains("release day"));
    s.run().exits(75).says("tenure resume");
    s.tenure(&["plan"]).ok().prints("paused");
    assert_eq!(
        (&s.status()["paused"], live_rows(&s), s.read("launches")),
        (&Value::Bool(true), 0, String::new())
    );
    s.tenure(&["resume"]).ok();
    s.run().ok().prints("Ready for review");
}

#[test]
fn a_reservation_outlives_its_dispatcher_and_is_counted_once() {
    let s = Scratch::project("", WAITS, "");
    s.host_config("max_workers = 2");
    s.git(&["worktree", "add", "-q", "../sibling"]);
    let (dispatch, worker) = s.suspended_at("booting", &["dispatch"]);
    drop(dispatch);
    assert!(
        refused(&s, &[], "occupied").contains("already occupied (reserved)\n  by reservation w-1")
    );
    assert_eq!(
        (&s.workers()[0]["state"], &s.workers()[0]["pid"]),
        (&"reserved".into(), &Value::Null)
    );
    s.tenure(&["dispatch", "--repo", "../sibling"]).ok();
    signal(worker, Signal::CONT);
    s.started(2);
}

#[test]
fn a_dispatch_that_arrives_after_the_boot_grace_starts_nothing() {
    let s = Scratch::project("", &format!("{WAITS}\necho $TENURE_WORKER >> $S/launches"), "");
    let mut daemon = Running::start(&mut s.tenure_command(&["daemon", "--stay"]));
    daemon.line();
    daemon.signal(Signal::STOP);
    s.host_config("dispatch_timeout = '300ms'\nboot_grace = '4s'");
    s.tenure(&["dispatch"]).exits(1).says("the outcome is unknown");
    assert!(refused(&s, &[], "occupied").contains("(reserved)"));
    s.await_no_workers();
    // The second is admitted in the first one's place, and both requests now wait for the daemon.
    s.host_config("dispatch_timeout = '300ms'");
    s.tenure(&["dispatch"]).exits(1).says("w-2 may still start");
    daemon.signal(Signal::CONT);
    s.started(1);
    until("the late request has been turned down", || {
        s.home.join("logs/w-1.log").exists()
            && s.sh(&format!("cat /proc/{}/task/*/children", daemon.pid()))
                .stdout
                .split_whitespace()
                .count()
                == 1
    });
    s.release("all");
    s.await_no_workers();
    assert_eq!(s.launches(), "w-2");
}

#[test]
fn a_retried_send_never_starts_two_workers() {
    let s = Scratch::project("", &format!("{WAITS}\necho ran >> $S/launches"), "");
    // The daemon dies with the first copy booting, so the dispatcher sends a second.
    let (dispatch, first) = s.suspended_at("booting", &["dispatch"]);
    signal(s.daemon_pid(), Signal::KILL);
    dispatch.wait().ok();
    signal(first, Signal::CONT);
    until("the first copy has given up", || !alive(first));
    s.release("all");
    s.await_no_workers();
    assert_eq!((s.launches(), s.lines("started", 1).len()), ("ran".into(), 1));
}

#[test]
fn a_reservation_that_no_daemon_can_have_is_dropped_at_once() {
    let s = Scratch::project("", WRITES, "");
    std::fs::create_dir_all(s.home.join("run/daemon.sock/in-the-way")).unwrap();
    s.tenure(&["dispatch"]).exits(1).says("cannot start the daemon").says("nothing was started");
    assert_eq!(live_rows(&s), 0);
}

#[test]
fn reconciling_never_rewrites_the_ledger_while_a_dispatcher_holds_the_admission_lock() {
    let s = Scratch::project("", WRITES, "");
    s.write("todo.md", "- [x] A-1: Done\n");
    s.host_config("boot_grace = '1ms'");
    s.arm("sending", Signal::KILL);
    s.tenure(&["dispatch"]).exits(137);
    s.git(&["worktree", "add", "-q", "../sibling"]);
    s.host_config("");
    let (holder, pid) = s.suspended_at("admitting", &["dispatch", "--repo", "../sibling"]);

    s.run().ok();
    assert_eq!(
        (s.workers().len(), live_rows(&s)),
        (0, 1),
        "the lapsed row is skipped, and still there"
    );
    signal(pid, Signal::CONT);
    holder.wait().ok();
    s.await_no_workers();
    assert_eq!((live_rows(&s), s.lines("launches", 1).len()), (0, 1));
}

#[test]
fn a_damaged_or_newer_ledger_refuses_and_never_reads_as_an_empty_fleet() {
    type Damage = fn(&Scratch);
    let damages: [(Damage, &str); 4] = [
        (|s| s.write(s.home.join("ledger.sqlite"), [7; 8192]), "corrupt"),
        (|s| s.write(s.home.join("ledger.sqlite"), ""), "corrupt"),
        (
            |s| {
                ledger(s)
                    .execute_batch("INSERT INTO workers VALUES (9, 1, '', '', 0, 0, 0, 0, '{')")
                    .unwrap()
            },
            "corrupt",
        ),
        (|s| ledger(s).pragma_update(None, "user_version", 99).unwrap(), "schema version 99"),
    ];
    for (damage, cause) in damages {
        let s = Scratch::project("A-1", WRITES, "");
        s.tenure(&["resume"]).ok();
        damage(&s);
        for command in ["dispatch", "run", "status", "plan"] {
            s.tenure(&[command]).exits(1).says(cause).says("ledger.sqlite").says("hint: ");
        }
        assert_eq!(s.launches(), "");
        s.sh("mv ../home/ledger.sqlite ../aside; tenure run").ok().prints("Ready for review");
    }
}

#[test]
fn a_worker_keeps_its_tree_even_if_the_ledger_is_lost() {
    let s = Scratch::project("", WAITS, "");
    s.tenure(&["dispatch"]).ok();
    s.started(1);
    s.sh("rm ../home/ledger.sqlite*").ok();
    assert!(refused(&s, &[], "occupied").contains("w-1"));
    s.sh("rm -r ../home/ledger.sqlite* ../home/rows").ok();
    assert!(refused(&s, &[], "occupied").contains("(live)"));
}
