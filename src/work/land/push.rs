//! The guarded push, for workers in the user's trees.

use serde::Serialize;

use super::gate;
use crate::base::error::{Error, Result};
use crate::base::sys;
use crate::domain::config::Config;
use crate::domain::target::{NETWORK, Target};
use crate::domain::worker::{PushRules, Task, Worker, WorkerState};
use crate::git::repo::Repo;
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid};
use crate::guard::ProtectedFiles;
use crate::store::ledger::{Ledger, Locked};

/// What git needs to log in. The worker has it from its dispatcher, and the agent does not.
const CREDENTIALS: [&str; 8] = [
    "SSH_AUTH_SOCK",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_ASKPASS",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_CONFIG_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

#[derive(Serialize)]
pub struct Pushed {
    pub branch: String,
    pub commit: Oid,
}

/// Pushes the commit that is checked out in `here`, on behalf of the live worker `row`.
pub fn push(ledger: &Ledger, row: &Worker, here: &Repo) -> Result<Pushed> {
    let named = match &row.task {
        Task::Item { .. } | Task::Baseline => {
            return Err(Error::failed("an item's result is published by Tenure itself")
                .hint("commit your work, or leave it in the tree, and exit"));
        }
        Task::Timer { publish, .. } => publish.clone(),
        Task::Dispatch => None,
    };
    if here.root != row.tree {
        let message =
            format!("{} holds {}, and not {}", row.id, row.tree.display(), here.root.display());
        return Err(
            Error::failed(message).hint("run `tenure push` in the tree that you were started in")
        );
    }
    // As it was when the worker started. The copy in this tree is within the agent's reach.
    let rules = row
        .push
        .as_ref()
        .ok_or_else(|| Error::failed(format!("{} has no rules to push by", row.id)))?;
    let git = with_credentials(here.git(), row);
    let remote = rules.remote.clone().unwrap_or_else(|| "origin".into());
    let own = here.branch()?;
    let branch = named.clone().or(own).ok_or_else(|| not_own("no branch is checked out"))?;
    let place = Target { branch: branch.clone(), remote: Some(remote.clone()) };
    let tips = place.branches(&git, &["*"])?;
    if named.is_none() {
        ensure_own(&git, rules, &remote, &branch, tips.contains_key(&branch))?;
    }
    let commit = git.commit("HEAD")?.ok_or_else(|| Error::failed("there is no commit to push"))?;
    let old = tips.get(&branch);
    if let Some(old) = old {
        place.fetch(&git, &branch, old)?;
        if !git.contains(&commit, old)? {
            return Err(Error::failed(format!(
                "{place} has commits that yours lacks, and a push only fast-forwards"
            ))
            .hint("fetch it, rebase on it, and push again"));
        }
    }
    let published: Vec<Oid> = tips.values().cloned().collect();
    pass_gate(&git, row, rules, &commit, &published)?;
    place.upload_large_files(here, &git, &commit)?;
    // Asked as late as can be: the checks above may have taken a while.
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
    match place.swap(&git, &branch, old, &commit)? {
        true => Ok(Pushed { branch, commit }),
        false => Err(Error::failed(format!("{place} moved meanwhile"))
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

/// No commit that the remote lacks may touch a judge, or claim that an item has landed.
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

/// Git with the worker's login and configuration in place of the agent's.
fn with_credentials(git: Git, row: &Worker) -> Git {
    let theirs = |name: &str| sys::variable(row.process.as_ref()?.pid(), name);
    let git = CREDENTIALS.into_iter().fold(git, |git, name| match theirs(name) {
        Some(value) => git.with(name, value),
        None => git,
    });
    git.with("GIT_CONFIG_COUNT", "0")
}
