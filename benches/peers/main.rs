//! Every benchmark, each beside its peer in the same run: `cargo bench [-- NAME… | --record]`.

#![allow(clippy::unwrap_used)]

mod backlog;
mod dispatch;
mod guard;
#[allow(dead_code, reason = "the tests use the rest of it")]
#[path = "../../tests/cli/harness.rs"]
mod harness;
mod land;
mod lease;
mod lock;
mod measure;
mod queue;
mod run;
mod sandbox;
mod scale;
#[path = "../../crates/tenure-lease/tests/it/servers.rs"]
mod servers;
mod slots;
mod stores;
mod table;
mod web;

use std::process::ExitCode;

const BENCHMARKS: &[(&str, fn())] = &[
    ("run", run::run),
    ("slots", slots::run),
    ("sandbox", sandbox::run),
    ("land", land::run),
    ("queue", queue::run),
    ("web", web::run),
    ("dispatch", dispatch::run),
    ("guard", guard::run),
    ("lock", lock::run),
    ("lease", lease::run),
    ("stores", stores::run),
    ("backlog", backlog::run),
    ("scale-workers", scale::workers::run),
    ("scale-repositories", scale::repositories::run),
    ("scale-leases", scale::leases::run),
    ("scale-months", scale::leases::after_months),
    ("scale-behind", scale::behind::run),
    ("scale-events", scale::events::run),
];

fn main() -> ExitCode {
    if guard::is_the_agent() {
        guard::measure();
        return ExitCode::SUCCESS;
    }
    // Cargo adds `--bench`.
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let record = words == ["--record"];
    let names = |word: &str, name: &str| word == name || name.split('-').next() == Some(word);
    let is_known = |word: &String| BENCHMARKS.iter().any(|(name, _)| names(word, name));
    if !record && !words.iter().all(is_known) {
        let known = Vec::from_iter(BENCHMARKS.iter().map(|(name, _)| *name)).join(", ");
        eprintln!("give `--record` alone, or any of: {known}, scale");
        return ExitCode::from(2);
    }
    for (name, run) in BENCHMARKS {
        if record || words.is_empty() || words.iter().any(|word| names(word, name)) {
            table::add([&format!("**{name}**"), "", "", "", ""]);
            run();
        }
    }
    println!("\n{}", table::text());
    if record {
        table::record();
    }
    ExitCode::SUCCESS
}
