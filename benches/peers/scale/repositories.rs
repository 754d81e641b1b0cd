//! A keeper of 100 repositories beside one of 10.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use super::{NO_LIMITS, SAME, TENFOLD, both, checklist, command, cpu_time, settle};
use crate::harness::{Scratch, ran};
use crate::measure::{case, megabytes, milliseconds, proc_field, time};

const BURST: usize = 100;
const TICK: Duration = Duration::from_secs(2);

struct Host {
    s: Scratch,
    names: Vec<String>,
    /// How many items its backlogs have been given.
    given: Cell<usize>,
}

pub fn run() {
    let hosts = [100, 10].map(Host::new);
    both(case("`up` for 100 repositories, beside 10", TENFOLD), 3, &hosts, Host::up);
    both(case("`status`", TENFOLD), 7, &hosts, Host::status);
    both(case("From a new item to its agent", SAME), 9, &hosts, Host::one_item);
    let name = format!("{BURST} items at once, spread over them all, for four workers");
    both(case(name, SAME), 1, &hosts, Host::burst);

    let keepers = hosts.each_ref().map(Host::keeper);
    let status = |name| keepers.map(|pid| proc_field(pid, "status", name));
    let open = |kind: &str| {
        keepers.map(|pid| {
            let links = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
            let targets = links.flat_map(|link| fs::read_link(link.path()));
            targets.filter(|target| target.to_string_lossy().contains(kind)).count() as f64
        })
    };
    case("The idle keeper's resident memory", TENFOLD)
        .amounts("MB", || status("VmRSS:").map(megabytes));
    case("Its threads", TENFOLD).amounts("", || status("Threads:"));
    case("Its descriptors", TENFOLD).amounts("", || open(""));
    case("Its inotify instances, of which a user usually has 128", SAME)
        .amounts("", || open("inotify"));
    case("Its CPU time for each `tick`, with its gits", TENFOLD)
        .amounts("ms", || hosts.each_ref().map(Host::idle_cpu).map(milliseconds));
}

impl Host {
    fn new(size: usize) -> Host {
        let s = Scratch::new();
        s.host_config(&format!("{NO_LIMITS}max_workers = 4\ntick = '1h'"));
        let agent = format!("echo >> {}/started; echo x > file", s.root.display());
        let settings = "backlog.path = 'todo.md'\nwork.max_review = 1000";
        s.write("tenure.toml", format!("{settings}\nagent.command = ['sh', '-c', '{agent}']"));
        s.write("todo.md", "- [x] OLD-1: Item\n");
        s.commit();
        let names = Vec::from_iter((0..size).map(|n| format!("../repo-{n}")));
        s.sh(&format!("for name in {}; do cp -r . $name; done", names.join(" "))).ok();
        Host { s, names, given: Cell::new(0) }
    }

    /// A command that runs under the usual limit on descriptors.
    fn limited(&self, words: &str) -> std::process::Command {
        let mut command = self.s.command("sh");
        command.args(["-c", &format!("ulimit -Sn 1024; exec tenure {words}")]);
        command
    }

    fn up(&self) -> Duration {
        command(&self.s, "down");
        let took = time(&mut self.limited(&format!("up {}", self.names.join(" "))));
        settle(&self.s);
        took
    }

    fn status(&self) -> Duration {
        let begun = Instant::now();
        let status = ran(&mut self.limited("status --json")).ok().json();
        let unread =
            status["backlogs"].as_array().unwrap().iter().find(|it| !it["error"].is_null());
        assert_eq!((unread, status["problems"].get(0)), (None, None));
        begun.elapsed()
    }

    fn keeper(&self) -> u32 {
        self.s.tenure(&["status", "--json"]).json()["keeper"]["pid"].as_u64().unwrap() as u32
    }

    /// Adds items, and returns how long it took until the last of them had its agent.
    fn give(&self, names: &[String], each: usize) -> Duration {
        let (before, begun) = (self.given.get(), Instant::now());
        for name in names {
            let file = self.s.repo.join(name).join("todo.md");
            let items = checklist(&format!("T{before}"), each);
            fs::write(&file, fs::read_to_string(&file).unwrap() + &items).unwrap();
        }
        self.given.set(before + names.len() * each);
        self.s.lines("started", self.given.get());
        let took = begun.elapsed();
        settle(&self.s);
        took
    }

    fn one_item(&self) -> Duration {
        self.give(&self.names[..1], 1)
    }

    fn burst(&self) -> Duration {
        self.give(&self.names, BURST / self.names.len())
    }

    fn idle_cpu(&self) -> Duration {
        let keeper = self.keeper();
        self.s.host_config(&format!("{NO_LIMITS}tick = '{}s'", TICK.as_secs()));
        std::thread::sleep(TICK * 3 / 4);
        let before = cpu_time(keeper);
        std::thread::sleep(TICK * 2);
        let used = cpu_time(keeper) - before;
        command(&self.s, "down");
        used / 2
    }
}
