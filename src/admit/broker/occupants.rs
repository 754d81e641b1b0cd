//! Finds what occupies a tree without being a worker in the ledger.

use std::path::Path;

use tenure_lock::Lock;

use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::domain::refusal::{Reason, Refusal};
use crate::git::repo;
use crate::presets::footprint;

const INTERPRETERS: [&str; 7] = ["node", "bun", "deno", "python", "sh", "bash", "dash"];

/// Held by the worker in one of the user's trees, and by a landing that updates the tree.
pub fn tree_lock(home: &Home, tree: &Path) -> Result<Lock> {
    home.lock_on("tree", tree)
}

/// An agent that a person started in the tree, or a git command that was left unfinished there.
pub fn find(tree: &Path) -> Result<Option<Refusal>> {
    for pid in sys::pids().cannot("list processes")? {
        let Some(dir) = sys::working_directory(pid).filter(|dir| dir.starts_with(tree)) else {
            continue;
        };
        if let Some(name) = agent_name(&sys::arguments(pid))
            && repo::tree_of(&dir).is_some_and(|(root, _)| root == tree)
        {
            let by = format!("{name}, pid {pid}, which is no worker of this host");
            let hint = "wait for it to end, or use another worktree (`git worktree add`)";
            return Ok(Some(Refusal::occupied(tree, "foreign", &by, hint)));
        }
    }
    Ok(repo::unfinished(tree).map(|command| {
        let message = format!("{} is in the middle of a {command}", tree.display());
        let hint = format!("run `git {command} --continue` or `git {command} --abort` there");
        Refusal::new(Reason::Occupied, message, hint)
    }))
}

/// As [`find`], and also a holder of the tree's lock: a landing, or a worker of a lost ledger.
pub fn find_or_holder(home: &Home, tree: &Path) -> Result<Option<Refusal>> {
    // Taking the lock for an instant is far cheaper than asking the kernel who has it. That is
    // harmless, because everyone who needs the lock waits for it.
    let holder = tree_lock(home, tree)?.try_acquire().cannot("try the tree's lock")?.err();
    match holder {
        Some(holder) => {
            Ok(Some(Refusal::occupied(tree, "live", &holder.to_string(), "wait for it to end")))
        }
        None => find(tree),
    }
}

/// The agent's name, if the program is an agent or an interpreter that runs one. An agent's name
/// among the other arguments does not count.
fn agent_name(arguments: &[String]) -> Option<&str> {
    fn stem(word: &str) -> &str {
        word.rsplit('/').next().unwrap_or(word).split('.').next().unwrap_or(word)
    }
    let program = stem(arguments.first()?);
    if footprint::is_program(program) {
        return Some(program);
    }
    let family = program.trim_end_matches(|c: char| c.is_ascii_digit());
    let script = arguments[1..].iter().find(|word| !word.starts_with('-'));
    let script = script.filter(|_| INTERPRETERS.contains(&family))?;
    let named =
        Some(stem(script)).filter(|name| footprint::is_program(name) && !script.contains(' '));
    named.or_else(|| {
        footprint::npm_packages().find(|package| script.contains(&format!("{package}/")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_are_known_by_their_program_and_not_by_their_arguments() {
        for (command, name) in [
            ("/opt/bin/claude -p", Some("claude")),
            ("node --no-warnings /usr/bin/gemini", Some("gemini")),
            ("node /x/@anthropic-ai/claude-code/cli.js", Some("@anthropic-ai/claude-code")),
            ("python3.12 -m aider", Some("aider")),
            ("vim claude.md", None),
            ("tenure dispatch -- claude", None),
            ("sh build.sh codex", None),
        ] {
            let arguments: Vec<String> = command.split(' ').map(String::from).collect();
            assert_eq!(agent_name(&arguments), name, "{command}");
        }
    }
}
