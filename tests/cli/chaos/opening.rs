//! How a round begins. Left to chance, results seldom meet in a queue. So the first checks are held
//! until two queues are full, and a worker is killed in each. The schedule's faults start before
//! either queue has recovered.

use std::fs;

use super::reached;
use super::schedule::{Backlog, Fault, HOSTS, Kind, OPENING_ITEMS, Role, Schedule, Victim};
use super::stage::{Stage, TIMEOUT};
use crate::harness::{Running, Signal, ran, until};

/// Returns the runs that it started.
pub fn play(stage: &Stage, schedule: &Schedule) -> [Running; 2] {
    let (s, [home, rival]) = (&stage.s, HOSTS);
    let [batched, parallel] = [schedule.batched, schedule.parallel]
        .map(|name| schedule.backlogs.iter().find(|it| it.name == name).unwrap());
    s.write("../hold", "");
    s.arm("carrying", Signal::KILL);
    let queues = [(batched, home), (parallel, rival)];
    // A check that is held must not run out of time.
    queues.iter().for_each(|(backlog, host)| set_timeout(stage, backlog, host, "5m"));
    let runs = queues.map(|(backlog, host)| start(stage, backlog, host));
    until("the queue of batches is full", || queued(stage, home) == OPENING_ITEMS);
    until("checks run in parallel", || reached::parallel_checks(stage, parallel) > 0);
    queues.iter().for_each(|(backlog, host)| set_timeout(stage, backlog, host, TIMEOUT));

    let kind = Kind::Kill(Victim::Any(Role::Worker, 0));
    assert!(stage.strike(&Fault { launches: 0, delay: Default::default(), host: rival, kind }));
    fs::remove_file(s.root.join("hold")).unwrap();
    // Only a worker that is landing several results comes to this point. A release build has none.
    if cfg!(debug_assertions) {
        s.hit("carrying");
        fs::remove_file(s.home.join("faults/carrying.hit")).unwrap();
    }
    runs
}

fn set_timeout(stage: &Stage, backlog: &Backlog, host: &str, timeout: &str) {
    let mut sed = stage.s.command("sed");
    sed.args(["-i", &format!("s/^timeout = .*/timeout = '{timeout}'/"), "tenure.toml"]);
    ran(sed.current_dir(stage.clone_of(stage.project(backlog.name), host))).ok();
}

fn start(stage: &Stage, backlog: &Backlog, host: &str) -> Running {
    let jobs = OPENING_ITEMS.to_string();
    let mut run = stage.s.tenure_on(host, &["run", "--jobs", &jobs]);
    for item in &backlog.items[..OPENING_ITEMS] {
        run.args(["--only", &item.id]);
    }
    Running::start(run.current_dir(stage.clone_of(stage.project(backlog.name), host)))
}

fn queued(stage: &Stage, host: &str) -> usize {
    let status = ran(&mut stage.s.tenure_on(host, &["status", "--json"])).ok().json();
    let results = status["workers"].as_array().unwrap().iter().filter(|it| it["item"].is_string());
    results.filter(|it| it["activity"] == "queued" || it["activity"] == "checking").count()
}
