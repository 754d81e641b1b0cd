//! macOS: kqueue, libproc and sysctl. There are no pid or time namespaces.

use std::fs::File;
use std::io::{self, Read};
use std::mem::{size_of, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::time::Duration;
use std::{ffi::CStr, ptr};

use rustix::io::{FdFlags, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions};

use super::Deadline;
use crate::owner::{Place, StartId};

/// The id comes from the hardware, while the host name changes with the network.
pub(crate) const MACHINE_IS_HARDWARE: bool = true;

pub(crate) fn place() -> io::Result<Place> {
    let (mut machine, mut boot) = ([0u8; 16], [0u8; 64]);
    let (mut length, timeout) = (boot.len(), libc::timespec { tv_sec: 1, tv_nsec: 0 });
    // SAFETY: each buffer is as long as its call is told or requires.
    let known = unsafe {
        let (name, into) = (c"kern.bootsessionuuid".as_ptr(), boot.as_mut_ptr().cast());
        checked(libc::sysctlbyname(name, into, &mut length, ptr::null_mut(), 0))?;
        libc::gethostuuid(machine.as_mut_ptr(), &timeout) == 0
    };
    let boot = CStr::from_bytes_until_nul(&boot).map_err(io::Error::other)?;
    Ok(Place {
        host: super::host_name(),
        machine: known.then(|| super::digest(&machine)),
        boot: boot.to_string_lossy().into_owned(),
        pid_ns: 0,
        time_ns: 0,
    })
}

/// A kqueue that waits for one exit. The event is never collected, so it stays readable.
#[derive(Debug)]
pub(crate) struct Handle {
    queue: OwnedFd,
    pid: i32,
}

impl Handle {
    pub fn open(pid: u32) -> io::Result<Option<Handle>> {
        let Ok(pid @ 1..) = i32::try_from(pid) else { return Ok(None) };
        match queue(pid as usize, libc::EVFILT_PROC, libc::NOTE_EXIT) {
            Ok(queue) => Ok(Some(Handle { queue, pid })),
            // A zombie gives the same error.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The time that the kernel noted at the fork. Setting the clock does not change it, and it is
    /// only ever compared with itself.
    pub fn start_id(&self) -> io::Result<StartId> {
        let size = size_of::<libc::proc_bsdinfo>() as i32;
        // SAFETY: all zeros is a valid `proc_bsdinfo`, and the call is told its size.
        let info = unsafe {
            let mut info: libc::proc_bsdinfo = zeroed();
            let into = (&raw mut info).cast();
            if libc::proc_pidinfo(self.pid, libc::PROC_PIDTBSDINFO, 0, into, size) != size {
                return Err(io::Error::last_os_error());
            }
            info
        };
        let start = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
        Ok(StartId { start: Some(start), serial: None })
    }

    /// A signal can only be sent by pid here, so the pid could be reused between these two calls.
    pub fn signal(&self, signal: i32) -> io::Result<()> {
        if super::readable(self.as_fd(), Deadline::after(Duration::ZERO))? {
            return Ok(());
        }
        // SAFETY: the call takes no pointer.
        checked(unsafe { libc::kill(self.pid, signal) }).map(drop)
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

fn queue(ident: usize, filter: i16, fflags: u32) -> io::Result<OwnedFd> {
    let flags = libc::EV_ADD;
    let change = libc::kevent { ident, filter, flags, fflags, data: 0, udata: ptr::null_mut() };
    // SAFETY: the descriptor is new, and one change is passed with no room for events.
    unsafe {
        let queue = OwnedFd::from_raw_fd(checked(libc::kqueue())?);
        rustix::io::fcntl_setfd(&queue, FdFlags::CLOEXEC)?;
        checked(libc::kevent(queue.as_raw_fd(), &change, 1, ptr::null_mut(), 0, ptr::null()))?;
        Ok(queue)
    }
}

fn checked(result: i32) -> io::Result<i32> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Blocks in a child until the file is locked or the deadline has passed.
///
/// The child then stays until it is killed, so no `wait` elsewhere in the program can reap it and
/// free its pid. If this process dies first, the child leaves when it gets the lock.
pub(super) fn lock_in_child(file: &File, deadline: Deadline) -> io::Result<()> {
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let keep = [file.as_raw_fd(), theirs.as_raw_fd()];
    // SAFETY: the child makes only system calls, and never returns to the descriptors' owners.
    let child = unsafe {
        let child = super::without_signals(|| libc::fork())?;
        if child == 0 {
            for fd in (0..libc::getdtablesize().min(65_536)).filter(|fd| !keep.contains(fd)) {
                libc::close(fd);
            }
            let locked = libc::flock(keep[0], libc::LOCK_EX) == 0;
            let mut errno = if locked { 0 } else { *libc::__error() as u8 };
            libc::write(keep[1], (&raw const errno).cast(), 1);
            libc::read(keep[1], (&raw mut errno).cast(), 1);
            libc::_exit(0);
        }
        Pid::from_raw_unchecked(child)
    };
    drop(theirs);
    let mut errno = [0];
    let heard = super::readable(ours.as_fd(), deadline)
        .and_then(|ready| if ready { ours.read_exact(&mut errno) } else { Ok(()) });
    let _ = rustix::process::kill_process(child, Signal::KILL);
    let _ = retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    match errno {
        [0] => heard,
        [errno] => Err(io::Error::from_raw_os_error(errno.into())),
    }
}

/// Both kinds of lock share one table here, so `F_GETLK` sees an `flock` with no marker.
pub(super) fn mark(_: &File, _: bool) {}

pub(crate) fn is_locked(file: &File) -> io::Result<bool> {
    // SAFETY: all zeros is a valid `flock`, for the whole file, and it outlives the call.
    unsafe {
        let mut range = libc::flock { l_type: libc::F_WRLCK, ..zeroed() };
        checked(libc::fcntl(file.as_raw_fd(), libc::F_GETLK, &raw mut range))?;
        Ok(range.l_type != libc::F_UNLCK)
    }
}

/// The kernel does not say who took an `flock`.
pub(crate) fn locker(_: &File) -> Option<u32> {
    None
}

pub(super) fn watch(file: &File) -> io::Result<OwnedFd> {
    let changes = libc::NOTE_DELETE | libc::NOTE_WRITE | libc::NOTE_ATTRIB | libc::NOTE_RENAME;
    queue(file.as_raw_fd() as usize, libc::EVFILT_VNODE, changes)
}

pub(crate) fn network_filesystem(path: &Path) -> io::Result<Option<&'static str>> {
    let local = rustix::fs::statfs(path)?.f_flags & libc::MNT_LOCAL as u32 != 0;
    Ok((!local).then_some("a network volume"))
}
