//! A night of work, compressed: `cargo bench --bench soak [-- SECONDS [SEED]]`.
//!
//! Three backlogs grow and a timer fires while the keeper, the daemon, the watchdog and workers are
//! killed at random. For the last two fifths only workers are, so that the services grow old enough
//! to show a leak.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the tests use the rest of it")]
#[path = "../tests/cli/chaos/dice.rs"]
mod dice;
#[allow(dead_code, reason = "the tests use the rest of it")]
#[path = "../tests/cli/harness.rs"]
mod harness;
#[allow(dead_code, reason = "the tests use the rest of it")]
#[path = "../tests/cli/witness.rs"]
mod witness;

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use dice::Dice;
use harness::{Scratch, Signal, until};
use serde_json::Value;
use witness::{Project, pin};

const SERVICES: [&str; 3] = ["keeper", "daemon", "watchdog"];
const REPOSITORIES: [(&str, &str); 3] =
    [("a", "land = 'branch'"), ("b", "land = 'merge'"), ("c", "land = 'merge'\ncheck = 'true'")];
const STEP: Duration = Duration::from_millis(1500);

const AGENT: &str = "sleep $(($$ % 6 + 1)); [ $item = timer ] || work";

fn main() {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<u64>().ok());
    let length = Duration::from_secs(numbers.next().unwrap_or(600));
    let mut dice = Dice(numbers.next().unwrap_or_else(Dice::fresh_seed));
    println!("soaking for {length:?} with seed {}", dice.0);
    let (s, mut projects) = set_up();
    let (start, mut items) = (Instant::now(), 0);
    let mut kills: BTreeMap<&str, usize> = BTreeMap::new();
    let mut samples: BTreeMap<&str, Vec<Sample>> = BTreeMap::new();
    while start.elapsed() < length {
        let chosen = dice.roll(0..projects.len());
        let backlog = format!("{}.md", REPOSITORIES[chosen].0);
        items += 1;
        projects[chosen].items.push(format!("T-{items}"));
        s.write(s.root.join("draft"), s.read(&backlog) + &format!("- [ ] T-{items}: Write\n"));
        fs::rename(s.root.join("draft"), s.root.join(backlog)).unwrap();
        // The delay makes kills fall at every stage of the dispatch that has just begun.
        let lead = dice.millis(0..150);
        let status = s.tenure(&["status", "--json"]).ok().json();
        std::thread::sleep(lead);
        let age = start.elapsed().div_duration_f64(length);
        let workers = status["workers"].as_array().unwrap();
        // The keeper and the watchdog restart each other, so one of them is always left.
        let whole = SERVICES.iter().all(|name| pid(&status[name]).is_some());
        let victim = match dice.roll(0..15) {
            n @ 0..3 if whole && age < 0.6 => {
                pid(&status[SERVICES[n]]).map(|pid| (SERVICES[n], pid))
            }
            3..6 if !workers.is_empty() => {
                pid(&workers[dice.roll(0..workers.len())]).map(|pid| ("worker", pid))
            }
            _ => None,
        };
        if let Some((name, pid)) = victim
            && let Some(process) = pin(pid).filter(|_| s.processes().contains(&pid))
        {
            process.signal(Signal::KILL.as_raw()).unwrap();
            process.wait(None).unwrap();
            *kills.entry(name).or_default() += 1;
        }
        for name in SERVICES.into_iter().filter(|_| age > 0.7) {
            samples.entry(name).or_default().extend(pid(&status[name]).and_then(Sample::of));
        }
        std::thread::sleep(STEP - lead);
    }

    until("every item is finished", || {
        std::thread::sleep(STEP);
        projects.iter().all(|project| project.is_finished(&s))
    });
    s.tenure(&["down", "--now"]).ok();
    let launches = s.read("launches");
    let firings = launches.lines().filter(|line| *line == "timer").count();
    let attempts = launches.lines().count() - firings;
    println!("{items} items finished in {attempts} attempts; {firings} firings; killed {kills:?}");
    s.assert_promises(&["home"], &projects);
    assert!(firings > 0 && firings as u64 <= start.elapsed().as_secs() / 10 + 1);
    samples.iter().for_each(|(name, samples)| assert_flat(name, samples));
}

fn set_up() -> (Scratch, Vec<Project>) {
    let (s, mut projects) = (Scratch::new(), Vec::new());
    s.witness(AGENT);
    for (name, work) in REPOSITORIES {
        s.git(&["clone", "-q", ".", &format!("../{name}")]);
        let (backlog, agent) = (s.root.join(format!("{name}.md")), s.root.join("agent.sh"));
        s.write(&backlog, "- [-] T-0: Not for agents\n");
        let config = format!(
            "backlog.path = {backlog:?}\nagent = {{ command = ['sh', {agent:?}], pass_env = 'S' }}\n\
             [work]\nattempts = 50\nbackoff = '200ms'\nmax_review = 100000\n{work}\n"
        );
        let target = s.root.join(name);
        s.write(target.join("tenure.toml"), config);
        s.write(target.join(".git/info/exclude"), "tenure.toml");
        let (items, clones) = (Vec::new(), [target.clone()].into());
        projects.push(Project {
            items,
            target,
            clones,
            is_reviewed: false,
            leases_expire: false,
            check: None,
        });
    }
    s.host_config(
        "max_workers = 5\nboot_grace = '10s'\nstop_grace = '2s'\nbudget.runs = 100000\n\
         [[timer]]\nname = 'rounds'\nevery = '10s'\nrepo = '../a'",
    );
    s.tenure(&["up", "../a", "../b", "../c"]).ok();
    (s, projects)
}

fn pid(process: &Value) -> Option<u32> {
    process["pid"].as_u64().map(|pid| pid as u32)
}

struct Sample {
    pid: u32,
    /// Anonymous resident memory, which excludes mapped files.
    kilobytes: usize,
    descriptors: usize,
}

impl Sample {
    fn of(pid: u32) -> Option<Sample> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count();
        Some(Sample { pid, kilobytes: line.split_whitespace().next()?.parse().ok()?, descriptors })
    }
}

/// Compares the medians of the first and the last third. The backlogs grow meanwhile, and the
/// number of workers varies, hence the margins.
fn assert_flat(name: &str, samples: &[Sample]) {
    assert!(samples.iter().all(|it| it.pid == samples[0].pid), "the {name} died by itself");
    let third = samples.len() / 3;
    let ends = |figure: fn(&Sample) -> usize| {
        [&samples[..third], &samples[samples.len() - third..]].map(|part| {
            let mut figures: Vec<usize> = part.iter().map(figure).collect();
            figures.sort();
            figures[third / 2]
        })
    };
    let (memory, descriptors) = (ends(|it| it.kilobytes), ends(|it| it.descriptors));
    println!("{name}: {memory:?} kB, {descriptors:?} descriptors");
    assert!(memory[1] <= memory[0] + memory[0] / 5 + 256 && descriptors[1] <= descriptors[0] + 5);
}
