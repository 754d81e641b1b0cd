//! A hook call, beside `true` and beside cc-safety-net.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::{Scratch, TENURE};
use crate::measure::case;
use crate::table;

/// Set when this program runs again as a worker's agent.
const AS_AGENT: &str = "TENURE_BENCH_AS_AGENT";
const PEER: &str = "cc-safety-net";
const CASES: [(&str, &str, i32); 3] = [
    ("A plain command", "git status --short", 0),
    (
        "A commit with a heredoc, and a write",
        "cargo test >log 2>&1 && git commit -m \"$(cat <<'E'\nFix\nE\n)\"",
        0,
    ),
    ("A denial, which is also written to the ledger", "git push --force", 2),
];

pub fn is_the_agent() -> bool {
    std::env::var_os(AS_AGENT).is_some()
}

pub fn run() {
    let s = Scratch::new();
    s.write("tenure.toml", format!("agent.pass_env = ['{AS_AGENT}']"));
    let own = std::env::current_exe().unwrap();
    let own = own.to_str().unwrap();
    let mut dispatch = s.tenure_command(&["dispatch", "--wait", "--prompt", "x", "--", own]);
    assert!(dispatch.env(AS_AGENT, "1").output().unwrap().status.success());
    let log = s.tenure(&["logs", "w-1"]).ok().stdout;
    log.lines().filter(|line| line.starts_with('|')).for_each(|row| table::add_line(row.into()));
}

/// Prints its rows into the worker's log.
pub fn measure() {
    let input = tempfile::NamedTempFile::new().unwrap();
    let time = |program: &str, args: &[&str], code: i32| -> Duration {
        let mut command = Command::new(program);
        command.args(args).stdin(File::open(input.path()).unwrap());
        let start = Instant::now();
        let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
        assert_eq!(status.code(), Some(code), "{command:?}");
        start.elapsed()
    };
    for (name, command, code) in CASES {
        let call = serde_json::json!({
            "cwd": std::env::current_dir().unwrap(), "hook_event_name": "PreToolUse",
            "tool_name": "Bash", "tool_input": { "command": command },
        });
        std::fs::write(input.path(), call.to_string()).unwrap();
        let hook = || time(TENURE, &["guard", "hook"], code);
        case(format!("{name}, beside `true`"), 3.0)
            .times(500, hook, || time("/usr/bin/true", &[], 0));
        case(format!("The same, beside {PEER}"), 0.05)
            .needs(PEER)
            .times(15, hook, || time(PEER, &["hook", "--claude-code"], 0));
    }
}
