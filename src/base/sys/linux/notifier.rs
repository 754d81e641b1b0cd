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

static SHARED: Mutex<Option<SharedInotify>> = Mutex::new(None);

struct SharedInotify {
    inotify: Arc<OwnedFd>,
    /// The subscriptions, by the watch descriptor of their directory.
    subscriptions: HashMap<i32, Vec<Subscription>>,
}

struct Subscription {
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
        let mut shared = shared();
        if shared.is_none() {
            *shared = Some(SharedInotify::start()?);
        }
        let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Notifier { counter: Arc::new(counter) })
    }

    /// Watches one name in a directory, or all. Editors replace files, so the directory is what is
    /// watched. A file counts as changed when its writer closes it, or with `each_write` earlier.
    pub fn add(&mut self, dir: &Path, name: Option<&OsStr>, each_write: bool) -> io::Result<()> {
        let mut flags = WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
        flags.set(WatchFlags::MODIFY, each_write);
        // The directory is opened outside the lock, so that a filesystem that hangs blocks no other
        // notifier.
        let opened = rustix::fs::open(dir, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let path = format!("/proc/self/fd/{}", opened.as_raw_fd());
        let mut shared = shared();
        let shared = shared.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let watch = inotify::add_watch(&shared.inotify, path, flags | WatchFlags::MASK_ADD)?;
        let subscriptions = shared.subscriptions.entry(watch).or_default();
        let is_same = |it: &Subscription| {
            self.has(it) && it.name.as_deref() == name && it.each_write == each_write
        };
        if !subscriptions.iter().any(is_same) {
            let (counter, name) = (Arc::clone(&self.counter), name.map(OsStr::to_owned));
            subscriptions.push(Subscription { counter, name, each_write });
        }
        Ok(())
    }

    /// Consumes the pending events, and returns whether a watched path changed.
    pub fn changed(&mut self) -> bool {
        rustix::io::read(&self.counter, &mut [0; 8]).is_ok()
    }

    fn has(&self, subscription: &Subscription) -> bool {
        Arc::ptr_eq(&subscription.counter, &self.counter)
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        let mut shared = shared();
        let Some(SharedInotify { inotify, subscriptions }) = shared.as_mut() else { return };
        subscriptions.retain(|watch, subscriptions| {
            subscriptions.retain(|subscription| !self.has(subscription));
            if subscriptions.is_empty() {
                let _ = inotify::remove_watch(&**inotify, *watch);
            }
            !subscriptions.is_empty()
        });
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.counter.as_fd()
    }
}

fn shared() -> MutexGuard<'static, Option<SharedInotify>> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SharedInotify {
    fn start() -> io::Result<SharedInotify> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC)?);
        let source = Arc::clone(&inotify);
        std::thread::Builder::new().spawn(move || {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = Reader::new(&source, &mut buffer);
            loop {
                match reader.next() {
                    Ok(event) => shared().iter_mut().for_each(|shared| shared.dispatch(&event)),
                    Err(Errno::INTR) => {}
                    // Without this thread, each waiter still wakes at its timeout.
                    Err(_) => return,
                }
            }
        })?;
        Ok(SharedInotify { inotify, subscriptions: HashMap::new() })
    }

    fn dispatch(&mut self, event: &Event<'_>) {
        let wake = |it: &Subscription| {
            let _ = rustix::io::write(&it.counter, &1u64.to_ne_bytes());
        };
        let kinds = event.events();
        if kinds.contains(ReadFlags::QUEUE_OVERFLOW) {
            return self.subscriptions.values().flatten().for_each(wake);
        }
        let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
        let matters = |it: &&Subscription| {
            (it.name.is_none() || it.name.as_deref() == name)
                && (it.each_write || !kinds.contains(ReadFlags::MODIFY))
        };
        self.subscriptions.get(&event.wd()).into_iter().flatten().filter(matters).for_each(wake);
        // The directory is gone.
        if kinds.contains(ReadFlags::IGNORED) {
            self.subscriptions.remove(&event.wd());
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

    fn wakes(notifier: &mut Notifier) -> bool {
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
        assert!(wakes(&mut all[199]));
        assert!(!all.iter_mut().any(Notifier::changed));
    }

    #[test]
    fn a_directory_stays_watched_when_one_of_its_notifiers_goes() {
        let dir = tempfile::tempdir().unwrap();
        let mut stays = watching(dir.path(), "file");
        drop(watching(dir.path(), "file"));
        std::fs::write(dir.path().join("file"), "").unwrap();
        assert!(wakes(&mut stays));
    }
}
