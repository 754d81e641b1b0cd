//! Reading overviews on other threads, and giving up on slow ones.
//!
//! Giving up ends the programs that those threads started, and no other child of this process. A
//! [`Cancel`] reaches git and backlog commands. The lease store starts git by itself, and ends it at
//! the deadline that it was given.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::Overview;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::subprocess::Cancel;
use crate::base::sys;
use crate::base::units::show_duration;
use crate::domain::config;
use crate::domain::worker::WorkerId;
use crate::fleet::remembered;
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;

/// How many repositories are read at once, unless they are slow.
const AT_ONCE: usize = 8;
/// When no repository has answered for this long, one more is started.
const STAGGER: Duration = Duration::from_millis(20);
/// How long a cancelled thread gets to end its programs. One that is stuck in the kernel, as on a
/// dead mount, is then left behind.
const CANCEL_GRACE: Duration = Duration::from_secs(1);
/// How long a [`Monitor`] waits for a remote lease store. Dropping one can take this long too.
const MONITOR_STORE_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the repositories in parallel, and gives up on the rest once none has answered for
/// `timeout`. They start a few at a time, because a hundred that shared the CPU would all be late.
pub fn of_all(home: &Home, repos: &[Repo], timeout: Duration) -> Vec<Overview> {
    sys::allow_many_descriptors();
    // If the ledger cannot be read, each overview reports that.
    let counting =
        Ledger::open_read_only(home).and_then(|ledger| ledger.counting()).unwrap_or_default();
    let alive: HashSet<WorkerId> = counting.iter().map(|worker| worker.id).collect();
    let (cancel, (sender, receiver)) = (Cancel::default(), mpsc::channel());
    let start = |(at, repo): (usize, Repo)| {
        let (sender, cancel, home, alive) =
            (sender.clone(), cancel.clone(), home.clone(), alive.clone());
        // No later than the moment of giving up, which is at least `timeout` after the last start.
        let deadline = Instant::now() + timeout;
        std::thread::spawn(move || {
            let overview = cancel.scope(|| Overview::read(&home, &repo, &alive, deadline));
            let _ = sender.send((at, overview));
        });
    };
    let (mut waiting, mut answers) = (repos.iter().cloned().enumerate(), HashMap::new());
    waiting.by_ref().take(AT_ONCE).for_each(start);
    while answers.len() < repos.len() {
        let all_started = waiting.len() == 0;
        match receiver.recv_timeout(if all_started { timeout } else { STAGGER }) {
            Ok(answer) => answers.extend([answer]),
            Err(_) if all_started => break,
            Err(_) => {}
        }
        waiting.next().into_iter().for_each(start);
    }
    if answers.len() < repos.len() {
        cancel.cancel();
        drop(sender);
        wait_for_senders(&receiver, CANCEL_GRACE);
    }
    let late = |repo: &Repo| {
        let limit = show_duration(timeout);
        let error = Error::failed(format!("no answer within {limit}; `tenure items` waits longer"));
        Overview { repo: repo.project_dir(), error: Some(error), ..Overview::default() }
    };
    let overview = |(at, repo)| {
        let overview = answers.remove(&at).unwrap_or_else(|| late(repo));
        let is_empty = overview.error.is_some() && overview.needs.is_empty();
        (!is_empty || !only_holds_projects(repo, repos)).then_some(overview)
    };
    repos.iter().enumerate().filter_map(overview).collect()
}

/// Whether this is the root of a monorepo, and no project itself. It needs no backlog then.
fn only_holds_projects(repo: &Repo, all: &[Repo]) -> bool {
    let is_below = |other: &Repo| other.root == repo.root && other.subdir != repo.subdir;
    !repo.project_dir().join(config::FILE).exists() && all.iter().any(is_below)
}

/// Discards messages until every sending thread has ended, or `timeout` has passed.
fn wait_for_senders<T>(receiver: &Receiver<T>, timeout: Duration) {
    let end = Instant::now() + timeout;
    while receiver.recv_timeout(end.saturating_duration_since(Instant::now())).is_ok() {}
}

/// Reads one repository again and again in the background. Dropping it ends what it started.
pub struct Monitor {
    repo: Repo,
    overviews: Receiver<Overview>,
    /// The thread ends when this is gone.
    refresh: Option<Sender<()>>,
    cancel: Cancel,
}

impl Monitor {
    /// Watches `repo`, or else the first repository that `up` remembers. `None` if there is neither.
    pub fn start(home: &Home, repo: Option<Repo>) -> Result<Option<Monitor>> {
        let first = remembered::read(&Ledger::open_read_only(home)?)?.into_iter().next();
        let Some(repo) = repo.or(first.map(|entry| entry.repo)) else { return Ok(None) };
        let ((sender, overviews), (refresh, requests)) = (mpsc::channel(), mpsc::channel());
        let (home, cancel) = (home.clone(), Cancel::default());
        let monitor = Monitor {
            repo: repo.clone(),
            overviews,
            refresh: Some(refresh),
            cancel: cancel.clone(),
        };
        std::thread::spawn(move || cancel.scope(|| keep_reading(&home, &repo, &sender, &requests)));
        Ok(Some(monitor))
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    /// The newest overview, if one was read since the last call.
    pub fn take(&self) -> Option<Overview> {
        self.overviews.try_iter().last()
    }

    /// Has the repository read now, ahead of its turn.
    pub fn refresh(&self) {
        let _ = self.refresh.as_ref().map(|refresh| refresh.send(()));
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.refresh = None;
        wait_for_senders(&self.overviews, MONITOR_STORE_TIMEOUT + CANCEL_GRACE);
    }
}

fn keep_reading(home: &Home, repo: &Repo, sender: &Sender<Overview>, requests: &Receiver<()>) {
    loop {
        let started = Instant::now();
        let deadline = started + MONITOR_STORE_TIMEOUT;
        let _ = sender.send(Overview::read(home, repo, &HashSet::new(), deadline));
        // A backlog that is slow to read, such as an issue tracker, is read less often.
        let pause = (started.elapsed() * 30).clamp(Duration::from_secs(2), Duration::from_secs(60));
        let _ = requests.recv_timeout(pause);
        // One reading answers all the requests that have piled up.
        let mut rest = std::iter::repeat_with(|| requests.recv_timeout(Duration::ZERO));
        if rest.find_map(Result::err) == Some(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}
