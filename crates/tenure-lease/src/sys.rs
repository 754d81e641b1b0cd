//! Running a program that talks to a network: with no terminal, and with a deadline.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group, setsid};

/// The time between TERM and KILL. Git removes its lock files on TERM, which is quick.
const TERM_GRACE: Duration = Duration::from_millis(50);

/// How soon an exit is noticed if something that the program left behind, such as a shared ssh
/// connection, keeps its pipes open.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// `None` if the time ran out. The program and what it started have then been ended.
pub fn output_within(command: &mut Command, longest: Duration) -> io::Result<Option<Output>> {
    let end = Instant::now() + longest;
    // Ssh asks for passphrases on `/dev/tty`, which a new session does not have.
    // SAFETY: `setsid` is async-signal-safe, and the closure touches no memory.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let output = collect(&mut child, end);
    if !matches!(output, Ok(Some(_))) {
        end_group(&mut child)?;
    }
    output
}

struct Pipe {
    open: Option<File>,
    bytes: Vec<u8>,
}

fn collect(child: &mut Child, end: Instant) -> io::Result<Option<Output>> {
    let ends = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut pipes = ends.map(|fd| Pipe { open: fd.map(File::from), bytes: Vec::new() });
    let mut backoff = Duration::from_micros(50);
    loop {
        let status = child.try_wait()?;
        // With the pipes at their end the exit is imminent, and there is nothing to wait on.
        let closed = pipes.iter().all(|pipe| pipe.open.is_none());
        backoff = if closed { (backoff * 2).min(POLL_INTERVAL) } else { backoff };
        let wait = if closed { backoff } else { POLL_INTERVAL };
        let left = end.saturating_duration_since(Instant::now());
        let got_output =
            pump(&mut pipes, if status.is_some() { Duration::ZERO } else { wait.min(left) })?;
        match status {
            Some(status) if !got_output => {
                let [stdout, stderr] = pipes.map(|pipe| pipe.bytes);
                return Ok(Some(Output { status, stdout, stderr }));
            }
            None if left.is_zero() => return Ok(None),
            Some(_) | None => {}
        }
    }
}

/// Reads what arrives within `wait`. `false` if nothing did.
fn pump(pipes: &mut [Pipe; 2], wait: Duration) -> io::Result<bool> {
    let files = pipes.iter().flat_map(|pipe| &pipe.open);
    let mut fds: Vec<PollFd<'_>> = files.map(|file| PollFd::new(file, PollFlags::IN)).collect();
    match poll(&mut fds, Timespec::try_from(wait).ok().as_ref()) {
        Err(rustix::io::Errno::INTR) => return Ok(true),
        polled => polled?,
    };
    let ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
    let open = pipes.iter_mut().filter(|pipe| pipe.open.is_some());
    for (pipe, _) in open.zip(&ready).filter(|(_, ready)| **ready) {
        let mut buffer = [0; 16_384];
        match pipe.open.as_mut().map_or(Ok(0), |file| file.read(&mut buffer))? {
            0 => pipe.open = None,
            count => pipe.bytes.extend(&buffer[..count]),
        }
    }
    Ok(ready.contains(&true))
}

/// The leader is reaped last, so until then no other process can have the group's id.
fn end_group(child: &mut Child) -> io::Result<()> {
    let group = Pid::from_child(child);
    if child.try_wait()?.is_none() {
        let _ = kill_process_group(group, Signal::TERM);
        std::thread::sleep(TERM_GRACE);
        let _ = kill_process_group(group, Signal::KILL);
    }
    child.wait().map(drop)
}
