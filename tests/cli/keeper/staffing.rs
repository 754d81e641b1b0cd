//! Several repositories on one host, their problems, and who is told.

use super::*;
use crate::fleet::{WAITS, WRITES, ids};

#[test]
fn repositories_take_turns_so_a_long_backlog_starves_no_other() {
    let s = Scratch::project(&ids(8), WRITES, "");
    s.sibling("b", "B-1 B-2");
    s.host_config("max_workers = 1");
    // In a mere race for each free place, the slower one would always lose.
    s.script(
        "bin/git",
        r#"case "$PWD $*" in */b\ *) sleep 0.1;; esac; PATH=${PATH#*:} exec git "$@""#,
    );
    let up = s.sh("PATH=$S/bin:$PATH tenure up . ../b");
    up.ok().prints("b: 2 items ready\n");
    let order = s.lines("launches", 6);
    assert_eq!(order[..6].iter().filter(|id| id.starts_with('B')).count(), 2, "{order:?}");
}

#[test]
fn edits_retries_and_ended_workers_are_heard_with_no_tick() {
    let s = Scratch::project("A-1", "true", "attempts = 1\njobs = 1");
    s.host_config("tick = '1h'");
    s.up();
    s.await_states("A-1:parked");
    s.agent(WRITES);
    s.tenure(&["retry", "A-1"]).ok();
    s.await_states("A-1:review");
    s.config("jobs = 1\nmax_review = 3");
    s.checklist("A-1 A-2 A-3 A-4");
    s.await_states("A-1:review A-2:review A-3:review A-4:ready");
    s.config("jobs = 1");
    s.await_states("A-1:review A-2:review A-3:review A-4:review");
}

#[test]
fn a_repository_with_nothing_ready_sleeps_through_the_work_of_the_others() {
    let s = Scratch::project(&ids(8), &format!("{WAITS}\n{WRITES}"), "jobs = 1");
    s.sibling("idle", "B-1");
    let command = r#"command = '''echo >> "$S/reads"; echo []'''"#;
    s.write(
        "../idle/tenure.toml",
        format!("agent.command = ['true']\n[backlog]\n{command}\nrefresh = '1h'"),
    );
    s.script(
        "bin/git",
        r#"case "$PWD $*" in *idle*) echo >> "$S/gits";; esac; PATH=${PATH#*:} exec git "$@""#,
    );
    s.host_config("tick = '1h'");
    s.sh("PATH=$S/bin:$PATH tenure up . ../idle").ok();
    s.lines("reads", 2);
    s.release("T-01");
    s.started(2);
    let before = s.read("gits").len();
    s.release("all");
    s.lines("launches", 8);
    assert!(before > 0 && s.read("gits").len() - before < 6, "{before} {}", s.read("gits").len());
}

#[test]
fn repositories_that_wait_for_a_place_are_not_read_each_time_another_gets_one() {
    const REPOSITORIES: usize = 12;
    let s = Scratch::project("", WRITES, "");
    (0..REPOSITORIES).for_each(|n| s.sibling(&format!("r{n}"), &format!("R-{n}")));
    s.script(
        "bin/git",
        r#"case "$*" in *for-each-ref*refs/lease/) echo >> "$S/listings";; esac
        PATH=${PATH#*:} exec git "$@""#,
    );
    s.host_config("max_workers = 1\ntick = '1h'");
    s.sh("PATH=$S/bin:$PATH tenure up ../r[0-9]*").ok();
    s.lines("launches", 2);
    let before = s.read("listings").len();
    s.lines("launches", REPOSITORIES);
    let listings = s.read("listings").len() - before;
    assert!(before > 0 && listings < 6 * REPOSITORIES, "{before} {listings}");
}

#[test]
fn a_keeper_outgrows_the_limit_on_descriptors_and_its_workers_keep_that_limit() {
    let s = Scratch::project("", r#"ulimit -Sn >> "$S/limits"; echo x > x"#, "");
    (0..12).for_each(|n| s.sibling(&format!("r{n}"), "R-1"));
    s.sh("ulimit -Sn 48; tenure up ../r[0-9]*").ok();
    s.lines("limits", 12);
    // The next keeper then descends from this one.
    s.kill_service("watchdog");
    s.service("watchdog");
    s.kill_service("keeper");
    s.write("../r0/todo.md", "- [ ] R-2: More\n");
    assert!(s.lines("limits", 13).iter().all(|limit| limit == "48"), "{}", s.read("limits"));
}

#[test]
fn a_broken_a_vanished_and_a_hung_repository_stop_only_themselves_and_are_told_once() {
    let s = Scratch::project("A-1", WRITES, "");
    ["broken", "gone", "hung"].iter().for_each(|name| s.sibling(name, "B-1"));
    s.host_config(&format!("max_workers = 1\ntick = '100ms'\n{NOTIFY}"));
    s.tenure(&["pause"]).ok();
    s.tenure(&["up", ".", "../broken", "../gone", "../hung"]).ok();
    let hangs = r#"backlog = { command = 'echo >> "$S/hangs"; sleep 1000', timeout = '1h' }"#;
    s.write("../hung/tenure.toml", format!("{hangs}\nagent.command = ['true']"));
    s.write("../broken/tenure.toml", "[work]\njbos = 2");
    std::fs::rename(s.root.join("gone"), s.root.join("elsewhere")).unwrap();
    s.lines("hangs", 1);
    s.await_problem("broken/tenure.toml:2: unknown key `jbos`");
    s.await_problem("/gone is gone");
    s.tenure(&["resume"]).ok();
    s.await_states("A-1:review");
    s.kill_service("keeper");
    s.turns(8);
    assert_eq!((&*s.told(2), &*s.launches()), ("problem problem", "A-1"));
    s.tenure(&["up", "--forget", "../gone"]).ok();
    until("it is forgotten", || !s.problems().contains("is gone"));
    s.tenure(&["up", "--forget", "../gone"]).exits(2).says("is not remembered");
}

/// Each turn of the keeper has every repository that is held back read again.
#[test]
fn a_repository_that_hangs_in_its_first_turn_lets_the_keeper_sleep() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config("tick = '1h'");
    s.up();
    s.await_states("A-1:review");
    let hangs = r#"backlog = { command = 'echo >> "$S/hangs"; sleep 1000', timeout = '1h' }"#;
    s.write("tenure.toml", format!("{hangs}\nagent.command = ['true']"));
    s.lines("hangs", 1);
    s.kill_service("keeper");
    s.lines("hangs", 2);
    let beat = s.home.join("run/keeper.beat");
    let quiet = || beat.metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default();
    until("the keeper sleeps", || quiet().as_secs() >= 3);
}

#[test]
fn a_failing_base_check_backs_off_and_holds_up_no_other_repository() {
    let work = "backoff = '1h'\ncheck = 'echo >> \"$S/checks\"; test -e mended'";
    let s = Scratch::project("A-1", WRITES, work);
    s.sibling("b", "B-1");
    s.write("../b/tenure.toml", s.read("b/tenure.toml").replace("check =", "# check ="));
    s.host_config("max_workers = 1\ntick = '50ms'");
    s.tenure(&["up", ".", "../b"]).ok();
    s.await_problem("nothing starts, because main itself fails");
    s.lines("launches", 1);
    s.turns(10);
    assert_eq!((&*s.read("checks"), &*s.launches()), ("\n\n", "B-1"));
    s.write("mended", "");
    s.commit();
    s.await_states("A-1:review");
}

#[test]
fn a_problem_is_not_told_anew_each_time_that_the_host_was_full() {
    let s = Scratch::project("A-1", WRITES, "check = 'false'");
    s.sibling("b", "B-1");
    s.host_config(&format!("max_workers = 1\ntick = '50ms'\n{NOTIFY}"));
    s.up();
    s.told(1);
    // The keeper takes the one place for each new try of the base check.
    until("the dispatch has had the place", || {
        let dispatch = s.tenure(&["dispatch", "--repo", "../b", "--wait", "--", "sleep", "0.5"]);
        dispatch.code == 0 || dispatch.exits(75).says("the host is full").code == 0
    });
    s.turns(20);
    assert_eq!(s.told(1), "problem");
}

#[test]
fn a_broken_edit_of_the_hosts_configuration_loosens_no_limit() {
    let s = Scratch::project("A-1 A-2 A-3", &format!("{WAITS}\n{WRITES}"), "");
    let config = |limit: &str| s.host_config(&format!("tick = '50ms'\n{NOTIFY}{limit}"));
    config("max_workers = 1");
    s.up();
    s.started(1);
    config("max_workers = one");
    assert_eq!(s.told(1), "problem");
    s.await_problem("config.toml:5");
    s.kill_service("keeper");
    s.service("keeper");
    s.release("A-1");
    until("A-1 has ended", || s.workers().is_empty());
    assert_eq!(s.read("started").lines().count(), 1);
    config("max_workers = 1");
    s.started(2);
    until("the problem is withdrawn", || s.problems() == "[]");
    assert_eq!((&*s.told(1), s.workers().len()), ("problem", 1));
}

#[test]
fn a_parked_item_and_a_spent_budget_are_told_once_across_restarts() {
    let s = Scratch::project("A-1 A-2", "true", "attempts = 1");
    s.host_config(&format!("tick = '50ms'\n{NOTIFY}budget.runs = 1"));
    s.tenure(&["up", "."]).ok().prints("2 items ready; only 1 can run, because today's");
    s.await_states("A-1:parked A-2:ready");
    s.lines("told", 2);
    s.tenure(&["down"]).ok();
    s.tenure(&["up"]).ok();
    s.turns(10);
    assert!(["budget_spent parked", "parked budget_spent"].contains(&&*s.told(2)), "{}", s.told(2));
    assert!(s.read("told").contains(r#""item":"A-1""#));
    assert_eq!(s.states(), "A-1:parked A-2:ready");
}

#[test]
fn run_gives_a_forecast_and_a_notify_command_that_fails_shows_in_status() {
    let s = Scratch::project("A-1 A-2 A-3", "true", "attempts = 1\nmax_review = 2");
    s.host_config("notify = ['sh', '-c', 'echo no route >&2; exit 3']");
    s.run().exits(1).says("3 items ready; only 2 can run, because max_review is 2");
    s.await_problem("no route");
}

#[test]
fn the_instant_in_which_an_editor_has_the_configuration_away_loosens_no_limit() {
    let s = Scratch::project("A-1 A-2 A-3", crate::fleet::WAITS, "");
    s.host_config("tick = '50ms'\nmax_workers = 1");
    s.up();
    s.started(1);
    for save in ["mv config.toml backup", ": > config.toml"] {
        s.sh(&format!("cd ../home; {save}")).ok();
        s.await_problem("removed or emptied");
        s.turns(5);
        assert_eq!(s.workers().len(), 1);
    }
}
