//! Telling an item that was reopened from one that this checkout has not yet seen closed.

use std::path::PathBuf;

use crate::error::{Context, Result};
use crate::life::Closed;
use crate::repo::Repo;

/// Where this tree's backlog stands in history.
pub fn here(repo: &Repo, backlog: &[PathBuf]) -> Result<Closed> {
    let git = repo.git().with("GIT_LITERAL_PATHSPECS", "1");
    let paths: Vec<&str> = backlog.iter().filter_map(|path| path.to_str()).collect();
    let about = |command: &[&str]| git.run(&[command, &["--"], &paths].concat());
    if paths.is_empty() || about(&["ls-files"])?.is_empty() {
        return Ok(Closed::default());
    }
    let uncommitted = !about(&["status", "--porcelain"])?.is_empty();
    let only_in = uncommitted.then(|| tree_name(repo)).transpose()?;
    // The backlog's own last commit, so that rewriting later ones does not hide a reopening.
    let head = about(&["rev-list", "-1", "--ignore-missing", "HEAD"])?;
    Ok(Closed { head: (!head.is_empty()).then(|| crate::git::Oid::new(&head)), only_in })
}

/// Whether this tree has seen the edit that closed the item. If so, and the item is open here
/// nonetheless, someone reopened it.
pub fn was_seen(repo: &Repo, closed: &Closed) -> Result<bool> {
    let Some(head) = &closed.head else { return Ok(true) };
    if closed.only_in.as_ref().is_some_and(|tree| tree_name(repo).as_ref() != Ok(tree)) {
        return Ok(false);
    }
    let git = repo.git();
    match (git.commit(head.as_str())?, git.commit("HEAD")?) {
        (Some(then), Some(now)) => git.contains(&now, &then),
        _ => Ok(false),
    }
}

fn tree_name(repo: &Repo) -> Result<String> {
    let me = tenure_lock::Owner::current().cannot("identify this host")?;
    Ok(format!("{}:{}", me.host(), repo.root.display()))
}
