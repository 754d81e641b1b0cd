//! What the keeper's threads know of each other: who wants a place on the host, and who is next.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::admit::broker::Broker;
use crate::base::error::{Context, Result};
use crate::domain::worker::{Task, Worker};

/// How long a free place is kept for a duty that is in the middle of its turn.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// What a thread looks after.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Timer(String),
    Repository(PathBuf),
}

impl Subject {
    fn has(&self, worker: &Worker) -> bool {
        match (self, &worker.task) {
            (Subject::Timer(own), Task::Timer { name, .. }) => own == name,
            (Subject::Repository(root), Task::Item { .. } | Task::Baseline) => {
                worker.repo.root == *root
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

/// Wakes a thread. One that is given while the thread is busy ends its next sleep.
pub struct Nudge(UnixStream, UnixStream);

impl Nudge {
    pub fn new() -> Result<Nudge> {
        let make = || {
            let (read, write) = UnixStream::pair()?;
            read.set_nonblocking(true)?;
            write.set_nonblocking(true).map(|()| Nudge(read, write))
        };
        make().cannot("make a socket pair")
    }

    pub fn give(&self) {
        // If it is full, the thread has nudges enough.
        let _ = (&self.1).write(&[0]);
    }

    pub fn clear(&self) {
        while (&self.0).read(&mut [0; 256]).is_ok_and(|read| read > 0) {}
    }
}

impl AsFd for Nudge {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct Desk {
    pub nudge: Arc<Nudge>,
    /// It would start something if the host had a place for it.
    pub hungry: bool,
    /// It waits for something else that the ledger's bell announces.
    pub held: bool,
    /// It backs off after an error. Its own revoked reservations must not cut that short.
    pub failing: bool,
    pub busy_since: Option<Instant>,
    pub patience: Duration,
    pub served: Option<Instant>,
    /// Its thread is to end.
    pub dismissed: bool,
}

impl Desk {
    /// Until its first turn has shown otherwise, it is taken to want its share.
    pub fn new(nudge: Arc<Nudge>) -> Desk {
        Desk {
            nudge,
            hungry: true,
            held: false,
            failing: false,
            busy_since: Some(Instant::now()),
            patience: PATIENCE,
            served: None,
            dismissed: false,
        }
    }

    fn is_in_line(&self) -> bool {
        self.hungry && self.busy_since.is_none_or(|since| since.elapsed() < self.patience)
    }
}

pub struct Board {
    desks: Mutex<BTreeMap<Subject, Desk>>,
    /// For the main thread.
    pub nudge: Nudge,
}

impl Board {
    pub fn new() -> Result<Board> {
        Ok(Board { desks: Mutex::default(), nudge: Nudge::new()? })
    }

    /// Nothing that can block is done while this is held.
    pub fn desks(&self) -> MutexGuard<'_, BTreeMap<Subject, Desk>> {
        self.desks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many of the host's `free` places are this subject's.
    pub fn share(&self, own: &Subject, free: usize, live: &[Worker]) -> usize {
        let desks = self.desks();
        let line = desks.iter().filter(|(subject, desk)| *subject == own || desk.is_in_line());
        let mut shares = deal_to(line, free, live);
        let share = shares.find(|((subject, desk), _)| *subject == own && !desk.dismissed);
        share.map_or(0, |(_, share)| share)
    }

    /// Wakes those in line that a free place goes to. The others would each read their repository
    /// only to go on waiting. Returns whether a place is free although someone is in line.
    pub fn call_next(&self, broker: &Broker) -> bool {
        // With no answer all are woken, and their turns report why.
        let (free, live) = places(broker).unwrap_or((usize::MAX, Vec::new()));
        let desks = self.desks();
        let line = desks.iter().filter(|(_, desk)| desk.is_in_line());
        let called = deal_to(line, free, &live).filter(|(_, share)| *share > 0);
        called.for_each(|((_, desk), _)| desk.nudge.give());
        free > 0 && desks.values().any(Desk::is_in_line)
    }
}

/// How many workers the host could start, and those that it has.
pub fn places(broker: &Broker) -> Result<(usize, Vec<Worker>)> {
    let live = broker.ledger.live()?;
    let room = broker.host_room(&live)?;
    // The last runs of a budget are shared too. With none left, results may still be landed.
    let free = match room.launches.left {
        0 => room.workers.left,
        launches => room.workers.left.min(launches),
    };
    Ok((free, live))
}

struct Bid {
    workers: usize,
    served: Option<Instant>,
}

/// Each of those in line, with its share of the `free` places.
fn deal_to<'a>(
    line: impl Iterator<Item = (&'a Subject, &'a Desk)> + Clone,
    free: usize,
    live: &[Worker],
) -> impl Iterator<Item = ((&'a Subject, &'a Desk), usize)> {
    let bid = |(subject, desk): (&Subject, &Desk)| Bid {
        workers: live.iter().filter(|worker| subject.has(worker)).count(),
        served: desk.served,
    };
    let shares = deal(free, line.clone().map(bid).collect());
    line.zip(shares)
}

/// Each place goes to whoever has the fewest workers, and among those to the one that has waited
/// longest. Returns how many go to each bid.
fn deal(free: usize, bids: Vec<Bid>) -> Vec<usize> {
    let mut won = vec![0; bids.len()];
    // No turn starts more than this, whatever `max_workers` is.
    for _ in 0..free.min(1000) {
        let line = bids.iter().zip(&mut won);
        if let Some((_, won)) = line.min_by_key(|(it, won)| (it.workers + **won, it.served)) {
            *won += 1;
        }
    }
    won
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(free: usize, line: &[(usize, u64)]) -> Vec<usize> {
        let start = Instant::now();
        let bid = |(workers, served): &(usize, u64)| Bid {
            workers: *workers,
            served: Some(start + Duration::from_secs(*served)),
        };
        deal(free, line.iter().map(bid).collect())
    }

    #[test]
    fn places_go_to_the_fewest_workers_and_then_to_the_longest_wait() {
        assert_eq!(shares(4, &[(3, 0), (0, 1), (1, 2)]), [0, 3, 1]);
        assert_eq!(shares(1, &[(0, 9), (0, 1), (0, 5)]), [0, 1, 0]);
        assert_eq!(shares(8, &[(0, 0), (0, 0)]), [4, 4]);
    }
}
