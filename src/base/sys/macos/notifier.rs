//! Changes to files, by kqueue.
//!
//! A kqueue watches open files and not names, and a directory's event does not say which entry it
//! is about. So each event triggers a scan, whose result is compared with the previous scan.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use super::checked;

/// A process gets 256 descriptors unless it asks for more.
const MOST_OPEN: usize = 96;

/// Inode, length, and time of the last write.
type Stamps = BTreeMap<PathBuf, (u64, u64, i64, i64)>;

/// Readable when something may have changed.
pub struct Notifier {
    queue: OwnedFd,
    /// For a name in a directory, or for all of them, what was last seen.
    seen: HashMap<(PathBuf, Option<OsString>), Stamps>,
    /// The watched files, with their inodes. Closing a file ends its watch.
    open: HashMap<PathBuf, (u64, File)>,
}

impl Notifier {
    pub fn new() -> io::Result<Notifier> {
        // SAFETY: the descriptor is new. A child never inherits a kqueue.
        let queue = unsafe { OwnedFd::from_raw_fd(checked(libc::kqueue())?) };
        Ok(Notifier { queue, seen: HashMap::new(), open: HashMap::new() })
    }

    /// Watches one name in a directory, or all. There is no event for a close, so each write counts.
    pub fn add(&mut self, dir: &Path, name: Option<&OsStr>, _each_write: bool) -> io::Result<()> {
        let (stamps, watched) = self.scan(dir, name);
        self.seen.entry((dir.to_owned(), name.map(OsStr::to_owned))).or_insert(stamps);
        watched
    }

    /// Consumes the pending events, and returns whether a watched path changed.
    pub fn changed(&mut self) -> bool {
        if !self.drain() {
            return false;
        }
        let (mut seen, mut changed) = (std::mem::take(&mut self.seen), false);
        for ((dir, name), before) in &mut seen {
            let (now, _) = self.scan(dir, name.as_deref());
            changed |= std::mem::replace(before, now) != *before;
        }
        self.seen = seen;
        changed
    }

    /// Each watch is set before its file is examined, so no change falls between the two.
    fn scan(&mut self, dir: &Path, name: Option<&OsStr>) -> (Stamps, io::Result<()>) {
        let mut watched = self.watch(dir);
        let paths: Vec<PathBuf> = match name {
            Some(name) => vec![dir.join(name)],
            None => dir.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect(),
        };
        self.open.retain(|path, _| path.exists());
        let mut stamps = Stamps::new();
        for path in paths.into_iter().filter(|path| path.exists()) {
            watched = watched.and(self.watch(&path));
            if let Ok(file) = path.metadata() {
                stamps.insert(path, (file.ino(), file.len(), file.mtime(), file.mtime_nsec()));
            }
        }
        (stamps, watched)
    }

    fn watch(&mut self, path: &Path) -> io::Result<()> {
        let inode = path.metadata()?.ino();
        match self.open.get(path) {
            Some((known, _)) if *known == inode => return Ok(()),
            None if self.open.len() >= MOST_OPEN => return Err(io::Error::other("too many files")),
            Some(_) | None => {}
        }
        let flags = libc::O_EVTONLY | libc::O_NONBLOCK;
        let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
        let change = libc::kevent {
            ident: file.as_raw_fd() as usize,
            filter: libc::EVFILT_VNODE,
            flags: libc::EV_ADD | libc::EV_CLEAR,
            fflags: libc::NOTE_WRITE | libc::NOTE_ATTRIB | libc::NOTE_DELETE | libc::NOTE_RENAME,
            data: 0,
            udata: null_mut(),
        };
        // SAFETY: one change is passed, with no room for events.
        checked(unsafe {
            libc::kevent(self.queue.as_raw_fd(), &change, 1, null_mut(), 0, null())
        })?;
        self.open.insert(path.to_owned(), (inode, file));
        Ok(())
    }

    /// Whether there was any event. Each open file has at most one.
    fn drain(&self) -> bool {
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let mut events = Vec::<libc::kevent>::with_capacity(MOST_OPEN);
        let (queue, room) = (self.queue.as_raw_fd(), MOST_OPEN as i32);
        // SAFETY: `events` has that much room, and is never read.
        unsafe { libc::kevent(queue, null(), 0, events.as_mut_ptr(), room, &now) > 0 }
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}
