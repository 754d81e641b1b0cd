//! Distinguishes an item that was reopened from one whose closing this checkout has not yet pulled.

use std::path::PathBuf;

use crate::base::error::{Context, Result};
use crate::domain::lifecycle::Closed;
use crate::git::repo::Repo;

/// Where this tree's backlog is in git's history.
pub fn position(repo: &Repo, backlog: &[PathBuf]) -> Result<Closed> {
    let git = repo.git().with("GIT_LITERAL_PATHSPECS", "1");
    let paths: Vec<&str> = backlog.iter().filter_map(|path| path.to_str()).collect();
    let about = |command: &[&str]| git.run(&[command, &["--"], &paths].concat());
    if paths.is_empty() || about(&["ls-files"])?.is_empty() {
        return Ok(Closed::default());
    }
    let uncommitted = !about(&["status", "--porcelain"])?.is_empty();
    let only_in = uncommitted.then(|| tree_name(repo)).transpose()?;
    // The backlog's own last commit, so that rewriting later ones does not hide a reopening.
    let last = about(&["log", "-1", "--ignore-missing", "--format=%H %at %s", "HEAD"])?;
    let (head, authored) = last
        .split_once(' ')
        .map(|(head, rest)| (crate::git::Oid::new(head), rest.to_owned()))
        .unzip();
    Ok(Closed { head, only_in, authored })
}

/// Whether this tree has seen the edit that closed the item. If so, and the item is open here
/// nonetheless, someone reopened it.
pub fn was_seen(repo: &Repo, closed: &Closed) -> Result<bool> {
    let Some(head) = &closed.head else { return Ok(true) };
    if closed.only_in.as_ref().is_some_and(|tree| tree_name(repo).as_ref() != Ok(tree)) {
        return Ok(false);
    }
    let git = repo.git();
    let Some(now) = git.commit("HEAD")? else { return Ok(false) };
    let then = git.commit(head.as_str())?;
    if then.as_ref().map_or(Ok(false), |then| git.contains(&now, then))? {
        return Ok(true);
    }
    let Some(authored) = &closed.authored else { return Ok(false) };
    // Look for a rebased copy, whose commit date is no earlier than the original's author date.
    let since = format!("--since=@{}", authored.split(' ').next().unwrap_or_default());
    let range = then.map_or(now.to_string(), |then| format!("{then}..{now}"));
    Ok(git
        .run(&["log", "--format=%at %s", &since, &range, "--"])?
        .lines()
        .any(|line| line == authored))
}

fn tree_name(repo: &Repo) -> Result<String> {
    let me = tenure_lock::Owner::current().cannot("identify this host")?;
    Ok(format!("{}:{}", me.host(), repo.root.display()))
}
