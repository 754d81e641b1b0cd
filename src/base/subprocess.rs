//! Running a helper program, such as git, to its end and keeping its output.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::base::sys;

/// Fails with `TimedOut` after `limit`. The program gets a process group of its own, so that
/// neither Ctrl-C nor a kill of our group catches git with a lock file in its hands.
pub fn output(command: &mut Command, input: &[u8], limit: Option<Duration>) -> io::Result<Output> {
    let (mut child, mut pipes) = Pipes::start(command, input)?;
    let end = limit.map(|limit| Instant::now() + limit);
    let mut kept = [Vec::new(), Vec::new()];
    while pipes.open() {
        let left = end.map(|end| end.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            let _ = kill_process_group(Pid::from_child(&child), Signal::TERM);
            std::thread::spawn(move || child.wait());
            let limit = crate::base::units::show_duration(limit.unwrap_or_default());
            return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer within {limit}")));
        }
        let keep = |stream, bytes: &[u8]| kept[stream as usize].extend_from_slice(bytes);
        if let Err(error) = pipes.pump(&[], left, keep) {
            drop(pipes);
            if limit.is_some() {
                let _ = kill_process_group(Pid::from_child(&child), Signal::TERM);
            }
            return child.wait().and(Err(error));
        }
    }
    let [stdout, stderr] = kept;
    Ok(Output { status: child.wait()?, stdout, stderr })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// A child's three pipes, served without blocking on any one of them.
pub struct Pipes<'a> {
    input: &'a [u8],
    stdin: Option<std::process::ChildStdin>,
    outputs: Vec<(Stream, std::fs::File)>,
}

impl<'a> Pipes<'a> {
    /// Starts the command in its own process group. It reads `input`, then end of file.
    pub fn start(command: &mut Command, input: &'a [u8]) -> io::Result<(Child, Pipes<'a>)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn()?;
        let stdin = child.stdin.take().filter(|_| !input.is_empty());
        if let Some(stdin) = &stdin {
            rustix::io::ioctl_fionbio(stdin, true)?;
        }
        let out = child.stdout.take().map(|pipe| (Stream::Out, OwnedFd::from(pipe).into()));
        let err = child.stderr.take().map(|pipe| (Stream::Err, OwnedFd::from(pipe).into()));
        Ok((child, Pipes { input, stdin, outputs: out.into_iter().chain(err).collect() }))
    }

    /// Whether anyone can still write output.
    pub fn open(&self) -> bool {
        !self.outputs.is_empty()
    }

    /// Waits until a pipe or one of `also` is ready, and moves what can be moved.
    /// Returns whether any output came. A pipe that fails is closed, and is an error: the child
    /// would take half of its input for all of it, and the caller half of the output.
    pub fn pump(
        &mut self,
        also: &[std::os::fd::BorrowedFd<'_>],
        timeout: Option<Duration>,
        mut sink: impl FnMut(Stream, &[u8]),
    ) -> io::Result<bool> {
        let outputs = self.outputs.iter().map(|(_, pipe)| pipe.as_fd());
        let fds: Vec<_> = outputs.chain(also.iter().copied()).collect();
        let ready = sys::poll(&fds, self.stdin.as_ref().map(AsFd::as_fd), timeout)?;
        let mut moved = Ok(());
        if let Some(stdin) = &mut self.stdin {
            match stdin.write(self.input) {
                Ok(written) => self.input = &self.input[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // It closed its input, which is its right.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.input = &[],
                Err(error) => (self.input, moved) = (&[], Err(error)),
            }
            self.stdin.take_if(|_| self.input.is_empty());
        }
        let (mut ready, mut buffer, mut heard) = (ready.into_iter(), [0; 32 * 1024], false);
        self.outputs.retain_mut(|(stream, pipe)| {
            if ready.next() != Some(true) {
                return true;
            }
            let read = match pipe.read(&mut buffer) {
                Ok(read) => read,
                Err(error) if error.kind() == ErrorKind::Interrupted => return true,
                Err(error) => {
                    moved = Err(error);
                    0
                }
            };
            sink(*stream, &buffer[..read]);
            heard |= read > 0;
            read > 0
        });
        moved.map(|()| heard)
    }
}
