//! The event history: what happened on this host, newest last.

use std::path::PathBuf;

use tenure_lease::ItemId;

use super::{Ledger, Locked};
use crate::base::error::Result;
use crate::domain::worker::{Worker, WorkerId};

/// Older events are dropped.
const KEPT: i64 = 100_000;
const LONGEST_TEXT: usize = 1000;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    strum::Display,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::EnumIter,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Kind {
    /// A repository, a timer or a configuration needs fixing.
    Problem,
    CrashLoop,
    BudgetSpent,
    /// The watchdog ended a service that showed no progress.
    Stuck,
    Reserved,
    Started,
    Ended,
    Revoked,
    Stop,
    Parked,
    /// An agent's cooldown began.
    Rested,
    /// The same, for a login or a bill that a person has to fix.
    LockedOut,
    Recovered,
    /// A CLI ran a tool without the hook that it was given.
    Unguarded,
    /// The hook denied a tool call.
    Denied,
    Paused,
    Resumed,
    Retried,
    /// A person took a lease from its holder.
    Override,
    /// A pack began to wait.
    Pack,
    /// A person decided on a pack, a result, a question or a suggestion.
    Decision,
    /// A guarded push, made or refused.
    Push,
}

impl Kind {
    /// Whether the `notify` command hears of it. Record such an event once for each occasion.
    pub fn needs_a_person(self) -> bool {
        match self {
            Kind::Parked | Kind::LockedOut | Kind::Pack => true,
            Kind::Problem | Kind::CrashLoop | Kind::BudgetSpent => true,
            Kind::Stuck => false,
            Kind::Reserved
            | Kind::Started
            | Kind::Ended
            | Kind::Revoked
            | Kind::Stop
            | Kind::Rested
            | Kind::Recovered
            | Kind::Unguarded
            | Kind::Denied
            | Kind::Paused
            | Kind::Resumed
            | Kind::Override
            | Kind::Decision
            | Kind::Push
            | Kind::Retried => false,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Event {
    pub kind: Kind,
    pub worker: Option<WorkerId>,
    /// The project's directory.
    pub repo: Option<PathBuf>,
    pub item: Option<ItemId>,
    pub text: String,
}

impl Event {
    pub fn new(kind: Kind, text: impl ToString) -> Event {
        Event { kind, worker: None, repo: None, item: None, text: text.to_string() }
    }

    #[must_use]
    pub fn of(self, worker: &Worker) -> Event {
        let repo = Some(worker.repo.project_dir());
        Event { worker: Some(worker.id), repo, item: worker.item().cloned(), ..self }
    }
}

impl Ledger {
    /// The newest event's id, and the repositories in which an event after `heard` may have made
    /// something ready.
    pub fn changes_after(&self, heard: i64) -> Result<(i64, Vec<PathBuf>)> {
        let read = || {
            let newest = "SELECT coalesce(max(id), 0) FROM events";
            let newest = self.db.query_row(newest, [], |row| row.get(0))?;
            let query = "SELECT DISTINCT repo FROM events
                         WHERE id > ? AND repo IS NOT NULL AND kind IN (?, ?, ?, ?)";
            let kinds = (
                heard,
                Kind::Ended.into_str(),
                Kind::Revoked.into_str(),
                Kind::Retried.into_str(),
                Kind::Decision.into_str(),
            );
            let mut statement = self.db.prepare(query)?;
            let roots =
                statement.query_map(kinds, |row| row.get::<_, String>(0).map(PathBuf::from))?;
            Ok((newest, roots.collect::<rusqlite::Result<_>>()?))
        };
        self.checked(read())
    }
}

impl Locked<'_> {
    pub fn record(&self, event: &Event) -> Result<()> {
        let row = (
            jiff::Timestamp::now().as_millisecond(),
            event.kind.into_str(),
            event.worker.map(|id| id.0),
            event.repo.as_ref().map(|root| root.to_string_lossy()),
            event.item.as_ref().map(ItemId::as_str),
            crate::base::text::one_line(&event.text, LONGEST_TEXT),
        );
        let insert =
            "INSERT INTO events (at, kind, worker, repo, item, text) VALUES (?, ?, ?, ?, ?, ?)";
        self.checked(self.db.execute(insert, row))?;
        let id = self.db.last_insert_rowid();
        if event.kind.needs_a_person() {
            self.mark_unnotified(id)?;
        }
        self.checked(self.db.execute("DELETE FROM events WHERE id <= ?", [id - KEPT])).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::home::Home;
    use crate::store::ledger::Ledger;

    #[test]
    fn the_history_is_bounded() {
        let dir = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(&Home::at(dir.path().to_owned())).unwrap();
        let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
                    INSERT INTO events (at, kind, text) SELECT i, 'paused', '' FROM n";
        ledger.db.execute(fill, [KEPT + 5]).unwrap();
        ledger.lock(|locked| locked.record(&Event::new(Kind::Resumed, "x".repeat(9999)))).unwrap();
        let query = "SELECT count(*), max(length(text)) FROM events";
        let kept = ledger.db.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
        assert_eq!(kept, (KEPT, LONGEST_TEXT as i64));
    }
}
