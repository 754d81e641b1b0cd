mod catching_up;
mod holders;
mod paid_runs;
mod planning;

use serde_json::json;
use tenure_lease::{Holder, Record, State as LeaseState};

use super::*;
use crate::backlog::Status;
use crate::domain::lifecycle::{self, History};
use crate::git::Oid;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const TTL: Duration = Duration::from_secs(60);

fn commit() -> Oid {
    serde_json::from_value(json!("c".repeat(40))).unwrap()
}

fn held_by(holder: Holder) -> Record {
    let mut record = Record::new("A".parse().unwrap(), "r", holder, TTL);
    (record.claimed_at, record.renewed_at) = (NOW, NOW);
    record
}

/// Held by the worker w-1 of `host`, whose ledger has the same name.
fn held_on(host: &str) -> Record {
    held_by(Holder::attempt(host, host, "w-1"))
}
