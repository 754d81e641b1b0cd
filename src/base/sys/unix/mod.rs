//! What Linux and macOS do alike.

#![allow(unsafe_code)]

mod descriptors;
mod passing;
mod zone;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

pub(super) use descriptors::inherited_descriptor_limit;
pub use descriptors::{allow_many_descriptors, pass_on_descriptor_limit};
pub use passing::{inherit, inherited, receive_descriptors, send_descriptors};
use rustix::event::{PollFd, PollFlags, Timespec};
use serde::{Deserialize, Serialize};
pub use zone::local_zone;

/// A time that every process of this boot agrees on. Setting the clock does not move it, and it
/// stands still while the machine sleeps.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    boot: String,
    millis: u64,
}

impl Moment {
    pub fn now() -> Moment {
        Moment { boot: super::boot_id(), millis: super::time_awake().as_millis() as u64 }
    }

    #[must_use]
    pub fn plus(mut self, duration: Duration) -> Moment {
        self.millis += duration.as_millis() as u64;
        self
    }

    /// The time since `earlier`. `None` if that was in another boot.
    pub fn since(&self, earlier: &Moment) -> Option<Duration> {
        (self.boot == earlier.boot).then(|| self.left(earlier))
    }

    /// The time until this moment. Zero if it has passed, or belongs to an earlier boot.
    pub fn left(&self, now: &Moment) -> Duration {
        let millis = if self.boot == now.boot { self.millis.saturating_sub(now.millis) } else { 0 };
        Duration::from_millis(millis)
    }
}

/// Blocks until a descriptor is ready, a signal arrives or the time is up.
/// Returns which of `readable` are ready.
pub fn poll(
    readable: &[BorrowedFd<'_>],
    writable: Option<BorrowedFd<'_>>,
    timeout: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let mut fds: Vec<_> = readable.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    fds.extend(writable.as_ref().map(|fd| PollFd::new(fd, PollFlags::OUT)));
    // Some systems take milliseconds in an `int`. Callers loop, so waking early is harmless.
    let timeout = timeout.map(|timeout| timeout.min(Duration::from_secs(86_400)));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match rustix::event::poll(&mut fds, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(fds[..readable.len()].iter().map(|fd| !fd.revents().is_empty()).collect())
}

/// Detaches a new process from its parent: leaves the terminal, closes leaked descriptors (cron's
/// `flock`, a caller's pipe) and restores ignored signals. Call it before opening anything.
pub fn detach() {
    // This fails only in a process that a person started as a job of its own.
    let _ = rustix::process::setsid();
    super::set_process_name();
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: the process has opened nothing yet, so no value owns any of these descriptors.
        unsafe { libc::close(fd) };
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGCHLD] {
        // SAFETY: restoring the default disposition installs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Ends standard output, which tells a parent that reads it that the answer is complete.
pub fn close_stdout() {
    if let Ok(null) = std::fs::OpenOptions::new().write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdout(null);
    }
}

/// Bytes that this user may still write on the filesystem holding `path`, which need not exist.
pub fn free_disk(path: &Path) -> io::Result<u64> {
    let stats = rustix::fs::statvfs(path.ancestors().find(|dir| dir.exists()).unwrap_or(path))?;
    Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
}
