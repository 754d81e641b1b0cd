//! Bringing the services up and down.

use super::*;
use crate::fleet::{WAITS, WRITES};
use crate::harness::{Running, ran};

const SERVICES: [&str; 3] = ["daemon", "keeper", "watchdog"];

#[test]
fn up_is_idempotent_even_in_a_race_and_down_leaves_no_process() {
    let s = Scratch::project("A-1 A-2", WRITES, "");
    let racers: Vec<_> = (0..3).map(|_| s.spawn(&["up", "--json", "."])).collect();
    let seen: Vec<_> = racers.into_iter().map(|up| up.wait().ok().json()).collect();
    assert!(seen.iter().all(|up| SERVICES.iter().all(|name| up[name] == s.status()[name])));
    s.tenure(&["keeper"]).exits(75).says("a keeper is already there");
    s.await_states("A-1:review A-2:review");
    s.tenure(&["down"]).ok();
    assert!(SERVICES.iter().all(|name| s.status()[name].is_null()));
    until("no process is left", || s.processes().is_empty());
    s.tenure(&["down"]).ok();
    assert_eq!(s.launches(), "A-1 A-2");
}

#[test]
fn down_lets_workers_finish_and_down_now_stops_them_at_no_cost() {
    let s =
        Scratch::project("A-1 A-2 A-3", &format!("{WAITS}\n{WRITES}"), "jobs = 2\nattempts = 1");
    s.up();
    s.started(2);
    s.tenure(&["down"]).ok().prints("2 workers will finish");
    s.release("A-1");
    s.await_states("A-1:review A-2:running A-3:ready");
    s.tenure(&["down", "--now"]).ok();
    assert_eq!((&*s.states(), s.workers().len()), ("A-1:review A-2:ready A-3:ready", 0));
    s.release("all");
    s.tenure(&["up"]).ok();
    s.await_states("A-1:review A-2:review A-3:review");
}

#[test]
fn a_service_that_was_being_started_during_down_leaves_by_itself() {
    let s = Scratch::project("A-1", WRITES, "");
    s.tenure(&["pause"]).ok();
    s.up();
    s.tenure(&["down"]).ok();
    s.tenure(&["resume"]).ok();
    for name in ["keeper", "watchdog"] {
        s.tenure(&[name, "--detached"]);
        until("it has left", || s.processes().is_empty());
    }
    assert_eq!(s.states(), "A-1:ready");
}

#[test]
fn of_several_successors_exactly_one_schedules_and_none_beside_a_suspended_keeper() {
    let s = Scratch::project("A-1 A-2", &format!("{WAITS}\n{WRITES}"), "jobs = 1");
    s.tenure(&["pause"]).ok();
    s.up();
    s.tenure(&["down"]).ok();
    s.tenure(&["resume"]).ok();
    let first = s.spawn(&["keeper"]);
    s.started(1);
    first.signal(Signal::STOP);
    s.tenure(&["keeper"]).exits(75);
    let heirs: Vec<_> = (0..3).map(|_| s.spawn(&["keeper", "--wait"])).collect();
    until("all wait", || s.blocked_on("home/run/keeper.lock") == 3);
    s.kill_service("keeper");
    let heir = s.service("keeper");
    assert!(heirs.iter().any(|it| it.pid() == heir));
    until("two still wait", || s.blocked_on("home/run/keeper.lock") == 2);
    // The adopted worker uses the one job.
    assert_eq!(s.states(), "A-1:running A-2:ready");
    s.release("all");
    s.await_states("A-1:review A-2:review");
    assert_eq!(s.launches(), "A-1 A-2");
    s.tenure(&["down"]).ok();
    until("down has sent the waiting ones away too", || heirs.iter().all(|it| !alive(it.pid())));
}

#[test]
fn pause_and_stop_outlive_the_restart_of_everything() {
    let s = Scratch::project("A-1", WAITS, "");
    s.host_config("tick = '50ms'");
    s.up();
    s.started(1);
    s.tenure(&["stop", "A-1"]).ok();
    s.tenure(&["pause"]).ok();
    s.host_config("tick = '50ms'\n[[timer]]\nname = 't'\nevery = '1h'\nrepo = '../repo'");
    s.checklist("A-1 A-2");
    for name in SERVICES {
        s.kill_service(name);
        s.service(name);
    }
    s.tenure(&["down"]).ok();
    s.tenure(&["up"]).ok().prints("none can run, because the fleet is paused");
    s.run().exits(75);
    s.tenure(&["dispatch"]).exits(75);
    s.turns(5);
    assert_eq!(s.read("started").lines().count(), 1);
    s.tenure(&["resume"]).ok();
    s.started(3);
    assert_eq!(s.states(), "A-1:parked A-2:running");
}

#[test]
fn with_an_almost_empty_environment_it_names_what_is_missing_and_uses_no_attempt() {
    let s = Scratch::project("A-1", WRITES, "attempts = 1");
    s.write("tenure.toml", "agent.command = ['my-agent']\nwork.attempts = 1");
    let bare = |path: &str, args: &[&str]| {
        let mut command = s.tenure_command(args);
        command.env_clear().env("TENURE_HOME", &s.home).env("S", &s.root).env("PATH", path);
        command
    };
    let no_git = ran(&mut bare("/nonexistent", &["up", "."])).says("git");
    assert!(no_git.code != 0 && s.status()["keeper"].is_null());
    let path = std::env::var("PATH").unwrap();
    ran(&mut bare(&path, &["up", "."])).exits(2).says("`my-agent` is not on PATH");
    let service = Running::start(&mut bare(&path, &["up", "--foreground", "."]));
    s.await_problem("`my-agent` is not on PATH");
    assert_eq!((&*s.states(), s.refs("refs/lease").len()), ("A-1:ready", 0));
    s.config("attempts = 1");
    s.await_states("A-1:review");
    until("the problem is withdrawn", || s.problems() == "[]");
    s.tenure(&["down"]).ok();
    assert!([0, 143].contains(&service.wait().code));
}

#[test]
fn a_secret_reaches_workers_after_every_restart_and_never_the_disk() {
    let s = Scratch::project("", r#"echo "$KEY" >> "$S/seen"; echo x > x"#, "");
    s.write("tenure.toml", s.read("repo/tenure.toml").replace("['S']", "['S', 'KEY']"));
    s.write("todo.md", "- [x] A-0: Done\n");
    ran(s.tenure_command(&["up", "."]).env("KEY", "dummy-4711")).ok();
    for name in ["watchdog", "keeper", "daemon"] {
        s.kill_service(name);
        s.service(name);
    }
    s.checklist("A-1");
    assert_eq!(s.lines("seen", 1), ["dummy-4711"]);
    s.tenure(&["up"]).ok().says("different values for KEY");
    s.sh("grep -rls dummy-4711 \"$S/home\"").exits(1);
}

#[test]
fn the_machine_is_kept_awake_only_while_agents_work() {
    let s = Scratch::project("A-1", &format!("{WAITS}\n{WRITES}"), "");
    s.script("bin/systemd-inhibit", r#"echo "$1" >> "$S/awake"; cat; echo over >> "$S/awake""#);
    let path = format!("{}/bin:{}", s.root.display(), std::env::var("PATH").unwrap());
    let bus = format!("unix:path={}/bus", s.root.display());
    ran(s.tenure_command(&["up", "."]).env("PATH", path).env("DBUS_SYSTEM_BUS_ADDRESS", bus)).ok();
    assert_eq!(s.lines("awake", 1), ["--what=sleep:idle"]);
    s.release("all");
    assert_eq!(s.lines("awake", 2)[1], "over");
}

#[test]
fn the_unit_spares_workers_and_systemd_accepts_it() {
    let s = Scratch::new();
    let unit =
        ran(s.tenure_command(&["unit"]).env("TENURE_HOME", s.root.join("50% \"mine\""))).ok();
    s.write(s.root.join("tenure.service"), &unit.stdout);
    unit.prints("\nKillMode=process\n").prints(r#"/50%% \"mine\"""#);
    if s.sh("command -v systemd-analyze").code == 0 {
        let verify = r#"XDG_RUNTIME_DIR=$S systemd-analyze --user verify "$S/tenure.service" 2>&1"#;
        assert!(!s.sh(verify).ok().stdout.contains("tenure.service"));
    }
}

#[test]
fn up_refuses_a_guard_that_allows_everything_and_the_keeper_reports_one() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config("guard = ['true']");
    s.tenure(&["up", "."]).exits(75).says("the guard failed its preflight");
    assert!(s.status()["keeper"].is_null());
    let _service = s.spawn(&["up", "--foreground", "."]);
    s.await_problem("the guard failed its preflight");
    s.host_config("");
    s.await_states("A-1:review");
}
