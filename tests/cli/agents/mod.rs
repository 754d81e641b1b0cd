//! The presets, and cooldowns. Most tests use stand-ins that print what the CLIs print.

mod bill;
mod choice;
mod model;
mod presets;
mod real;
mod rests;

use std::process::Command;

use serde_json::Value;

use crate::harness::{Ran, Running, Scratch, ran};

/// Shell functions that print Claude Code's events. `$n` is the number of this launch.
const STAND_IN: &str = r#"#!/bin/sh
printf '%s\n' "$@" > "$S/args"; env > "$S/env"
n=1; until mkdir "$S/launch-$n" 2>/dev/null; do n=$((n + 1)); done
cat > "$S/launch-$n/prompt"; echo "$TENURE_ITEM" >> "$S/launches"
answer() { echo '{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"'"$1"'"}],"usage":{"input_tokens":7}}}'; }
succeed() { echo '{"type":"result","subtype":"success","is_error":false,"total_cost_usd":0.25,"usage":{"input_tokens":100,"output_tokens":20},"result":"'"$1"'"}'; }
refused() { echo '{"type":"result","subtype":"success","is_error":true,"api_error_status":'"$1"',"result":"API Error '"$1"'"}'; exit 1; }
limited() { echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":'"$1"'}}'; refused 429; }
work() { answer Working; echo done > "$TENURE_ITEM.txt"; succeed Done; }
"#;

/// A project whose preset is found in `bin`, ahead of any copy that the developer has.
struct Preset {
    s: Scratch,
    bin: String,
    variables: Vec<(&'static str, String)>,
}

impl Preset {
    fn new(name: &str, ids: &str, bin: Option<String>) -> Preset {
        let s = Scratch::new();
        s.checklist(ids);
        let bin = bin.unwrap_or_else(|| s.root.join("bin").display().to_string());
        let preset = Preset { s, bin, variables: Vec::new() };
        preset.config(name, "", "");
        preset.s.commit();
        preset
    }

    fn stand_in(name: &str, ids: &str, script: &str) -> Preset {
        let preset = Preset::new(name, ids, None);
        preset.s.write(preset.s.root.join("draft"), format!("{STAND_IN}{script}\n"));
        // Copied by another process: a file that this one has had open for writing may be busy.
        preset.s.sh(&format!("mkdir ../bin && install ../draft ../bin/{name}")).ok();
        preset
    }

    fn config(&self, name: &str, agent: &str, work: &str) {
        let pass_env = if agent.contains("pass_env") { "" } else { "pass_env = ['S']" };
        let backoff = if work.contains("backoff") { "" } else { "backoff = '10ms'" };
        let text =
            format!("[agent]\nuse = '{name}'\n{pass_env}\n{agent}\n[work]\n{backoff}\n{work}\n");
        self.s.write("tenure.toml", text);
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.s.tenure_command(args);
        let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
        let path = format!("{}:{}", self.bin, path.unwrap().display());
        command.env("PATH", path).envs(self.variables.clone());
        command
    }

    fn tenure(&self, args: &[&str]) -> Ran {
        ran(&mut self.command(args))
    }

    fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    fn log(&self, id: &str) -> Value {
        self.tenure(&["logs", "--json", id]).ok().json()
    }
}

/// The texts of the events of one kind.
fn events(s: &Scratch, kind: &str) -> Vec<String> {
    let db = rusqlite::Connection::open(s.home.join("ledger.sqlite")).unwrap();
    let mut query = db.prepare("SELECT text FROM events WHERE kind = ? ORDER BY id").unwrap();
    query.query_map([kind], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}
