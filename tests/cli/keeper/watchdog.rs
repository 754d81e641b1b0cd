//! The watchdog.

use std::time::Duration;

use super::*;
use crate::fleet::{WAITS, WRITES};

/// Notes its pid and then does nothing at all, the first time.
const SLEEPS: &str = r#"[ -e "$S/started" ] || { echo "A $$" >> "$S/started"; exec sleep 1000; }"#;

#[test]
fn a_stuck_service_is_seen_dead_before_its_successor_gets_in() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config("stuck_after = '1s'\nstop_grace = '100ms'");
    s.up();
    for name in ["keeper", "daemon"] {
        let lock = || s.sh(&format!("ls -i ../home/run/{name}.lock")).stdout;
        let (stuck, file) = (s.service(name), lock());
        signal(stuck, Signal::STOP);
        until("it is replaced", || s.service(name) != stuck);
        assert!(!alive(stuck) && lock() == file);
    }
}

#[test]
fn a_crash_loop_is_told_once_and_restarts_go_on() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config(NOTIFY);
    s.up();
    for _ in 0..6 {
        s.kill_service("keeper");
    }
    s.await_problem("crash loop: the keeper");
    assert_eq!(s.told(1), "crash_loop");
}

#[test]
fn a_silent_agent_is_a_failed_attempt_and_one_that_works_in_a_child_lives() {
    let works = r#"echo "B $$" >> "$S/works"
        sh -c 'until [ -e "$S/go-all" ]; do i=0; while [ $i -lt 999 ]; do i=$((i+1)); done; done' &
        wait"#;
    let script = format!("if [ $TENURE_ITEM = A-1 ]; then {SLEEPS}; else {works}; fi\n{WRITES}");
    let s = Scratch::project("A-1 B-1", &script, "");
    s.host_config("max_silence = '1s'");
    s.up();
    s.lines("works", 1);
    let sleeper = s.started(1);
    s.await_states("A-1:review B-1:running");
    s.release("all");
    s.await_states("A-1:review B-1:review");
    assert!(!alive(sleeper) && s.read("works").lines().count() == 1);
    s.sh("cat ../home/logs/*").prints("timed out: the agent showed neither output nor CPU use");
}

#[test]
fn the_remains_of_a_killed_worker_are_ended_with_no_daemon_and_no_keeper_to_do_it() {
    let s = Scratch::project("A-1", WAITS, "");
    s.host_config("tick = '100ms'\nstuck_after = '1h'");
    s.up();
    let (agent, worker) = (s.started(1), s.worker_pid());
    s.arm("keeping", Signal::STOP);
    s.hit("keeping");
    signal(s.service("daemon"), Signal::STOP);
    signal(worker, Signal::KILL);
    until("the agent is ended", || !alive(agent));
}

#[test]
fn time_in_which_everything_was_suspended_counts_against_no_one() {
    let s = Scratch::project("A-1", SLEEPS, "");
    s.host_config("tick = '100ms'\nstuck_after = '3s'\nmax_silence = '4s'");
    s.up();
    let agent = s.started(1);
    s.turns(7);
    let (keeper, daemon, watchdog) =
        (s.service("keeper"), s.service("daemon"), s.service("watchdog"));
    let all = s.processes();
    all.iter().for_each(|pid| signal(*pid, Signal::STOP));
    // The time that passes is what is under test. The watchdog wakes first, the worst order.
    std::thread::sleep(Duration::from_secs(5));
    signal(watchdog, Signal::CONT);
    std::thread::sleep(Duration::from_millis(300));
    all.iter().for_each(|pid| signal(*pid, Signal::CONT));
    s.turns(2);
    assert!([agent, keeper, daemon].into_iter().all(alive));
}

#[test]
fn a_worker_that_cannot_be_probed_is_not_killed_and_keeps_its_place() {
    let s = Scratch::project("A-1 A-2", SLEEPS, "");
    let config = |silence| {
        s.host_config(&format!("max_workers = 1\ntick = '50ms'\nmax_silence = '{silence}'"))
    };
    config("1h");
    s.up();
    let agent = s.started(1);
    // As the row would read had its worker registered from inside a container.
    let ledger = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    let hide = "UPDATE workers SET record = json_set(record, '$.process.pid_ns', 1) WHERE live";
    assert_eq!(ledger.execute(hide, []).unwrap(), 1);
    config("200ms");
    s.await_problem("cannot probe worker w-1");
    s.turns(20);
    s.tenure(&["status"]).prints("pid namespace");
    assert!(alive(agent));
    assert_eq!(s.states(), "A-1:running A-2:ready");
}
