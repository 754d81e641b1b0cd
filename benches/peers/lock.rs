//! The host lock beside `flock(1)`, as whole processes on the same file.

use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, kill_process_group};

use crate::harness::{Running, Scratch, Signal, TENURE, until};
use crate::measure::{case, time};

pub fn run() {
    let s = Scratch::new();
    // A full path for both: with a bare name and its own PATH, std would start one of them by a
    // slower route.
    let flock_path = s.sh("command -v flock").stdout.trim().to_owned();
    let flock = |command: &[&str]| wrap(&s, &flock_path, &["./lock"], command);
    let tenure = |options: &[&str], command: &[&str]| {
        wrap(&s, TENURE, &[&["lock", "run"], options, &["--"]].concat(), command)
    };

    for (name, lock) in
        [("`lock run PATH -- true`, beside `flock`", "./lock"), ("`lock run NAME -- true`", "name")]
    {
        let ours = || time(&mut tenure(&[lock], &["true"]));
        case(name, 1.5).needs("flock").times(1000, ours, || time(&mut flock(&["true"])));
    }
    for (name, options) in [
        ("Hand-over after SIGKILL", &["./lock"][..]),
        ("The same, with `--wait`", &["--wait", "1h", "./lock"]),
    ] {
        let ours = || hand_over(&s, |command| tenure(options, command));
        case(name, 2.0).needs("flock").times(100, ours, || hand_over(&s, flock));
    }
}

fn wrap(s: &Scratch, program: &str, arguments: &[&str], command: &[&str]) -> Command {
    let mut wrapped = s.command(program);
    wrapped.args(arguments).args(command);
    wrapped
}

/// From killing the holder and its command until the waiter's command has printed.
fn hand_over(s: &Scratch, locked: impl Fn(&[&str]) -> Command) -> Duration {
    let mut holder = Running::start(&mut locked(&["sh", "-c", "echo in; exec sleep 600"]));
    assert_eq!(holder.line(), "in");
    let mut waiter = Running::start(&mut locked(&["echo", "in"]));
    until("the waiter is blocked", || s.blocked_on("repo/lock") == 1);
    let start = Instant::now();
    kill_process_group(Pid::from_child(&holder.child), Signal::KILL).unwrap();
    assert_eq!(waiter.line(), "in");
    let took = start.elapsed();
    waiter.wait().ok();
    took
}
