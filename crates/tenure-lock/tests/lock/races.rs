//! The promises. Each scenario runs on the lock, and on a design that it has to catch.
//!
//! Races are not left to chance: one process is stopped on each side of each of its system calls
//! in turn, and its rival runs in the gap.

use tenure_lock::Lock;

use crate::actor::{Actor, backdate, scratch};
use crate::designs::Design;

type Outcome = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn holder(design: Design, path: &std::path::Path) -> Actor {
    let mut actor = Actor::start(design, path);
    assert!(actor.take());
    actor
}

fn old_suspended_holder(design: Design) -> Outcome {
    let (_dir, path) = scratch();
    let first = holder(design, &path);
    first.suspend();
    backdate(&path);
    require(!Actor::start(design, &path).take(), "robbed")
}

#[test]
fn a_live_holder_is_never_robbed() {
    assert_eq!(old_suspended_holder(Design::Tenure), Ok(()));
    assert_eq!(old_suspended_holder(Design::StealByAge), Err("robbed"));
}

fn unreaped_holder(design: Design) -> Outcome {
    let (_dir, path) = scratch();
    let first = holder(design, &path);
    first.kill();
    require(Actor::start(design, &path).take(), "stranded")
}

#[test]
fn a_dead_holder_is_replaced_at_once() {
    assert_eq!(unreaped_holder(Design::Tenure), Ok(()));
    assert_eq!(unreaped_holder(Design::StealByAge), Err("stranded"));
    assert_eq!(unreaped_holder(Design::TrustSignalZero), Err("stranded"));
}

fn two_successors(design: Design) -> Outcome {
    let mut wins = [0, 0];
    for steps in 0.. {
        let (_dir, path) = scratch();
        drop(holder(design, &path));
        let [mut slow, mut quick] = [(); 2].map(|()| Actor::start(design, &path));
        let Some(midway) = slow.begin("take", steps) else { break };
        let inside = [quick.take(), midway.finish()];
        require(inside != [true, true], "two inside")?;
        require(inside != [false, false], "none inside")?;
        wins[usize::from(inside[1])] += 1;
    }
    require(!wins.contains(&0), "never contested")
}

#[test]
fn a_dead_holder_has_exactly_one_successor() {
    assert_eq!(two_successors(Design::Tenure), Ok(()));
    assert_eq!(two_successors(Design::JudgeThenUnlink), Err("two inside"));
}

fn successor_during_release(design: Design) -> Outcome {
    let mut succeeded = false;
    for steps in 0.. {
        let (_dir, path) = scratch();
        let (mut first, mut second) = (holder(design, &path), Actor::start(design, &path));
        let Some(midway) = first.begin("release", steps) else { break };
        let inside = second.take();
        midway.finish();
        if inside {
            succeeded = true;
            require(!first.take(), "claim removed")?;
            let named = Lock::new(&path).holder().unwrap().and_then(|holder| holder.since());
            require(named.is_some() || !matches!(design, Design::Tenure), "record removed")?;
        }
    }
    require(succeeded, "never contested")
}

fn successor_after_removal(design: Design) -> Outcome {
    let (_dir, path) = scratch();
    let mut first = holder(design, &path);
    std::fs::remove_file(&path).unwrap();
    let _second = holder(design, &path);
    first.ask("release");
    require(!first.take(), "claim removed")
}

#[test]
fn a_release_frees_only_the_releasers_own_claim() {
    for scenario in [successor_during_release, successor_after_removal] {
        assert_eq!(scenario(Design::Tenure), Ok(()));
        assert_eq!(scenario(Design::ReleaseByPath), Err("claim removed"));
    }
}

fn killed_at_every_step(design: Design) -> Outcome {
    let (_dir, path) = scratch();
    let mut successor = Actor::start(design, &path);
    for order in ["take", "release"] {
        for steps in 0.. {
            let mut victim = Actor::start(design, &path);
            assert!(order == "take" || victim.take());
            let Some(midway) = victim.begin(order, steps) else { break };
            midway.kill();
            require(successor.take(), "stranded")?;
            successor.ask("release");
        }
    }
    Ok(())
}

#[test]
fn no_crash_strands_anything() {
    assert_eq!(killed_at_every_step(Design::Tenure), Ok(()));
    assert_eq!(killed_at_every_step(Design::StealByAge), Err("stranded"));
}
