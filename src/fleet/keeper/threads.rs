//! The state that the keeper's threads share: which of them wait for capacity on the host, and
//! which are woken when there is some.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::fair_share::{Applicant, divide};
use super::waker::Waker;
use crate::admit::broker::Broker;
use crate::base::error::Result;
use crate::domain::worker::{Task, Worker};

/// How long free capacity is kept for a thread that is in the middle of its turn.
pub const CAPACITY_HOLD: Duration = Duration::from_secs(2);

/// The timer or repository that a thread is for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Timer(String),
    Repository(PathBuf),
}

impl Subject {
    fn has(&self, worker: &Worker) -> bool {
        match (self, &worker.task) {
            (
                Subject::Timer(own),
                Task::Timer { name, .. } | Task::Advice { timer: Some(name), .. },
            ) => own == name,
            (Subject::Repository(dir), Task::Item { .. } | Task::Baseline) => {
                worker.repo.project_dir() == *dir
            }
            _ => false,
        }
    }

    pub fn is_named_by(text: &str) -> bool {
        text.starts_with("timer ") || text.starts_with("repository ")
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subject::Timer(name) => write!(f, "timer {name}"),
            Subject::Repository(root) => write!(f, "repository {}", root.display()),
        }
    }
}

pub struct ThreadState {
    pub waker: Arc<Waker>,
    /// The thread would start a worker if the host had capacity.
    pub wants_capacity: bool,
    /// The thread waits for something else that the ledger's wake file announces, such as `resume`.
    pub blocked: bool,
    /// The thread backs off after an error. Its own revoked reservations must not wake it early.
    pub failing: bool,
    pub busy_since: Option<Instant>,
    /// How long capacity is kept for the thread while it is busy.
    pub capacity_hold: Duration,
    /// When the thread last started a worker.
    pub last_start: Option<Instant>,
    /// The thread has been told to end.
    pub ending: bool,
}

impl ThreadState {
    /// A new thread is assumed to want capacity until its first turn shows otherwise.
    pub fn new(waker: Arc<Waker>) -> ThreadState {
        ThreadState {
            waker,
            wants_capacity: true,
            blocked: false,
            failing: false,
            busy_since: Some(Instant::now()),
            capacity_hold: CAPACITY_HOLD,
            last_start: None,
            ending: false,
        }
    }

    fn is_waiting(&self) -> bool {
        self.wants_capacity
            && self.busy_since.is_none_or(|since| since.elapsed() < self.capacity_hold)
    }
}

pub struct Threads {
    states: Mutex<BTreeMap<Subject, ThreadState>>,
    /// Wakes the main thread.
    pub waker: Waker,
}

impl Threads {
    pub fn new() -> Result<Threads> {
        Ok(Threads { states: Mutex::default(), waker: Waker::new()? })
    }

    /// Do nothing that can block while holding this guard.
    pub fn states(&self) -> MutexGuard<'_, BTreeMap<Subject, ThreadState>> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many of the `free` starts on the host go to this subject.
    pub fn share(&self, own: &Subject, free: usize, live: &[Worker]) -> usize {
        let states = self.states();
        let waiting =
            states.iter().filter(|(subject, state)| *subject == own || state.is_waiting());
        let mut shares = shares_of(waiting, free, live);
        let share = shares.find(|((subject, state), _)| *subject == own && !state.ending);
        share.map_or(0, |(_, share)| share)
    }

    /// Wakes the waiting threads that get a share of the free capacity. The others would each read
    /// their repository only to go on waiting. Returns whether a thread waits while capacity is free.
    pub fn wake_waiting(&self, broker: &Broker) -> bool {
        // If the capacity cannot be read, all are woken, and their turns report the error.
        let (free, live) = free_capacity(broker).unwrap_or((usize::MAX, Vec::new()));
        let states = self.states();
        let waiting = states.iter().filter(|(_, state)| state.is_waiting());
        let chosen = shares_of(waiting, free, &live).filter(|(_, share)| *share > 0);
        chosen.for_each(|((_, state), _)| state.waker.wake());
        free > 0 && states.values().any(ThreadState::is_waiting)
    }
}

/// How many workers the host could start, and its live workers.
pub fn free_capacity(broker: &Broker) -> Result<(usize, Vec<Worker>)> {
    let live = broker.ledger.live()?;
    let room = broker.host_room(&live)?;
    // The last runs of a budget are shared too. With none left, results may still be landed.
    let free = match room.launches.left {
        0 => room.workers.left,
        launches => room.workers.left.min(launches),
    };
    Ok((free, live))
}

/// Pairs each waiting thread with its share of the `free` starts.
fn shares_of<'a>(
    waiting: impl Iterator<Item = (&'a Subject, &'a ThreadState)> + Clone,
    free: usize,
    live: &[Worker],
) -> impl Iterator<Item = ((&'a Subject, &'a ThreadState), usize)> {
    let applicant = |(subject, state): (&Subject, &ThreadState)| Applicant {
        workers: live.iter().filter(|worker| subject.has(worker)).count(),
        last_start: state.last_start,
    };
    let shares = divide(free, waiting.clone().map(applicant).collect());
    waiting.zip(shares)
}
