//! The ledger's file: making it, migrating it, and refusing one that cannot be trusted.

use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::domain::worker::WorkerId;
use crate::store::release;

/// Step N takes a ledger from version N to N + 1. A released step never changes.
/// A worker's `record` is its JSON; the other columns repeat what queries select by.
const MIGRATIONS: &[&str] = &[FORMAT_1, FORMAT_2];

const FORMAT_1: &str = "
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE workers (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        live INTEGER NOT NULL,
        repo TEXT NOT NULL,
        item TEXT,
        reserved_at INTEGER NOT NULL,
        runs INTEGER NOT NULL,
        usd REAL NOT NULL,
        tokens INTEGER NOT NULL,
        record TEXT NOT NULL
    ) STRICT;
    CREATE INDEX live_workers ON workers (id) WHERE live;
    CREATE INDEX workers_by_item ON workers (item, repo);
    CREATE INDEX workers_by_repo ON workers (repo);
    CREATE INDEX spending ON workers (reserved_at, runs, usd, tokens);
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at INTEGER NOT NULL,
        kind TEXT NOT NULL,
        worker INTEGER,
        repo TEXT,
        item TEXT,
        text TEXT NOT NULL
    ) STRICT;
";

/// A release 1 worker that has the ledger open goes on writing to it. So this step leaves the tables
/// of format 1 as they are, and may be run more than once: see [`upgrade`].
const FORMAT_2: &str = "
    CREATE TABLE IF NOT EXISTS agent_runs (
        worker INTEGER NOT NULL,
        number INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (worker, number)
    ) STRICT, WITHOUT ROWID;
";

/// Makes the ledger under another name and renames it, so that a file which exists is complete,
/// and an empty one is known to be damaged.
pub fn create(home: &Home, path: &Path) -> Result<()> {
    let lock = tenure_lock::Lock::new(home.dir("run")?.join("ledger.lock"));
    let _making = lock.acquire().cannot("lock the ledger to create it")?;
    if path.try_exists().cannot(format_args!("look for {}", path.display()))? {
        return Ok(());
    }
    // SQLite would replay the journal of a ledger that was moved away into the new one.
    for leftover in ["sqlite-wal", "sqlite-shm", "new", "new-journal", "new-wal", "new-shm"] {
        files::remove(&path.with_extension(leftover))?;
    }
    // Logs outlive a ledger that was moved away, so their ids are not given out again.
    let logs = files::entries(&home.dir("logs")?)?;
    let used = logs.iter().filter_map(|log| log.file_stem()?.to_str()?.parse::<WorkerId>().ok());
    let (draft, id) = (path.with_extension("new"), crate::base::random::name()?);
    let fill = || {
        let db = Connection::open(&draft)?;
        db.execute_batch("BEGIN")?;
        initialize(&db, &id)?;
        db.execute(
            "INSERT INTO sqlite_sequence VALUES ('workers', ?)",
            [used.max().unwrap_or_default().0],
        )?;
        Ok(db)
    };
    let failed = |cause| failure(path, cause);
    let db = fill().map_err(failed)?;
    super::copies::inherit(&db, home, path)?;
    db.execute_batch("COMMIT; PRAGMA journal_mode = WAL").map_err(failed)?;
    db.close().map_err(|(_, cause)| failed(cause))?;
    std::fs::rename(&draft, path).cannot(format_args!("create {}", path.display()))
}

/// What a host that has never run anything looks like.
pub fn empty() -> rusqlite::Result<Connection> {
    let db = Connection::open_in_memory()?;
    initialize(&db, "")?;
    Ok(db)
}

fn initialize(db: &Connection, id: &str) -> rusqlite::Result<()> {
    migrate(db, MIGRATIONS)?;
    db.execute("INSERT INTO facts VALUES ('id', json_quote(?))", [id]).map(drop)
}

pub fn open(path: &Path) -> Result<Connection> {
    let failed = |cause| failure(path, cause);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    if path.metadata().is_ok_and(|file| file.len() == 0) {
        return Err(damaged(path, "the file is empty"));
    }
    let db = Connection::open_with_flags(path, flags).map_err(failed)?;
    db.busy_timeout(super::READ_WINDOW).map_err(failed)?;
    // A power cut may lose the last commits but ends every process that they describe as well.
    db.pragma_update(None, "synchronous", "NORMAL").map_err(failed)?;
    match version(&db).map_err(failed)? {
        0 => return Err(damaged(path, "it has no schema version")),
        found if found > MIGRATIONS.len() => {
            let (path, known) = (path.display(), MIGRATIONS.len());
            return Err(Error::failed(format!(
                "the ledger {path} has schema version {found}, newer than this Tenure's {known}"
            ))
            .hint("upgrade Tenure; the ledger was left as it is"));
        }
        _ => {}
    }
    Ok(db)
}

/// Brings an older ledger to the newest format.
///
/// Release 1 refuses a ledger with a newer version, and a running worker of that release opens it
/// again for each tool call of its agent, as its keeper does for each start. So while either is
/// alive, the new tables are added and the version stays at 1. Until it moves, every live row has to
/// be one that release 1 can read.
pub fn upgrade(db: &Connection, home: &Home) -> rusqlite::Result<()> {
    let exists = |rows: &str| db.prepare(&format!("SELECT 1 FROM {rows}"))?.exists([]);
    let release_1_runs = || -> rusqlite::Result<bool> {
        Ok(version(db)? == 1
            && (exists("workers WHERE live AND record ->> 'format' IS NULL")?
                || release::keeper_differs(home).unwrap_or(true)))
    };
    if version(db)? == MIGRATIONS.len()
        || (release_1_runs()? && db.table_exists(None, "agent_runs")?)
    {
        return Ok(());
    }
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    if release_1_runs()? {
        db.execute_batch(FORMAT_2)?
    } else {
        migrate(db, MIGRATIONS)?
    }
    transaction.commit()
}

fn version(db: &Connection) -> rusqlite::Result<usize> {
    db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(|n| n as usize)
}

/// Inside a transaction. The version is read again there, since another process may have migrated first.
fn migrate(db: &Connection, steps: &[&str]) -> rusqlite::Result<()> {
    for (done, step) in steps.iter().enumerate().skip(version(db)?) {
        db.execute_batch(step)?;
        db.pragma_update(None, "user_version", done as u32 + 1)?;
    }
    Ok(())
}

pub fn failure(path: &Path, cause: rusqlite::Error) -> Error {
    let next_step = match cause.sqlite_error_code() {
        None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
            return damaged(path, &cause).caused_by(cause);
        }
        Some(ErrorCode::DatabaseBusy) => "another process holds it; look for a suspended `tenure`",
        Some(_) => "check that its disk has room and that you may write to it",
    };
    Error::failed(format!("cannot use the ledger {}: {cause}", path.display()))
        .hint(next_step)
        .caused_by(cause)
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    let path = path.display();
    Error::failed(format!("the ledger {path} is corrupt: {cause}")).hint(format!(
        "wait until no `tenure worker` process is left, then move {path} aside and a new one is \
         made. Leases, branches and logs do not depend on it; a pause and today's budget do"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_runs_only_the_missing_steps_and_keeps_the_rows() {
        let db = empty().unwrap();
        let later = [MIGRATIONS, &["ALTER TABLE facts ADD COLUMN note TEXT"]].concat();
        migrate(&db, &later).unwrap();
        migrate(&db, &later).unwrap();
        assert_eq!(version(&db).unwrap(), MIGRATIONS.len() + 1);
        let query = "SELECT name FROM facts WHERE note IS NULL";
        assert_eq!(db.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(), "id");
    }
}
