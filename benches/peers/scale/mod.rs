//! Ten times the usual size, beside the usual size. Each pair is the large one and then the small.

pub mod behind;
pub mod events;
pub mod leases;
pub mod repositories;
pub mod workers;

use std::fs;
use std::time::Duration;

use crate::harness::{Scratch, until};
use crate::measure::{Case, time};

/// The target where the work is ten times as much. A fifth is allowed for noise and for caches.
const TENFOLD: f64 = 12.0;
/// The target where the work is the same, and only its surroundings are larger.
const SAME: f64 = 2.0;

/// Host settings under which no limit is reached and the machine's sleep is not inhibited.
pub const NO_LIMITS: &str = "keep_awake = false\nbudget.runs = 1000000\n";

fn both<T>(case: Case, rounds: usize, [large, small]: &[T; 2], take: impl Fn(&T) -> Duration) {
    case.times(rounds, || take(large), || take(small));
}

fn command(s: &Scratch, words: &str) -> Duration {
    time(&mut s.tenure_command(&Vec::from_iter(words.split(' '))))
}

pub fn checklist(prefix: &str, items: usize) -> String {
    (0..items).map(|n| format!("- [ ] {prefix}-{n}: Item\n")).collect()
}

/// Waits until none of the host's processes has used any CPU for a moment.
fn settle(s: &Scratch) {
    let used = || Vec::from_iter(s.processes().into_iter().map(cpu_time));
    until("all is quiet", || {
        let before = used();
        std::thread::sleep(Duration::from_millis(150));
        used() == before
    });
}

/// The CPU time of a process and of the children that it has waited for.
fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    let ticks: u64 = fields.skip(11).take(4).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
}
