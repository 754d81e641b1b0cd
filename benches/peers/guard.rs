//! A hook call, beside `true` and beside cc-safety-net.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::{Scratch, TENURE};
use crate::measure::{compare, installed};

/// Set when this program runs again as a worker's agent.
const AS_AGENT: &str = "TENURE_BENCH_AS_AGENT";
const PEER: &str = "cc-safety-net";
const CASES: [(&str, &str, i32); 3] = [
    ("a plain command", "git status --short", 0),
    ("a commit and a write", "cargo test >log 2>&1 && git commit -m \"$(cat <<'E'\nFix\nE\n)\"", 0),
    ("a denial", "git push --force", 2),
];

pub fn run() {
    if std::env::var_os(AS_AGENT).is_some() {
        return measure("under a worker");
    }
    let s = Scratch::new();
    s.write("tenure.toml", format!("agent.pass_env = ['{AS_AGENT}']"));
    let own = std::env::current_exe().unwrap();
    let own = own.to_str().unwrap();
    let mut dispatch =
        s.tenure_command(&["dispatch", "--wait", "--prompt", "x", "--", own, "guard"]);
    assert!(dispatch.env(AS_AGENT, "1").output().unwrap().status.success());
    let log = s.tenure(&["logs", "w-1"]).ok().stdout;
    log.lines()
        .filter(|line| line.contains("target") || line.contains(PEER))
        .for_each(|line| println!("{line}"));
}

fn measure(place: &str) {
    let (input, has_peer) = (tempfile::NamedTempFile::new().unwrap(), installed(PEER));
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
        compare(&format!("{name} {place}, beside true"), 3.0, 500, hook, || {
            time("/usr/bin/true", &[], 0)
        });
        if has_peer {
            compare(&format!("{name}, beside {PEER}"), 0.05, 15, hook, || {
                time(PEER, &["hook", "--claude-code"], 0)
            });
        }
    }
}
