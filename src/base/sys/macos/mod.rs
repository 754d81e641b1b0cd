//! macOS: libproc, sysctl and kqueue. This is type-checked and has never been run; docs/macos.md
//! says what it cannot do.

#![allow(unsafe_code)]

mod arguments;
mod confinement;
mod notifier;
mod process;
mod sandbox;

use std::ffi::CStr;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Duration;

pub use confinement::{is_confined_alike, missing_restriction};
pub use notifier::Notifier;
pub use process::*;
pub use sandbox::*;

/// The size of `sun_path`, without its terminator.
const LONGEST_SOCKET_PATH: usize = 103;

pub fn boot_id() -> String {
    let id = sysctl::<64>(c"kern.bootsessionuuid").unwrap_or([0; 64]);
    CStr::from_bytes_until_nul(&id).unwrap_or_default().to_string_lossy().into_owned()
}

/// The time since boot, not counting sleep. `CLOCK_MONOTONIC` counts sleep on macOS, so every
/// deadline would pass while a laptop's lid is closed.
pub fn time_awake() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_UPTIME_RAW, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Based on the percentage that the kernel itself uses, which `memory_pressure` prints.
pub fn free_memory() -> io::Result<u64> {
    let total = u64::from_ne_bytes(sysctl(c"hw.memsize")?);
    let percent = u32::from_ne_bytes(sysctl(c"kern.memorystatus_level")?);
    Ok(total / 100 * u64::from(percent))
}

/// The pid and user of the process at the other end.
pub fn peer(stream: &UnixStream) -> io::Result<(u32, u32)> {
    let (socket, mut pid, mut user, mut group) = (stream.as_raw_fd(), 0u32, 0, 0);
    let mut size = size_of_val(&pid) as libc::socklen_t;
    // SAFETY: each pointer outlives its call, which is told the size or implies it.
    unsafe {
        let into = (&raw mut pid).cast();
        checked(libc::getsockopt(socket, libc::SOL_LOCAL, libc::LOCAL_PEERPID, into, &mut size))?;
        checked(libc::getpeereid(socket, &mut user, &mut group))?;
    }
    Ok((pid, user))
}

/// Calls `act` with a short path to a socket in `dir`. A long one goes through a symbolic link in
/// a private directory, which lasts as long as the call.
pub fn with_short_path<T>(
    dir: &Path,
    name: &str,
    act: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    if dir.join(name).as_os_str().len() <= LONGEST_SOCKET_PATH {
        return act(dir.join(name));
    }
    // Not under `TMPDIR`, which may be long too.
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let near =
        tempfile::Builder::new().prefix("tenure-").permissions(private).tempdir_in("/tmp")?;
    let link = near.path().join("dir");
    std::os::unix::fs::symlink(dir, &link)?;
    act(link.join(name))
}

/// A value of at most `N` bytes, padded with zeros.
fn sysctl<const N: usize>(name: &CStr) -> io::Result<[u8; N]> {
    let (mut value, mut size) = ([0; N], N);
    // SAFETY: the call is told the size of `value`, and sets nothing.
    checked(unsafe {
        libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut size, null_mut(), 0)
    })?;
    Ok(value)
}

fn checked(result: i32) -> io::Result<i32> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
