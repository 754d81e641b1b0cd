//! The submodules of a tree.

use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::domain::target::NETWORK;
use crate::git::Git;

pub const GITLINK: &str = "160000";

/// Checks out the submodules in `dir`, at any depth, except those that the user has left
/// uninitialised in the corresponding directory `users`.
pub fn update(git: &Git, dir: &Path, users: &Path) -> Result<()> {
    let all = paths(git, dir)?;
    if all.is_empty() {
        return Ok(());
    }
    let is_left_out =
        |path: &&PathBuf| users.join(path).is_dir() && !users.join(path).join(".git").exists();
    let wanted: Vec<&str> =
        all.iter().filter(|it| !is_left_out(it)).filter_map(|it| it.to_str()).collect();
    if !wanted.is_empty() {
        let init = [&["submodule", "init", "-q", "--"], &wanted[..]].concat();
        git.clone().with("GIT_LITERAL_PATHSPECS", "1").run(&init)?;
    }
    // This also takes those that are active in the configuration, which is a copy of the user's.
    git.call(&["submodule", "update", "-q", "--force"]).within(NETWORK).run_retrying()?;
    for path in all.iter().filter(|path| dir.join(path).join(".git").exists()) {
        update(&git.moved_to(&dir.join(path)), &dir.join(path), &users.join(path))?;
    }
    Ok(())
}

/// Those directly in the tree at `dir`, in which `git` runs.
pub fn paths(git: &Git, dir: &Path) -> Result<Vec<PathBuf>> {
    if !dir.join(".gitmodules").exists() {
        return Ok(Vec::new());
    }
    let listing = git.run(&["ls-files", "-zs"])?;
    let entries =
        listing.split('\0').filter_map(|entry| entry.strip_prefix(GITLINK)?.split_once('\t'));
    Ok(entries.map(|(_, path)| path.into()).collect())
}
