//! The keeper: it staffs every remembered repository and fires the timers, all through the broker.
//!
//! Each repository and timer has a thread. The main thread runs no git and no command of the
//! user's: it tidies the ledger, and wakes only the threads that an event concerns. Like any
//! dispatcher the keeper holds nothing that matters, and a successor adopts its workers.

mod activity_log;
mod board;
mod duty;
pub mod remembered;
mod repository;
mod schedule;
mod timer;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

pub use schedule::Time;
pub use timer::outlook;

use self::board::{Board, Desk, Nudge, PATIENCE, Subject};
use self::remembered::Remembered;
use crate::admit::broker::Broker;
use crate::admit::notify;
use crate::base::awake::Awake;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::base::watch::{Signals, Watch};
use crate::domain::config::HostConfig;
use crate::fleet::watchdog::Restarter;
use crate::store::ledger::{Ledger, WakeFile};
use crate::store::service::{self, Service, ServiceLock};

/// How long a keeper that is told to end waits for the starts that are under way.
const FAREWELL: Duration = Duration::from_secs(3);
/// A turn that takes this long is reported. It is longer than any limit on git's network calls.
const OVERLONG: Duration = Duration::from_secs(15 * 60);
/// The subject of a problem with the host's `config.toml`.
pub const CONFIGURATION: &str = "configuration";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Foreground,
    /// In the foreground, once the keeper that is there has ended.
    Successor,
    /// Started by `up` or the watchdog.
    Detached,
}

struct Keeper {
    broker: Broker,
    mode: Mode,
    board: Arc<Board>,
    threads: BTreeMap<Subject, JoinHandle<Result<()>>>,
    remembered: Vec<Remembered>,
    /// The newest event that the threads were woken for.
    heard: i64,
    /// Since when the host's configuration cannot be read.
    broken: Option<Instant>,
    watchdog: Restarter,
    watch: Watch,
    awake: Awake,
}

pub fn serve(home: &Home, mode: Mode) -> Result<()> {
    sys::allow_many_descriptors();
    let config = match mode {
        Mode::Foreground | Mode::Successor => HostConfig::read(home)?,
        // It stays to report the mistake. Its threads read the file themselves, and start nothing.
        Mode::Detached => HostConfig::read(home).unwrap_or_default(),
    };
    let broker = Broker { config, ledger: Ledger::open(home)? };
    let last_down = service::last_down(home);
    let is_wanted = || match mode {
        Mode::Foreground | Mode::Successor => service::last_down(home) == last_down,
        Mode::Detached => service::is_up(home),
    };
    let service_lock = ServiceLock::take(Service::Keeper, home, mode == Mode::Successor)?;
    let stops = Signals::catch(&[libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?;
    let heartbeat = File::create(service::heartbeat(home)).cannot("create the heartbeat")?;
    match mode {
        Mode::Detached => sys::close_stdout(),
        Mode::Foreground | Mode::Successor => {
            log::info!("keeping; Ctrl-C ends the keeper and lets its workers finish");
        }
    }
    let mut keeper = Keeper {
        heard: broker.ledger.changes_after(i64::MAX)?.0,
        broker,
        mode,
        board: Arc::new(Board::new()?),
        threads: BTreeMap::new(),
        remembered: Vec::new(),
        broken: None,
        watchdog: Restarter::new(Service::Watchdog),
        watch: Watch::new(),
        awake: Awake::default(),
    };
    let mut keep = || {
        while stops.take() == 0 && is_wanted() {
            service_lock.check()?;
            crate::base::fault::point("keeping");
            let _ = heartbeat.set_modified(SystemTime::now());
            keeper.turn(&stops)?;
        }
        Ok(())
    };
    let ended: Result<()> = keep();
    keeper.leave();
    // Only the end of the process stops a thread in a slow turn, so the lock goes no earlier.
    std::mem::forget(service_lock);
    ended
}

impl Keeper {
    fn turn(&mut self, stops: &Signals) -> Result<()> {
        let home = self.broker.ledger.home().clone();
        self.board.nudge.clear();
        self.watch.add(&home.config_file());
        self.watch.add(&WakeFile::Room.path(&home));
        let config = self.broker.config.clone();
        let recheck = self.read_config();
        let remembered =
            std::mem::replace(&mut self.remembered, remembered::read(&self.broker.ledger)?);
        self.muster()?;
        self.broker.ledger.flag("recovery", self.broker.reconcile().err().as_ref());
        // Read before the events, so that the end of each of these is either heard or slept on.
        let mut live = self.broker.ledger.live()?;
        self.wake_threads(config != self.broker.config || remembered != self.remembered)?;
        // Nothing announces that the wait for a slow repository is over.
        let deferred = self.board.call_next(&self.broker).then_some(PATIENCE / 2);
        self.awake.keep(self.broker.config.keep_awake && !live.is_empty());
        let restart =
            service::is_up(&home).then(|| self.watchdog.keep_alive(&self.broker)).flatten();
        // With a configuration that was never read, the command is unknown rather than unset.
        if self.broken.is_none() || !self.broker.config.notify.is_empty() {
            notify::send(&self.broker).unwrap_or_else(|error| log::warn!("{error}"));
        }

        let longest = recheck.into_iter().chain(restart).chain(deferred);
        let longest = longest.fold(self.broker.config.pulse(), Duration::min);
        // Only so many descriptors are to be had, and the bell covers the rest.
        live.truncate(200);
        let mut fds = vec![stops.as_fd(), self.board.nudge.as_fd()];
        fds.extend(self.watchdog.process().map(AsFd::as_fd));
        self.broker.sleep(&mut self.watch, &live, &fds, longest)
    }

    /// Keeps the last good configuration. Returns when to look again at one that may be only
    /// half-written.
    fn read_config(&mut self) -> Option<Duration> {
        const SETTLING: Duration = Duration::from_millis(250);
        match HostConfig::read(self.broker.ledger.home()) {
            Ok(config) => {
                (self.broker.config, self.broken) = (config, None);
                self.broker.ledger.flag(CONFIGURATION, None);
            }
            Err(_) if self.broken.get_or_insert_with(Instant::now).elapsed() < SETTLING => {
                return Some(SETTLING);
            }
            Err(mut error) => {
                error.message = format!("nothing starts, because of {}", error.message);
                self.broker.ledger.flag(CONFIGURATION, Some(&error));
            }
        }
        None
    }

    /// Gives each repository and timer a thread, and dismisses the threads of those that are gone.
    fn muster(&mut self) -> Result<()> {
        let timers = self.broker.config.timer.iter().map(|t| Subject::Timer(t.name().to_owned()));
        let repos =
            self.remembered.iter().map(|entry| Subject::Repository(entry.repo.root.clone()));
        let wanted: BTreeSet<Subject> = timers.chain(repos).collect();
        for (subject, thread) in self.threads.extract_if(.., |_, thread| thread.is_finished()) {
            self.board.desks().remove(&subject);
            thread
                .join()
                .map_err(|_| Error::failed(format!("the thread of {subject} failed")))??;
        }
        // All desks first, so that the first thread does not take the whole host.
        let mut new = Vec::new();
        for subject in wanted.iter().filter(|subject| !self.threads.contains_key(subject)) {
            let nudge = Arc::new(Nudge::new()?);
            self.board.desks().insert(subject.clone(), Desk::new(Arc::clone(&nudge)));
            new.push((subject.clone(), nudge));
        }
        for (subject, nudge) in new {
            let thread = self.spawn(subject.clone(), nudge)?;
            self.threads.insert(subject, thread);
        }
        self.dismiss(|subject| !wanted.contains(subject));
        for name in self.broker.ledger.problems()?.into_keys() {
            let is_wanted = wanted.iter().any(|subject| subject.to_string() == name);
            if Subject::is_named_by(&name) && !is_wanted && self.broken.is_none() {
                self.broker.ledger.flag(&name, None);
            }
        }
        Ok(())
    }

    fn spawn(&self, subject: Subject, nudge: Arc<Nudge>) -> Result<JoinHandle<Result<()>>> {
        let ledger = Ledger::open(self.broker.ledger.home())?;
        let broker = Broker { config: self.broker.config.clone(), ledger };
        let (board, quiet) = (Arc::clone(&self.board), self.mode == Mode::Detached);
        let attend = move || {
            let ended = match &subject {
                Subject::Repository(root) => {
                    let duty = repository::Staffing::new(root.clone());
                    duty::attend(duty, broker, &board, &subject, &nudge, quiet)
                }
                Subject::Timer(name) => {
                    let duty = timer::Firing::new(name.clone());
                    duty::attend(duty, broker, &board, &subject, &nudge, quiet)
                }
            };
            board.nudge.give();
            ended
        };
        // As much stack as `run` has for reading the same backlogs.
        std::thread::Builder::new().stack_size(8 << 20).spawn(attend).cannot("start a thread")
    }

    fn dismiss(&self, goes: impl Fn(&Subject) -> bool) {
        for (_, desk) in self.board.desks().iter_mut().filter(|(subject, _)| goes(subject)) {
            (desk.dismissed, desk.hungry) = (true, false);
            desk.nudge.give();
        }
    }

    /// A repository with nothing ready sleeps through the events of the others.
    fn wake_threads(&mut self, all: bool) -> Result<()> {
        let (newest, roots) = self.broker.ledger.changes_after(self.heard)?;
        self.heard = newest;
        let mut overlong = Vec::new();
        for (subject, desk) in self.board.desks().iter() {
            let concerned = matches!(subject, Subject::Repository(root) if roots.contains(root));
            // One that is busy may be about to find itself held by what has just changed.
            if all || (!desk.failing && (concerned || desk.held || desk.busy_since.is_some())) {
                desk.nudge.give();
            }
            if desk.busy_since.is_some_and(|since| since.elapsed() > OVERLONG) {
                overlong.push(subject.to_string());
            }
        }
        let hung = Error::failed("a command that the keeper ran there does not end")
            .hint("look for it among the keeper's children; `tenure down` and `up` start afresh");
        overlong.iter().for_each(|subject| self.broker.ledger.flag(subject, Some(&hung)));
        Ok(())
    }

    /// A start that is cut off heals by itself, but may hold its item for the boot grace.
    fn leave(&self) {
        self.dismiss(|_| true);
        let end = Instant::now() + FAREWELL;
        while Instant::now() < end && !self.threads.values().all(JoinHandle::is_finished) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
