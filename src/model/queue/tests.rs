use stateright::{Checker, HasDiscoveries, Model};

use super::{ONLY_WHILE_HELD, Queue};

/// Visits every state. A failure prints the shortest run that leads to it.
fn verify(items: &'static str, parallel: usize, batch: usize, faults: u8) {
    let checker = Queue::new(items, parallel, batch, faults).checker();
    let checker = checker.finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    checker.assert_properties();
    let states = checker.unique_state_count();
    println!("{items}, parallel {parallel}, batch {batch}, {faults} faults: {states} states");
}

#[test]
fn the_promises_hold_for_two_items_in_one_landing() {
    verify("AB", 1, 2, 1);
    verify("XY", 2, 1, 1);
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn the_promises_hold_where_a_batch_is_halved() {
    verify("AB", 2, 2, 2);
    verify("AXY", 1, 3, 0);
    verify("AXY", 2, 2, 0);
}

#[test]
fn without_one_items_fence_that_item_lands_after_its_claim_has_ended() {
    let checker = Queue { unfenced: Some('A'), ..Queue::new("AB", 1, 2, 1) }.checker();
    let checker = checker.finish_when(HasDiscoveries::AnyOf([ONLY_WHILE_HELD].into()));
    let run = checker.spawn_bfs().join().assert_any_discovery(ONLY_WHILE_HELD).into_actions();
    println!("in {} steps: {run:?}", run.len());
}
