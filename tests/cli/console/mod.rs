//! The views.

mod events;
mod report;
mod status;
mod top;
mod why;

use crate::harness::Scratch;

/// Copies the ledger's first worker and first event, as a long history would.
fn multiply(s: &Scratch, workers: u32, events: u32) {
    let db = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    let count =
        "WITH RECURSIVE n(i) AS (SELECT 1001 UNION ALL SELECT i + 1 FROM n WHERE i < 1000 + ?)";
    let rows =
        "INSERT INTO workers SELECT i, live, repo, 'X-' || i, reserved_at, runs, usd, tokens,
        json_set(record, '$.id', 'w-' || i, '$.task.item', 'X-' || i) FROM n, workers WHERE id = 1";
    db.execute(&format!("{count} {rows}"), [workers]).unwrap();
    let rows =
        "INSERT INTO events (at, kind, text) SELECT at, 'denied', i FROM n, events WHERE id = 1";
    db.execute(&format!("{count} {rows}"), [events]).unwrap();
}
