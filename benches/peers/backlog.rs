//! `plan` on 100,000 items, beside `plan` on 10,000 and beside `jq length` on the same file.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Scratch, TENURE};
use crate::measure::{compare, installed, report, time};

const ROUNDS: usize = 7;

pub fn run() {
    let s = Scratch::new();
    for (name, count) in [("small", 10_000), ("large", 100_000)] {
        let items: Vec<Value> = (0..count).map(item).collect();
        s.write(format!("../{name}.json"), serde_json::to_vec(&items).unwrap());
    }
    let plan = |file: &str| s.tenure_command(&["plan", "--json", "--backlog", file]);
    let (small, large) = (|| time(&mut plan("../small.json")), || time(&mut plan("../large.json")));
    compare("time, 100,000 items / 10,000", 12.0, ROUNDS, large, small);
    if installed("time") {
        let peak = |file| peak_megabytes(s.command("time"), file);
        report(
            "memory, 100,000 items / 10,000",
            "MB",
            peak("../large.json"),
            peak("../small.json"),
            12.0,
        );
    }
    if installed("jq") {
        let jq = || time(s.command("jq").args(["length", "../large.json"]));
        compare("time, 100,000 items / jq length", 3.0, ROUNDS, large, jq);
    }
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

/// By GNU `time`. Linux would charge a child of this process with this process's own peak.
fn peak_megabytes(mut time: Command, file: &str) -> f64 {
    let output =
        time.args(["-f", "%M", TENURE, "plan", "--json", "--backlog", file]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let kilobytes = String::from_utf8_lossy(&output.stderr).lines().last().unwrap().parse::<f64>();
    kilobytes.unwrap() * 1024.0 / 1e6
}
