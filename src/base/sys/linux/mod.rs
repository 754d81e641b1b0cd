//! Linux: `/proc`, inotify and subreapers.

pub(super) mod memory;
mod notifier;
mod process;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

pub use memory::free_memory;
pub use notifier::Notifier;
pub use process::*;

pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// The time since boot, not counting sleep.
pub fn time_awake() -> std::time::Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The pid and user of the process that connected.
pub fn peer(stream: &UnixStream) -> io::Result<(u32, u32)> {
    let credentials = rustix::net::sockopt::socket_peercred(stream)?;
    Ok((credentials.pid.as_raw_pid().unsigned_abs(), credentials.uid.as_raw()))
}

/// Calls `act` with a short path to a socket in `dir`. A socket's path is limited to about 104
/// bytes, and a state directory's path can be longer.
pub fn with_short_path<T>(
    dir: &Path,
    name: &str,
    act: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let dir = File::open(dir)?;
    act(format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()).into())
}
