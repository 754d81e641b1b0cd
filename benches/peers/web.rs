//! The inbox beside `review --json`, and what the page's code adds to a worker's memory.

use std::path::Path;
use std::process::Command;

use crate::harness::{Running, Scratch};
use crate::measure::{case, megabytes, proc_field, time};

const ENTRIES: usize = 200;

pub fn run() {
    let s = Scratch::new();
    s.host_config(crate::scale::NO_LIMITS);
    s.write("todo.md", crate::scale::checklist("T", ENTRIES));
    s.write("tenure.toml", format!("work = {{ jobs = 4, max_review = {ENTRIES} }}"));
    s.commit();
    time(&mut s.tenure_command(&["run", "--", "sh", "-c", "echo done > $TENURE_ITEM"]));
    let mut server = s.spawn(&["web", "--port", "0"]);
    let address = server.line();
    let inbox = ["--silent", "--fail", "--noproxy", "*", "--location", "--cookie", "", &address];
    case("The inbox with 200 entries, beside `review --json`", 2.0).needs("curl").times(
        11,
        || time(s.command("curl").args(inbox)),
        || time(&mut s.tenure_command(&["review", "--json"])),
    );
    let (with, plain) = (env!("CARGO_BIN_EXE_tenure"), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let mut build = Command::new(env!("CARGO"));
    build.args([
        "build",
        "--release",
        "--no-default-features",
        "--features",
        "etcd",
        "--target-dir",
    ]);
    time(build.arg(plain).current_dir(env!("CARGO_MANIFEST_DIR")));
    for (name, field) in [
        ("A worker's resident memory, beside a build without the page", "Rss:"),
        ("The part of it that is shared with no other worker", "Anonymous:"),
    ] {
        let binaries = [Path::new(with), &plain.join("release/tenure")];
        case(name, 1.2).amounts("MB", || binaries.map(|binary| worker_memory(binary, field)));
    }
}

fn worker_memory(binary: &Path, field: &str) -> f64 {
    let s = Scratch::new();
    s.write("todo.md", crate::scale::checklist("T", 1));
    s.commit();
    s.sh("mkfifo ../gate").ok();
    let agent = format!("echo $PPID > {0}/started; : < {0}/gate; echo > file", s.root.display());
    let run = Running::start(
        s.command(&binary.to_string_lossy()).args(["run", "--", "sh", "-c", &agent]),
    );
    s.lines("started", 1);
    let worker = s.read("started").trim().parse().unwrap();
    let memory = megabytes(proc_field(worker, "smaps_rollup", field));
    s.sh(": > ../gate").ok();
    run.wait().ok();
    memory
}
