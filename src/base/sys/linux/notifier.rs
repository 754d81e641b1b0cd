//! Changes to files, by inotify.
//!
//! A user has few inotify instances, usually 128 for all programs, and a keeper has a notifier for
//! each repository. So a process has one instance, and a thread that passes its events on.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::inotify::{self, CreateFlags, Event, ReadFlags, Reader, WatchFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

static HUB: Mutex<Option<Hub>> = Mutex::new(None);

struct Hub {
    inotify: Arc<OwnedFd>,
    /// By watched directory.
    interests: HashMap<i32, Vec<Interest>>,
}

struct Interest {
    counter: Arc<OwnedFd>,
    /// `None` stands for every name in the directory.
    name: Option<OsString>,
    each_write: bool,
}

/// Readable when something may have changed.
pub struct Notifier {
    counter: Arc<OwnedFd>,
}

impl Notifier {
    pub fn new() -> io::Result<Notifier> {
        let mut hub = hub();
        if hub.is_none() {
            *hub = Some(Hub::start()?);
        }
        let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Notifier { counter: Arc::new(counter) })
    }

    /// Watches one name in a directory, or all. Editors replace files, so the directory is what is
    /// watched. A file counts as changed when its writer closes it, or with `each_write` earlier.
    pub fn add(&mut self, dir: &Path, name: Option<&OsStr>, each_write: bool) -> io::Result<()> {
        let mut flags = WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
        flags.set(WatchFlags::MODIFY, each_write);
        // Opened outside the lock, so that a filesystem which hangs holds up no other notifier.
        let opened = rustix::fs::open(dir, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let path = format!("/proc/self/fd/{}", opened.as_raw_fd());
        let mut hub = hub();
        let hub = hub.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let watch = inotify::add_watch(&hub.inotify, path, flags | WatchFlags::MASK_ADD)?;
        let interests = hub.interests.entry(watch).or_default();
        let is_same = |it: &Interest| {
            self.has(it) && it.name.as_deref() == name && it.each_write == each_write
        };
        if !interests.iter().any(is_same) {
            let (counter, name) = (Arc::clone(&self.counter), name.map(OsStr::to_owned));
            interests.push(Interest { counter, name, each_write });
        }
        Ok(())
    }

    /// Takes what has happened, and says whether any of it matters.
    pub fn changed(&mut self) -> bool {
        rustix::io::read(&self.counter, &mut [0; 8]).is_ok()
    }

    fn has(&self, interest: &Interest) -> bool {
        Arc::ptr_eq(&interest.counter, &self.counter)
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        let mut hub = hub();
        let Some(Hub { inotify, interests }) = hub.as_mut() else { return };
        interests.retain(|watch, interests| {
            interests.retain(|interest| !self.has(interest));
            if interests.is_empty() {
                let _ = inotify::remove_watch(&**inotify, *watch);
            }
            !interests.is_empty()
        });
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.counter.as_fd()
    }
}

fn hub() -> MutexGuard<'static, Option<Hub>> {
    HUB.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    fn start() -> io::Result<Hub> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC)?);
        let source = Arc::clone(&inotify);
        std::thread::Builder::new().spawn(move || {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = Reader::new(&source, &mut buffer);
            loop {
                match reader.next() {
                    Ok(event) => hub().iter_mut().for_each(|hub| hub.pass_on(&event)),
                    Err(Errno::INTR) => {}
                    // Each sleeper still wakes when its time is up.
                    Err(_) => return,
                }
            }
        })?;
        Ok(Hub { inotify, interests: HashMap::new() })
    }

    fn pass_on(&mut self, event: &Event<'_>) {
        let wake = |it: &Interest| {
            let _ = rustix::io::write(&it.counter, &1u64.to_ne_bytes());
        };
        let kinds = event.events();
        if kinds.contains(ReadFlags::QUEUE_OVERFLOW) {
            return self.interests.values().flatten().for_each(wake);
        }
        let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
        let matters = |it: &&Interest| {
            (it.name.is_none() || it.name.as_deref() == name)
                && (it.each_write || !kinds.contains(ReadFlags::MODIFY))
        };
        self.interests.get(&event.wd()).into_iter().flatten().filter(matters).for_each(wake);
        // The directory is gone.
        if kinds.contains(ReadFlags::IGNORED) {
            self.interests.remove(&event.wd());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn watching(dir: &Path, name: &str) -> Notifier {
        let mut notifier = Notifier::new().unwrap();
        notifier.add(dir, Some(name.as_ref()), false).unwrap();
        notifier
    }

    fn hears(notifier: &mut Notifier) -> bool {
        crate::base::sys::poll(&[notifier.as_fd()], None, Some(Duration::from_secs(120))).unwrap();
        notifier.changed()
    }

    #[test]
    fn many_notifiers_share_one_instance_and_each_hears_only_its_own_name() {
        let dir = tempfile::tempdir().unwrap();
        let mut all = Vec::from_iter((0..200).map(|n| watching(dir.path(), &n.to_string())));
        let links = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = links.flat_map(|link| link.path().read_link());
        assert_eq!(targets.filter(|it| it == "anon_inode:inotify").count(), 1);
        std::fs::write(dir.path().join("199"), "").unwrap();
        assert!(hears(&mut all[199]));
        assert!(!all.iter_mut().any(Notifier::changed));
    }

    #[test]
    fn a_directory_stays_watched_when_one_of_its_notifiers_goes() {
        let dir = tempfile::tempdir().unwrap();
        let mut stays = watching(dir.path(), "file");
        drop(watching(dir.path(), "file"));
        std::fs::write(dir.path().join("file"), "").unwrap();
        assert!(hears(&mut stays));
    }
}
