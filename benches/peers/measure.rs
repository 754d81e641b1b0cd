//! Side-by-side measurement. The two sides take turns, so that both meet the same noise.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::table;

/// A row of the table that is yet to be measured.
#[must_use]
pub struct Case {
    name: String,
    /// The largest ratio that meets the target.
    target: f64,
    missing: Option<&'static str>,
}

pub fn case(name: impl Into<String>, target: f64) -> Case {
    Case { name: name.into(), target, missing: None }
}

impl Case {
    /// Without this program nothing is measured, and the row says that it is missing.
    pub fn needs(self, program: &'static str) -> Case {
        Case { missing: self.missing.or((!installed(program)).then_some(program)), ..self }
    }

    /// Compares the medians of `rounds` runs of each side.
    pub fn times(
        self,
        rounds: usize,
        mut ours: impl FnMut() -> Duration,
        mut peer: impl FnMut() -> Duration,
    ) {
        self.amounts("ms", || {
            let (ours, peer) = (0..rounds).map(|_| (ours(), peer())).unzip();
            [ours, peer].map(median).map(milliseconds)
        });
    }

    /// `measure` returns ours and then the peer's.
    pub fn amounts(self, unit: &str, measure: impl FnOnce() -> [f64; 2]) {
        let Case { name, target, missing } = self;
        if let Some(program) = missing {
            return table::add([
                &name,
                "",
                &format!("{program} is missing"),
                "",
                &target.to_string(),
            ]);
        }
        let [ours, peer] = measure();
        let (ratio, verdict) =
            (ours / peer, if ours <= peer * target { "" } else { ", **missed**" });
        let (ratio, target) = (format!("{ratio:.2}"), format!("{target}{verdict}"));
        table::add([&name, &shown(ours, unit), &shown(peer, unit), &ratio, &target]);
    }

    /// For a target that is an amount, not a ratio.
    pub fn alone(self, unit: &str, amount: f64) {
        let verdict = if amount <= self.target { "" } else { ", **missed**" };
        let target = shown(self.target, unit) + verdict;
        table::add([&self.name, &shown(amount, unit), "", "", &target]);
    }
}

/// A row with neither a peer nor a target.
pub fn figure(name: &str, text: &str) {
    table::add([name, text, "", "", ""]);
}

/// Formats the amount with three significant digits.
pub fn shown(amount: f64, unit: &str) -> String {
    let (amount, unit) =
        if unit == "ms" && amount >= 1000.0 { (amount / 1000.0, "s") } else { (amount, unit) };
    let decimals = match amount {
        _ if amount.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{amount:.decimals$} {unit}").trim_end().to_owned()
}

/// Runs a command to its end, asserts that it succeeded, and returns how long it took.
pub fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    let took = start.elapsed();
    assert!(status.success(), "{command:?} ended with {status}");
    took
}

pub fn installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|dir| dir.join(program).is_file())
}

/// The number after `name` in a file of `/proc/PID`. Sizes there are in KiB.
pub fn proc_field(pid: u32, file: &str, name: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn megabytes(kibibytes: f64) -> f64 {
    kibibytes * 1024.0 / 1e6
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
