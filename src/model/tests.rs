use std::time::Instant;

use stateright::{Checker, HasDiscoveries, Model};

use super::promises::{
    AT_MOST_ONCE, LATE_DISPATCH, NOTHING_STRANDED, ONE_AGENT, ONLY_FROM_HOLDER, OWN_CLAIM,
};
use super::world::Host::{A, B};
use super::world::Kind::{Item, Tree};
use super::{Flaw, Fleet, Scenario};

const TWO_HOSTS: Scenario =
    Scenario { dispatchers: &[(A, Item), (B, Item)], separate_store: false, faults: 1, flaw: None };
const SEPARATE_STORE: Scenario = Scenario { separate_store: true, ..TWO_HOSTS };
const ONE_HOST: Scenario = Scenario { dispatchers: &[(A, Item), (A, Item)], ..TWO_HOSTS };
const ONE_TREE: Scenario = Scenario { dispatchers: &[(A, Tree), (A, Tree)], ..TWO_HOSTS };

/// Visits every state. A failure prints the shortest run that leads to it.
fn verify(scenario: Scenario) {
    let began = Instant::now();
    let checker = Fleet::new(scenario).checker().finish_when(HasDiscoveries::AnyFailures);
    let checker = checker.spawn_bfs().join();
    checker.assert_properties();
    assert!(!checker.model().steps.has_cycle(), "a run can go on for ever");
    let (states, depth) = (checker.unique_state_count(), checker.max_depth());
    println!("{scenario:?}: {states} states, depth {depth}, {:.1?}", began.elapsed());
}

fn refute(scenario: Scenario, flaw: Flaw, promise: &'static str) {
    let checker = Fleet::new(Scenario { flaw: Some(flaw), ..scenario }).checker();
    let checker = checker.finish_when(HasDiscoveries::AnyOf([promise].into())).spawn_bfs().join();
    let run = checker.assert_any_discovery(promise).into_actions();
    println!("{flaw:?} breaks `{promise}` in {} steps: {run:?}", run.len());
}

#[test]
fn the_promises_hold_between_two_hosts() {
    verify(TWO_HOSTS);
}

/// One fault displaces the worker, and the second makes it give up.
#[test]
#[ignore = "takes a quarter of a minute; .ci/run runs it"]
fn the_promises_hold_where_a_displaced_worker_releases_late() {
    verify(Scenario { faults: 2, ..TWO_HOSTS });
}

#[test]
fn with_a_separate_store_an_item_lands_once_though_not_only_from_its_holder() {
    verify(SEPARATE_STORE);
}

#[test]
fn the_promises_hold_between_rival_dispatchers_of_one_host() {
    verify(ONE_HOST);
}

#[test]
fn the_promises_hold_between_dispatches_into_one_tree() {
    verify(Scenario { faults: 3, ..ONE_TREE });
}

#[test]
#[ignore = "takes minutes, even in a release build"]
fn the_promises_hold_under_more_faults() {
    let three = Scenario { dispatchers: &[(A, Item), (A, Item), (B, Item)], ..TWO_HOSTS };
    let deeper = [(ONE_TREE, 6), (ONE_HOST, 3), (TWO_HOSTS, 3), (SEPARATE_STORE, 3), (three, 2)];
    for (scenario, faults) in deeper {
        verify(Scenario { faults, ..scenario });
    }
}

#[test]
fn without_the_fence_an_item_lands_from_a_worker_that_no_longer_holds_it() {
    refute(TWO_HOSTS, Flaw::NoFence, ONLY_FROM_HOLDER);
}

#[test]
fn without_the_ticket_a_late_dispatch_starts_an_agent() {
    refute(TWO_HOSTS, Flaw::NoTicket, LATE_DISPATCH);
    refute(Scenario { faults: 2, ..ONE_TREE }, Flaw::NoTicket, ONE_AGENT);
}

#[test]
fn without_the_compare_a_release_frees_a_successors_claim() {
    refute(Scenario { faults: 2, ..TWO_HOSTS }, Flaw::NoCompareOnRelease, OWN_CLAIM);
}

#[test]
fn with_a_search_that_begins_at_the_results_base_an_item_lands_twice() {
    refute(SEPARATE_STORE, Flaw::ShortSearch, AT_MOST_ONCE);
}

#[test]
fn without_reconciling_a_crash_strands_the_item() {
    refute(TWO_HOSTS, Flaw::NoReconciling, NOTHING_STRANDED);
}
