//! Another process, which takes and releases a lock when it is told to.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use tempfile::TempDir;
use tenure_lock::Owner;

use crate::designs::Design;
use crate::sys::{self, Tracer};

/// Only a test that is already failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[test]
#[ignore = "the other tests run this as their second process"]
fn act() {
    let Ok(part) = std::env::var("TENURE_TEST_PART") else { return };
    let (design, path): (Design, PathBuf) = serde_json::from_str(&part).unwrap();
    let mut replies = File::from(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
    let mut reply = |text: &str| replies.write_all(format!("{text}\n").as_bytes()).unwrap();
    reply(&sys::thread_id().to_string());
    let mut claim = None;
    for order in std::io::stdin().lines().map_while(Result::ok) {
        match order.split_once(' ').unwrap_or((&order, "")) {
            ("take", _) => claim = design.take(&path),
            ("release", _) => design.release(&path, claim.take().unwrap()),
            ("end-main-thread", _) => sys::end_main_thread(),
            ("owner", _) => {
                reply(&serde_json::to_string(&Owner::current().unwrap()).unwrap());
                continue;
            }
            ("judge", owner) => {
                reply(&serde_json::from_str::<Owner>(owner).unwrap().verdict().to_string());
                continue;
            }
            _ => panic!("no such order: {order}"),
        }
        reply(if claim.is_some() { "inside" } else { "outside" });
    }
}

pub struct Actor {
    child: Child,
    socket: BufReader<UnixStream>,
    thread: i32,
}

impl Actor {
    pub fn start(design: Design, path: &Path) -> Actor {
        Actor::start_under(&["env"], design, path)
    }

    /// Starts the actor in new namespaces, if this system lets its user make them.
    pub fn unshared(options: &[&str], path: &Path) -> Option<Actor> {
        let wrapper = [&["unshare", "--map-root-user", "--kill-child"], options].concat();
        let allowed = Command::new(wrapper[0]).args(&wrapper[1..]).arg("true").status();
        if !allowed.is_ok_and(|status| status.success()) {
            eprintln!("skipped: {wrapper:?} is not allowed here");
            return None;
        }
        Some(Actor::start_under(&wrapper, Design::Tenure, path))
    }

    fn start_under(wrapper: &[&str], design: Design, path: &Path) -> Actor {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        let child = Command::new(wrapper[0])
            .args(&wrapper[1..])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", "actor::act", "--ignored", "--nocapture", "--test-threads=2"])
            .env("TENURE_TEST_PART", serde_json::to_string(&(design, path)).unwrap())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut actor = Actor { child, socket: BufReader::new(ours), thread: 0 };
        actor.thread = actor.reply().parse().unwrap();
        actor
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn thread(&self) -> u32 {
        self.thread as u32
    }

    pub fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.reply()
    }

    pub fn take(&mut self) -> bool {
        self.ask("take") == "inside"
    }

    pub fn owner(&mut self) -> Owner {
        serde_json::from_str(&self.ask("owner")).unwrap()
    }

    pub fn suspend(&self) {
        self.signal(Signal::STOP, WaitIdOptions::STOPPED);
    }

    /// Kills the actor without reaping it, so it stays a zombie.
    pub fn kill(&self) {
        self.signal(Signal::KILL, WaitIdOptions::EXITED);
    }

    /// Gives an order and stops it `steps` steps in, or gives `None` if it was done by then.
    pub fn begin(&mut self, order: &str, steps: usize) -> Option<Midway<'_>> {
        let tracer = Tracer::attach(self.thread);
        self.tell(order);
        for _ in 0..steps {
            tracer.step();
            if rustix::io::ioctl_fionread(self.socket.get_ref()).unwrap() > 0 {
                tracer.resume();
                return None;
            }
        }
        Some(Midway { actor: self, tracer })
    }

    fn signal(&self, signal: Signal, outcome: WaitIdOptions) {
        let pid = Pid::from_child(&self.child);
        rustix::process::kill_process(pid, signal).unwrap();
        rustix::process::waitid(WaitId::Pid(pid), outcome | WaitIdOptions::NOWAIT).unwrap();
    }

    fn tell(&mut self, order: &str) {
        self.socket.get_mut().write_all(format!("{order}\n").as_bytes()).unwrap();
    }

    fn reply(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.socket.read_line(&mut line).unwrap(), 0, "the actor ended");
        line.trim_end().to_owned()
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // A thread that is still traced has to be reaped before its process can be.
        if !std::thread::panicking() {
            let _ = self.child.wait();
        }
    }
}

/// An actor that is stopped in the middle of an order.
pub struct Midway<'a> {
    actor: &'a mut Actor,
    tracer: Tracer,
}

impl Midway<'_> {
    /// Lets the actor finish its order, and returns whether it then holds the lock.
    pub fn finish(self) -> bool {
        self.tracer.resume();
        self.actor.reply() == "inside"
    }

    pub fn kill(self) {
        self.actor.child.kill().unwrap();
        self.tracer.wait();
        self.actor.kill();
    }
}

/// A path for a lock, in a directory that lasts as long as the first value.
pub fn scratch() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("lock");
    (dir, path)
}

pub fn backdate(path: &Path) {
    File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
}

/// The pids that are blocked in the kernel, waiting for this file's lock.
pub fn blocked_on(path: &Path) -> Vec<u32> {
    let inode = format!(":{} ", fs::metadata(path).unwrap().ino());
    let locks = fs::read_to_string("/proc/locks").unwrap();
    let waiting = locks.lines().filter(|line| line.contains("->") && line.contains(&inode));
    waiting.map(|line| line.split_whitespace().nth(5).unwrap().parse().unwrap()).collect()
}

#[track_caller]
pub fn until(holds: impl Fn() -> bool) {
    let end = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < end, "gave up waiting");
        std::thread::sleep(Duration::from_millis(2));
    }
}
