//! `tenure lease`.

mod commands;
mod designs;
mod faults;
mod logbook;
mod run;

use std::process::Command;

use serde_json::Value;

use crate::harness::{Ran, Running, Scratch};

/// Runs `tenure lease` with these words, which the shell splits.
fn lease(s: &Scratch, words: &str) -> Ran {
    s.sh(&format!("exec tenure lease {words}"))
}

/// Wins one lease, and returns its token.
#[track_caller]
fn claim(s: &Scratch, words: &str) -> String {
    token(&lease(s, &format!("claim {words}")).ok())
}

fn token(claim: &Ran) -> String {
    claim.stdout.trim_end().rsplit_once('\t').unwrap().1.to_owned()
}

fn ids(ran: &Ran) -> Vec<&str> {
    ran.stdout.lines().map(|line| line.rsplit_once('\t').unwrap().0).collect()
}

fn listed(s: &Scratch) -> Vec<Value> {
    lease(s, "list --json").ok().json().as_array().unwrap().clone()
}

fn sleeper(s: &Scratch) -> Running {
    Running::start(s.command("sleep").arg("600"))
}

/// Rewrites an item's stored record.
fn forge(s: &Scratch, id: &str, edit: impl FnOnce(&mut Value)) {
    let name = format!("refs/lease/{id}");
    let mut record = serde_json::from_str(&s.git(&["log", "--format=%b", &name])).unwrap();
    edit(&mut record);
    let message = format!("tenure-lease 1\n\n{record}");
    let commit = s.git(&["commit-tree", "-m", &message, &format!("{name}^{{tree}}")]);
    s.git(&["update-ref", &name, &commit]);
}

/// A shell command whose first `git SUBCOMMAND` runs `instead`, where `git` is the real one.
fn intercepting(s: &Scratch, subcommand: &str, instead: &str, script: &str) -> Command {
    let shim = format!(
        "#!/bin/sh\nPATH=${{PATH#*:}}\n\
         case \" $* \" in *' {subcommand} '*) if mkdir \"$S/shim/used\" 2>&-; then\n{instead}\nexit; fi;; esac\n\
         exec git \"$@\"\n"
    );
    // Written by another process, since a file that a forking test has open cannot be executed.
    s.write(s.root.join("shim.sh"), shim);
    s.sh("cd \"$S\" && rm -rf shim && mkdir shim && install shim.sh shim/git").ok();
    let mut command = s.command("sh");
    command.args(["-c", &format!("PATH=$S/shim:$PATH; exec {script}")]);
    command
}

/// Starts the script, and lets `meanwhile` happen just before its first `git SUBCOMMAND`.
fn overtaken(s: &Scratch, subcommand: &str, script: &str, meanwhile: impl FnOnce()) -> Ran {
    s.sh("cd \"$S\" && rm -f go paused && mkfifo go").ok();
    let pause = r#"echo >"$S/paused"; read -r _ <"$S/go"; git "$@""#;
    let slow = Running::start(&mut intercepting(s, subcommand, pause, script));
    s.lines("paused", 1);
    meanwhile();
    s.write(s.root.join("go"), "\n");
    slow.wait()
}
