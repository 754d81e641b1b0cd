//! A hook call under a real worker and outside one, beside `true` and beside cc-safety-net.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::{Scratch, TENURE};
use crate::measure::case;
use crate::table;

/// Set when this program runs again as a worker's agent.
const AS_AGENT: &str = "TENURE_BENCH_AS_AGENT";
const PEER: &str = "cc-safety-net";
const BESIDE_TRUE: f64 = 4.0;
const CASES: [(&str, &str, i32); 3] = [
    ("A plain command", "git status --short", 0),
    (
        "A commit with a heredoc and a write",
        "cargo test >log 2>&1 && git commit -m \"$(cat <<'E'\nFix\nE\n)\"",
        0,
    ),
    ("A recorded denial", "git push --force", 2),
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
    let rows = Vec::from_iter(log.lines().filter(|line| line.starts_with('|')));
    assert_eq!(rows.len(), 2 * CASES.len(), "{log}");
    rows.into_iter().for_each(|row| table::add_line(row.into()));
    // Only a worker's agent gets its denials recorded, so this shows that the calls reached one.
    s.tenure(&["events"]).ok().prints("git push --force");

    let (name, command, code) = CASES[0];
    let call = ToolCall::new(&s.repo, command);
    case(format!("{name} outside a worker, beside `true`"), BESIDE_TRUE).times(
        500,
        || call.time(s.tenure_command(&["guard", "hook"]), code),
        || call.time(s.command("/usr/bin/true"), 0),
    );
}

/// Runs as the agent of a worker, and prints its rows into the worker's log.
pub fn measure() {
    for (name, command, code) in CASES {
        let call = ToolCall::new(&std::env::current_dir().unwrap(), command);
        let time = |program: &str, args: &[&str], code| {
            let mut command = Command::new(program);
            command.args(args);
            call.time(command, code)
        };
        let hook = || time(TENURE, &["guard", "hook"], code);
        case(format!("{name} under a worker, beside `true`"), BESIDE_TRUE)
            .times(500, hook, || time("/usr/bin/true", &[], 0));
        case(format!("The same, beside {PEER}"), 0.05)
            .needs(PEER)
            .times(15, hook, || time(PEER, &["hook", "--claude-code"], 0));
    }
}

/// A hook's input, in a file.
struct ToolCall(tempfile::NamedTempFile);

impl ToolCall {
    fn new(cwd: &Path, command: &str) -> ToolCall {
        let call = serde_json::json!({
            "cwd": cwd, "hook_event_name": "PreToolUse",
            "tool_name": "Bash", "tool_input": { "command": command },
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, call.to_string()).unwrap();
        ToolCall(file)
    }

    /// How long the program takes to answer the call, which it must do with this exit code.
    fn time(&self, mut program: Command, code: i32) -> Duration {
        program.stdin(File::open(&self.0).unwrap()).stdout(Stdio::null()).stderr(Stdio::null());
        let start = Instant::now();
        assert_eq!(program.status().unwrap().code(), Some(code), "{program:?}");
        start.elapsed()
    }
}
