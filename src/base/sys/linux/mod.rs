//! Linux: `/proc`, inotify and subreapers.

mod cgroup;
mod confinement;
pub(super) mod memory;
mod notifier;
mod process;
mod sandbox;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

pub use confinement::{is_confined_alike, missing_restriction};
pub use memory::free_memory;
pub use notifier::Notifier;
pub use process::*;
pub use sandbox::*;

pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// The time since boot, not counting sleep.
pub fn time_awake() -> std::time::Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The pid and user of the process at the other end. The pid is 0 if that process is outside this
/// pid namespace, which rustix's type for it cannot hold.
#[allow(unsafe_code)]
pub fn peer(stream: &UnixStream) -> io::Result<(u32, u32)> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (into, mut size) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: both pointers outlive the call, which is told the size.
    let result = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut size)
    };
    match result {
        0 => Ok((peer.pid.unsigned_abs(), peer.uid)),
        _ => Err(io::Error::last_os_error()),
    }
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
