//! Every named fault point, met by a kill, by a suspension and by a failing disk. The fleet then
//! runs on, and the [witness](crate::witness) gives the verdict.

mod disk;
mod review;
mod route;

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use self::review::Case;
use self::route::{Fleet, LONGEST_TIMEOUT, Route};
use crate::harness::Signal;

/// Each point of `src/base/fault.rs`, under a route that gets there.
const POINTS: &[(Route, &str)] = &[
    (Route::Branch, "admitting reserved claimed sending received booting redeemed opened"),
    (Route::Branch, "filled launching drained committed referenced publishing"),
    (Route::Branch, "settling settled removing ending"),
    (Route::Merge, "saved queued checked intending fencing moved followed"),
    (Route::Checkout, "locked recorded staged"),
    (Route::Merge, "updated indexed unlocking"),
    (Route::Remote, "proven swapped"),
    (Route::Pull, "pushed requested"),
    (Route::Reviewed, "examined probed reviewed"),
    (Route::Review(Case::Ask), "parking"),
    (Route::Review(Case::Answer), "decision_stored"),
    (Route::Review(Case::Revise), "reworked"),
    (Route::Review(Case::Reject), "rejecting rejected closed"),
    (Route::Review(Case::Accept), "accepted combined"),
    (Route::Review(Case::AcceptPull), "merging merged"),
    (Route::Review(Case::Suggest), "suggested"),
    (Route::Review(Case::AcceptSuggestion), "adding added probe_stored"),
    (Route::Review(Case::Stack), "rebased rebase_noted"),
    (Route::Pack, "packed"),
    (Route::Proposal, "proposed"),
    (Route::Recovery, "inherited salvaging salvaged updating_leases"),
    (Route::Closing, "updating_leases updated_leases"),
    (Route::Up, "keeping fired"),
    (Route::Apply, "applying applied deciding decided"),
    (Route::Clean, "rescued unlinking"),
    (Route::Stop, "stopping"),
    (Route::Park, "parked"),
    (Route::Retry, "retried"),
];

fn points() -> impl Iterator<Item = (Route, &'static str)> + Send {
    POINTS.iter().flat_map(|(route, points)| points.split(' ').map(|point| (*route, point)))
}

/// A point to try alone.
fn only_point() -> Option<String> {
    std::env::var("FAULT_POINT").ok()
}

/// Mostly waiting, so several at a time.
fn at_every_point(width: usize, test: impl Fn(Route, &str) + Sync + std::panic::RefUnwindSafe) {
    let only = only_point();
    let points = points().filter(|(_, point)| only.as_ref().is_none_or(|only| only == point));
    let (points, failed) = (Mutex::new(points), Mutex::new(Vec::new()));
    let next = || points.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..width {
            scope.spawn(|| {
                while let Some((route, point)) = next() {
                    if catch_unwind(|| test(route, point)).is_err() {
                        eprintln!("that was at {point}, on the route {route:?}");
                        failed.lock().unwrap().push(point);
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [""; 0], "set FAULT_POINT to try one alone");
}

#[test]
fn every_fault_point_is_in_the_table() {
    fn named_in(path: &Path) -> Vec<String> {
        if path.is_dir() {
            return path.read_dir().unwrap().flat_map(|it| named_in(&it.unwrap().path())).collect();
        }
        let source = std::fs::read_to_string(path).unwrap();
        let calls = source.split("fault::point(\"").skip(1);
        calls.map(|rest| rest.split('"').next().unwrap().to_owned()).collect()
    }
    let mut in_source = named_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    in_source.sort();
    // As a list, so that one name in two places fails too: only one of them might be reached.
    let known = points()
        .map(|(_, point)| point)
        .chain(crate::queue::POINTS_OF_A_BATCH)
        .chain([crate::trackers::POINT, crate::upkeep::POINT]);
    assert_eq!(in_source, Vec::from_iter(BTreeSet::from_iter(known)));
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn the_promises_hold_after_a_kill_at_every_point() {
    at_every_point(3, |route, point| {
        let fleet = Fleet::on(route);
        fleet.s.arm(point, Signal::KILL);
        let command = fleet.set_out();
        fleet.s.hit(point);
        command.wait();
        fleet.finish();
        fleet.assert_promises();
    });
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn the_promises_hold_after_a_suspension_at_every_point_while_a_rival_takes_over() {
    at_every_point(6, |route, point| {
        let fleet = Fleet::on(route);
        fleet.s.arm(point, Signal::STOP);
        let command = fleet.set_out();
        let (suspended, since) = (crate::witness::pin(fleet.s.hit(point)), Instant::now());
        fleet.let_the_rival_proceed();
        // The time that passes is what is under test.
        std::thread::sleep(LONGEST_TIMEOUT.saturating_sub(since.elapsed()));
        // The watchdog may have ended a keeper by now.
        let _ = suspended.map(|process| process.signal(Signal::CONT.as_raw()));
        command.wait();
        fleet.finish();
        fleet.assert_promises();
    });
}
