//! Running the program behind a source. One that fails, hangs or prints nothing is an error, and
//! never an empty backlog.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::backlog::limits;
use crate::base::error::Error;
use crate::base::subprocess::{Pipes, Stream};
use crate::base::text::one_line;
use crate::base::units::{show_duration, show_size};

/// How much of a program's standard error is kept.
const STDERR_BYTES: usize = 4096;

pub enum Failure {
    Io(io::Error),
    TimedOut(Duration),
    TooLong,
    Silent,
    Ended { status: ExitStatus, stderr: String },
}

impl Failure {
    pub fn error(&self, name: &str, hint: &str) -> Error {
        let cause = match self {
            Failure::Io(error) => format!("could not be run: {error}"),
            Failure::TimedOut(limit) => {
                let cause = format!("{name} gave no answer within {}", show_duration(*limit));
                return Error::failed(cause)
                    .hint("raise `timeout` under [backlog] if it needs longer");
            }
            Failure::TooLong => format!("printed more than {}", show_size(limits::FILE_BYTES)),
            Failure::Silent => "printed nothing".to_owned(),
            Failure::Ended { status, stderr } if stderr.is_empty() => {
                format!("failed ({status})")
            }
            Failure::Ended { status, stderr } => format!("failed ({status}): {stderr}"),
        };
        Error::failed(format!("{name} {cause}")).hint(hint)
    }
}

/// What a program prints, if it succeeds in time.
pub fn output(command: &mut Command, limit: Duration) -> Result<Vec<u8>, Failure> {
    let (mut child, pipes) = Pipes::start(command, &[]).map_err(Failure::Io)?;
    let printed = collect(&mut child, pipes, limit);
    if matches!(printed, Err(Failure::Io(_) | Failure::TimedOut(_) | Failure::TooLong)) {
        // The child is not yet reaped, so its id still names its group.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
    }
    printed
}

fn collect(child: &mut Child, mut pipes: Pipes<'_>, limit: Duration) -> Result<Vec<u8>, Failure> {
    let start = Instant::now();
    let left = || limit.checked_sub(start.elapsed()).ok_or(Failure::TimedOut(limit));
    let (mut printed, mut stderr) = (Vec::new(), Vec::new());
    while pipes.open() {
        let keep = |stream, bytes: &[u8]| match stream {
            Stream::Out => printed.extend_from_slice(bytes),
            Stream::Err if stderr.len() < STDERR_BYTES => stderr.extend_from_slice(bytes),
            Stream::Err => {}
        };
        pipes.pump(&[], Some(left()?), keep).map_err(Failure::Io)?;
        if printed.len() as u64 > limits::FILE_BYTES {
            return Err(Failure::TooLong);
        }
    }
    // A program may close its output and keep running. Almost all have exited by the first or
    // second poll.
    let status = loop {
        match child.try_wait().map_err(Failure::Io)? {
            Some(status) => break status,
            None => std::thread::sleep(left()?.min(Duration::from_millis(2))),
        }
    };
    if !status.success() {
        let stderr = one_line(&String::from_utf8_lossy(&stderr), 400);
        return Err(Failure::Ended { status, stderr });
    }
    if printed.trim_ascii().is_empty() { Err(Failure::Silent) } else { Ok(printed) }
}
