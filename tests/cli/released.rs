//! A script that was written against a release keeps working: its commands, flags, JSON fields and
//! configuration are all still there. The fixtures may grow, and never lose a line.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::fleet::{WAITS, text};
use crate::harness::Scratch;

fn fixture(name: &str) -> String {
    let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/release-1");
    std::fs::read_to_string(format!("{dir}/{name}")).unwrap()
}

/// Fails if a line of the fixture is not among `today`, and shows what there is instead.
#[track_caller]
fn assert_keeps(name: &str, today: &BTreeSet<String>) {
    let released: BTreeSet<String> = fixture(name).lines().map(String::from).collect();
    let [lost, new] =
        [&released - today, today - &released].map(|set| Vec::from_iter(set).join("\n"));
    assert!(!released.is_empty() && lost.is_empty(), "lost:\n{lost}\nnew:\n{new}\n");
}

/// Another test holds the reference to what the parser accepts.
#[test]
fn every_released_command_and_flag_is_still_there() {
    let mut today = BTreeSet::new();
    let mut command = "";
    for line in include_str!("../../docs/commands.md").lines() {
        let quoted = line.split('`').nth(1).unwrap_or_default();
        if line.starts_with("##") && quoted.starts_with("tenure ") {
            command = quoted;
            today.insert(command.to_owned());
        } else if line.starts_with("| `-") {
            let flags = quoted.split([' ', ',']).filter(|word| word.starts_with('-'));
            today.extend(flags.map(|flag| format!("{command} {flag}")));
        }
    }
    assert_keeps("commands.txt", &today);
}

#[test]
fn released_configurations_are_still_read() {
    let s = Scratch::project("A-1", "", "");
    s.write("tenure.toml", fixture("tenure.toml"));
    s.write(s.home.join("config.toml"), fixture("config.toml"));
    assert_eq!(s.tenure(&["plan"]).ok().stderr, "");
}

/// "status .workers[].pid number", for each field of `value`. One that is null has no type.
fn note(seen: &mut BTreeSet<String>, path: &str, value: &Value) {
    let kind = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, it)| note(seen, &format!("{path}.{key}"), it));
        }
        Value::Array(all) => {
            all.iter().for_each(|one| note(seen, &format!("{path}[]"), one));
            " array"
        }
        Value::Null => "",
        Value::Bool(_) => " boolean",
        Value::Number(_) => " number",
        Value::String(_) => " string",
    };
    seen.extend([path.to_owned(), format!("{path}{kind}")]);
}

#[test]
fn every_released_json_field_is_still_printed_with_its_type() {
    let agent = format!(
        "case $TENURE_ITEM in A-1) touch new;; A-2) touch half; exit 3;; A-3|A-4) echo >> tenure.toml;;\n\
         *) {WAITS}\nesac"
    );
    let s = Scratch::project("A-1 A-2 A-3 A-4", &agent, "attempts = 1");
    let mut seen = BTreeSet::new();
    let mut ask = |command: &str, args: &[&str]| {
        let words: Vec<&str> = command.split(' ').chain(["--json"]).chain(args.to_vec()).collect();
        let answer = s.tenure(&words).json();
        note(&mut seen, &format!("{command} "), &answer);
        answer
    };
    for command in ["plan", "run", "items", "attempts", "events", "report"] {
        ask(command, &[]);
    }
    ask("logs", &["A-2"]);
    ask("why", &["A-2"]);
    let pack = ask("pack list", &[])[0]["id"].take();
    ask("pack show", &[text(&pack)]);
    ask("pack drop", &[text(&pack)]);
    let pack = ask("pack list", &[])[0]["id"].take();
    ask("pack apply", &[text(&pack)]);
    ask("guard explain", &["git push"]);

    let token = ask("lease claim", &["X"])[0]["token"].take();
    ask("lease renew", &["--token", text(&token), "X"]);
    ask("lease claim", &["--owner", &std::process::id().to_string(), "Z"]);
    ask("lease list", &[]);
    ask("lease release", &["--token", text(&token), "X"]);
    ask("lease claim", &["--ttl", "1ms", "Y"]);
    ask("lease reclaim", &["--ttl", "0s"]);
    let mut holder = s.spawn(&["lock", "run", "name", "--", "sh", "-c", "echo; sleep 600"]);
    holder.line();
    ask("lock status", &[]);

    let worker = ask("dispatch", &[])["worker"].take();
    s.started(1);
    ask("dispatch", &[]);
    ask("pause", &["--why", "so that nothing more starts"]);
    ask("retry", &["A-2"]);
    s.host_config("[[timer]]\nname = 'rounds'\nschedule = '0 0 29 2 *'\nrepo = '~/repo'");
    ask("up", &["."]);
    ask("status", &[]);
    ask("down", &[]);
    ask("stop", &[text(&worker)]);
    ask("resume", &[]);
    s.agent(WAITS);
    let run = s.spawn(&["run"]);
    s.started(2);
    ask("status", &[]);
    s.release("all");
    run.wait();
    s.git(&["worktree", "add", "-q", "--detach", "../home/trees/w-99-000000"]);
    ask("clean", &[]);
    ask("doctor", &[]);
    std::fs::remove_file(s.repo.join("tenure.toml")).unwrap();
    ask("init", &[]);
    assert_keeps("json.txt", &seen);
}
