//! What the keeper's threads know of each other: who wants a place on the host, and who is next.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Context, Result};
use crate::ledger::{Task, Worker};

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
    /// It waits for something that the ledger's bell announces.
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
        let claim = |(subject, desk): (&Subject, &Desk)| Claim {
            workers: live.iter().filter(|worker| subject.has(worker)).count(),
            served: desk.served,
            own: subject == own,
        };
        match desks.get(own).is_some_and(|desk| !desk.dismissed) {
            true => deal(free, line.map(claim).collect()),
            false => 0,
        }
    }
}

struct Claim {
    workers: usize,
    served: Option<Instant>,
    own: bool,
}

/// Each place goes to whoever has the fewest workers, and among those to the one that has waited
/// longest. Returns how many go to the claim that is marked as own.
fn deal(free: usize, mut claims: Vec<Claim>) -> usize {
    let mut won = 0;
    // No turn starts more than this, whatever `max_workers` is.
    for _ in 0..free.min(1000) {
        if let Some(next) = claims.iter_mut().min_by_key(|claim| (claim.workers, claim.served)) {
            next.workers += 1;
            won += usize::from(next.own);
        }
    }
    won
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(free: usize, line: &[(usize, u64)]) -> Vec<usize> {
        let start = Instant::now();
        let claims = |own| {
            let claim = move |(at, (workers, served)): (usize, &(usize, u64))| Claim {
                workers: *workers,
                served: Some(start + Duration::from_secs(*served)),
                own: at == own,
            };
            line.iter().enumerate().map(claim).collect()
        };
        (0..line.len()).map(|own| deal(free, claims(own))).collect()
    }

    #[test]
    fn places_go_to_the_fewest_workers_and_then_to_the_longest_wait() {
        assert_eq!(shares(4, &[(3, 0), (0, 1), (1, 2)]), [0, 3, 1]);
        assert_eq!(shares(1, &[(0, 9), (0, 1), (0, 5)]), [0, 1, 0]);
        assert_eq!(shares(8, &[(0, 0), (0, 0)]), [4, 4]);
    }
}
