//! Linux 5.3 and later: pidfds, `/proc` and inotify.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::ptr;

use rustix::fs::inotify;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

use super::Deadline;
use super::proc_text::{device_of_mount, flock_holder, start_time};
use crate::owner::{Place, StartId};

/// `/etc/machine-id` is copied with a disk image, so the host name has to match as well.
pub(crate) const MACHINE_IS_HARDWARE: bool = false;

/// The inode that the kernel gives to its first pid namespace.
const FIRST_PID_NS: u64 = 0xEFFF_FFFC;
const PIDFS_MAGIC: u32 = 0x5049_4446;

pub(crate) fn place() -> io::Result<Place> {
    let pid_ns = namespace("/proc/self/ns/pid")?;
    let time_ns = match namespace("/proc/self/ns/time") {
        Err(error) if error.kind() == ErrorKind::NotFound => 0,
        inode => inode?,
    };
    Ok(Place {
        host: super::host_name(),
        machine: (pid_ns == FIRST_PID_NS).then(machine).flatten(),
        boot: read_short("/proc/sys/kernel/random/boot_id")?.trim().to_owned(),
        pid_ns,
        time_ns,
    })
}

/// The number in a link such as `pid:[4026531836]`.
fn namespace(link: &str) -> io::Result<u64> {
    let target = fs::read_link(link)?;
    let number = target.to_string_lossy().trim_matches(|c: char| !c.is_ascii_digit()).parse();
    number.map_err(|_| malformed(link))
}

/// The machine's id, or where it has none, that of its root filesystem.
fn machine() -> Option<String> {
    let file = |path| read_short(path).ok().filter(|id| id.trim().len() == 32);
    let root = || {
        let id = rustix::fs::statvfs("/").ok()?.f_fsid;
        // Some filesystems give only their device number, which is the same on many machines.
        (id > u64::from(u32::MAX)).then(|| id.to_string())
    };
    let id = file("/etc/machine-id").or_else(|| file("/var/lib/dbus/machine-id")).or_else(root)?;
    Some(super::digest(id.trim().as_bytes()))
}

/// A pidfd. It is readable once every thread has ended, which tells a zombie from a live process
/// whose main thread has ended; `/proc` shows both as `Z`.
#[derive(Debug)]
pub(crate) struct Handle {
    fd: OwnedFd,
    pid: u32,
}

impl Handle {
    pub fn open(pid: u32) -> io::Result<Option<Handle>> {
        let Some(raw) = i32::try_from(pid).ok().and_then(Pid::from_raw) else { return Ok(None) };
        match rustix::process::pidfd_open(raw, PidfdFlags::empty()) {
            Ok(fd) => Ok(Some(Handle { fd, pid })),
            // Depending on the kernel's version, `INVAL` or `NOENT` means that the number now
            // belongs to a thread.
            Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    pub fn start_id(&self) -> io::Result<StartId> {
        // Before pidfs every pidfd had the same inode, and on 32 bits the numbers wrap.
        let unique = cfg!(target_pointer_width = "64")
            && rustix::fs::fstatfs(&self.fd)?.f_type as u32 == PIDFS_MAGIC;
        let serial = if unique { Some(rustix::fs::fstat(&self.fd)?.st_ino as _) } else { None };
        match self.start() {
            Err(error) if serial.is_none() => Err(error),
            start => Ok(StartId { start: start.ok(), serial }),
        }
    }

    fn start(&self) -> io::Result<u64> {
        let path = if self.pid == std::process::id() {
            "/proc/self/stat".to_owned()
        } else {
            // This `/proc` may be an outer pid namespace's, where the process has another number.
            format!("/proc/{}/stat", descriptor_field(self.fd.as_fd(), "Pid:")?)
        };
        start_time(&read_short(&path)?).ok_or_else(|| malformed(&path))
    }

    pub fn signal(&self, signal: i32) -> io::Result<()> {
        let (fd, no_info) = (self.fd.as_raw_fd(), ptr::null::<libc::siginfo_t>());
        // SAFETY: the descriptor is open, and the one pointer may be null.
        match unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal, no_info, 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn descriptor_field(fd: BorrowedFd<'_>, name: &str) -> io::Result<String> {
    let path = format!("/proc/self/fdinfo/{}", fd.as_raw_fd());
    let info = read_short(&path)?;
    let value = info.lines().find_map(|line| line.strip_prefix(name));
    value.map(|value| value.trim().to_owned()).ok_or_else(|| malformed(&path))
}

/// One read, which is all that these files take. A process's name need not be UTF-8.
fn read_short(path: &str) -> io::Result<String> {
    let mut bytes = [0; 1024];
    let read = File::open(path)?.read(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes[..read]).into_owned())
}

fn malformed(path: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{path} is not as the kernel documents it"))
}

/// Blocks in a child until the file is locked or the deadline has passed.
pub(super) fn lock_in_child(file: &File, deadline: Deadline) -> io::Result<()> {
    let (parent, mut pidfd) = (rustix::process::getpid(), -1);
    // With no exit signal the child is invisible to the program's SIGCHLD handler and `wait`.
    let flags = libc::CLONE_PIDFD as libc::c_ulong;
    let (first, second) = if cfg!(target_arch = "s390x") { (0, flags) } else { (flags, 0) };
    let into = &raw mut pidfd;
    // SAFETY: without CLONE_VM this is a fork, and the child makes only system calls.
    let clone = || unsafe { libc::syscall(libc::SYS_clone, first, second, into, 0, 0) as _ };
    if super::without_signals(clone)? == 0 {
        lock_and_exit(file, parent);
    }
    // SAFETY: the kernel has just made this descriptor, for this call alone.
    let child = unsafe { OwnedFd::from_raw_fd(pidfd) };
    let waited = super::readable(child.as_fd(), deadline);
    let _ = rustix::process::pidfd_send_signal(&child, Signal::KILL);
    let options = WaitIdOptions::EXITED | WaitIdOptions::from_bits_retain(libc::__WALL as u32);
    let status = retry_on_intr(|| rustix::process::waitid(WaitId::PidFd(child.as_fd()), options))?;
    match status.and_then(|status| status.exit_status()) {
        None | Some(0) => waited.map(drop),
        Some(errno) => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn lock_and_exit(file: &File, parent: Pid) -> ! {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    // SAFETY: this child never returns, so nothing uses the descriptors that it closes. Copies of
    // them would keep the program's pipes open and its other locks held.
    unsafe {
        if rustix::process::getppid().is_some_and(|now| now != parent) {
            libc::_exit(0);
        }
        libc::dup2(file.as_raw_fd(), 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            for fd in 1..libc::sysconf(libc::_SC_OPEN_MAX).min(65_536) {
                libc::close(fd as i32);
            }
        }
        libc::_exit(if libc::flock(0, libc::LOCK_EX) == 0 { 0 } else { *libc::__errno_location() })
    }
}

/// An `flock` cannot be tested without taking it, and `/proc/locks` leaves out other pid
/// namespaces. So a holder also sets a shared byte-range lock, which lasts just as long and can be
/// tested.
pub(super) fn mark(file: &File, held: bool) {
    let _ = marker(file, libc::F_OFD_SETLK, if held { libc::F_RDLCK } else { libc::F_UNLCK });
}

fn marker(file: &File, command: i32, kind: i32) -> io::Result<i32> {
    // SAFETY: all zeros is a valid `flock`, and it outlives the call.
    unsafe {
        let mut range: libc::flock = std::mem::zeroed();
        // This byte is far from any that a database in the same file would lock.
        (range.l_type, range.l_start, range.l_len) = (kind as _, libc::off_t::MAX - 1, 1);
        match libc::fcntl(file.as_raw_fd(), command, &raw mut range) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(range.l_type.into()),
        }
    }
}

pub(crate) fn is_locked(file: &File) -> io::Result<bool> {
    let marked = marker(file, libc::F_OFD_GETLK, libc::F_WRLCK);
    Ok(marked.is_ok_and(|kind| kind != libc::F_UNLCK) || listed(file)?.is_some())
}

/// The pid that took the lock.
pub(crate) fn locker(file: &File) -> Option<u32> {
    let own_proc = fs::read_link("/proc/self").ok()? == Path::new(&std::process::id().to_string());
    own_proc.then(|| listed(file).ok()?)?
}

/// The pid in the file's line of `/proc/locks`.
fn listed(file: &File) -> io::Result<Option<u32>> {
    let status = file.metadata()?;
    let stated = (rustix::fs::major(status.dev()), rustix::fs::minor(status.dev()));
    let (major, minor) = mount_device(file).unwrap_or(stated);
    let wanted = format!("{major:02x}:{minor:02x}:{}", status.ino());
    // The list shifts between reads, so each read asks for as much as the kernel will give.
    let mut locks = String::with_capacity(1 << 16);
    File::open("/proc/locks")?.read_to_string(&mut locks)?;
    Ok(flock_holder(&locks, &wanted))
}

/// The device as `/proc/locks` has it. On btrfs and overlayfs, `stat` gives another.
fn mount_device(file: &File) -> Option<(u32, u32)> {
    let mount = descriptor_field(file.as_fd(), "mnt_id:").ok()?;
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    device_of_mount(&String::from_utf8_lossy(&mounts), &mount)
}

pub(super) fn watch(file: &File) -> io::Result<OwnedFd> {
    use inotify::WatchFlags as Change;
    let fd = inotify::init(inotify::CreateFlags::CLOEXEC)?;
    // Removing a file that is open changes only its link count, which is an attribute.
    let changes = Change::ATTRIB | Change::MODIFY | Change::MOVE_SELF;
    inotify::add_watch(&fd, format!("/proc/self/fd/{}", file.as_raw_fd()), changes)?;
    Ok(fd)
}

pub(crate) fn network_filesystem(path: &Path) -> io::Result<Option<&'static str>> {
    Ok(match rustix::fs::statfs(path)?.f_type as u32 {
        0x6969 => Some("NFS"),
        0x517B | 0xFF53_4D42 | 0xFE53_4D42 => Some("SMB"),
        0x0102_1997 => Some("9P"),
        0x00C3_6400 => Some("Ceph"),
        0x5346_414F | 0x6B41_4653 => Some("AFS"),
        0x0BD0_0BD0 => Some("Lustre"),
        0x6573_5546 => Some("FUSE"),
        _ => None,
    })
}
