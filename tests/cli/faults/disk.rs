//! A full disk and I/O errors. Strace follows the process from its point on, with all that it
//! starts, and shows which calls failed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::route::{Fleet, Route};
use super::{at_every_point, only_point, points};
use crate::fleet::{WAITS, WRITES};
use crate::harness::{Running, Scratch, Signal, alive, ran, signal, until};
use crate::witness::pin;

/// A process that neither ends nor gets on gets its disk back after this many failed calls.
const FAILURES: usize = 20;

/// The kinds of call that fail with EIO. Each has a fleet of its own, since git gets to no sync
/// after a write has failed.
#[derive(Debug, Clone, Copy)]
enum Calls {
    Writes,
    Syncs,
    Reads,
}

impl Calls {
    const ALL: [Calls; 3] = [Calls::Writes, Calls::Syncs, Calls::Reads];

    fn options(self, fleet: &Fleet) -> Vec<String> {
        let calls = match self {
            Calls::Writes => "write,pwrite64",
            Calls::Syncs => "fsync,fdatasync,/^rename,/^link",
            Calls::Reads => "read,pread64,getdents64",
        };
        let mut options = vec![format!("--trace={calls}"), format!("--inject={calls}:error=EIO")];
        if let Calls::Reads = self {
            // Only of the fleet's own files. Otherwise no program would even be loaded.
            let paths = fleet.s.sh("find \"$S/repo\" \"$S/home\" \"$S\"/*.git").stdout;
            options.extend(paths.lines().map(|path| format!("--trace-path={path}")));
        }
        options
    }
}

/// Fills the disk with `$S/ballast`, and returns the size of its pages.
fn fill_the_disk(s: &Scratch) -> u64 {
    let disk = rustix::fs::statvfs(&s.root).unwrap();
    assert!(disk.f_blocks * disk.f_frsize < 200_000_000, "TMPDIR is too large to fill");
    ran(s.command("sh").args(["-c", "cat /dev/zero > ../ballast"])).says("No space left");
    disk.f_frsize
}

/// A process that is suspended at a point.
struct Suspended<'a> {
    fleet: &'a Fleet,
    command: Running,
    pid: u32,
}

impl<'a> Suspended<'a> {
    fn at(point: &str, fleet: &'a Fleet) -> Suspended<'a> {
        fleet.s.arm(point, Signal::STOP);
        Suspended { fleet, command: fleet.set_out(), pid: fleet.s.hit(point) }
    }

    /// Lets it go on under strace, and counts the calls that failed with `error`.
    fn meet(&mut self, error: &str, options: &[String]) -> usize {
        // Not on the disk that is full.
        let trace = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut strace = self.fleet.s.command("strace");
        strace.args(["-f", "--failed-only", "-p", &self.pid.to_string(), "-o"]).arg(trace.path());
        let mut strace = Running::start(strace.args(options));
        strace.await_saying("attached");
        signal(self.pid, Signal::CONT);
        let failures = || std::fs::read_to_string(trace.path()).unwrap().matches(error).count();
        until("the trouble has been met", || {
            !alive(self.pid)
                || self.command.child.try_wait().unwrap().is_some()
                || failures() >= FAILURES
        });
        strace.signal(Signal::INT);
        // Strace 6.1 can hang as it leaves a process whose threads are ending. It is then killed.
        if let Some(strace) = pin(strace.pid()) {
            strace.wait(Some(Duration::from_secs(2))).unwrap();
        }
        drop(strace);
        failures()
    }

    /// Lets it go on with room for just so many more pages, and counts the writes that found none.
    fn meet_a_full_disk(&mut self, pages: u64) -> usize {
        let s = &self.fleet.s;
        let (page, ballast) = (fill_the_disk(s), s.root.join("ballast"));
        s.sh(&format!("truncate -s -{} ../ballast", pages * page)).ok();
        let failures = self.meet("ENOSPC", &["--trace=write,pwrite64,fallocate".into()]);
        std::fs::remove_file(ballast).unwrap();
        failures
    }

    /// A tree whose work could not be saved is kept, and is for `clean` to save. A patch that
    /// git wrote half of is for the person to undo, who is told so.
    fn recover(self) {
        if self.command.wait().stderr.contains("undo what `git status` shows") {
            self.fleet.s.sh("git reset -q --hard && git clean -qf").ok();
        }
        self.fleet.finish();
        self.fleet.s.tenure(&["clean"]).ok();
        self.fleet.assert_promises();
    }
}

#[test]
#[ignore = "needs strace, and TMPDIR on a small filesystem of its own; .ci/failing-disk mounts one"]
fn the_promises_hold_after_the_disk_fills_at_every_point() {
    let met = AtomicUsize::new(0);
    at_every_point(1, |route, point| {
        let fleet = Fleet::on(route);
        let mut suspended = Suspended::at(point, &fleet);
        met.fetch_add(usize::from(suspended.meet_a_full_disk(0) > 0), Relaxed);
        suspended.recover();
    });
    // From some points on, all that is written fits into blocks that the files have already.
    println!("a write found no space at {met:?} of {} points", points().count());
    assert!(only_point().is_some() || met.into_inner() > 0);
}

#[test]
#[ignore = "needs TMPDIR on a small filesystem of its own; .ci/failing-disk mounts one"]
fn a_person_is_told_when_the_disk_fills_and_a_finished_agent_is_not_run_again() {
    let told = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let s = Scratch::project("A-1", &format!("{WRITES}\n{WAITS}"), "attempts = 1");
    s.host_config(&format!("tick = '200ms'\nnotify = 'cat >> {}'", told.path().display()));
    s.tenure(&["up", "."]).ok();
    s.started(1);
    let worker = s.worker_pid();
    fill_the_disk(&s);
    s.release("all");
    until("the worker gives up", || !alive(worker));
    until("notify is told", || std::fs::read_to_string(told.path()).unwrap().contains("is full"));
    s.tenure(&["status"]).prints("is full");
    assert!(s.workers().iter().all(|worker| worker["died"] == true));

    s.sh("rm ../ballast").ok();
    until("the work goes on", || s.states() == "A-1:review");
    assert_eq!(s.launches(), "A-1");
}

/// Each round has room for `PAGE_STEP` more pages than the last, until a whole item fits. So the
/// disk fills inside writes too: no frame of the ledger's journal lies within one page.
#[test]
#[ignore = "needs strace, and TMPDIR on a small filesystem of its own; .ci/failing-disk mounts one"]
fn the_promises_hold_whichever_page_is_the_last_on_the_disk() {
    let step = std::env::var("PAGE_STEP").map_or(17, |step| step.parse().unwrap());
    let fits = |pages: &u64| {
        eprintln!("with room for {pages} pages");
        let fleet = Fleet::on(Route::Merge);
        let mut suspended = Suspended::at("admitting", &fleet);
        let failures = suspended.meet_a_full_disk(*pages);
        suspended.recover();
        failures == 0
    };
    assert!((0..2000).step_by(step).find(fits) > Some(0));
}

#[test]
#[ignore = "needs strace, and the right to attach it; .ci/failing-disk runs it"]
fn the_promises_hold_after_io_errors_at_every_point() {
    let met = Calls::ALL.map(|_| AtomicUsize::new(0));
    at_every_point(6, |route, point| {
        let injected = Calls::ALL.map(|calls| {
            let fleet = Fleet::on(route);
            let mut suspended = Suspended::at(point, &fleet);
            let failures = suspended.meet("(INJECTED)", &calls.options(&fleet));
            met[calls as usize].fetch_add(usize::from(failures > 0), Relaxed);
            suspended.recover();
            failures
        });
        // From the last points on nothing more is read, but a write always follows.
        assert!(injected[Calls::Writes as usize] > 0, "no write failed");
    });
    println!("{:?} failed at {met:?} of {} points", Calls::ALL, points().count());
    assert!(only_point().is_some() || met.iter().all(|points| points.load(Relaxed) > 0));
}

/// Git succeeds on an empty input, so a transaction that never reached it looks like one that won.
#[test]
#[ignore = "needs strace; .ci/failing-disk runs it"]
fn a_claim_is_won_only_if_it_is_stored_whichever_write_meets_io_errors() {
    let s = Scratch::new();
    for n in 1.. {
        let inject = format!("--trace=write --inject=write:error=EIO:when={n}");
        let claim = s.sh(&format!("strace {inject} tenure lease claim X-{n}"));
        let is_stored = !s.refs(&format!("refs/lease/X-{n}")).is_empty();
        assert_eq!(claim.code == 0, is_stored, "{}", claim.stderr);
        if !claim.stderr.contains("(INJECTED)") {
            return assert!(is_stored && n > 1);
        }
    }
}

#[test]
#[ignore = "needs strace, and the right to attach it; .ci/failing-disk runs it"]
fn an_agent_whose_output_meets_io_errors_is_not_taken_to_have_succeeded() {
    let s = Scratch::project("A-1", &format!("{WAITS}\necho said; {WRITES}"), "attempts = 1");
    let run = s.spawn(&["run"]);
    let pipe = std::fs::read_link(format!("/proc/{}/fd/1", s.started(1))).unwrap();
    let mut strace = s.command("strace");
    strace.args(["--trace=read", "--inject=read:error=EIO", "-p", &s.worker_pid().to_string()]);
    let mut strace = Running::start(strace.arg("--trace-path").arg(pipe));
    strace.await_saying("attached");
    s.release("all");
    // The error is not the agent's, so it uses no attempt and a second agent does the work.
    run.wait().ok().says("error: cannot serve the pipes");
    assert_eq!(s.launches(), "A-1 A-1");
}
