//! The broker and its daemon, beside pueue.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::{Running, Scratch, ran, until};
use crate::measure::{compare, installed, report, time};

const SLEEPERS: usize = 200;

pub fn run() {
    let s = Scratch::new();
    s.host_config(&format!("max_workers = {SLEEPERS}\n[budget]\nruns = 100000"));
    let mut daemon = Running::start(&mut s.tenure_command(&["daemon", "--stay"]));
    daemon.line();
    if installed("pueue") {
        beside_pueue(&s, daemon.pid());
    }
    let wakes = || field(daemon.pid(), "status", "voluntary_ctxt_switches:");
    until("the daemon is idle", || field(daemon.pid(), "status", "Threads:") == 1.0);
    std::thread::sleep(Duration::from_secs(1));
    let before = wakes();
    std::thread::sleep(Duration::from_secs(5));
    println!("wake-ups of the idle daemon in 5s: {} (target 0)", wakes() - before);
    crowded(&s);
}

fn beside_pueue(s: &Scratch, daemon: u32) {
    s.sh("mkfifo ../first; mkdir ../run").ok();
    let pueue = |program: &str, args: &[&str]| {
        let mut command = s.command(program);
        command.env("XDG_RUNTIME_DIR", s.root.join("run")).args(args);
        command
    };
    let pueued = Running::start(&mut pueue("pueued", &[]));
    until("pueued listens", || ran(&mut pueue("pueue", &["status"])).code == 0);
    let task = format!("echo > {}/first", s.root.display());
    let to_first_instruction = |command: &mut Command| {
        let start = Instant::now();
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        fs::File::open(s.root.join("first")).unwrap().read_exact(&mut [0]).unwrap();
        let took = start.elapsed();
        assert!(child.wait().unwrap().success());
        took
    };
    let ours = || {
        to_first_instruction(
            &mut s.tenure_command(&["dispatch", "--wait", "--", "sh", "-c", &task]),
        )
    };
    for (flags, target) in [(&[][..], 0.25), (&["--immediate"], 1.0)] {
        let peer = || {
            let took = to_first_instruction(pueue("pueue", &["add"]).args(flags).arg(&task));
            until("pueue is idle", || {
                !ran(&mut pueue("pueue", &["status"])).stdout.contains("Running")
            });
            // Or each task would be added at the same point of pueued's polling period.
            std::thread::sleep(Duration::from_millis(took.as_micros() as u64 % 300));
            took
        };
        compare(
            &format!("dispatch to first instruction / pueue add {}", flags.join("")),
            target,
            21,
            ours,
            peer,
        );
    }
    let resident = |pid| field(pid, "status", "VmRSS:") / 1000.0;
    report("idle daemon / pueued, resident", "MB", resident(daemon), resident(pueued.pid()), 1.0);
}

fn crowded(s: &Scratch) {
    let empty = Scratch::new();
    empty.tenure(&["dispatch", "--wait", "--", "true"]).ok();
    for n in 0..SLEEPERS {
        let tree = format!("../tree-{n}");
        s.git(&["worktree", "add", "-q", "--detach", &tree]);
        s.tenure(&["dispatch", "--repo", &tree, "--", "sleep", "600"]).ok();
    }
    let is_ours = |pid: &u32| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words.starts_with(b"tenure\0"))
    };
    let total: f64 = s
        .processes()
        .into_iter()
        .filter(is_ours)
        .map(|pid| field(pid, "smaps_rollup", "Pss:"))
        .sum();
    report(
        "proportional memory for each of 200 agents / 3MB",
        "MB",
        total / 1000.0 / SLEEPERS as f64,
        3.0,
        1.0,
    );
    let status = |s: &Scratch| time(&mut s.tenure_command(&["status", "--json"]));
    compare("status with 200 agents / with none", 10.0, 31, || status(s), || status(&empty));
}

fn field(pid: u32, file: &str, name: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}
