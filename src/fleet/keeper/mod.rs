//! The keeper: it works every remembered repository and fires the timers, all through the broker.
//!
//! Each repository and timer has a thread. The main thread runs no git and none of the user's
//! commands: it reconciles the ledger, and wakes only the threads that an event concerns. Like any
//! dispatcher, the keeper has no state that must survive it, and a successor adopts its workers.

mod activity_log;
mod fair_share;
mod firings;
mod repository;
mod runner;
mod schedule;
mod threads;
mod timer;
mod waker;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

pub use firings::timer_status;
pub use schedule::Time;
pub use threads::Subject;

use self::threads::{CAPACITY_HOLD, ThreadState, Threads};
use self::waker::Waker;
use crate::admit::broker::Broker;
use crate::admit::disk::DiskAlarm;
use crate::admit::notify;
use crate::base::awake::Awake;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::base::watch::{Signals, Watch};
use crate::domain::config::HostConfig;
use crate::fleet::remembered::{self, Remembered};
use crate::fleet::watchdog::Restarter;
use crate::store::ledger::{Ledger, WakeFile};
use crate::store::release;
use crate::store::service::{self, Service, ServiceLock};

/// How long a keeper that is told to end waits for the starts that are under way.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(3);
/// A turn that takes this long is reported. It is longer than any limit on git's network calls.
const HUNG_AFTER: Duration = Duration::from_secs(15 * 60);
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
    threads: Arc<Threads>,
    handles: BTreeMap<Subject, JoinHandle<Result<()>>>,
    remembered: Vec<Remembered>,
    /// The newest event that the threads were woken for.
    last_event: i64,
    /// Since when the host's configuration cannot be read.
    config_broken_since: Option<Instant>,
    watchdog: Restarter,
    watch: Watch,
    awake: Awake,
    disk: DiskAlarm,
}

pub fn serve(home: &Home, mode: Mode) -> Result<()> {
    sys::allow_many_descriptors();
    let config = match mode {
        Mode::Foreground | Mode::Successor => HostConfig::read(home)?,
        // A detached keeper stays up to report the mistake. Its threads read the file themselves,
        // and start nothing.
        Mode::Detached => HostConfig::read(home).unwrap_or_default(),
    };
    let broker = Broker { config, ledger: Ledger::open(home)? };
    let last_down = service::last_down(home);
    let is_wanted = || match mode {
        Mode::Foreground | Mode::Successor => service::last_down(home) == last_down,
        Mode::Detached => service::is_up(home),
    };
    let service_lock = ServiceLock::take(Service::Keeper, home, mode == Mode::Successor)?;
    release::announce(Service::Keeper, home);
    let stops = Signals::catch(&[libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?;
    let heartbeat = File::create(service::heartbeat(home)).cannot("create the heartbeat")?;
    match mode {
        Mode::Detached => sys::close_stdout(),
        Mode::Foreground | Mode::Successor => {
            log::info!("the keeper is running; Ctrl-C ends it and lets its workers finish");
        }
    }
    let mut keeper = Keeper {
        last_event: broker.ledger.changes_after(i64::MAX)?.0,
        broker,
        mode,
        threads: Arc::new(Threads::new()?),
        handles: BTreeMap::new(),
        remembered: Vec::new(),
        config_broken_since: None,
        watchdog: Restarter::new(Service::Watchdog),
        watch: Watch::new(),
        awake: Awake::default(),
        disk: DiskAlarm::default(),
    };
    let mut keep = || {
        while stops.take() == 0 && is_wanted() {
            service_lock.check()?;
            keeper.broker.ledger.check().map_err(|error| error.hint(remembered::LOST))?;
            crate::base::fault::point("keeping");
            let _ = heartbeat.set_modified(SystemTime::now());
            keeper.turn(&stops)?;
        }
        Ok(())
    };
    let ended: Result<()> = keep();
    keeper.shut_down();
    // A thread in a slow turn runs until the process exits, so the lock is held until then.
    std::mem::forget(service_lock);
    ended
}

impl Keeper {
    fn turn(&mut self, stops: &Signals) -> Result<()> {
        let home = self.broker.ledger.home().clone();
        self.threads.waker.clear();
        self.watch.add(&home.config_file());
        self.watch.add(&WakeFile::Room.path(&home));
        let config = self.broker.config.clone();
        let recheck = self.read_config();
        let remembered =
            std::mem::replace(&mut self.remembered, remembered::read(&self.broker.ledger)?);
        self.disk.check(&self.broker);
        self.sync_threads()?;
        self.broker.ledger.flag("recovery", self.broker.reconcile().err().as_ref());
        // Read the workers before the events. The end of each is then either among the events, or
        // wakes the sleep below.
        let mut live = self.broker.ledger.live()?;
        self.wake_threads(config != self.broker.config || remembered != self.remembered)?;
        // Nothing announces that the wait for a slow repository is over.
        let deferred = self.threads.wake_waiting(&self.broker).then_some(CAPACITY_HOLD / 2);
        self.awake.keep(self.broker.config.keep_awake && !live.is_empty());
        let restart =
            service::is_up(&home).then(|| self.watchdog.keep_alive(&self.broker)).flatten();
        // If the configuration was never read, the notify command is unknown rather than unset.
        if self.config_broken_since.is_none() || !self.broker.config.notify.is_empty() {
            notify::send(&self.broker).unwrap_or_else(|error| log::warn!("{error}"));
        }

        let longest = recheck.into_iter().chain(restart).chain(deferred);
        let longest = longest.fold(self.broker.config.heartbeat_interval(), Duration::min);
        // Descriptors are limited. The ledger's wake file announces the end of the other workers.
        live.truncate(200);
        let mut fds = vec![stops.as_fd(), self.threads.waker.as_fd()];
        fds.extend(self.watchdog.process().map(AsFd::as_fd));
        self.broker.sleep(&mut self.watch, &live, &fds, longest)
    }

    /// Keeps the last good configuration. Returns when to look again at one that may be only
    /// half-written.
    fn read_config(&mut self) -> Option<Duration> {
        const SETTLING: Duration = Duration::from_millis(250);
        match HostConfig::read(self.broker.ledger.home()) {
            Ok(config) => {
                (self.broker.config, self.config_broken_since) = (config, None);
                self.broker.ledger.flag(CONFIGURATION, None);
            }
            Err(_)
                if self.config_broken_since.get_or_insert_with(Instant::now).elapsed()
                    < SETTLING =>
            {
                return Some(SETTLING);
            }
            Err(mut error) => {
                error.message = format!("nothing starts, because of {}", error.message);
                self.broker.ledger.flag(CONFIGURATION, Some(&error));
            }
        }
        None
    }

    /// Starts a thread for each repository and timer, and ends the threads of those that are gone.
    fn sync_threads(&mut self) -> Result<()> {
        let timers = self.broker.config.timer.iter().map(|t| Subject::Timer(t.name().to_owned()));
        let repos =
            self.remembered.iter().map(|entry| Subject::Repository(entry.repo.project_dir()));
        let wanted: BTreeSet<Subject> = timers.chain(repos).collect();
        for (subject, thread) in self.handles.extract_if(.., |_, thread| thread.is_finished()) {
            self.threads.states().remove(&subject);
            thread
                .join()
                .map_err(|_| Error::failed(format!("the thread of {subject} failed")))??;
        }
        // Register all new threads before starting any, so that the first does not fill the host.
        let mut new = Vec::new();
        for subject in wanted.iter().filter(|subject| !self.handles.contains_key(subject)) {
            let waker = Arc::new(Waker::new()?);
            self.threads.states().insert(subject.clone(), ThreadState::new(Arc::clone(&waker)));
            new.push((subject.clone(), waker));
        }
        for (subject, waker) in new {
            let thread = self.spawn(subject.clone(), waker)?;
            self.handles.insert(subject, thread);
        }
        self.end_threads(|subject| !wanted.contains(subject));
        for name in self.broker.ledger.problems()?.into_keys() {
            let is_wanted = wanted.iter().any(|subject| subject.to_string() == name);
            if Subject::is_named_by(&name) && !is_wanted && self.config_broken_since.is_none() {
                self.broker.ledger.flag(&name, None);
            }
        }
        Ok(())
    }

    fn spawn(&self, subject: Subject, waker: Arc<Waker>) -> Result<JoinHandle<Result<()>>> {
        let ledger = Ledger::open(self.broker.ledger.home())?;
        let broker = Broker { config: self.broker.config.clone(), ledger };
        let (threads, quiet) = (Arc::clone(&self.threads), self.mode == Mode::Detached);
        let body = move || {
            let ended = match &subject {
                Subject::Repository(root) => {
                    let runner = repository::RepositoryRunner::new(root.clone());
                    runner::run_turns(runner, broker, &threads, &subject, &waker, quiet)
                }
                Subject::Timer(name) => {
                    let runner = timer::TimerRunner::new(name.clone());
                    runner::run_turns(runner, broker, &threads, &subject, &waker, quiet)
                }
            };
            threads.waker.wake();
            ended
        };
        // As much stack as `run` has for reading the same backlogs.
        std::thread::Builder::new().stack_size(8 << 20).spawn(body).cannot("start a thread")
    }

    fn end_threads(&self, should_end: impl Fn(&Subject) -> bool) {
        for (_, state) in
            self.threads.states().iter_mut().filter(|(subject, _)| should_end(subject))
        {
            (state.ending, state.wants_capacity) = (true, false);
            state.waker.wake();
        }
    }

    /// A repository with nothing ready sleeps through the events of the others.
    fn wake_threads(&mut self, all: bool) -> Result<()> {
        let (newest, roots) = self.broker.ledger.changes_after(self.last_event)?;
        self.last_event = newest;
        let mut hung_subjects = Vec::new();
        for (subject, state) in self.threads.states().iter() {
            let concerned = matches!(subject, Subject::Repository(root) if roots.contains(root));
            // A busy thread may have read the state from before this change, and be about to sleep.
            if all || (!state.failing && (concerned || state.blocked || state.busy_since.is_some()))
            {
                state.waker.wake();
            }
            if state.busy_since.is_some_and(|since| since.elapsed() > HUNG_AFTER) {
                hung_subjects.push(subject.to_string());
            }
        }
        let hung = Error::failed("a command that the keeper ran there does not end")
            .hint("look for it among the keeper's children; `tenure down` and `up` start afresh");
        hung_subjects.iter().for_each(|subject| self.broker.ledger.flag(subject, Some(&hung)));
        Ok(())
    }

    /// Waits briefly for the threads to end. A start that is cut off is recovered, but may block its
    /// item for the boot grace.
    fn shut_down(&self) {
        self.end_threads(|_| true);
        let end = Instant::now() + SHUTDOWN_WAIT;
        while Instant::now() < end && !self.handles.values().all(JoinHandle::is_finished) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
