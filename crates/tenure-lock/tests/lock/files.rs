//! Lock files that hold something else, or are something else.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tenure_lock::{Error, Lock, Owner};

use crate::actor::{PATIENCE, backdate, scratch, until};

const HOUR: Duration = Duration::from_secs(3600);

fn is_watched(path: &Path) -> bool {
    let inode = format!("inotify wd:1 ino:{:x} ", fs::metadata(path).unwrap().ino());
    let mut descriptors = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
    descriptors.any(|fd| fs::read_to_string(fd.path()).is_ok_and(|info| info.contains(&inode)))
}

#[test]
fn an_ownerless_file_is_held_until_it_is_debris_and_is_never_overwritten() {
    let (_dir, path) = scratch();
    fs::write(&path, "4242\n").unwrap();
    let lock = Lock::new(&path).debris_after(HOUR);
    assert!(lock.try_acquire().unwrap().unwrap_err().debris_in().is_some());
    assert!(lock.acquire_within(Duration::from_millis(5)).unwrap().is_err());
    assert_eq!(lock.holder().unwrap().unwrap().owner(), None);

    backdate(&path);
    assert_eq!(lock.holder().unwrap(), None);
    let guard = lock.try_acquire().unwrap().unwrap();
    guard.bind(&Owner::current().unwrap(), "job").unwrap();
    assert!(lock.try_acquire().unwrap().is_err());
    assert!(lock.holder().unwrap().is_some());
    drop(guard);
    assert_eq!(fs::read_to_string(&path).unwrap(), "4242\n");
}

#[test]
fn a_waiter_outlasts_debris_even_from_the_future() {
    let (_dir, path) = scratch();
    fs::write(&path, "4242\n").unwrap();
    File::open(&path).unwrap().set_modified(SystemTime::now() + HOUR).unwrap();
    let lock = Lock::new(&path).debris_after(Duration::from_millis(50));
    assert!(lock.acquire_within(PATIENCE).unwrap().is_ok());
    until(|| lock.holder().unwrap().is_none());
}

#[test]
fn a_waiter_wakes_when_the_older_tool_removes_its_file() {
    let (_dir, path) = scratch();
    fs::write(&path, "4242\n").unwrap();
    let lock = Lock::new(&path).debris_after(HOUR);
    std::thread::scope(|threads| {
        let waiter = threads.spawn(|| lock.acquire_within(PATIENCE * 2).unwrap());
        until(|| is_watched(&path));
        until(|| lock.holder().unwrap().unwrap().debris_in().is_some());
        fs::remove_file(&path).unwrap();
        until(|| waiter.is_finished());
        assert!(waiter.join().unwrap().is_ok());
    });
}

#[test]
fn a_release_keeps_what_the_holder_wrote_to_the_file() {
    let (_dir, path) = scratch();
    let guard = Lock::new(&path).acquire().unwrap();
    fs::write(&path, "results\n").unwrap();
    drop(guard);
    assert_eq!(fs::read_to_string(&path).unwrap(), "results\n");
}

#[test]
fn a_record_of_a_newer_format_is_neither_free_nor_held() {
    let (_dir, path) = scratch();
    fs::write(&path, r#"{"tenure_lock":2}"#).unwrap();
    backdate(&path);
    let lock = Lock::new(&path);
    assert!(matches!(lock.try_acquire(), Err(Error::NewerFormat { format: 2, .. })));
    assert!(matches!(lock.holder(), Err(Error::NewerFormat { format: 2, .. })));
}

#[test]
fn a_directory_can_be_locked_and_a_link_is_its_target() {
    let (dir, link) = scratch();
    std::os::unix::fs::symlink(dir.path(), &link).unwrap();
    let _guard = Lock::new(dir.path()).acquire().unwrap();
    assert!(Lock::new(link).try_acquire().unwrap().is_err());
}

#[test]
fn a_pipe_is_refused_without_blocking() {
    let (_dir, path) = scratch();
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    let lock = Lock::new(path);
    for error in [lock.acquire().unwrap_err(), lock.holder().unwrap_err()] {
        assert!(error.to_string().ends_with("neither a file nor a directory"), "{error}");
    }
}
