//! The chaos run: rounds of real processes under seeded faults, each judged by the [witness].
//!
//! | Variable | Meaning |
//! |---|---|
//! | `CHAOS_SEED` | Of the first round. Each later round has the next number |
//! | `CHAOS_ATTEMPTS`, `CHAOS_FAULTS` | No round begins once both are reached |
//! | `CHAOS_WIDTH` | Rounds at once |
//! | `CHAOS_SANDBOX` | If set, the steps run in the sandbox |
//! | `CHAOS_ETCD` | If set, one backlog has its leases in etcd, which is also killed and suspended |
//! | `CHAOS_PRINT` | If set, each round first prints its schedule |
//!
//! [witness]: crate::witness

mod decider;
mod dice;
mod opening;
mod person;
mod reached;
mod reruns;
mod round;
mod schedule;
mod stage;
mod strike;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Instant;

use self::dice::Dice;
use self::schedule::Schedule;
use self::stage::Stage;

#[derive(Default)]
struct Tally {
    rounds: usize,
    items: usize,
    /// Agents that started, by their own count.
    attempts: usize,
    /// Agents that found their item running on the other host, whose lease had expired.
    overlaps: usize,
    /// Agents that ran again after a sound result, for one of the two reasons that are allowed.
    reruns_on_another_host: usize,
    reruns_after_a_base_pass: usize,
    /// Those that hit something, by kind.
    faults: BTreeMap<String, usize>,
    missed: usize,
    /// How often each of these was reached.
    stages: BTreeMap<String, usize>,
    /// How to replay each round that failed.
    failures: Vec<String>,
}

impl Tally {
    fn hits(&self) -> usize {
        self.faults.values().sum()
    }

    fn add(&mut self, round: Tally) {
        self.rounds += round.rounds;
        self.items += round.items;
        self.attempts += round.attempts;
        self.overlaps += round.overlaps;
        self.reruns_on_another_host += round.reruns_on_another_host;
        self.reruns_after_a_base_pass += round.reruns_after_a_base_pass;
        self.missed += round.missed;
        self.failures.extend(round.failures);
        for (stage, count) in round.stages {
            *self.stages.entry(stage).or_default() += count;
        }
        for (kind, hits) in round.faults {
            *self.faults.entry(kind).or_default() += hits;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { rounds, items, attempts, overlaps, missed, .. } = self;
        write!(
            f,
            "{rounds} rounds, {items} items, {attempts} attempts, {} faults ({missed} more hit \
             nothing), {overlaps} overlaps after an expiry, {} reruns on another host and {} after \
             the base had passed",
            self.hits(),
            self.reruns_on_another_host,
            self.reruns_after_a_base_pass,
        )
    }
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}, which is no number")))
}

fn play(seed: u64) -> Tally {
    let schedule = Schedule::of(seed, std::env::var_os("CHAOS_ETCD").is_some());
    if std::env::var_os("CHAOS_PRINT").is_some() {
        print!("{schedule}");
    }
    let stage = Stage::set(&schedule);
    catch_unwind(AssertUnwindSafe(|| round::play(&stage, &schedule))).unwrap_or_else(|_| {
        let kept = format!("{}/chaos-{seed}", env!("CARGO_TARGET_TMPDIR"));
        stage.s.write(stage.s.root.join("schedule"), schedule.to_string());
        stage.s.sh(&format!("ps axf > ../processes; rm -rf '{kept}'; cp -a .. '{kept}'"));
        let release = if cfg!(debug_assertions) { "" } else { " --release" };
        let options = ["CHAOS_SANDBOX", "CHAOS_ETCD"].into_iter();
        let options = options.filter(|name| std::env::var_os(name).is_some());
        let options = String::from_iter(options.map(|name| format!("{name}=1 ")));
        let failure = format!(
            "seed {seed} failed, and its schedule, logs and repositories are in {kept}. To replay it:\n  \
             {options}CHAOS_SEED={seed} CHAOS_ATTEMPTS=1 CHAOS_WIDTH=1 \
             cargo test{release} --test cli -- --ignored --nocapture under_chaos"
        );
        Tally { failures: vec![failure], ..Tally::default() }
    })
}

#[test]
#[ignore = "takes a minute, or as long as it is asked to; .ci/run runs it"]
fn the_promises_hold_under_chaos() {
    let first = setting("CHAOS_SEED").unwrap_or_else(Dice::fresh_seed);
    let attempts = setting("CHAOS_ATTEMPTS").unwrap_or(1);
    let faults = setting("CHAOS_FAULTS").unwrap_or(1);
    println!("chaos from seed {first}");
    let (run, start) = (Mutex::new((first.., Tally::default())), Instant::now());
    let next = || {
        let (seeds, total) = &mut *run.lock().unwrap();
        let wants_more = total.attempts < attempts || total.hits() < faults;
        seeds.next().filter(|_| wants_more && total.failures.is_empty())
    };
    std::thread::scope(|scope| {
        for _ in 0..setting("CHAOS_WIDTH").unwrap_or(2) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let round = play(seed);
                    let (_, total) = &mut *run.lock().unwrap();
                    total.add(round);
                    println!("after seed {seed} and {:.0?}: {total}", start.elapsed());
                }
            });
        }
    });
    let (_, total) = run.into_inner().unwrap();
    total.faults.iter().for_each(|(kind, hits)| println!("{hits:6} {kind}"));
    println!("stages reached:");
    total.stages.iter().for_each(|(stage, count)| println!("{count:6} {stage}"));
    assert!(total.failures.is_empty(), "{}", total.failures.join("\n"));
}
