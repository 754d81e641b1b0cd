//! Runs a fuzz target's check in `cargo test`. Each of the three crates includes this file.
//!
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

/// What people and programs get wrong, whatever the format.
const AWKWARD: [&str; 24] = [
    "",
    "\n",
    "\r",
    "\t",
    " ",
    "\0",
    "\"",
    "'",
    "\\",
    "#",
    "%",
    "-",
    ".",
    "/",
    ":",
    ",",
    "[",
    "]",
    "{",
    "}",
    "é",
    "\u{a0}",
    "\u{feff}",
    "18446744073709551615",
];

pub fn seeded() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// Checks each file in `fuzz/seeds/<target>`, and then edits of them.
pub fn explore(target: &str, check: fn(&[u8])) {
    let seeds = seeds(target);
    seeds.iter().for_each(|seed| check(seed));
    let borrowed =
        (select(seeds.clone()), any::<Index>(), 1..24_usize).prop_map(|(seed, at, length)| {
            seed[at.index(seed.len())..].iter().copied().take(length).collect()
        });
    let piece =
        prop_oneof![borrowed, select(&AWKWARD[..]).prop_map(Vec::from), vec(any::<u8>(), 1)];
    let edits = vec((any::<Index>(), 0..4_usize, piece), 1..4);
    let edited = (select(seeds), edits).prop_map(|(mut input, edits)| {
        for (at, removed, piece) in edits {
            let at = at.index(input.len() + 1);
            input.splice(at..input.len().min(at + removed), piece);
        }
        Input(input)
    });
    let outcome = TestRunner::new(seeded()).run(&edited, |input| {
        check(&input.0);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let mut dirs = above.flat_map(|dir| dir.join("fuzz/seeds").join(target).read_dir());
    let files = dirs.next().expect("the target has seeds");
    let mut seeds: Vec<_> = files.map(|it| std::fs::read(it.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds
}

struct Input(Vec<u8>);

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "b\"{}\"", self.0.escape_ascii())
    }
}
