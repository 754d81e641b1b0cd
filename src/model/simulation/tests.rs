use strum::IntoEnumIterator;

use super::Simulation;
use super::faults::Fault;
use super::promises::Promise;
use super::scenario::{Flaw, Scenario, Store};
use super::tally::{Path, Tally};
use crate::domain::config::Land;

/// A run goes on after a failure, to show whether there are others.
const MOST_FAILURES: usize = 20;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|it| it.parse().expect("a number"))
}

/// Fails with what went wrong, the round's settings, and the command that replays it.
fn round(seed: u64, is_traced: bool) -> Result<Tally, String> {
    let run = || Simulation { is_traced, ..Simulation::new(seed, None) }.run();
    let failure = match std::panic::catch_unwind(run) {
        Ok(Ok(tally)) => return Ok(tally),
        Ok(Err(breach)) => format!("{:?} is broken {}", breach.promise, breach.detail),
        Err(_) => "it panicked".into(),
    };
    let settings = Simulation::new(seed, None).scenario.settings;
    let replay = format!("SIMULATION_SEED={seed} cargo test --lib a_seed_replays -- --nocapture");
    Err(format!("seed {seed}: {failure}\n{settings}\nreplay it: {replay}"))
}

/// Rounds with consecutive seeds, until there have been this many attempts.
fn simulate(first_seed: u64, attempts: u64) {
    let (mut total, mut failed) = (Tally::default(), Vec::new());
    for seed in first_seed.. {
        match round(seed, false) {
            Ok(tally) => total.add(tally),
            Err(failure) => {
                println!("{failure}");
                failed.push(seed);
            }
        }
        if total.attempts >= attempts || failed.len() == MOST_FAILURES {
            break;
        } else if seed % 1000 == 999 {
            println!("{total}");
        }
    }
    println!("{total}\n{:?}\n{:?}", total.faults, total.paths);
    assert!(failed.is_empty(), "the rounds with these seeds failed: {failed:?}");
    assert!(total.all_faults() >= attempts / 10, "too few faults");
    assert_eq!(Vec::from_iter(Fault::iter().filter(|it| !total.faults.contains_key(it))), []);
    assert_eq!(Vec::from_iter(Path::iter().filter(|it| !total.paths.contains_key(it))), []);
}

#[test]
fn the_promises_hold_in_a_simulated_fleet() {
    simulate(0, 1000);
}

#[test]
#[ignore = "takes about half an hour; SIMULATION_ATTEMPTS sets its size"]
fn the_promises_hold_in_a_long_simulation() {
    let attempts = number("SIMULATION_ATTEMPTS").unwrap_or(1_000_000);
    simulate(number("SIMULATION_SEED").unwrap_or(0), attempts);
}

/// With `SIMULATION_SEED`, it prints every step of that round.
#[test]
fn a_seed_replays_its_round() {
    let chosen = number("SIMULATION_SEED");
    let seed = chosen.unwrap_or(0);
    let first = round(seed, chosen.is_some()).unwrap_or_else(|failure| panic!("{failure}"));
    assert_eq!(round(seed, false).as_ref(), Ok(&first));
    assert_ne!(round(seed + 1, false), Ok(first));
}

/// Some round has to break the promise that the missing mechanism keeps.
fn catches(flaw: Flaw, promise: Promise) {
    let breach = |seed| {
        let simulation = Simulation::new(seed, Some(flaw));
        // Every flaw can show in such a round, and leaving out the others saves seconds.
        let Scenario { config, store, .. } = &simulation.scenario;
        let is_apt = config.work.land == Land::Merge && *store == Store::BesideTarget;
        Some((seed, is_apt.then(|| simulation.run())?.err()?))
    };
    let found = (0..2000).filter_map(breach).find(|(_, breach)| breach.promise == promise);
    let (seed, breach) = found.expect("a round notices the flaw");
    println!("{flaw:?}, seed {seed}: {breach:?}");
    assert_eq!(round(seed, false).err(), None, "the round fails without the flaw too");
}

#[test]
fn without_the_fence_an_item_lands_from_a_worker_that_lost_it() {
    catches(Flaw::NoFence, Promise::LandsOnlyFromItsHolder);
}

#[test]
fn without_a_check_of_the_candidate_the_target_gets_an_unchecked_commit() {
    catches(Flaw::ChecksResultAlone, Promise::TargetMovesOnlyToCheckedCommits);
}

#[test]
fn without_the_old_tests_a_weakened_test_lands_unseen() {
    catches(Flaw::TrustsChangedTests, Promise::PersonDecidesWhatIsHeld);
}

#[test]
fn without_a_hold_for_a_missing_verdict_a_result_lands_unreviewed() {
    catches(Flaw::SilenceApproves, Promise::MissingReviewIsNoApproval);
}

#[test]
fn without_keeping_finished_work_an_agent_is_paid_twice() {
    catches(Flaw::ForgetsFinishedWork, Promise::NoAgentIsPaidAgain);
}

#[test]
fn without_removing_dead_entries_the_queue_stands_still() {
    catches(Flaw::KeepsDeadEntries, Promise::Progress);
}
