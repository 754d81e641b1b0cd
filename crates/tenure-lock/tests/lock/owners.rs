//! The three verdicts.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tenure_lock::{Lock, Owner, Verdict};

use crate::actor::{Actor, scratch, until};
use crate::designs::Design;

fn bystander() -> Actor {
    Actor::start(Design::Tenure, Path::new("unused"))
}

fn edited(owner: &Owner, edits: Value) -> Owner {
    let mut stored = serde_json::to_value(owner).unwrap();
    for (field, value) in edits.as_object().unwrap() {
        *stored.get_mut(field).unwrap() = value.clone();
    }
    serde_json::from_value(stored).unwrap()
}

#[test]
fn a_suspended_owner_is_alive_and_an_unreaped_one_is_dead() {
    let mut actor = bystander();
    let owner = actor.owner();
    assert_eq!(Owner::of(actor.pid()).unwrap(), Some(owner.clone()));
    actor.suspend();
    assert_eq!(owner.verdict(), Verdict::Alive);
    actor.kill();
    assert_eq!(owner.verdict(), Verdict::Dead);
    assert_eq!(Owner::of(actor.pid()).unwrap(), None);
    drop(actor);
    assert_eq!(owner.verdict(), Verdict::Dead);
}

#[test]
fn an_owner_whose_main_thread_ended_is_alive() {
    let mut actor = bystander();
    let owner = actor.owner();
    actor.ask("end-main-thread");
    until(|| fs::read_to_string(format!("/proc/{}/stat", actor.pid())).unwrap().contains(") Z "));
    assert_eq!(owner.verdict(), Verdict::Alive);
}

#[test]
fn a_number_that_is_no_process_has_no_owner() {
    let actor = bystander();
    for pid in [0, actor.thread(), i32::MAX as u32, u32::MAX] {
        assert_eq!(Owner::of(pid).unwrap(), None, "{pid}");
    }
}

#[test]
fn a_stranger_with_the_same_pid_is_out_of_reach() {
    let mut stranger = bystander();
    let earlier = edited(&stranger.owner(), json!({"start": 1}));
    assert_eq!(earlier.verdict(), Verdict::Dead);
    assert!(earlier.process().unwrap().is_none());
}

#[test]
fn a_namesake_of_this_host_is_unknown() {
    let namesake = edited(&Owner::current().unwrap(), json!({"boot": "b", "machine": "m"}));
    assert_eq!(namesake.verdict(), Verdict::Unknown);
    assert_eq!(namesake.process().unwrap_err().to_string(), "it is on another host");
    assert_eq!(namesake.local_verdict(), Verdict::Dead);
}

#[test]
fn under_another_host_name_absence_proves_nothing() {
    let mut actor = bystander();
    let owner = edited(&actor.owner(), json!({"host": "former"}));
    assert_eq!(owner.verdict(), Verdict::Alive);
    actor.kill();
    assert_eq!((owner.verdict(), owner.local_verdict()), (Verdict::Unknown, Verdict::Dead));
}

#[test]
fn a_holder_in_another_pid_namespace_is_unknown_and_not_robbed() {
    let (_dir, path) = scratch();
    // With its parent's `/proc`, where its own pid names another process.
    let Some(mut actor) = Actor::unshared(&["--pid"], &path) else { return };
    assert!(actor.take());
    let owner = actor.owner();
    assert_eq!(actor.ask(&format!("judge {}", json!(owner))), "alive");
    assert_eq!((owner.verdict(), owner.local_verdict()), (Verdict::Unknown, Verdict::Unknown));
    let lock = Lock::new(path);
    assert_eq!(lock.try_acquire().unwrap().unwrap_err().owner(), Some(&owner));
    assert_eq!(lock.holder().unwrap().unwrap().owner(), Some(&owner));
}

#[test]
fn a_shifted_clock_does_not_make_an_owner_dead() {
    let shifted = ["--time", "--boottime", "1000"];
    let Some(mut actor) = Actor::unshared(&shifted, Path::new("unused")) else { return };
    assert_ne!(actor.owner().verdict(), Verdict::Dead);
    assert_ne!(actor.ask(&format!("judge {}", json!(Owner::current().unwrap()))), "dead");
}

#[test]
fn a_process_can_be_signalled_and_awaited() {
    let mut actor = bystander();
    let process = actor.owner().process().unwrap().unwrap();
    assert!(!process.wait(Some(Duration::from_millis(1))).unwrap());
    assert!(process.signal(-1).is_err());
    process.signal(libc::SIGTERM).unwrap();
    assert!(process.wait(Some(Duration::MAX)).unwrap());
    drop(actor);
    process.signal(libc::SIGKILL).unwrap();
}
