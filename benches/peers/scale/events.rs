//! A full ledger of 100,000 events beside one of 10,000, with a worker for each three of them.

use std::time::Duration;

use super::{NO_LIMITS, SAME, TENFOLD, both, checklist, command};
use crate::harness::Scratch;
use crate::measure::case;

/// Copies the row and the events of the one real worker, each time for another item. Those that
/// the views are asked about are the oldest, and so the slowest to find.
const COPY: [&str; 2] = [
    "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
     INSERT INTO workers SELECT i, live, repo || '-gone', 'X-' || i, reserved_at, runs, usd, tokens,
         json_set(record, '$.id', 'w-' || i, '$.task.item', 'X-' || i,
                  '$.repo.git_dir', repo || '-gone', '$.repo.root', repo || '-gone')
     FROM n, workers WHERE id = 1",
    "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
     INSERT INTO events (at, kind, worker, repo, item, text)
     SELECT at, kind, i, repo || '-gone', 'X-' || i, text FROM n, events WHERE worker = 1 ORDER BY i, id",
];

pub fn run() {
    let hosts = [100_000, 10_000].map(with_history);
    for (name, words, target) in [
        ("`report` on 100,000 events, beside 10,000", "report", TENFOLD),
        ("`report --html`", "report --html ../report.html", TENFOLD),
        ("`report --json`", "report --json", TENFOLD),
        ("`events --json` for them all", "events --json --since 1d", TENFOLD),
        ("`events --item`", "events --item T-0", TENFOLD),
        ("`events -n 50`", "events -n 50", SAME),
        ("`why`", "why T-1", SAME),
        ("`status`", "status", SAME),
        ("`dispatch --wait`", "dispatch --wait -- true", SAME),
    ] {
        let rounds = if target == SAME { 21 } else { 5 };
        both(case(name, target), rounds, &hosts, |s| command(s, words));
    }
    both(case("`top`, to its first frame and out", SAME).needs("script"), 7, &hosts, top);
}

/// `top` is timed from inside the terminal, because starting `script` takes far longer than `top`
/// does.
fn top(s: &Scratch) -> Duration {
    let stamp = "date +%s%N >> ../stamps";
    let inside = format!("stty rows 40 cols 120; {stamp}; tenure top && {stamp}");
    s.sh(&format!("rm -f ../stamps; echo q | script -qec '{inside}' /dev/null")).ok();
    let stamps = Vec::from_iter(s.read("stamps").lines().map(|it| it.parse::<u64>().unwrap()));
    Duration::from_nanos(stamps[1] - stamps[0])
}

fn with_history(events: u32) -> Scratch {
    let s = Scratch::new();
    s.host_config(NO_LIMITS);
    s.write("todo.md", checklist("T", 2));
    s.commit();
    s.tenure(&["run", "--only", "T-0", "--", "sh", "-c", "echo x > file"]).ok();
    let ledger = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    for statement in COPY {
        ledger.execute(statement, [events / 3]).unwrap();
    }
    s
}
