//! Running a helper program, such as git, to its end. No program can fill the memory by what it prints.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::base::sys;
use crate::base::units::{show_duration, show_size};

/// The most standard output that is held in memory. A list of two million files fits.
const LARGEST_OUTPUT: usize = 256_000_000;
/// Of longer standard error, this much of the start and of the end is kept.
const STDERR_KEPT: usize = 32_000;
/// How soon a thread that waits for a program notices that it was cancelled.
const CANCEL_CHECK: Duration = Duration::from_millis(20);

thread_local! {
    static SCOPE: RefCell<Option<Cancel>> = const { RefCell::new(None) };
}

/// Lets one thread end the programs that other threads started inside [`Cancel::scope`].
///
/// The thread that started a program is the one that signals it, before reaping it. So the signal
/// cannot reach a reused pid, or any other child of this process.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Runs `work`. Every program that it starts through this module, on this thread, is covered.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = SCOPE.replace(Some(self.clone()));
        let result = work();
        SCOPE.set(outer);
        result
    }

    /// Running programs get SIGTERM, and no new one starts. The calls that run them fail.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn check(&self) -> io::Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(io::Error::other("cancelled")) } else { Ok(()) }
    }
}

/// Fails with `TimedOut` after `limit`, and with `FileTooLarge` if the program prints too much. It
/// gets a process group of its own, so that neither Ctrl-C nor a kill of Tenure's group stops git
/// while it holds a lock file.
pub fn output(command: &mut Command, input: &[u8], limit: Option<Duration>) -> io::Result<Output> {
    whole_output(Pipes::start(command, input)?, limit)
}

/// Like [`output`], but hands standard output to `sink` piece by piece. If `sink` breaks, the program
/// is ended, and its exit status means nothing.
pub fn stream(
    command: &mut Command,
    input: &[u8],
    limit: Option<Duration>,
    sink: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<Output> {
    serve(Pipes::start(command, input)?, limit, sink)
}

/// Runs `writer | reader`. What passes between them is never in this process.
pub fn pipe(writer: &mut Command, input: &[u8], reader: &mut Command) -> io::Result<[Output; 2]> {
    let (from, to) = io::pipe()?;
    let reading = Pipes::connect(reader, &[], from.into(), Stdio::piped())?;
    let writing = Pipes::connect(writer, input, Stdio::piped(), to.into());
    std::thread::scope(|scope| {
        let write = || whole_output(writing?, None);
        let written = std::thread::Builder::new().spawn_scoped(scope, write);
        let read = whole_output(reading, None);
        let written = written?.join().map_err(|_| io::Error::other("its thread failed"))?;
        Ok([written?, read?])
    })
}

fn whole_output(started: (Child, Pipes<'_>), limit: Option<Duration>) -> io::Result<Output> {
    let mut stdout = Vec::new();
    let output = serve(started, limit, |bytes| keep_beyond(LARGEST_OUTPUT, &mut stdout, bytes))?;
    if stdout.len() > LARGEST_OUTPUT {
        let message = format!("it printed more than {}", show_size(LARGEST_OUTPUT as u64));
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(Output { stdout, ..output })
}

/// Appends to `kept`, and breaks once it has more than `most` bytes.
pub fn keep_beyond(most: usize, kept: &mut Vec<u8>, bytes: &[u8]) -> ControlFlow<()> {
    kept.extend_from_slice(bytes);
    if kept.len() > most { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

fn serve(
    (mut child, mut pipes): (Child, Pipes<'_>),
    limit: Option<Duration>,
    mut sink: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<Output> {
    // This fails only if the program has ended already.
    let terminate = |child: &Child| kill_process_group(Pid::from_child(child), Signal::TERM).ok();
    let end = limit.map(|limit| Instant::now() + limit);
    let (mut stderr, mut flow) = (Vec::new(), ControlFlow::Continue(()));
    // A program may close its output and keep running. Any other has ended a moment after that.
    let mut pause = Duration::from_micros(20);
    while flow.is_continue() && (pipes.open() || (end.is_some() && child.try_wait()?.is_none())) {
        let left = end.map(|end| end.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            terminate(&child);
            std::thread::spawn(move || child.wait());
            let limit = show_duration(limit.unwrap_or_default());
            return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer within {limit}")));
        }
        if !pipes.open() {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(20));
            continue;
        }
        let pumped = pipes.pump(&[], left, |stream, bytes| match stream {
            Stream::Out => flow = sink(bytes),
            Stream::Err => {
                stderr.extend_from_slice(bytes);
                if stderr.len() > 2 * STDERR_KEPT {
                    stderr.drain(STDERR_KEPT..stderr.len() - STDERR_KEPT);
                }
            }
        });
        if let Err(error) = pumped {
            drop(pipes);
            if limit.is_some() {
                terminate(&child);
            }
            return child.wait().and(Err(error));
        }
    }
    drop(pipes);
    if flow.is_break() {
        terminate(&child);
    }
    Ok(Output { status: child.wait()?, stdout: Vec::new(), stderr })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// A child that was started inside [`Cancel::scope`].
struct Cancellable {
    cancel: Cancel,
    pid: Pid,
    /// How long to wait for its exit once its output has ended. Doubles on each wait.
    exit_wait: Duration,
}

impl Cancellable {
    /// Does not reap it, so its pid still names its process group afterwards.
    fn is_running(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        matches!(waitid(WaitId::Pid(self.pid), options), Ok(None))
    }

    /// Ends the child if it was cancelled. Otherwise returns how long to wait before asking again.
    fn check(&mut self, has_output: bool) -> io::Result<Duration> {
        if let Err(cancelled) = self.cancel.check() {
            let _ = kill_process_group(self.pid, Signal::TERM);
            return Err(cancelled);
        }
        if has_output {
            return Ok(CANCEL_CHECK);
        }
        self.exit_wait = (self.exit_wait * 2).min(CANCEL_CHECK);
        Ok(self.exit_wait)
    }
}

/// A child's three pipes, served without blocking on any one of them.
pub struct Pipes<'a> {
    input: &'a [u8],
    stdin: Option<std::process::ChildStdin>,
    outputs: Vec<(Stream, std::fs::File)>,
    cancellable: Option<Cancellable>,
}

impl<'a> Pipes<'a> {
    /// Starts the command in its own process group. It reads `input`, then end of file.
    pub fn start(command: &mut Command, input: &'a [u8]) -> io::Result<(Child, Pipes<'a>)> {
        Pipes::connect(command, input, Stdio::piped(), Stdio::piped())
    }

    fn connect(
        command: &mut Command,
        input: &'a [u8],
        stdin: Stdio,
        stdout: Stdio,
    ) -> io::Result<(Child, Pipes<'a>)> {
        let cancel = SCOPE.with_borrow(Clone::clone);
        cancel.as_ref().map_or(Ok(()), Cancel::check)?;
        let child =
            command.stdin(stdin).stdout(stdout).stderr(Stdio::piped()).process_group(0).spawn();
        // The command would keep the ends of a pipe open, so that its reader never saw the end.
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = child?;
        let stdin = child.stdin.take().filter(|_| !input.is_empty());
        if let Some(stdin) = &stdin {
            rustix::io::ioctl_fionbio(stdin, true)?;
        }
        let out = child.stdout.take().map(|pipe| (Stream::Out, OwnedFd::from(pipe).into()));
        let err = child.stderr.take().map(|pipe| (Stream::Err, OwnedFd::from(pipe).into()));
        let (pid, exit_wait) = (Pid::from_child(&child), Duration::from_micros(25));
        let cancellable = cancel.map(|cancel| Cancellable { cancel, pid, exit_wait });
        Ok((
            child,
            Pipes { input, stdin, outputs: out.into_iter().chain(err).collect(), cancellable },
        ))
    }

    /// Whether to keep calling [`Pipes::pump`], because some process can still write output. Inside
    /// [`Cancel::scope`] this also holds while the child lives on with its output closed, since
    /// only `pump` notices a cancellation.
    pub fn open(&self) -> bool {
        !self.outputs.is_empty() || self.cancellable.as_ref().is_some_and(Cancellable::is_running)
    }

    /// Waits until a pipe or one of `also` is ready, then writes input and reads output. Returns
    /// whether any output came. A pipe that fails is closed and reported as an error, because the
    /// child or the caller would otherwise mistake a part of the data for all of it.
    pub fn pump(
        &mut self,
        also: &[std::os::fd::BorrowedFd<'_>],
        mut timeout: Option<Duration>,
        mut sink: impl FnMut(Stream, &[u8]),
    ) -> io::Result<bool> {
        if let Some(child) = &mut self.cancellable {
            let longest = child.check(!self.outputs.is_empty())?;
            timeout = Some(timeout.map_or(longest, |timeout| timeout.min(longest)));
        }
        let outputs = self.outputs.iter().map(|(_, pipe)| pipe.as_fd());
        let fds: Vec<_> = outputs.chain(also.iter().copied()).collect();
        let ready = sys::poll(&fds, self.stdin.as_ref().map(AsFd::as_fd), timeout)?;
        let mut moved = Ok(());
        if let Some(stdin) = &mut self.stdin {
            match stdin.write(self.input) {
                Ok(written) => self.input = &self.input[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // A child may close its input without reading all of it.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.input = &[],
                Err(error) => (self.input, moved) = (&[], Err(error)),
            }
            self.stdin.take_if(|_| self.input.is_empty());
        }
        let (mut ready, mut buffer, mut got_output) = (ready.into_iter(), [0; 32 * 1024], false);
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
            got_output |= read > 0;
            read > 0
        });
        moved.map(|()| got_output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_cancellation_only_the_scope_refuses_to_start_programs() {
        let (cancel, run) = (Cancel::default(), || output(&mut Command::new("true"), &[], None));
        assert!(cancel.scope(run).unwrap().status.success());
        cancel.cancel();
        assert_eq!(cancel.scope(run).unwrap_err().to_string(), "cancelled");
        assert!(run().unwrap().status.success());
    }

    fn sh(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn endless_output_is_an_error_and_long_errors_keep_their_start_and_end() {
        let endless = output(&mut sh("cat /dev/zero"), &[], None).unwrap_err();
        assert_eq!(endless.kind(), ErrorKind::FileTooLarge);
        let mut noisy = sh("exec >&2; echo first; head -c 9000000 /dev/zero; echo last");
        let said = output(&mut noisy, &[], None).unwrap().stderr;
        assert_eq!(said.len(), 2 * STDERR_KEPT);
        assert!(said.starts_with(b"first\n") && said.ends_with(b"last\n"));
    }

    #[test]
    fn the_limit_holds_for_a_program_that_has_closed_its_output() {
        let mut quiet = sh("exec sleep 1000 > /dev/null 2>&1");
        let error = output(&mut quiet, &[], Some(Duration::from_millis(100))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }

    #[test]
    fn a_pipe_passes_everything_on_and_ends_when_either_side_fails() {
        let input = vec![b'x'; 1_000_000];
        let [_, read] = pipe(&mut sh("cat"), &input, &mut sh("wc -c")).unwrap();
        assert_eq!(read.stdout.trim_ascii(), b"1000000");
        let [written, read] = pipe(&mut sh("exec cat"), &input, &mut sh("exit 3")).unwrap();
        assert_eq!((written.status.code(), read.status.code()), (None, Some(3)));
        assert!(pipe(&mut Command::new("/no/such/program"), &[], &mut sh("cat")).is_err());
    }
}
