//! Every call to the operating system. What Linux and macOS share is here.

#![allow(unsafe_code)]

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
#[cfg(target_os = "linux")]
pub(crate) mod proc_text;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use platform::{
    Handle, MACHINE_IS_HARDWARE, is_locked, locker, network_filesystem, place,
};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub const NEVER: Deadline = Deadline(None);

    pub fn after(wait: Duration) -> Deadline {
        Deadline(Instant::now().checked_add(wait))
    }

    pub fn left(self) -> Option<Duration> {
        self.0.map(|end| end.saturating_duration_since(Instant::now()))
    }

    pub fn has_passed(self) -> bool {
        self.left() == Some(Duration::ZERO)
    }

    pub fn min(self, other: Deadline) -> Deadline {
        Deadline(self.0.into_iter().chain(other.0).min())
    }
}

pub(crate) enum Access {
    Create,
    Read,
}

pub(crate) fn open(path: &Path, access: Access) -> io::Result<File> {
    // The path may name a pipe or a terminal, which must neither block nor become ours.
    let flags = OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let access = match access {
        Access::Create => OFlags::RDWR | OFlags::CREATE,
        Access::Read => OFlags::RDONLY,
    };
    Ok(retry_on_intr(|| rustix::fs::open(path, flags | access, Mode::from_raw_mode(0o666)))?.into())
}

/// Takes the exclusive lock, unless the deadline comes first.
pub(crate) fn lock(file: &File, deadline: Deadline) -> io::Result<bool> {
    while !flock(file, FlockOperation::NonBlockingLockExclusive)? {
        match deadline.left() {
            Some(Duration::ZERO) => return Ok(false),
            // A lock belongs to the open file, so this process has the child's lock in the next
            // iteration.
            Some(_) => platform::lock_in_child(file, deadline).inspect_err(|_| unlock(file))?,
            None if flock(file, FlockOperation::LockExclusive)? => break,
            None => {}
        }
    }
    platform::mark(file, true);
    Ok(true)
}

pub(crate) fn try_share(file: &File) -> io::Result<bool> {
    flock(file, FlockOperation::NonBlockingLockShared)
}

pub(crate) fn unlock(file: &File) {
    platform::mark(file, false);
    let _ = flock(file, FlockOperation::Unlock);
}

/// Calls the C library, so that a test can substitute the answer of a broken filesystem.
fn flock(file: &File, operation: FlockOperation) -> io::Result<bool> {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer, and `file` keeps the descriptor open.
    while unsafe { libc::flock(file.as_raw_fd(), operation as i32) } != 0 {
        let error = io::Error::last_os_error();
        match error.kind() {
            io::ErrorKind::Interrupted => {}
            io::ErrorKind::WouldBlock => return Ok(false),
            _ => return Err(error),
        }
    }
    Ok(true)
}

pub(crate) fn means_no_locks(error: &io::Error) -> bool {
    let refusals = [Errno::NOLCK, Errno::NOSYS, Errno::OPNOTSUPP, Errno::NOTSUP, Errno::INVAL];
    Errno::from_io_error(error).is_some_and(|errno| refusals.contains(&errno))
}

/// Blocks until the descriptor is readable (`true`) or the deadline has passed.
pub(crate) fn readable(fd: BorrowedFd<'_>, deadline: Deadline) -> io::Result<bool> {
    // macOS counts the timeout in an `int` of milliseconds.
    const LONGEST: Duration = Duration::from_secs(24 * 3600);
    loop {
        let timeout = deadline.left().and_then(|left| Timespec::try_from(left.min(LONGEST)).ok());
        match rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::IN)], timeout.as_ref()) {
            Ok(0) if deadline.has_passed() => return Ok(false),
            Ok(0) | Err(Errno::INTR) => {}
            Ok(_) => return Ok(true),
            Err(errno) => return Err(errno.into()),
        }
    }
}

/// Wakes when a file is written, renamed or removed.
pub(crate) struct Watch(Option<OwnedFd>);

impl Watch {
    /// A user's watches are limited. Without a watch, the wait simply lasts until its deadline.
    pub fn new(file: &File) -> Watch {
        Watch(platform::watch(file).ok())
    }

    pub fn wait(self, deadline: Deadline) -> io::Result<()> {
        match self.0 {
            Some(fd) => readable(fd.as_fd(), deadline).map(drop),
            None => {
                std::thread::sleep(deadline.left().unwrap_or(Duration::MAX));
                Ok(())
            }
        }
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Owners are stored in public refs and a machine's id is confidential, so only half as many bits
/// of it are kept (FNV-1a).
fn digest(id: &[u8]) -> String {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", b"tenure".iter().chain(id).fold(0xcbf2_9ce4_8422_2325, step))
}

/// Runs `fork`, which returns as fork(2) does, with all signals blocked. The child keeps them
/// blocked, so none of the program's handlers runs in it.
fn without_signals(fork: impl FnOnce() -> libc::pid_t) -> io::Result<libc::pid_t> {
    // SAFETY: a zeroed set is a valid one, and both outlive the calls that fill or read them.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let forked = match fork() {
            0 => return Ok(0),
            -1 => Err(io::Error::last_os_error()),
            child => Ok(child),
        };
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        forked
    }
}
