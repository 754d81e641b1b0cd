//! A night in small: `cargo bench --bench soak [-- SECONDS [SEED]]`.
//!
//! Three backlogs grow and a timer fires while the keeper, the daemon, the watchdog and workers are
//! killed at random. For the last two fifths only workers are, so that the services grow old enough
//! to show a leak.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the tests use the rest of it")]
#[path = "../tests/cli/harness.rs"]
mod harness;

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use harness::{Scratch, Signal, alive, signal, until};
use serde_json::Value;

const SERVICES: [&str; 3] = ["keeper", "daemon", "watchdog"];
const REPOSITORIES: [(&str, &str); 3] =
    [("a", "land = 'branch'"), ("b", "land = 'merge'"), ("c", "land = 'merge'\ncheck = 'true'")];
const STEP: Duration = Duration::from_millis(1500);

/// The kernel is the witness: an agent holds one lock for its item and one for its tree.
const AGENT: &str = r#"me=${TENURE_ITEM:-timer}
exec 8> "$S/locks/$me" 9> "$S/locks/$(pwd -P | tr / _)"
flock -n 8 || echo "two agents on $me" >> "$S/violations"
flock -n 9 || echo "two agents in $PWD" >> "$S/violations"
echo "$me" >> "$S/launches"
sleep $(( $$ % 6 + 1 ))
[ -z "$TENURE_ITEM" ] || echo done > "$me.txt"
"#;

fn main() {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<u64>().ok());
    let length = Duration::from_secs(numbers.next().unwrap_or(600));
    let mut seed = numbers.next().unwrap_or(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    println!("soaking for {length:?} with seed {seed}");
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % below
    };
    let s = set_up();
    let (start, mut items) = (Instant::now(), 0);
    let mut kills: BTreeMap<&str, usize> = BTreeMap::new();
    let mut samples: BTreeMap<&str, Vec<Sample>> = BTreeMap::new();
    while start.elapsed() < length {
        let backlog = format!("{}.md", REPOSITORIES[random(3)].0);
        items += 1;
        s.write(s.root.join("draft"), s.read(&backlog) + &format!("- [ ] T-{items}: Write\n"));
        fs::rename(s.root.join("draft"), s.root.join(backlog)).unwrap();
        // So that kills fall at every stage of the dispatch that has just begun.
        let lead = Duration::from_millis(random(150) as u64);
        let status = s.tenure(&["status", "--json"]).ok().json();
        std::thread::sleep(lead);
        let age = start.elapsed().div_duration_f64(length);
        let workers = status["workers"].as_array().unwrap();
        // The keeper and the watchdog restart each other, so one of them is always left.
        let whole = SERVICES.iter().all(|name| pid(&status[name]).is_some());
        let victim = match random(15) {
            n @ 0..3 if whole && age < 0.6 => {
                pid(&status[SERVICES[n]]).map(|pid| (SERVICES[n], pid))
            }
            3..6 if !workers.is_empty() => {
                pid(&workers[random(workers.len())]).map(|pid| ("worker", pid))
            }
            _ => None,
        };
        if let Some((name, pid)) = victim.filter(|(_, pid)| s.processes().contains(pid)) {
            signal(pid, Signal::KILL);
            until("it is dead", || !alive(pid));
            *kills.entry(name).or_default() += 1;
        }
        for name in SERVICES.into_iter().filter(|_| age > 0.7) {
            samples.entry(name).or_default().extend(pid(&status[name]).and_then(Sample::of));
        }
        std::thread::sleep(STEP - lead);
    }

    let finished = |(name, _): &(&str, &str)| {
        let items = s.tenure(&["items", "--json", "--repo", &format!("../{name}")]).ok().json();
        let is_finished = |item: &&Value| item["state"] == "review" || item["state"] == "done";
        items.as_array().unwrap().iter().filter(is_finished).count()
    };
    until("every item is finished", || {
        std::thread::sleep(STEP);
        REPOSITORIES.iter().map(finished).sum::<usize>() == items
    });
    s.tenure(&["down", "--now"]).ok();
    let launches = s.read("launches");
    let firings = launches.lines().filter(|line| *line == "timer").count();
    let attempts = launches.lines().count() - firings;
    println!("{items} items finished in {attempts} attempts; {firings} firings; killed {kills:?}");
    assert_eq!(s.read("violations"), "");
    assert!(firings > 0 && firings as u64 <= start.elapsed().as_secs() / 10 + 1);
    let trailers =
        "for r in a b c; do git -C ../$r log --branches --format=%B; done | grep ^Tenure-Item";
    let landed = s.sh(&format!("{trailers} | wc -l; {trailers} | sort -u | wc -l")).stdout;
    assert_eq!(landed, format!("{items}\n{items}\n"), "each item has exactly one result");
    assert_eq!(s.sh("ls -A \"$S/home/trees\"").stdout, "", "no tree is left");
    until("no process is left", || s.processes().is_empty());
    samples.iter().for_each(|(name, samples)| assert_flat(name, samples));
}

fn set_up() -> Scratch {
    let s = Scratch::new();
    s.write(s.root.join("agent.sh"), AGENT);
    fs::create_dir(s.root.join("locks")).unwrap();
    for (name, work) in REPOSITORIES {
        s.git(&["clone", "-q", ".", &format!("../{name}")]);
        let (backlog, agent) = (s.root.join(format!("{name}.md")), s.root.join("agent.sh"));
        s.write(&backlog, "- [-] T-0: Not for agents\n");
        let config = format!(
            "backlog.path = {backlog:?}\nagent = {{ command = ['sh', {agent:?}], pass_env = 'S' }}\n\
             [work]\nattempts = 50\nbackoff = '200ms'\nmax_review = 100000\n{work}\n"
        );
        s.write(s.root.join(name).join("tenure.toml"), config);
    }
    s.host_config(
        "max_workers = 5\nboot_grace = '10s'\nstop_grace = '2s'\nbudget.runs = 100000\n\
         [[timer]]\nname = 'rounds'\nevery = '10s'\nrepo = '../a'",
    );
    s.tenure(&["up", "../a", "../b", "../c"]).ok();
    s
}

fn pid(process: &Value) -> Option<u32> {
    process["pid"].as_u64().map(|pid| pid as u32)
}

struct Sample {
    pid: u32,
    /// Resident memory that is not a file's.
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
