//! The admission lock, and every write that can be made under it.

use std::cell::Cell;
use std::ops::Deref;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use serde::Serialize;

use super::{Event, Kind, Ledger, WakeFile};
use crate::base::error::{Context, Result};
use crate::domain::admission::Pause;
use crate::domain::outcome::Outcome;
use crate::domain::worker::{Transition, Worker, WorkerId, WorkerState};
use crate::store::slots::{self, Use};

/// Finished rows beyond this many are dropped, once they no longer count towards a budget.
pub(super) const WORKERS_KEPT: i64 = 50_000;
const BUDGET_MEMORY_MS: i64 = 2 * 86_400_000;

/// Proof that the admission lock is held. What it reads cannot change until the lock is released.
pub struct Locked<'a> {
    ledger: &'a Ledger,
    made_room: Cell<bool>,
}

impl Deref for Locked<'_> {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        self.ledger
    }
}

impl Ledger {
    /// Runs `write` under the admission lock. Its writes all happen, or on an error none does.
    /// Returns `None`, with nothing written, if the lock stayed busy for the whole window.
    pub fn lock_within<T>(
        &self,
        window: Duration,
        write: impl FnOnce(&Locked<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.begin(window)?.map(|transaction| self.finish(transaction, write)).transpose()
    }

    /// Waits for the lock however long it takes.
    pub fn lock<T>(&self, write: impl FnOnce(&Locked<'_>) -> Result<T>) -> Result<T> {
        loop {
            if let Some(transaction) = self.begin(Duration::from_secs(60))? {
                return self.finish(transaction, write);
            }
        }
    }

    fn begin(&self, window: Duration) -> Result<Option<Transaction<'_>>> {
        self.checked(self.db.busy_timeout(window.min(Duration::from_secs(86_400))))?;
        let begun = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate);
        self.checked(self.db.busy_timeout(super::READ_WINDOW))?;
        match begun {
            Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
            begun => self.checked(begun).map(Some),
        }
    }

    fn finish<T>(
        &self,
        transaction: Transaction<'_>,
        write: impl FnOnce(&Locked<'_>) -> Result<T>,
    ) -> Result<T> {
        let locked = Locked { ledger: self, made_room: Cell::new(false) };
        let changes = self.db.total_changes();
        let value = write(&locked)?;
        self.checked(transaction.commit())?;
        if locked.made_room.get() {
            // A listener that misses this still wakes at its next tick.
            let _ = std::fs::File::create(WakeFile::Room.path(&self.home));
        }
        if self.db.total_changes() != changes {
            let _ = std::fs::File::create(WakeFile::News.path(&self.home));
        }
        Ok(value)
    }
}

impl Locked<'_> {
    /// Writes the reservation that `row` makes from its id.
    pub fn reserve(&self, row: impl FnOnce(WorkerId) -> Worker) -> Result<Worker> {
        self.check()?;
        let next = "SELECT seq + 1 FROM sqlite_sequence WHERE name = 'workers'";
        let worker = row(WorkerId(self.checked(self.db.query_row(next, [], |row| row.get(0)))?));
        self.save(&worker)?;
        self.keep_copy(&worker)?;
        let forget = "DELETE FROM workers WHERE id <= ? AND NOT live AND +reserved_at < ?";
        let old = worker.reserved_at.as_millisecond() - BUDGET_MEMORY_MS;
        if self.checked(self.db.execute(forget, (worker.id.0 - WORKERS_KEPT, old)))? > 0 {
            let forget = "DELETE FROM agent_runs
                WHERE worker <= ?1 AND worker NOT IN (SELECT id FROM workers WHERE id <= ?1)";
            self.checked(self.db.execute(forget, [worker.id.0 - WORKERS_KEPT]))?;
        }
        self.record(&Event::new(Kind::Reserved, worker.tree.display()).of(&worker))?;
        Ok(worker)
    }

    /// Changes a row. Its state changes only through [`Locked::advance`].
    pub fn amend(&self, id: WorkerId, change: impl FnOnce(&mut Worker)) -> Result<Worker> {
        let mut worker = self.known(id)?;
        change(&mut worker);
        self.save(&worker)?;
        // Once it has ended, its slot may be another's.
        if worker.state.is_live() {
            self.keep_copy(&worker)?;
        }
        Ok(worker)
    }

    /// Gives the worker another slot. Its trees in the old one must have been put away.
    pub fn change_slot(&self, row: &Worker, purpose: Use) -> Result<Worker> {
        let mut others = self.live()?;
        others.retain(|other| other.id != row.id);
        let trees = row.tree.parent().unwrap_or(&row.tree);
        let (slot, tree) = slots::allocate(trees, &self.id()?, &row.repo, &others, purpose)?;
        self.remove_copy(row)?;
        self.amend(row.id, |row| (row.slot, row.tree) = (Some(slot), tree.root))
    }

    /// Changes the row's state. `None`, with nothing written, if another process changed it first.
    pub fn advance(
        &self,
        id: WorkerId,
        transition: Transition,
        change: impl FnOnce(&mut Worker),
    ) -> Result<Option<Worker>> {
        let mut worker = self.known(id)?;
        let Some(state) = worker.state.after(transition) else { return Ok(None) };
        change(&mut worker);
        worker.state = state;
        if !state.is_live() {
            worker.ended_at = Some(Timestamp::now());
            self.make_room();
        }
        self.save(&worker)?;
        self.keep_copy(&worker)?;
        let outcome = worker.outcome.as_ref().map(Outcome::to_string).unwrap_or_default();
        let event = match state {
            WorkerState::Reserved | WorkerState::Draining => return Ok(Some(worker)),
            WorkerState::Running => {
                Event::new(Kind::Started, worker.agent.as_deref().unwrap_or(""))
            }
            WorkerState::Ended => Event::new(Kind::Ended, outcome),
            WorkerState::Revoked => Event::new(Kind::Revoked, outcome),
        };
        self.record(&event.of(&worker))?;
        Ok(Some(worker))
    }

    /// `false` if its worker registered first.
    pub fn revoke(&self, id: WorkerId, outcome: Outcome) -> Result<bool> {
        self.advance(id, Transition::Revoke, |worker| worker.outcome = Some(outcome))?;
        Ok(self.known(id)?.state == WorkerState::Revoked)
    }

    pub fn set_pause(&self, pause: Option<&Pause>) -> Result<()> {
        self.set_fact("pause", pause)?;
        self.make_room();
        self.record(&match pause {
            Some(pause) => Event::new(Kind::Paused, pause.why.as_deref().unwrap_or("")),
            None => Event::new(Kind::Resumed, ""),
        })
    }

    pub fn set_fact<T: Serialize>(&self, name: &str, value: Option<&T>) -> Result<()> {
        let written = match value {
            None => self.db.execute("DELETE FROM facts WHERE name = ?", [name]),
            Some(value) => {
                self.db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json(value)?))
            }
        };
        self.checked(written).map(drop)
    }

    /// Wakes the dispatchers after the commit.
    pub fn make_room(&self) {
        self.made_room.set(true);
    }

    fn save(&self, worker: &Worker) -> Result<()> {
        self.checked(write_row(&self.db, worker, json(worker)?))
    }
}

pub(super) fn write_row(db: &Connection, worker: &Worker, record: String) -> rusqlite::Result<()> {
    let live = worker.state.is_live();
    let usage = worker.usage.unwrap_or_default();
    let row = (
        worker.id.0,
        live,
        worker.repo.git_dir.to_string_lossy(),
        worker.item().map(|item| item.as_str()),
        worker.reserved_at.as_millisecond(),
        worker.progress.launched || (live && worker.agent.is_some()),
        usage.dollars(),
        i64::try_from(usage.tokens).unwrap_or(i64::MAX),
        record,
    );
    // A live worker counts as one run even before its agent starts.
    let save = "REPLACE INTO workers VALUES (?1, ?2, ?3, ?4, ?5,
        max(?6, (SELECT count(*) FROM agent_runs WHERE worker = ?1)), ?7, ?8, ?9)";
    db.execute(save, row).map(drop)
}

pub(super) fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).cannot("encode a ledger row")
}
