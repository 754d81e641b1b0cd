//! Every benchmark, each beside its peer in the same run: `cargo bench [-- NAME]`.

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
mod run;
#[path = "../../crates/tenure-lease/tests/it/servers.rs"]
mod servers;
mod stores;

const BENCHMARKS: &[(&str, fn())] = &[
    ("backlog", backlog::run),
    ("lock", lock::run),
    ("lease", lease::run),
    ("stores", stores::run),
    ("run", run::run),
    ("land", land::run),
    ("dispatch", dispatch::run),
    ("guard", guard::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n## {name}");
            run();
        }
    }
}
