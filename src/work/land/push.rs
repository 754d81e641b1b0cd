//! The guarded push, for workers in the user's trees.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::gate;
use crate::base::error::{Error, Result};

use crate::domain::config::Config;
use crate::domain::target::Target;
use crate::domain::worker::{PushRules, Task, Worker, WorkerState};
use crate::store::target::NETWORK;

use crate::git::trailer::Trailer;
use crate::git::{Git, Oid};
use crate::guard::ProtectedFiles;
use crate::store::ledger::{Event, Kind, Ledger, Locked};

#[derive(Serialize, Deserialize)]
pub struct Pushed {
    pub branch: String,
    pub commit: Oid,
}

impl fmt::Display for Pushed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pushed {} to {}", self.commit.short(), self.branch)
    }
}

/// Pushes the commit that is checked out in the tree of the worker `row`, and records the push or
/// its refusal as an event. `typed_in` is the tree in which the agent ran `tenure push`.
pub fn push(ledger: &Ledger, row: &Worker, typed_in: &Path, git: &Git) -> Result<Pushed> {
    let pushed = check_and_push(ledger, row, typed_in, git);
    let text = pushed.as_ref().map_or_else(|error| error.message.clone(), Pushed::to_string);
    let recorded = ledger.lock(|locked| locked.record(&Event::new(Kind::Push, text).of(row)));
    pushed.and_then(|pushed| recorded.map(|()| pushed))
}

fn check_and_push(ledger: &Ledger, row: &Worker, typed_in: &Path, git: &Git) -> Result<Pushed> {
    let named = match &row.task {
        Task::Item { .. } | Task::Baseline | Task::Advice { .. } => {
            return Err(Error::failed("an item's result is published by Tenure itself")
                .hint("commit your work, or leave it in the tree, and exit"));
        }
        Task::Timer { publish, .. } => publish.clone(),
        Task::Dispatch => None,
    };
    if typed_in != row.tree {
        let message =
            format!("{} holds {}, and not {}", row.id, row.tree.display(), typed_in.display());
        return Err(
            Error::failed(message).hint("run `tenure push` in the tree that you were started in")
        );
    }
    // These are from the worker's start, because the agent can edit this tree's `tenure.toml`.
    let rules = row
        .push
        .as_ref()
        .ok_or_else(|| Error::failed(format!("{} has no rules to push by", row.id)))?;

    let remote = rules.remote.clone().unwrap_or_else(|| "origin".into());
    let own = row.repo.branch()?;
    let branch = named.clone().or(own).ok_or_else(|| not_own("no branch is checked out"))?;
    let destination = Target { branch: branch.clone(), remote: Some(remote.clone()) };
    let tips = destination.branches(git, &["*"])?;
    if named.is_none() {
        ensure_own(git, rules, &remote, &branch, tips.contains_key(&branch))?;
    }
    let commit = git.commit("HEAD")?.ok_or_else(|| Error::failed("there is no commit to push"))?;
    let old = tips.get(&branch);
    if let Some(old) = old {
        destination.fetch(git, &branch, old)?;
        if !git.contains(&commit, old)? {
            return Err(Error::failed(format!(
                "{destination} has commits that yours lacks, and a push only fast-forwards"
            ))
            .hint("fetch it, rebase on it, and push again"));
        }
    }
    let published: Vec<Oid> = tips.values().cloned().collect();
    pass_gate(git, row, rules, &commit, &published)?;
    destination.upload_large_files(&row.repo, git, &commit)?;
    // This is checked last, because the checks above may have taken a while.
    let still_holds = |locked: &Locked<'_>| {
        let now = locked.amend(row.id, |row| {
            row.push
                .iter_mut()
                .filter(|rules| !rules.own.contains(&branch))
                .for_each(|rules| rules.own.push(branch.clone()))
        })?;
        Ok(now.state == WorkerState::Running && now.stop.is_none() && !now.is_orphaned())
    };
    if !ledger.lock(still_holds)? {
        return Err(Error::failed(format!("not pushed: {} no longer holds its tree", row.id)));
    }
    match destination.swap(git, &branch, old, Some(&commit))? {
        true => Ok(Pushed { branch, commit }),
        false => Err(Error::failed(format!("{destination} moved meanwhile"))
            .hint("fetch it, rebase on it, and push again")),
    }
}

/// A worker's own branch is the one that it was started on, or one that the remote lacks.
fn ensure_own(
    git: &Git,
    rules: &PushRules,
    remote: &str,
    branch: &str,
    exists: bool,
) -> Result<()> {
    let head = git.call(&["ls-remote", "--symref", "--", remote, "HEAD"]).within(NETWORK).run()?;
    if head.starts_with(&format!("ref: refs/heads/{branch}\t"))
        || rules.target.as_deref() == Some(branch)
        || ["main", "master"].contains(&branch)
        || branch.starts_with(crate::domain::target::RESULTS)
    {
        return Err(not_own(&format!("{branch} is a branch that others build on")));
    }
    if exists && !rules.own.iter().any(|own| own == branch) {
        return Err(not_own(&format!(
            "{branch} is on the remote, and is not the branch that you were started on"
        )));
    }
    Ok(())
}

/// No commit that the remote lacks may touch a protected file, or claim that an item has landed.
fn pass_gate(
    git: &Git,
    row: &Worker,
    rules: &PushRules,
    tip: &Oid,
    published: &[Oid],
) -> Result<()> {
    let mut config = Config::default();
    config.guard.protect.clone_from(&rules.protect);
    let protected = ProtectedFiles::of(&row.repo, &config, &row.scripts)?;
    if let Some(touch) = gate::in_range(git, &protected, tip, published)? {
        let hint = "take that change out of your commits, and hand it in with \
                    `git diff | tenure pack propose`";
        return Err(Error::failed(format!("not pushed: {touch}")).hint(hint));
    }
    let messages = gate::unpublished(git, &["log", "--format=%B"], tip, published)?;
    if messages.lines().any(Trailer::is_line) {
        let cause = "not pushed: a commit has a Tenure-Item trailer, which only Tenure may publish";
        return Err(Error::failed(cause).hint("remove that line from its message"));
    }
    Ok(())
}

fn not_own(cause: &str) -> Error {
    Error::failed(format!("not pushed: {cause}"))
        .hint("make a branch of your own with `git switch -c NAME`, and push again")
}
