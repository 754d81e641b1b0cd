//! 200 workers beside 20, each started by one `run` and asleep until it is let go.

use std::fs;
use std::time::{Duration, Instant};

use super::{NO_LIMITS, SAME, TENFOLD, both, checklist, command, settle};
use crate::harness::{Running, Scratch, ran};
use crate::measure::{case, megabytes, milliseconds, proc_field};

struct Fleet {
    run: Running,
    s: Scratch,
    starting: Duration,
}

pub fn run() {
    let fleets = [200, 20].map(Fleet::start);
    case("`run` starts 200 agents, beside 20", TENFOLD)
        .amounts("ms", || fleets.each_ref().map(|fleet| milliseconds(fleet.starting)));
    let memory = fleets.each_ref().map(Fleet::memory);
    case("Proportional memory of all Tenure's processes", TENFOLD).amounts("MB", || memory);
    case("The same for each of the 200 agents", 3.0).alone("MB", memory[0] / 200.0);
    let dispatch = |fleet: &Fleet| command(&fleet.s, "dispatch --wait -- true");
    both(case("One more `dispatch --wait`", SAME), 21, &fleets, dispatch);
    let status = |s: &Scratch| command(s, "status --json");
    both(case("`status`", TENFOLD), 21, &fleets, |fleet| status(&fleet.s));
    let none = Fleet::idle(200);
    command(&none, "dispatch --wait -- true");
    case("`status`, beside a host with no agent", 10.0).times(
        21,
        || status(&fleets[0].s),
        || status(&none),
    );
    case("The watchdog's CPU time for one look at them all", TENFOLD)
        .amounts("ms", || fleets.each_ref().map(Fleet::watchdog_round));
    case("All end at once, and `run` has their branches", TENFOLD)
        .amounts("ms", || fleets.map(Fleet::finish).map(milliseconds));
    let thousand = Fleet::start(1000);
    case("Proportional memory for each of 1,000 sleeping agents", 1.0)
        .alone("MB", thousand.memory() / 1000.0);
    thousand.finish();
}

impl Fleet {
    fn idle(size: usize) -> Scratch {
        let s = Scratch::new();
        s.host_config(&format!("{NO_LIMITS}max_workers = 1100"));
        s.write("todo.md", checklist("T", size));
        s.write("tenure.toml", format!("work = {{ jobs = {size}, max_review = {size} }}"));
        s.commit();
        s
    }

    fn start(size: usize) -> Fleet {
        let s = Fleet::idle(size);
        s.sh("mkfifo ../gate").ok();
        let agent = format!("echo >> {0}/started; : < {0}/gate; echo x > file", s.root.display());
        let begun = Instant::now();
        // The progress output of `run` would fill a pipe that is read only at the end.
        let run = ["-c", r#"exec tenure run -- sh -c "$0" 2> ../progress"#, &agent];
        let run = Running::start(s.command("sh").args(run));
        s.lines("started", size);
        Fleet { starting: begun.elapsed(), run, s }
    }

    fn memory(&self) -> f64 {
        let is_ours =
            |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"tenure\n");
        let ours = self.s.processes().into_iter().filter(is_ours);
        megabytes(ours.map(|pid| proc_field(pid, "smaps_rollup", "Pss:")).sum())
    }

    /// Times one round of the watchdog, which looks for silent agents as soon as it starts.
    fn watchdog_round(&self) -> f64 {
        let up = ran(self.s.tenure_command(&["up", "--json"]).current_dir(&self.s.root)).ok();
        let watchdog = up.json()["watchdog"]["pid"].as_u64().unwrap() as u32;
        settle(&self.s);
        let nanoseconds = proc_field(watchdog, "schedstat", "");
        command(&self.s, "down");
        nanoseconds / 1e6
    }

    fn finish(self) -> Duration {
        let begun = Instant::now();
        let _open = fs::File::options().write(true).open(self.s.root.join("gate")).unwrap();
        self.run.wait().ok();
        let took = begun.elapsed();
        let branches = self.s.git(&["branch", "--list", "tenure/*"]).lines().count();
        assert_eq!(branches, self.s.read("started").lines().count());
        took
    }
}
