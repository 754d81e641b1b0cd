//! Sleeping until something happens: a file changes, a process ends, a signal arrives.

use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::base::error::{Context, Result};
use crate::base::sys::{self, Notifier};

/// How often to poll when the system has no more watches to give.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Add a path before reading it, and a change after that read ends the next [`Watch::wait`].
pub struct Watch {
    notifier: Option<Notifier>,
    /// Some path could not be watched.
    must_poll: bool,
}

impl Watch {
    pub fn new() -> Watch {
        let notifier = Notifier::new().ok();
        Watch { must_poll: notifier.is_none(), notifier }
    }

    /// Watches a file, which need not exist yet, or a directory and its direct subdirectories.
    pub fn add(&mut self, path: &Path) {
        self.add_name(path, false);
        if let Some(real) = path.canonicalize().ok().filter(|real| real != path) {
            self.add_name(&real, false);
        }
        let Ok(entries) = path.read_dir() else { return };
        let inner = entries.flatten().map(|entry| entry.path()).filter(|inner| inner.is_dir());
        for dir in inner.chain([path.to_owned()]) {
            self.must_poll |=
                self.notifier.as_mut().is_none_or(|n| n.add(&dir, None, false).is_err());
        }
    }

    /// Watches a file that its writer keeps open.
    pub fn add_growing(&mut self, path: &Path) {
        self.add_name(path, true);
    }

    fn add_name(&mut self, path: &Path, each_write: bool) {
        if let (Some(notifier), Some(dir)) = (&mut self.notifier, path.parent())
            && let Err(error) = notifier.add(dir, path.file_name(), each_write)
        {
            self.must_poll |= error.kind() != std::io::ErrorKind::NotFound;
        }
    }

    /// Returns when a path changed, one of `also` is readable, or the time is up.
    pub fn wait(&mut self, also: &[BorrowedFd<'_>], timeout: Duration) -> Result<()> {
        let end =
            Instant::now() + if self.must_poll { timeout.min(POLL_INTERVAL) } else { timeout };
        loop {
            let mut fds = also.to_vec();
            fds.extend(self.notifier.as_ref().map(AsFd::as_fd));
            let left = end.saturating_duration_since(Instant::now());
            let ready = sys::poll(&fds, None, Some(left)).cannot("wait for events")?;
            let changed = self.notifier.as_mut().is_some_and(Notifier::changed);
            if changed || ready[..also.len()].contains(&true) || Instant::now() >= end {
                return Ok(());
            }
        }
    }
}

/// Catches signals, and is readable once one has arrived.
pub struct Signals(UnixStream);

impl Signals {
    pub fn catch(signals: &[i32]) -> Result<Signals> {
        let catch = || {
            let (read, write) = UnixStream::pair()?;
            read.set_nonblocking(true)?;
            for signal in signals {
                signal_hook::low_level::pipe::register(*signal, write.try_clone()?)?;
            }
            std::io::Result::Ok(Signals(read))
        };
        catch().cannot("catch signals")
    }

    /// How many arrived since the last call.
    pub fn take(&self) -> usize {
        std::iter::from_fn(|| (&self.0).read(&mut [0; 64]).ok().filter(|n| *n > 0)).sum()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
