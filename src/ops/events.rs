//! The event history of this host: listing it, and following it.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::watch::Watch;
use crate::domain::worker::WorkerId;
use crate::git::repo::Repo;
use crate::store::ledger::{Filter, Kind, Ledger, Recorded, WakeFile};

/// The decision record: what people decided, and what they were asked to decide.
pub const DECISIONS: [Kind; 7] = [
    Kind::Paused,
    Kind::Resumed,
    Kind::Stop,
    Kind::Retried,
    Kind::Override,
    Kind::Pack,
    Kind::Decision,
];

/// A writer may die between its commit and touching the wake file, so no wait is longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A home that was never used has no directory to watch, and a reader must not create one.
const WAIT_WITHOUT_HOME: Duration = Duration::from_millis(250);

/// An event must match every field that is set.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Empty for all kinds.
    pub kinds: Vec<Kind>,
    pub item: Option<String>,
    pub worker: Option<WorkerId>,
    /// Events of the whole host, such as a pause, match every repository.
    pub repo: Option<Repo>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only this many, the newest.
    pub last: Option<u32>,
}

impl Query {
    pub(super) fn into_filter(self) -> Filter {
        Filter {
            kinds: self.kinds.iter().map(|kind| kind.into_str()).collect(),
            item: self.item,
            worker: self.worker,
            repo: self.repo.map(|repo| repo.project_dir().to_string_lossy().into_owned()),
            since: self.since,
            until: self.until,
            after: 0,
            last: self.last,
        }
    }
}

/// Oldest first.
pub fn list(home: &Home, query: Query) -> Result<Vec<Recorded>> {
    Ledger::open_read_only(home)?.events(&query.into_filter())
}

/// Follows the history: call [`Follower::read`] and [`Follower::wait`] in turn.
pub struct Follower {
    home: Home,
    filter: Filter,
    watch: Watch,
    /// The id of the ledger that was read last.
    ledger: Option<String>,
    longest_wait: Duration,
}

impl Follower {
    pub fn new(home: &Home, query: Query) -> Follower {
        let (home, filter) = (home.clone(), query.into_filter());
        Follower { home, filter, watch: Watch::new(), ledger: None, longest_wait: Duration::ZERO }
    }

    /// The matching events that no earlier call returned. `Query::last` limits only the first call.
    pub fn read(&mut self) -> Result<Vec<Recorded>> {
        // The watch is set before reading, so that a write after the read ends the next wait.
        let wake_file = WakeFile::News.path(&self.home);
        let watchable = wake_file.parent().is_some_and(Path::exists);
        self.watch.add(&wake_file);
        self.longest_wait = if watchable { LONGEST_WAIT } else { WAIT_WITHOUT_HOME };
        // The ledger is opened each time, because it may have been created or replaced meanwhile.
        let ledger = Ledger::open_read_only(&self.home)?;
        let id = ledger.id()?;
        if self.ledger.replace(id.clone()) != Some(id) {
            self.filter.after = 0;
        }
        let newest = ledger.events(&Filter { last: Some(1), ..Filter::default() })?;
        let events = ledger.events(&self.filter)?;
        self.filter.after = newest.iter().chain(&events).map(|event| event.id).max().unwrap_or(0);
        self.filter.last = None;
        Ok(events)
    }

    /// Returns when there may be new events, or when one of `also` is ready.
    pub fn wait(&mut self, also: &[BorrowedFd<'_>]) -> Result<()> {
        self.watch.wait(also, self.longest_wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::scratch::Scratch;
    use crate::store::ledger::Event;

    #[test]
    fn a_follower_returns_each_matching_event_once() {
        let s = Scratch::new("");
        let record = |events: &[(Kind, &str)]| {
            let ledger = Ledger::open(&s.home).unwrap();
            for (kind, text) in events {
                ledger.lock(|locked| locked.record(&Event::new(*kind, text))).unwrap();
            }
        };
        let query = Query { kinds: vec![Kind::Paused], last: Some(1), ..Query::default() };
        let mut follower = Follower::new(&s.home, query);
        let mut read = || Vec::from_iter(follower.read().unwrap().into_iter().map(|it| it.message));
        record(&[(Kind::Paused, "a"), (Kind::Paused, "b")]);
        assert_eq!(read(), ["b"]);
        record(&[(Kind::Paused, "c"), (Kind::Resumed, "d"), (Kind::Paused, "e")]);
        assert_eq!(read(), ["c", "e"]);
        assert!(read().is_empty());
    }
}
