use crate::fleet::{WAITS, WRITES};
use crate::harness::{Ran, Scratch};

fn dispatch(s: &Scratch) -> Ran {
    s.tenure(&["dispatch", "--json", "--prompt", "go"])
}

#[test]
fn a_guard_that_is_missing_or_answers_wrongly_refuses_every_launch() {
    let s = Scratch::project("A-1", WRITES, "");
    for (guard, why) in [
        ("['no-such-guard']", "cannot be run"),
        ("['./guard.sh']", "no absolute path"),
        ("['true']", "it was allowed"),
        ("['sh', '-c', 'echo never >&2; exit 2']", "git status: never"),
        ("['sh', '-c', 'tenure guard hook 2>/dev/null']", "gave no reason"),
        ("['sh', '-c', 'tenure guard hook || exit 1']", "exit status: 1"),
    ] {
        s.host_config(&format!("guard = {guard}"));
        assert_eq!(dispatch(&s).exits(75).prints(why).json()["refused"], "guard");
    }
    s.run().exits(75);
    assert_eq!((&*s.launches(), &*s.states()), ("", "A-1:ready"));
}

#[test]
fn a_malformed_policy_denies_and_refuses_dispatch() {
    let s = Scratch::project("A-1", WRITES, "");
    for policy in
        ["[[deny", "[[deny]]\ncomand = 'x'", "[[deny]]\ninstead = 'x'", "writable = ['x']"]
    {
        s.write("tenure-guard.toml", policy);
        s.bash("ls")
            .exits(2)
            .says("denied (broken)")
            .says("tenure-guard.toml:")
            .says("docs/guard.md");
        assert_eq!(dispatch(&s).exits(75).prints("tenure-guard.toml:").json()["refused"], "guard");
    }
}

#[test]
fn a_rule_that_denies_a_probe_is_named_with_the_command_that_shows_it() {
    let s = Scratch::project("A-1", WRITES, "");
    s.write("tenure-guard.toml", "[[deny]]\ncommand = 'ls'\ninstead = 'use find'");
    let refused = s.tenure(&["dispatch", "--prompt", "go"]).exits(75);
    refused.says("policy forbids `ls`").says("tenure guard explain 'ls'").says("docs/guard.md");
}

#[test]
fn pause_and_occupancy_are_reported_before_a_broken_guard() {
    let s = Scratch::project("A-1", WAITS, "");
    dispatch(&s).ok();
    s.host_config("guard = ['true']");
    assert_eq!(dispatch(&s).exits(75).json()["refused"], "occupied");
    s.tenure(&["pause"]).ok();
    assert_eq!(dispatch(&s).exits(75).json()["refused"], "paused");
}

#[test]
fn a_slow_guard_delays_only_its_own_dispatch_and_is_ended_at_the_limit() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config(r#"guard = ['sh', '-c', 'trap "" TERM; echo $$ >> "$S/asked"; exec sleep 600']"#);
    let slow = s.spawn(&["dispatch", "--json", "--prompt", "go"]);
    let asked = s.lines("asked", 4);
    s.host_config("");
    dispatch(&s).ok();
    let alive = || asked.iter().filter(|pid| crate::harness::alive(pid.parse().unwrap())).count();
    assert_eq!(alive(), 4, "the second dispatch waited for the first one's guard");
    s.await_no_workers();
    assert_eq!(slow.wait().exits(75).prints("within 10s").json()["refused"], "guard");
    assert_eq!(alive(), 0);
}
