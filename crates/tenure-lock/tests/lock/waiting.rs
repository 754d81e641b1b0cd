//! Blocking, giving up, and observing a lock.

use std::fs::{self, File};
use std::io::Read;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::scope;
use std::time::{Duration, Instant};

use tenure_lock::{Lock, Owner};

use crate::actor::{Actor, PATIENCE, blocked_on, scratch, until};
use crate::designs::Design;

#[test]
fn a_wait_that_runs_out_names_the_holder_and_leaves_nothing() {
    let (_dir, path) = scratch();
    let mut holder = Actor::start(Design::Tenure, &path);
    assert!(holder.take());
    let (start, wait) = (Instant::now(), Duration::from_millis(50));
    let refusal = Lock::new(&path).acquire_within(wait).unwrap().unwrap_err();
    assert!(start.elapsed() >= wait);
    assert_eq!(refusal.owner(), Some(&holder.owner()));
    assert!(blocked_on(&path).is_empty());
    let children = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    assert!(children.split_whitespace().all(|pid| pid == holder.pid().to_string()), "{children}");
}

#[test]
fn a_timed_wait_blocks_in_the_kernel_and_holds_none_of_the_programs_descriptors() {
    let (_dir, path) = scratch();
    let lock = Lock::new(&path);
    let guard = lock.acquire().unwrap();
    let (mut reader, writer) = std::io::pipe().unwrap();
    scope(|threads| {
        let waiter = threads.spawn(|| lock.acquire_within(PATIENCE).unwrap());
        until(|| blocked_on(&path).len() == 1);
        drop(writer);
        assert_eq!(reader.read(&mut [0]).unwrap(), 0);
        drop(guard);
        let _guard = waiter.join().unwrap().unwrap();
        let holder = lock.try_acquire().unwrap().unwrap_err();
        assert_eq!(holder.owner(), Some(&Owner::current().unwrap()));
    });
}

#[test]
fn threads_exclude_each_other_however_they_wait() {
    let (_dir, path) = scratch();
    let (lock, inside) = (&Lock::new(path), &AtomicUsize::new(0));
    scope(|threads| {
        for wait in [0, 1, 1, 60_000, 60_000, u64::MAX].map(Duration::from_millis) {
            threads.spawn(move || {
                for _ in 0..40 {
                    let Ok(_guard) = lock.acquire_within(wait).unwrap() else { continue };
                    assert_eq!(inside.fetch_add(1, SeqCst), 0);
                    std::thread::yield_now();
                    inside.fetch_sub(1, SeqCst);
                }
            });
        }
    });
    assert!(lock.try_acquire().unwrap().is_ok());
}

#[test]
fn a_waiter_does_not_settle_for_a_file_that_was_removed() {
    let (_dir, path) = scratch();
    let lock = Lock::new(&path);
    let first = lock.acquire().unwrap();
    scope(|threads| {
        let waiter = threads.spawn(|| lock.acquire().unwrap());
        until(|| blocked_on(&path).len() == 1);
        fs::remove_file(&path).unwrap();
        let second = lock.acquire().unwrap();
        drop(first);
        until(|| waiter.is_finished() || blocked_on(&path).len() == 1);
        assert!(!waiter.is_finished(), "two inside");
        drop(second);
    });
}

#[test]
fn looking_creates_nothing_and_never_turns_a_rival_away() {
    let (_dir, path) = scratch();
    let (lock, done) = (Lock::new(&path), AtomicBool::new(false));
    assert_eq!(lock.holder().unwrap(), None);
    assert!(!path.exists());
    scope(|threads| {
        threads.spawn(|| {
            while !done.load(SeqCst) {
                lock.holder().unwrap();
            }
        });
        let refused = (0..2000).filter(|_| lock.try_acquire().unwrap().is_err()).count();
        done.store(true, SeqCst);
        assert_eq!(refused, 0);
    });
}

#[test]
fn a_plain_flock_is_seen_and_respected() {
    let (_dir, path) = scratch();
    let (lock, file) = (Lock::new(&path), File::create(&path).unwrap());
    file.lock_shared().unwrap();
    assert!(lock.try_acquire().unwrap().is_err());
    assert_eq!(lock.holder().unwrap().unwrap().owner(), Some(&Owner::current().unwrap()));
}

#[test]
fn a_child_does_not_inherit_the_lock() {
    let (_dir, path) = scratch();
    let _guard = Lock::new(&path).acquire().unwrap();
    let listing = std::process::Command::new("ls").args(["-l", "/proc/self/fd"]).output().unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    assert!(listing.contains("pipe:") && !listing.contains(path.to_str().unwrap()), "{listing}");
}
