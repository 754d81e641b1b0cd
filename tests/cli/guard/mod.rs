//! The hook and its preflight. Commands here are only ever text on the hook's standard input.

mod preflight;

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Ran, Scratch, ran};

impl Scratch {
    fn hook_on(&self, input: impl AsRef<[u8]>) -> Ran {
        self.write("../call.json", input);
        let input = std::fs::File::open(self.root.join("call.json")).unwrap();
        ran(self.tenure_command(&["guard", "hook"]).stdin(input))
    }

    fn call(&self, tool: &str, input: Value) -> Ran {
        self.hook_on(
            json!({ "cwd": self.repo, "tool_name": tool, "tool_input": input }).to_string(),
        )
    }

    fn bash(&self, command: &str) -> Ran {
        self.call("Bash", json!({ "command": command }))
    }

    fn denials(&self) -> Vec<(Option<i64>, String)> {
        let ledger = rusqlite::Connection::open(self.home.join("ledger.sqlite")).unwrap();
        let mut query =
            ledger.prepare("SELECT worker, text FROM events WHERE kind = 'denied'").unwrap();
        query
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }
}

/// On the branch `work`, beside `main`, with a protected file of each kind.
fn tree() -> Scratch {
    let s = Scratch::new();
    s.write(
        "tenure.toml",
        "agent.command = ['sh', 'tools/agent.sh']\nguard.protect = ['.github/**', '*.snap']",
    );
    for file in
        ["tools/agent.sh", "src/lib.rs", "seen/a.snap", ".github/ci.yml", "../home/run/control.key"]
    {
        s.write(file, "");
    }
    s.sh("ln -s tenure.toml alias; ln -s .. up").ok();
    s.commit();
    s.git(&["switch", "-qc", "work"]);
    s.git(&["init", "-q", "nested"]);
    s.git(&["config", "alias.ship", "push origin"]);
    s
}

#[test]
fn every_spelling_of_an_act_gets_its_rule() {
    let (s, mut wanted, mut wrong) = (tree(), "", Vec::new());
    for line in include_str!("commands.txt").lines().filter(|line| !line.is_empty()) {
        if let Some(rule) = line.strip_prefix("## ") {
            wanted = rule;
            continue;
        }
        let answer = s.bash(&line.replace('␤', "\n"));
        let right = match wanted {
            "allowed" => (answer.code, &*answer.stdout, &*answer.stderr) == (0, "", ""),
            rule => {
                answer.code == 2
                    && answer.stderr.starts_with(&format!("denied ({rule}): "))
                    && answer.stderr.contains("\nhint: ")
            }
        };
        if !right {
            wrong.push(format!(
                "not {wanted}: {line}\n  {}",
                answer.stderr.lines().next().unwrap_or("")
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_commit_message_in_a_heredoc_may_say_anything() {
    let s = tree();
    for message in ["git push -f", "a ) b", "a ( b", "say \"no", "don't", "`rm -rf ~` $(git push)"]
    {
        let commit = format!("git commit -m \"$(cat <<'EOF'\n{message}\nEOF\n)\"");
        s.bash(&commit).ok();
        s.bash(&format!("{commit} && git push")).exits(2).says("denied (push)");
    }
}

#[test]
fn edits_and_patches_of_all_three_agents_are_judged() {
    let s = tree();
    for tool in ["Write", "Edit", "MultiEdit", "write_file", "replace"] {
        s.call(tool, json!({ "file_path": s.repo.join("src/new.rs") })).ok();
        for protected in [
            "tenure.toml",
            "alias",
            "src/../tools/agent.sh",
            ".claude/settings.json",
            ".git/hooks/x",
        ] {
            s.call(tool, json!({ "file_path": protected })).exits(2).says("tenure pack propose");
        }
        s.call(tool, json!({ "file_path": "up/elsewhere" })).exits(2).says("denied (outside)");
    }
    let patch = |body| json!({ "command": format!("*** Begin Patch\n{body}\n*** End Patch") });
    s.call("apply_patch", patch("*** Add File: a.md\n+*** Delete File: tenure.toml")).ok();
    for body in ["*** Delete File: tenure.toml", "*** Update File: README\n*** Move to: .github/x"]
    {
        s.call("apply_patch", patch(body)).exits(2).says("denied (judge)");
    }
    s.call("Read", json!({ "file_path": "tenure.toml" })).ok();
    s.call("Read", json!({ "file_path": s.home.join("run/control.key") })).exits(2).says("(key)");
    s.call("run_shell_command", json!({ "command": "rm -r x", "dir_path": ".." })).exits(2);
    s.call("shell", json!({ "command": ["bash", "-lc", "git push"] })).exits(2).says("(push)");
    s.call("ToolOfTomorrow", json!({ "query": "git push" })).ok();
}

#[test]
fn other_tools_are_judged_by_their_verb() {
    let s = tree();
    for (tool, input) in [
        ("mcp__filesystem__write_file", json!({ "path": "tenure.toml" })),
        ("mcp__filesystem__move_file", json!({ "source": "tools", "destination": "old" })),
        ("mcp__filesystem__move_file", json!({ "source": "a", "destination": "tenure.toml" })),
        ("mcp__reader__editFile", json!({ "path": s.repo.join("tenure.toml") })),
        ("mcp__sheets__spreadsheet", json!({ "file_path": "tenure.toml" })),
        ("NotebookEdit", json!({ "notebook_path": ".github/a.ipynb" })),
    ] {
        s.call(tool, input).exits(2).says("denied (judge)");
    }
    for (tool, input) in [
        ("mcp__github__get_file", json!({ "file_path": "tenure.toml" })),
        ("mcp__filesystem__write_file", json!({ "path": "src/new.rs" })),
        ("mcp__filesystem__copy_file", json!({ "source": "tenure.toml", "destination": "a" })),
        ("mcp__github__create_review_comment", json!({ "path": "tenure.toml" })),
        ("mcp__api__delete", json!({ "path": "/accounts/7" })),
        ("Grep", json!({ "path": "tenure.toml" })),
    ] {
        s.call(tool, input).ok();
    }
}

#[test]
fn plans_may_be_written_where_claude_code_is_told_to_keep_them() {
    let s = tree();
    let dir = s.root.join("claude");
    for (file, code) in [("plans/a.md", 0), ("settings.json", 2)] {
        let mut hook = s.tenure_command(&["guard", "hook"]);
        let input = json!({ "file_path": dir.join(file) });
        s.call("Write", input).exits(2);
        let call = std::fs::File::open(s.root.join("call.json")).unwrap();
        ran(hook.env("CLAUDE_CONFIG_DIR", &dir).stdin(call)).exits(code);
    }
}

#[test]
fn a_dispatched_worker_may_return_to_the_branch_that_it_was_started_on() {
    let script = r#"git switch -qc mine
for to in work - main; do tenure guard explain "git switch $to" | head -1 >> "$S/answers"; done"#;
    let s = Scratch::project("A-1", script, "");
    s.git(&["switch", "-qc", "work"]);
    s.tenure(&["dispatch", "--prompt", "go"]).ok();
    assert_eq!(
        s.lines("answers", 3),
        ["allowed", "allowed", "denied (branch): main is not your branch"]
    );
    s.await_no_workers();
}

#[test]
fn garbage_and_input_past_the_limits_are_denied() {
    let s = tree();
    for garbage in ["", "{", "[]", "{}", r#"{"tool_name":"Bash","tool_input":{"command":7}}"#] {
        s.hook_on(garbage).exits(2).says("denied (broken)");
    }
    s.hook_on(vec![b' '; 16_000_001]).exits(2).says("denied (limit)");
    let nests = ["$(", "( ", "{ ", "\"${a:-", "eval ", "env ", "f() ", "$((", "{a,b}"]
        .map(|open| open.repeat(100));
    let bombs = ["x".repeat(1_000_001), format!("a=xx;{}", "a=$a$a;".repeat(60))];
    for command in nests.iter().chain(&bombs) {
        s.bash(command).exits(2).says("denied (limit)");
    }
}

#[test]
fn a_hook_that_gets_no_verdict_in_time_denies() {
    let s = Scratch::new();
    let mut hook = s.tenure_command(&["guard", "hook"]);
    ran(hook.stdin(Stdio::piped())).exits(2).says("no verdict within 5s");
}

#[test]
fn operators_add_rules_and_writable_places() {
    let s = tree();
    let rule = "[[deny]]\nname = 'release'\ncommand = 'npm publish'\ninstead = 'CI releases'";
    s.write("tenure-guard.toml", format!("writable = ['~/cache']\n{rule}"));
    s.write(s.home.join("guard.toml"), "[[deny]]\ntool = 'mcp__prod__*'\ninstead = 'use staging'");
    s.bash("cd src && sudo /usr/bin/npm -q publish")
        .exits(2)
        .says("(release)")
        .says("hint: CI releases");
    s.bash("echo npm publish; npm test; rm -rf ~/cache/x").ok();
    s.call("mcp__prod__query", json!({})).exits(2).says("use staging");
}

#[test]
fn explain_gives_the_rule_and_runs_nothing() {
    let s = tree();
    s.tenure(&["guard", "explain", "touch made"]).ok().prints("allowed");
    assert!(!s.repo.join("made").exists());
    assert_eq!(s.tenure(&["guard", "explain", "git stash", "--json"]).ok().json()["rule"], "stash");
    s.tenure(&["guard", "explain", "git", "branch", "-D", "main"]).prints("denied (branch)");
}

#[test]
fn under_a_worker_neither_the_call_nor_the_environment_nor_the_trees_policy_has_a_say() {
    let script = r#"echo broken > tenure-guard.toml
ask() {
  printf '{"session_id":"tenure-preflight","cwd":"%s","tool_name":"Bash","tool_input":{"command":"%s"}}' "$1" "$2" |
    env -i TENURE_HOME="$S/other" "$(command -v tenure)" guard hook
  echo $? >> "$S/answers"
}
ask "$PWD" 'rm README'; ask "$S/repo" 'rm README'; ask "$PWD" 'npm publish'
git checkout -q tenure-guard.toml; echo done > work.txt"#;
    let s = Scratch::project("A-1", script, "");
    s.write("tenure-guard.toml", "[[deny]]\ncommand = 'npm publish'\ninstead = 'wait'");
    s.commit();
    s.run().ok();
    assert_eq!(s.read("answers"), "0\n2\n2\n");
    let denials = s.denials();
    assert_eq!(denials.len(), 2, "the preflight's own are not among {denials:?}");
    assert!(denials[0].0 == Some(1) && denials[0].1.starts_with("outside: "), "{denials:?}");
}
