//! Whether the holder of a lease is still working, and how its attempt ended if it is not.

use std::fmt;

use tenure_lease::{Holder, Record, State, Token};

use super::History;
use crate::domain::feedback::AttemptId;
use crate::domain::outcome::{Ending, Outcome, Progress};
use crate::domain::worker::{Worker, WorkerId};
use crate::git::Oid;

/// Whether the claim that `token` names still holds the item.
pub fn is_held_by(record: &Record, token: &Token) -> bool {
    record.token == *token && record.state.is_held()
}

/// Whether that claim holds the item, and lets another worker land it as part of `commit`.
pub fn allows(record: &Record, token: &Token, commit: &Oid) -> bool {
    is_held_by(record, token)
        && matches!(&record.state, State::Landing { candidate, .. } if candidate == commit.as_str())
}

/// A held lease, as it looks from one ledger. It displays as its holder.
pub struct Holding<'a> {
    pub record: &'a Record,
    pub ledger_id: &'a str,
}

impl Holding<'_> {
    /// The holder's row, if this ledger has it.
    pub fn own_worker(&self) -> Option<WorkerId> {
        let attempt = AttemptId::of(&self.record.holder)?;
        (attempt.ledger == self.ledger_id).then_some(attempt.worker)
    }

    /// For this ledger's own attempts only `live` decides, however old their leases are. For any other
    /// holder, `abandoned` decides. `live` has to be read after the lease.
    pub fn is_over(&self, live: &[Worker], abandoned: bool) -> bool {
        self.own_worker().map_or(abandoned, |id| !live.iter().any(|worker| worker.id == id))
    }

    /// How the attempt ended, once it is over. Without its row, an attempt that has no result yet is
    /// assumed to have run its agent.
    pub fn ending(&self, row: Option<Worker>) -> (Outcome, Progress) {
        let record = self.record;
        match row {
            Some(row) => {
                let ending = if row.process.is_some() { Ending::Killed } else { Ending::Revoked };
                let told = row.outcome.or(row.stop);
                (told.unwrap_or_else(|| ending.because("its process died")), row.progress)
            }
            None if matches!(record.holder, Holder::Attempt { .. }) => {
                let launched = record.state != State::Held || History::of(record).result.is_none();
                let silent = Ending::Killed.because(format!("{self} stopped renewing its lease"));
                (silent, Progress { launched, ..Progress::default() })
            }
            None => (Ending::Revoked.because("a script's lease ran out"), Progress::default()),
        }
    }
}

impl fmt::Display for Holding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.record.holder {
            Holder::Attempt { ledger, worker, .. } if ledger == self.ledger_id => {
                write!(f, "worker {worker}")
            }
            Holder::Attempt { host, worker, .. } => {
                write!(f, "worker {worker} of another Tenure on {host}")
            }
            Holder::Process(owner) => write!(f, "claimed by {owner}"),
            Holder::Command { process, .. } => write!(f, "claimed by {process}"),
            Holder::Detached => f.write_str("claimed by a detached lease"),
            _ => f.write_str("claimed by an unknown kind of holder"),
        }
    }
}
