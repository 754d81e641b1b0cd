//! Timers.

use super::*;
use crate::fleet::{WAITS, WRITES};

const RECORDS: &str = r#"echo "$(cat) in ${PWD##*/}" >> "$S/fired""#;

fn timer(s: &Scratch, host: &str, when: &str) {
    let table = format!("[[timer]]\nname = 'rounds'\n{when}\nrepo = '~/repo'\nprompt = 'Look'");
    s.host_config(&format!("tick = '50ms'\n{host}\n{table}"));
}

#[test]
fn a_firing_happens_once_wherever_the_keeper_is_killed() {
    for point in ["admitting", "fired", "sending"] {
        let s = Scratch::project("A-1", RECORDS, "");
        timer(&s, "boot_grace = '2s'", "every = '1h'");
        s.arm(point, Signal::KILL);
        s.tenure(&["up"]);
        s.hit(point);
        s.lines("fired", 1);
        s.await_no_workers();
        s.tenure(&["down"]).ok();
        s.tenure(&["up"]).ok();
        s.turns(10);
        assert_eq!(s.read("fired"), "Look in repo\n", "{point}");
        s.tenure(&["status"]).prints("rounds: next in 59m");
    }
}

#[test]
fn a_refused_firing_is_tried_again_and_missed_ones_collapse_into_one() {
    let s = Scratch::project("A-1", &format!("{RECORDS}\n{WAITS}"), "");
    s.tenure(&["dispatch", "--prompt", "Occupy"]).ok();
    s.started(1);
    timer(&s, "", "every = '100ms'");
    s.tenure(&["up"]).ok();
    s.turns(10);
    s.tenure(&["status"]).prints("rounds: due");
    s.release("w-1");
    s.started(2);
    timer(&s, "", "every = '1h'");
    s.release("all");
    s.await_no_workers();
    s.turns(10);
    assert_eq!(s.read("fired"), "Occupy in repo\nLook in repo\n");
}

#[test]
fn a_long_backlog_and_a_busy_timer_take_turns_at_one_place() {
    let s = Scratch::project(&crate::fleet::ids(20), &format!("{WAITS}\n{WRITES}"), "");
    timer(&s, "max_workers = 1", "every = '1ms'");
    s.up();
    let mut firings = 0;
    for n in 1..=10 {
        let started = s.lines("started", n).remove(n - 1);
        firings += usize::from(started.starts_with("w-"));
        // By then both have found the host full.
        s.turns(2);
        s.release(started.split(' ').next().unwrap());
    }
    // Not exactly five: one that is very slow in its turn is not waited for.
    assert!((3..=7).contains(&firings), "{}", s.read("started"));
}

#[test]
fn a_bad_schedule_is_told_with_its_line_and_stops_only_its_timer() {
    let s = Scratch::project("A-1", WRITES, "");
    for (when, cause) in [
        ("schedule = '61 * * * *'", "config.toml:7: `61 * * * *` is not a schedule"),
        ("schedule = '0 0 30 2 *'", "that day never comes"),
        ("schedule = '0 9 * * *'\ntimezone = 'Mars'", "config.toml:8: `Mars` is no time zone"),
        ("every = '0s'", "longer than zero"),
        ("", "needs either `schedule` or `every`"),
    ] {
        timer(&s, "", when);
        s.tenure(&["up", "."]).exits(2).says(cause);
    }
    s.host_config("");
    s.up();
    timer(&s, NOTIFY.trim(), "schedule = 'often'");
    s.checklist("A-1 A-2");
    s.await_states("A-1:review A-2:review");
    assert_eq!(s.told(1), "problem");
    s.await_problem("config.toml:7");
}

/// With libfaketime, which moves the wall clock of every process of the fleet at once.
#[test]
#[ignore = "needs libfaketime; .ci/run installs it"]
fn a_clock_that_jumps_eight_hours_either_way_kills_nothing_and_fires_no_burst() {
    let s = Scratch::project(
        "A-1",
        &format!("[ -n \"$TENURE_ITEM\" ] || {{ {RECORDS}; exit; }}\n{WAITS}"),
        "",
    );
    let library = s.sh("ls /usr/lib/*/faketime/libfaketime.so.1").stdout;
    let library = library.lines().next().expect("libfaketime is installed");
    let set_clock = |offset: &str| s.sh(&format!("echo {offset} > ../c && mv ../c ../clock")).ok();
    set_clock("+0");
    timer(&s, "", "every = '1h'");
    let mut up = s.tenure_command(&["up", "."]);
    up.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", s.root.join("clock"));
    up.envs(
        ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|n| (n, "1")),
    );
    crate::harness::ran(&mut up).ok();
    let (agent, keeper) = (s.started(1), s.service("keeper"));
    for (offset, firings) in [("+0", 1), ("+8h", 2), ("+0", 2), ("-8h", 2)] {
        set_clock(offset);
        s.lines("fired", firings);
        s.turns(15);
        assert_eq!(s.read("fired").lines().count(), firings, "{offset}");
    }
    assert!(alive(agent) && alive(keeper) && s.read("started").lines().count() == 1);
}

#[test]
fn a_firing_that_fails_needs_a_person() {
    let s = Scratch::project("A-1", "exit 3", "");
    timer(&s, NOTIFY.trim(), "every = '1h'");
    s.tenure(&["up"]).ok();
    s.await_problem("exited with 3");
    assert_eq!(s.told(1), "problem");
}
