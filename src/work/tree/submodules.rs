//! The submodules of a tree.

use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::git::Git;
use crate::store::target::NETWORK;

pub const GITLINK: &str = "160000";
const OFFLINE: &str = "in the sandbox submodules come from your checkout, so fetch them there, as \
                       with `git submodule update --init --recursive`";

/// Checks out the submodules in `dir`, at any depth, except those that the user has left
/// uninitialised in the corresponding directory `users`. A git that `is_offline` clones the user's copies.
pub fn update(git: &Git, dir: &Path, users: &Path, is_offline: bool) -> Result<()> {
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
    let source = if is_offline { with_users_copies(git, users)? } else { git.clone() };
    let updated =
        source.call(&["submodule", "update", "-q", "--force"]).within(NETWORK).run_retrying();
    updated.map_err(|error| match is_offline {
        true => error.reworded(|cause| format!("{cause}; {OFFLINE}")),
        false => error,
    })?;
    for path in all.iter().filter(|path| dir.join(path).join(".git").exists()) {
        update(&git.moved_to(&dir.join(path)), &dir.join(path), &users.join(path), is_offline)?;
    }
    Ok(())
}

fn with_users_copies(git: &Git, users: &Path) -> Result<Git> {
    let listing = git.ask(&["config", "-f", ".gitmodules", "-z", "--get-regexp", r"\.path$"])?;
    let mut git = git.clone().configured("protocol.file.allow=always");
    for (key, path) in
        listing.iter().flat_map(|it| it.split('\0')).filter_map(|it| it.split_once(".path\n"))
    {
        if users.join(path).join(".git").exists() {
            git = git.configured(&format!("{key}.url={}", users.join(path).display()));
        }
    }
    Ok(git)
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
