//! The ledger is removed or moved while Tenure runs.

use crate::fleet::{WAITS, WRITES, pid};
use crate::harness::{Scratch, Signal, alive, signal, until};

/// Does half of its work and waits. An agent that finds that half finishes.
fn halves() -> String {
    format!("[ -e half ] || {{ echo x > half\n{WAITS}\n}}; {WRITES}")
}

fn assert_no_lease_is_held(s: &Scratch) {
    for lease in s.refs("refs/lease") {
        let record = s.git(&["cat-file", "-p", &lease]);
        assert!(record.contains("state") && !record.contains("held"), "{record}");
    }
}

#[test]
fn a_run_whose_ledger_is_moved_stops_and_the_next_goes_on_from_the_saved_work() {
    // A-1's agent is at work, A-2's has finished, and A-3's worker is killed.
    let script = format!("if [ $TENURE_ITEM = A-2 ]; then {WRITES}; else {}; fi", halves());
    let check = format!("check = {:?}", format!("[ ! -e A-2.txt ] || {{ {WAITS}; }}"));
    let work = format!("jobs = 3\ncheck_base = false\n{check}");
    let s = Scratch::project("A-1 A-2 A-3", &script, &work);
    let run = s.spawn(&["run"]);
    s.started(3);
    let doomed = pid(s.workers().iter().find(|it| it["item"] == "A-3").unwrap());
    signal(doomed, Signal::STOP);
    s.sh("mv ../home/ledger.sqlite ../aside").ok();
    signal(doomed, Signal::KILL);
    run.wait().exits(1).says("ledger.sqlite was removed or moved");
    assert!((1..=3).all(|n| !alive(s.started(n))));
    assert_no_lease_is_held(&s);
    assert_eq!(s.workers().len(), 0);

    s.release("all");
    s.run().ok();
    assert_eq!(s.launches(), "A-1 A-2 A-3");
    assert_eq!(s.read("started").matches("A-1").count(), 1);
    assert_eq!(s.states(), "A-1:review A-2:review A-3:review");
    s.assert_tidy();
}

#[test]
fn the_services_stop_and_tell_notify_when_the_ledger_is_removed() {
    let s = Scratch::project("A-1", &halves(), "attempts = 1");
    s.host_config("notify = 'cat >> \"$S/told\"'\n");
    s.tenure(&["up", "."]).ok();
    s.started(1);
    s.sh("rm ../home/ledger.sqlite*").ok();
    assert!(s.lines("told", 1)[0].contains("was removed or moved"));
    until("no process is left", || s.processes().is_empty());
    assert_no_lease_is_held(&s);
    s.run().ok();
    assert_eq!(s.git(&["diff", "--name-only", "main", "tenure/A-1"]), "A-1.txt\nhalf");
}

#[test]
fn a_worker_that_died_with_its_ledger_and_its_run_is_recovered_without_waiting_for_the_ttl() {
    let s = Scratch::project("A-1", &halves(), "");
    let run = s.spawn(&["run"]);
    let (agent, worker) = (s.started(1), s.worker_pid());
    drop(run);
    [s.daemon_pid(), worker].into_iter().for_each(|pid| signal(pid, Signal::KILL));
    signal(agent, Signal::KILL);
    until("no process is left", || s.processes().is_empty());
    s.sh("rm ../home/ledger.sqlite*").ok();
    assert_ne!(s.states(), "A-1:running");
    s.release("all");
    s.run().ok();
    assert_eq!(s.states(), "A-1:review");
    s.sh("git log --glob='refs/tenure/attempts/A-1/w-1-*' --name-only").prints("half");
    s.assert_tidy();
}

#[test]
fn a_run_whose_whole_state_directory_is_removed_gives_up_its_leases() {
    let s = Scratch::project("A-1", &halves(), "attempts = 1");
    let run = s.spawn(&["run"]);
    s.started(1);
    s.sh("mv ../home ../aside; rm -rf ../aside").ok();
    s.host_config("");
    run.wait().exits(1).says("was removed or moved");
    assert_no_lease_is_held(&s);
    s.release("all");
    s.run().ok();
    assert_eq!(s.states(), "A-1:review");
}
