use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use crate::sys::{self, Deadline};

/// A handle on one process, from [`Owner::process`](crate::Owner::process). It never comes to mean
/// a later process with the same pid.
///
/// `poll` finds its descriptor readable once the process has ended.
#[derive(Debug)]
pub struct Process(pub(crate) sys::Handle);

impl Process {
    /// Sends a signal. A process that has already ended is no error.
    pub fn signal(&self, signal: i32) -> io::Result<()> {
        match self.0.signal(signal) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
            sent => sent,
        }
    }

    /// Blocks until the process has ended (`true`) or the timeout has passed (`false`). It need
    /// not be a child, and is not reaped.
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<bool> {
        sys::readable(self.as_fd(), timeout.map_or(Deadline::NEVER, Deadline::after))
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
