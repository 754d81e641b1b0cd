//! `tenure why`.

use crate::fleet::{WAITS, WRITES, text};
use crate::harness::{Scratch, until};

fn causes(s: &Scratch, id: &str) -> String {
    let why = s.tenure(&["why", "--json", id]).ok().json();
    let obstacles = why["obstacles"].as_array().unwrap().iter();
    obstacles.map(|obstacle| text(&obstacle["cause"])).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_cause_that_holds_an_item_back_is_named() {
    let s = Scratch::project("A-1 A-2", WRITES, "max_review = 1");
    assert_eq!(causes(&s, "A-2"), "no_dispatcher");
    s.run().exits(75);
    s.host_config("guard = ['true']");
    assert_eq!(causes(&s, "A-2"), "max_review guard no_dispatcher");
    s.host_config("[budget]\nruns = 1");
    s.tenure(&["pause", "--why", "lunch"]).ok();
    assert_eq!(causes(&s, "A-2"), "paused budget max_review no_dispatcher");
    s.tenure(&["why", "A-2"]).ok().prints("the fleet is paused: lunch").prints("tenure resume");
    s.tenure(&["why", "w-1"]).ok().prints("awaits a person: tenure/A-1");
    s.tenure(&["why", "a-2"]).exits(2).says("did you mean A-2?");
}

#[test]
fn a_parked_item_shows_its_attempts_and_its_dependents_point_to_it() {
    let check = "attempts = 2\ncheck = 'echo no good; test ! -e A-1.txt'";
    let s = Scratch::project("", WRITES, check);
    s.git(&["rm", "-q", "todo.md"]);
    let items = "- {id: A-1, title: One}\n- {id: A-2, title: Two, depends_on: [A-1]}\n";
    s.write("backlog.yml", items);
    s.commit();
    s.run().exits(1);
    let why = s.tenure(&["why", "A-1"]).ok().prints("2 of 2 used").prints("| no good");
    why.prints("tenure retry A-1").prints("work: refs/tenure/attempts/");
    let attempts = &s.tenure(&["why", "A-1", "--json"]).json()["attempts"];
    assert_eq!(attempts[1]["outcome"]["ending"], "check_failed");
    assert!(attempts[1]["usd"].is_null());
    s.tenure(&["why", "A-2"]).ok().prints("depends on A-1, which is parked (check failed");
}

#[test]
fn beside_a_run_an_item_waits_for_its_turn_or_its_role() {
    let s = Scratch::project("A-1 A-2 A-3", WAITS, "jobs = 1");
    let _run = s.spawn(&["run"]);
    s.started(1);
    s.tenure(&["why", "A-1"]).ok().prints("It is running: worker w-1");
    s.tenure(&["why", "A-3"]).ok().prints("with 1 running and 1 item ahead of it: jobs is 1");
    s.config("jobs = 1\n[role.default]\nmax = 1");
    until("the role is the cause", || causes(&s, "A-3") == "role");
}

#[test]
fn a_result_that_waits_for_the_users_tree_says_so() {
    let s = Scratch::project("A-1", "echo agent > README", "land = 'merge'");
    s.write("README", "mine\n");
    s.run().exits(75);
    s.tenure(&["why", "A-1"]).ok().prints("waits for your tree");
}

#[test]
fn a_failing_base_check_is_a_cause() {
    let s = Scratch::project("A-1", WRITES, "check = 'false'");
    s.run().exits(1);
    assert_eq!(causes(&s, "A-1"), "base_check no_dispatcher");
}
