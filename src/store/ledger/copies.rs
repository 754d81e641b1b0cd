//! The copies of rows under `rows/`, from which a new ledger learns what a lost one had under way.
//!
//! Each slot has one file, with the row of its latest worker. The new ledger has an id of its own,
//! since the old one may be in use somewhere else. It inherits those rows, so their workers are
//! recovered and their leases settled like any others.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tenure_lease::Holder;

use super::{Ledger, locked, schema};
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::domain::feedback::AttemptId;
use crate::domain::outcome::Ending;
use crate::domain::worker::{Worker, WorkerId, WorkerState};

const DIR: &str = "rows";
const FACT: &str = "inherited";

#[derive(Serialize, Deserialize)]
struct Copy<W> {
    /// The id of the ledger that the worker's lease names.
    ledger: String,
    row: W,
}

/// The workers that a ledger has inherited, each with the id of its first ledger.
#[derive(Default, Serialize, Deserialize)]
pub struct Inherited(BTreeMap<WorkerId, String>);

impl Inherited {
    /// The ledger's id as the lease of this holder has it, if the holder is an inherited worker.
    pub fn ledger_of(&self, holder: &Holder) -> Option<&str> {
        let attempt = AttemptId::of(holder)?;
        self.0.get(&attempt.worker).map(String::as_str).filter(|id| *id == attempt.ledger)
    }
}

impl Ledger {
    pub fn inherited(&self) -> Result<Inherited> {
        Ok(self.fact(FACT)?.unwrap_or_default())
    }

    /// The holder's row id, if it is a worker of this ledger or one that this ledger has inherited.
    pub fn own_worker(&self, holder: &Holder) -> Result<Option<WorkerId>> {
        let Some(attempt) = AttemptId::of(holder) else { return Ok(None) };
        let is_own = attempt.ledger == self.id()? || self.inherited()?.ledger_of(holder).is_some();
        Ok(is_own.then_some(attempt.worker))
    }

    /// For a row that is about to move to another slot.
    pub(super) fn remove_copy(&self, row: &Worker) -> Result<()> {
        let slot = row.slot.filter(|_| self.check().is_ok());
        slot.map_or(Ok(()), |slot| files::remove(&dir(&self.home).join(slot.0.to_string())))
    }

    /// Call it under the admission lock. A full disk must not keep the row itself from being written,
    /// so a copy that cannot be brought up to date is removed.
    pub(super) fn keep_copy(&self, row: &Worker) -> Result<()> {
        let (Some(slot), Some(file)) = (row.slot, &self.file) else { return Ok(()) };
        if file.is_lost() && self.path.exists() {
            // The copies are now the new ledger's.
            return Ok(());
        }
        let ledger = self.inherited()?.0.remove(&row.id).map_or_else(|| self.id(), Ok)?;
        let (text, path) =
            (locked::json(&Copy { ledger, row })?, dir(&self.home).join(slot.0.to_string()));
        let write = || {
            let draft = self.home.dir(DIR)?.join(format!("{}.new", slot.0));
            let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path));
            written.cannot(format_args!("write {}", path.display()))
        };
        write().or_else(|error| {
            log::warn!("{error}");
            files::remove(&path)
        })
    }
}

fn dir(home: &Home) -> PathBuf {
    home.state().join(DIR)
}

/// Adds the copies to a ledger that has no workers yet. `path` names it in errors.
pub(super) fn inherit(db: &rusqlite::Connection, home: &Home, path: &Path) -> Result<()> {
    let mut inherited = Inherited::default();
    for file in files::entries(&dir(home))?.iter().filter(|file| file.extension().is_none()) {
        let read = fs::read(file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        // A damaged copy must not keep a new ledger from being made. Its lease still has a TTL.
        let read = read.inspect_err(|cause| log::warn!("{} is not used: {cause}", file.display()));
        let Ok(Copy::<Worker> { ledger, mut row }) = read else { continue };
        if row.state == WorkerState::Reserved {
            // Its dispatcher may revoke it in the lost ledger, so no worker may take it in this one.
            (row.state, row.ended_at) = (WorkerState::Revoked, Some(jiff::Timestamp::now()));
            row.outcome = Some(Ending::Revoked.because("the ledger was removed or moved"));
        }
        locked::write_row(db, &row, locked::json(&row)?)
            .map_err(|cause| schema::failure(path, cause))?;
        inherited.0.insert(row.id, ledger);
    }
    if !inherited.0.is_empty() {
        let written =
            db.execute("INSERT INTO facts VALUES (?, ?)", (FACT, locked::json(&inherited)?));
        written.map_err(|cause| schema::failure(path, cause))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::slot::Slot;
    use crate::domain::worker::Transition;

    #[test]
    fn a_new_ledger_inherits_the_latest_worker_of_each_slot_under_its_first_ledgers_id() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path().to_owned());
        let first = Ledger::open(&home).unwrap();
        let reserve = |ledger: &Ledger, slot| {
            let row = |id| Worker { slot: Some(Slot(slot)), ..Worker::sample(id) };
            ledger.lock(|locked| locked.reserve(row)).map(|row| row.id)
        };
        let [earlier, running, reserved] = [1, 1, 2].map(|slot| reserve(&first, slot).unwrap());
        first.lock(|locked| locked.advance(running, Transition::Redeem, |_| {})).unwrap();
        let holder = |ledger: &str, id: WorkerId| Holder::attempt("host", ledger, &id.to_string());
        let id = first.id().unwrap();
        fs::write(super::dir(&home).join("9"), "damaged").unwrap();

        for _ in 0..2 {
            fs::remove_file(&first.path).unwrap();
            assert!(reserve(&first, 3).unwrap_err().message.contains("was removed or moved"));
            for new in [Ledger::open_read_only(&home).unwrap(), Ledger::open(&home).unwrap()] {
                assert_ne!(new.id().unwrap(), id);
                assert_eq!(new.known(reserved).unwrap().state, WorkerState::Revoked);
                assert_eq!(new.own_worker(&holder(&id, running)).unwrap(), Some(running));
                assert_eq!(new.own_worker(&holder(&id, earlier)).unwrap(), None);
                assert_eq!(new.own_worker(&holder("another", running)).unwrap(), None);
                new.lock(|locked| locked.amend(running, |row| row.sent = true)).unwrap();
            }
        }
        assert!(reserve(&Ledger::open(&home).unwrap(), 3).unwrap() > reserved);
    }
}
