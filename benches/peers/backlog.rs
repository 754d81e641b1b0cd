//! `plan` on 100,000 items, beside `plan` on 10,000 and beside `jq length` on the same file.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Scratch, TENURE};
use crate::measure::{case, megabytes, time};

const ROUNDS: usize = 5;

pub fn run() {
    let s = Scratch::new();
    for (name, count) in [("small", 10_000), ("large", 100_000)] {
        let items: Vec<Value> = (0..count).map(item).collect();
        s.write(format!("../{name}.json"), serde_json::to_vec(&items).unwrap());
    }
    let plan = |file: &str| s.tenure_command(&["plan", "--json", "--backlog", file]);
    let (small, large) = (|| time(&mut plan("../small.json")), || time(&mut plan("../large.json")));
    case("`plan` on 100,000 items, beside 10,000", 12.0).times(ROUNDS, large, small);
    let peak = |file| peak_megabytes(s.command("time"), file);
    case("Its peak resident memory", 12.0)
        .needs("time")
        .amounts("MB", || ["../large.json", "../small.json"].map(peak));
    let jq = || time(s.command("jq").args(["length", "../large.json"]));
    case("`plan` on 100,000 items, beside `jq length`", 3.0).needs("jq").times(ROUNDS, large, jq);
}

/// A third are done, and all but every tenth depend on the one before.
fn item(n: usize) -> Value {
    let depends_on = (!n.is_multiple_of(10)).then(|| format!("ITEM-{}", n - 1));
    json!({
        "id": format!("ITEM-{n}"),
        "title": format!("Make step {n} of the import report its progress"),
        "body": "It is silent for minutes, so people think that it hangs. Print a line a second.",
        "status": if n.is_multiple_of(3) { "done" } else { "todo" },
        "priority": format!("P{}", n % 4),
        "labels": ["import", "ux"],
        "depends_on": Vec::from_iter(depends_on),
    })
}

/// Measured by GNU `time`, because Linux counts this process's own peak towards a direct child's.
fn peak_megabytes(mut time: Command, file: &str) -> f64 {
    let output =
        time.args(["-f", "%M", TENURE, "plan", "--json", "--backlog", file]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let kilobytes = String::from_utf8_lossy(&output.stderr).lines().last().unwrap().parse::<f64>();
    megabytes(kilobytes.unwrap())
}
