//! The ledger: the one authority on who is admitted on this host.
//!
//! Anyone may read a [`Ledger`] at any time without holding anyone up. Writing takes a [`Locked`],
//! which exists only inside the admission lock, so no write can happen outside it. The lock is one
//! `BEGIN IMMEDIATE` transaction; start no process and use no network inside it.

mod base_check;
mod copies;
mod event;
mod history;
mod locked;

mod problem;
mod runs;
mod schema;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

pub use copies::Inherited;
pub use event::{Event, Kind};
pub use history::{Filter, Recorded};
use jiff::Timestamp;
pub use locked::Locked;
pub use problem::Problem;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Params};
use serde::de::DeserializeOwned;
use tenure_lease::{Holder, ItemId};
use tenure_lock::Verdict;

use crate::base::error::{Error, Result};
use crate::base::family::Mark;
use crate::base::files::Opened;
use crate::base::home::Home;
use crate::base::sys::Moment;
use crate::base::usage::Usage;
use crate::domain::admission::{Pause, Spent};
use crate::domain::worker::{Worker, WorkerId};
use crate::git::repo::Repo;

/// Readers wait only while SQLite recovers its journal.
const READ_WINDOW: Duration = Duration::from_secs(10);

pub struct Ledger {
    db: Connection,
    home: Home,
    path: PathBuf,
    /// Unset for a view of a host that has no ledger.
    file: Option<Opened>,
}

/// A file that is rewritten after commits, for others to watch instead of polling.
#[derive(Debug, Clone, Copy)]
pub enum WakeFile {
    /// Something that a dispatcher could be waiting for.
    Room,
    /// Anything at all, for views that follow.
    News,
}

impl WakeFile {
    pub fn path(self, home: &Home) -> PathBuf {
        home.state().join("run").join(match self {
            WakeFile::Room => "room.bell",
            WakeFile::News => "news.bell",
        })
    }
}

impl Ledger {
    pub fn open(home: &Home) -> Result<Ledger> {
        home.refuse_if_hidden()?;
        let path = home.state().join("ledger.sqlite");
        if !path.exists() {
            schema::create(home, &path)?;
        }
        let (file, db) = (Some(Opened::at(path.clone())?), schema::open(&path)?);
        schema::upgrade(&db, home).map_err(|cause| schema::failure(&path, cause))?;
        Ok(Ledger { db, home: home.clone(), path, file })
    }

    /// For views. Opening takes no lock, so it does not create or upgrade the ledger, and closing does
    /// not checkpoint. A ledger that exists can still be written, as the guard does with a denial.
    pub fn open_read_only(home: &Home) -> Result<Ledger> {
        home.refuse_if_hidden()?;
        let path = home.state().join("ledger.sqlite");
        let failed = |cause| schema::failure(&path, cause);
        let exists = path.try_exists().unwrap_or(true);
        let file = exists.then(|| Opened::at(path.clone())).transpose()?;
        let db = if exists { schema::open(&path)? } else { schema::empty().map_err(failed)? };
        if !exists {
            copies::inherit(&db, home, &path)?;
        }
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(failed)?;
        Ok(Ledger { db, home: home.clone(), path, file })
    }

    pub fn exists(home: &Home) -> bool {
        home.state().join("ledger.sqlite").exists()
    }

    pub fn file(&self) -> Option<&Opened> {
        self.file.as_ref()
    }

    /// Fails if the file was removed or moved. This process can still use it, but others make a new
    /// one, so its limits no longer bind them.
    pub fn check(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), Opened::check)
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Leases name it, so that a host can tell its own attempts from those of other hosts.
    pub fn id(&self) -> Result<String> {
        self.fact("id")?.ok_or_else(|| schema::damaged(&self.path, "it has no id"))
    }

    pub fn pause(&self) -> Result<Option<Pause>> {
        self.fact("pause")
    }

    pub fn worker(&self, id: WorkerId) -> Result<Option<Worker>> {
        Ok(self.workers("id = ?", [id.0])?.pop())
    }

    /// A row that has to be there.
    pub fn known(&self, id: WorkerId) -> Result<Worker> {
        self.worker(id)?.ok_or_else(|| Error::failed(format!("the ledger has no worker {id}")))
    }

    /// Reserved, running and draining, oldest first, including rows that reconciling would end.
    pub fn live(&self) -> Result<Vec<Worker>> {
        self.workers("live", [])
    }

    /// The live row of the worker with this mark.
    pub fn marked(&self, mark: Mark) -> Result<Option<Worker>> {
        // Matching the text first avoids decoding the row of every other worker.
        let text = serde_json::json!(mark).to_string();
        let rows = self.workers("live AND instr(record, ?)", [text])?;
        Ok(rows.into_iter().find(|row| row.mark == mark))
    }

    /// The live rows that still count.
    pub fn counting(&self) -> Result<Vec<Worker>> {
        let now = Moment::now();
        Ok(self.live()?.into_iter().filter(|worker| worker.counts(&now)).collect())
    }

    /// Every worker that an item has had, oldest first, in one repository or in any.
    pub fn attempts(&self, item: &ItemId, repo: Option<&Repo>) -> Result<Vec<Worker>> {
        let repo = repo.map(|repo| repo.git_dir.to_string_lossy());
        self.workers("item = ?1 AND (?2 IS NULL OR repo = ?2)", (item.as_str(), repo))
    }

    pub fn newest(&self) -> Result<WorkerId> {
        let query = "SELECT coalesce(max(id), 0) FROM workers";
        self.checked(self.db.query_row(query, [], |row| row.get(0).map(WorkerId)))
    }

    pub fn newer_than(&self, id: WorkerId) -> Result<Vec<Worker>> {
        self.workers("id > ?", [id.0])
    }

    /// Since the local midnight.
    pub fn spent_today(&self) -> Result<Spent> {
        let now = Timestamp::now().to_zoned_datetime(crate::base::sys::local_zone());
        self.spent_since(now.start_of_day().map_or(Timestamp::MIN, |start| start.timestamp()))
    }

    pub fn spent_since(&self, start: Timestamp) -> Result<Spent> {
        let query =
            "SELECT total(runs), total(usd), total(tokens) FROM workers WHERE reserved_at >= ?";
        self.checked(self.db.query_row(query, [start.as_millisecond()], |row| {
            let usage = Usage::new(row.get(1)?, row.get::<_, f64>(2)? as u64);
            Ok(Spent { runs: row.get::<_, f64>(0)? as usize, usage })
        }))
    }

    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let query = "SELECT value FROM facts WHERE name = ?";
        let value = self.db.query_row(query, [name], |row| row.get::<_, String>(0)).optional();
        self.checked(value)?.map(|value| self.decode(&value)).transpose()
    }

    fn workers(&self, condition: &str, params: impl Params) -> Result<Vec<Worker>> {
        self.records(&format!("SELECT record FROM workers WHERE {condition} ORDER BY id"), params)
    }

    /// Decodes the JSON in the one column that `query` selects.
    fn records<T: DeserializeOwned>(&self, query: &str, params: impl Params) -> Result<Vec<T>> {
        let read = || -> rusqlite::Result<Vec<String>> {
            self.db.prepare(query)?.query_map(params, |row| row.get(0))?.collect()
        };
        self.checked(read())?.iter().map(|record| self.decode(record)).collect()
    }

    fn decode<T: DeserializeOwned>(&self, json: &str) -> Result<T> {
        serde_json::from_str(json)
            .map_err(|cause| schema::damaged(&self.path, &cause).caused_by(cause))
    }

    fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|cause| schema::failure(&self.path, cause))
    }
}

/// A function that says whether the attempt that holds a lease is still alive. It opens the ledger
/// when it is first called.
pub fn attempt_verdicts(home: &Home) -> impl Fn(&Holder) -> Verdict + Send + Sync + 'static {
    let (home, opened) = (home.clone(), Mutex::new(None));
    move |holder| {
        let verdict = || {
            let Holder::Attempt { .. } = holder else { return None };
            let mut opened = opened.lock().ok()?;
            if opened.as_ref().is_none_or(|it: &Ledger| it.file().is_none_or(Opened::is_lost)) {
                *opened = Ledger::open_read_only(&home).ok();
            }
            let ledger = opened.as_ref()?;
            let row = ledger.worker(ledger.own_worker(holder).ok()??).ok()?;
            let goes_on = row.is_some_and(|row| row.counts(&Moment::now()));
            Some(if goes_on { Verdict::Alive } else { Verdict::Dead })
        };
        verdict().unwrap_or(Verdict::Unknown)
    }
}
