//! Side-by-side measurement. The two sides take turns, so that both meet the same noise.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Runs a command to its end, asserts that it succeeded, and returns how long it took.
pub fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    let took = start.elapsed();
    assert!(status.success(), "{command:?} ended with {status}");
    took
}

/// Prints the medians of both sides, their ratio, and whether it is at most `target`.
pub fn compare(
    name: &str,
    target: f64,
    rounds: usize,
    mut ours: impl FnMut() -> Duration,
    mut peer: impl FnMut() -> Duration,
) {
    let (ours, peer): (Vec<_>, Vec<_>) = (0..rounds).map(|_| (ours(), peer())).unzip();
    report(name, "ms", median(ours), median(peer), target);
}

pub fn report(name: &str, unit: &str, ours: f64, peer: f64, target: f64) {
    let ratio = ours / peer;
    let verdict = if ratio <= target { "met" } else { "MISSED" };
    println!(
        "{name}: {ours:.2} {unit} / {peer:.2} {unit} = {ratio:.2} (target {target}, {verdict})"
    );
}

/// Whether a peer is on `PATH`. One that is not shows as missing.
pub fn installed(peer: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|dir| dir.join(peer).is_file());
    if !found {
        println!("{peer}: missing");
    }
    found
}

/// In milliseconds.
fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}
