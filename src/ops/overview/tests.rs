use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::json;
use tenure_lease::State as LeaseState;
use tenure_lock::{Owner, Process};

use super::*;
use crate::backlog::Item;
use crate::base::watch::Watch;
use crate::domain::config::Config;
use crate::ops::scratch::{Scratch, record};

const LONG: Duration = Duration::from_secs(60);

/// "kind id" for all that waits, given the listed items and each lease's state and detail.
fn needs(listed: &str, leases: &[(&str, LeaseState, serde_json::Value)]) -> Vec<String> {
    let items = Vec::from_iter(listed.split(' ').map(Item::sample));
    let lease = |(id, state, detail): &(&str, LeaseState, serde_json::Value)| {
        let mut record = record(id, state.clone());
        record.detail = detail.clone();
        (record.item.clone(), Lease::Settled(record.into()))
    };
    let (leases, postponed) = (&leases.iter().map(lease).collect(), &HashMap::new());
    let (config, now) = (&Config::default(), jiff::Timestamp::now());
    let facts = Facts { items: &items, leases, postponed, work: &Default::default(), config, now };
    let all = [item_needs(&facts, &plan::standings(&facts)), unlisted_results(&facts)].concat();
    all.iter().map(|need| format!("{:?} {}", need.kind, need.id)).collect()
}

#[test]
fn parked_items_and_results_in_review_wait_for_a_person() {
    let states = [("A", LeaseState::Parked), ("B", LeaseState::Review), ("C", LeaseState::Done)];
    let leases = states.map(|(id, state)| (id, state, json!({})));
    assert_eq!(needs("A B C D", &leases), ["Parked A", "Review B"]);
}

#[test]
fn a_saved_result_waits_for_a_person_only_if_it_could_not_land() {
    let oid = "1".repeat(40);
    let lease = |id, ending: Ending| {
        let result = json!({"ref": "refs/tenure/attempts/x", "commit": oid, "base": oid});
        (id, LeaseState::Released, json!({"result": result, "setback": ending.because("")}))
    };
    let leases =
        [lease("A", Ending::Blocked), lease("B", Ending::Undelivered), lease("C", Ending::Killed)];
    assert_eq!(needs("A B C", &leases), ["Blocked A", "Blocked B"]);
}

#[test]
fn of_items_that_left_the_backlog_only_results_in_review_still_wait() {
    let review = json!({"review": {"target": {"branch": "main", "remote": null}, "packs": []}});
    let leases = [("B", LeaseState::Review, review.clone()), ("C", LeaseState::Parked, review)];
    assert_eq!(needs("A", &leases), ["Review B"]);
}

/// A child of this process that no overview started. It ends when it is dropped.
struct Unrelated(Child);

impl Unrelated {
    fn start() -> Unrelated {
        Unrelated(Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// A signal that was sent earlier would end it before it could exit by itself.
    fn was_left_alone(mut self) -> bool {
        self.0.wait().unwrap().success()
    }
}

impl Drop for Unrelated {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// A script that writes its pid to a file, runs `then`, and hangs.
fn hanging_script(s: &Scratch, then: &str) -> String {
    format!("echo $$ > {}/pid; {then} exec sleep 600", s.dir.path().display())
}

fn with_hanging_backlog(then: &str) -> Scratch {
    let s = Scratch::new("");
    s.write(
        "tenure.toml",
        &format!("backlog.command = ['sh', '-c', {:?}]", hanging_script(&s, then)),
    );
    s
}

/// Waits until the hanging script has started.
fn hanging_process(s: &Scratch) -> Process {
    let (file, mut watch, end) = (s.dir.path().join("pid"), Watch::new(), Instant::now() + LONG);
    watch.add(&file);
    loop {
        if let Some(pid) = std::fs::read_to_string(&file).unwrap_or_default().strip_suffix('\n') {
            return Owner::of(pid.parse().unwrap()).unwrap().unwrap().process().unwrap().unwrap();
        }
        assert!(Instant::now() < end, "the script did not start");
        watch.wait(&[], LONG).unwrap();
    }
}

fn assert_gives_up_and_ends_only_its_own(s: &Scratch) {
    let unrelated = Unrelated::start();
    std::thread::scope(|scope| {
        let repos = std::slice::from_ref(&s.repo);
        let gathering = scope.spawn(|| of_all(&s.home, repos, Duration::from_secs(3)));
        let hanging = hanging_process(s);
        let error = gathering.join().unwrap().remove(0).error.unwrap();
        assert!(error.message.contains("no answer"), "{error}");
        assert!(hanging.wait(Some(Duration::from_secs(10))).unwrap());
    });
    assert!(unrelated.was_left_alone());
}

#[test]
fn giving_up_ends_a_backlog_command_and_spares_an_unrelated_child() {
    assert_gives_up_and_ends_only_its_own(&with_hanging_backlog(""));
}

#[test]
fn giving_up_ends_a_backlog_command_that_closed_its_output() {
    assert_gives_up_and_ends_only_its_own(&with_hanging_backlog("exec >&- 2>&-;"));
}

#[test]
fn giving_up_ends_the_git_of_a_remote_lease_store() {
    let s = Scratch::new("A-1");
    s.write("tenure.toml", "lease.store = 'origin'");
    let (git, upload_pack) = (s.repo.git(), hanging_script(&s, "") + " #");
    git.run(&["remote", "add", "origin", &s.repo.root.to_string_lossy()]).unwrap();
    git.run(&["config", "remote.origin.uploadpack", &upload_pack]).unwrap();
    assert_gives_up_and_ends_only_its_own(&s);
}

#[test]
fn dropping_a_monitor_ends_its_backlog_command_and_spares_an_unrelated_child() {
    let (s, unrelated) = (with_hanging_backlog(""), Unrelated::start());
    let monitor = Monitor::start(&s.home, Some(s.repo.clone())).unwrap();
    let hanging = hanging_process(&s);
    drop(monitor);
    assert!(hanging.wait(Some(Duration::ZERO)).unwrap());
    assert!(unrelated.was_left_alone());
}
