//! Changes to files, by inotify.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};

/// Readable when something may have changed.
pub struct Notifier {
    fd: OwnedFd,
    /// For each watched directory, the names that matter. `None` stands for all of them.
    names: HashMap<i32, HashSet<Option<OsString>>>,
}

impl Notifier {
    pub fn new() -> io::Result<Notifier> {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Notifier { fd, names: HashMap::new() })
    }

    /// Watches one name in a directory, or all. Editors replace files, so the directory is what is
    /// watched. A file counts as changed when its writer closes it, or with `each_write` earlier.
    pub fn add(&mut self, dir: &Path, name: Option<&OsStr>, each_write: bool) -> io::Result<()> {
        let mut flags = WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
        flags.set(WatchFlags::MODIFY, each_write);
        let watch = inotify::add_watch(&self.fd, dir, flags | WatchFlags::MASK_ADD)?;
        self.names.entry(watch).or_default().insert(name.map(OsStr::to_owned));
        Ok(())
    }

    /// Takes what has happened, and says whether any of it matters.
    pub fn changed(&mut self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(&self.fd, &mut buffer);
        let mut changed = false;
        while let Ok(event) = reader.next() {
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned());
            let wanted = |names: &HashSet<_>| names.contains(&None) || names.contains(&name);
            changed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW)
                || self.names.get(&event.wd()).is_some_and(wanted);
        }
        changed
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
