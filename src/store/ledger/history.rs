//! Reading the past: events by filter, and the workers of a period. Rows are handed over one at a
//! time, so memory does not grow with the history.

use jiff::Timestamp;
use rusqlite::Row;
use serde::Serialize;

use super::Ledger;
use super::locked::WORKERS_KEPT;
use crate::base::error::Result;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::repo::Repo;

/// An event as it was recorded, and as the `notify` command reads it.
/// Its kind is text, since a newer Tenure may have written it.
#[derive(Debug, Clone, Serialize)]
pub struct Recorded {
    pub id: i64,
    pub at: Timestamp,
    pub kind: String,
    pub worker: Option<WorkerId>,
    pub repo: Option<String>,
    pub item: Option<String>,
    pub message: String,
}

/// Every part that is set must match.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Empty for all kinds.
    pub kinds: Vec<&'static str>,
    pub item: Option<String>,
    pub worker: Option<WorkerId>,
    /// The root of a tree. Events of the whole host, such as a pause, match too.
    pub repo: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only events with a greater id.
    pub after: i64,
    /// Only the newest so many.
    pub last: Option<u32>,
}

impl Ledger {
    /// Oldest first.
    pub fn events(&self, filter: &Filter) -> Result<Vec<Recorded>> {
        let query = "SELECT id, at, kind, worker, repo, item, text FROM events
            WHERE id > ?1 AND (?2 IS NULL OR instr(?2, ',' || kind || ','))
              AND (?3 IS NULL OR item = ?3) AND (?4 IS NULL OR worker = ?4)
              AND (?5 IS NULL OR repo IS NULL OR repo = ?5) AND at BETWEEN ?6 AND ?7
            ORDER BY id DESC LIMIT ?8";
        let values = (
            filter.after,
            (!filter.kinds.is_empty()).then(|| format!(",{},", filter.kinds.join(","))),
            &filter.item,
            filter.worker.map(|id| id.0),
            &filter.repo,
            filter.since.map_or(i64::MIN, Timestamp::as_millisecond),
            filter.until.map_or(i64::MAX, Timestamp::as_millisecond),
            filter.last.map_or(-1, i64::from),
        );
        let read = || self.db.prepare(query)?.query_map(values, recorded)?.collect();
        let mut events: Vec<Recorded> = self.checked(read())?;
        events.reverse();
        Ok(events)
    }

    /// Calls `each`, oldest first, with every worker that was live at some time since `start`.
    pub fn workers_since(&self, start: Timestamp, mut each: impl FnMut(Worker)) -> Result<()> {
        // Comparing whole seconds as text only avoids decoding old rows. The exact test is below.
        let query = "SELECT record FROM workers
            WHERE live OR reserved_at >= ?1 OR record ->> 'ended_at' >= ?2 ORDER BY id";
        let values = (start.as_millisecond(), start.strftime("%FT%T").to_string());
        let mut statement = self.checked(self.db.prepare(query))?;
        for record in self.checked(statement.query_map(values, |row| row.get::<_, String>(0)))? {
            let worker: Worker = self.decode(&self.checked(record)?)?;
            if worker.ended_at.is_none_or(|end| end >= start) {
                each(worker);
            }
        }
        Ok(())
    }

    /// The time since which the history is complete. `None` if nothing was ever dropped.
    pub fn complete_since(&self) -> Result<Option<Timestamp>> {
        let query = "SELECT max(at) FROM (
            SELECT at FROM events WHERE id = (SELECT min(id) FROM events) AND id > 1
            UNION ALL SELECT min(reserved_at) FROM workers HAVING count(*) >= ?)";
        let at = self.db.query_row(query, [WORKERS_KEPT], |row| row.get::<_, Option<i64>>(0));
        Ok(self.checked(at)?.and_then(|at| Timestamp::from_millisecond(at).ok()))
    }

    /// Those in which items were worked.
    pub fn projects(&self) -> Result<Vec<Repo>> {
        let last = "id IN (SELECT max(id) FROM workers WHERE item IS NOT NULL
                           GROUP BY repo, record ->> '$.repo.subdir')";
        Ok(self.workers(last, [])?.into_iter().map(|worker| worker.repo).collect())
    }

    /// The newest workers, oldest first, in one project or in any.
    pub fn latest(&self, repo: Option<&Repo>, most: u32) -> Result<Vec<Worker>> {
        let newest =
            |among| format!("id IN (SELECT id FROM workers {among} ORDER BY id DESC LIMIT ?)");
        match repo.map(|repo| (repo.git_dir.to_string_lossy(), repo.subdir.to_string_lossy())) {
            Some((repo, subdir)) => {
                let among = "WHERE repo = ? AND coalesce(record ->> '$.repo.subdir', '') = ?";
                self.workers(&newest(among), (repo, subdir, most))
            }
            None => self.workers(&newest(""), [most]),
        }
    }
}

pub(super) fn recorded(row: &Row<'_>) -> rusqlite::Result<Recorded> {
    Ok(Recorded {
        id: row.get(0)?,
        at: Timestamp::from_millisecond(row.get(1)?).unwrap_or_default(),
        kind: row.get(2)?,
        worker: row.get::<_, Option<i64>>(3)?.map(WorkerId),
        repo: row.get(4)?,
        item: row.get(5)?,
        message: row.get(6)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::home::Home;

    #[test]
    fn a_ledger_that_holds_all_the_workers_it_keeps_says_that_older_ones_are_gone() {
        let dir = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(&Home::at(dir.path().into())).unwrap();
        let add = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
            INSERT INTO workers SELECT NULL, 0, '', NULL, 7000, 0, 0, 0, '' FROM n";
        ledger.db.execute(add, [WORKERS_KEPT - 1]).unwrap();
        assert_eq!(ledger.complete_since().unwrap(), None);
        ledger.db.execute(add, [1]).unwrap();
        assert_eq!(ledger.complete_since().unwrap(), Timestamp::from_second(7).ok());
    }
}
