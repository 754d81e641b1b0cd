//! The user's own tree in the sandbox, for a dispatch or a timer.
//!
//! The agent can commit there, so it can write to the git directory. What git and Tenure would run or
//! obey later stays read-only.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};
use crate::base::files;
use crate::git::repo::{self, Repo};
use crate::presets::footprint;

/// Git would take its configuration from these if they appeared, so they exist while the agent runs.
const PLACEHOLDERS: [(&str, &str); 2] =
    [("commondir", ".\n"), ("config.worktree", "# Tenure's sandbox keeps this file read-only.\n")];
const READ_ONLY: [&str; 8] =
    ["config", "hooks", "modules", "worktrees", "tenure", "refs/lease", "refs/tenure", "gitdir"];
/// What a commit in a linked tree writes to in the directory that all trees share.
const SHARED: [&str; 5] = ["objects", "refs", "logs", "reftable", "lfs"];

/// `protected` are paths from the tree's root.
pub fn allow(repo: &Repo, protected: &[PathBuf], mounts: &mut Mounts) -> io::Result<()> {
    let own = own_git_dir(repo);
    std::fs::create_dir_all(repo.git_dir.join("hooks"))?;
    mounts.write(&repo.root);
    for dir in cli_dirs(repo) {
        if dir.symlink_metadata().is_err() {
            std::fs::create_dir(&dir)?;
        }
        mounts.read(&dir);
    }
    // Sorted, a directory comes before what is in it.
    for path in BTreeSet::from_iter(protected.iter().map(|path| repo.root.join(path))) {
        if path.exists() && mounts.access(&path) == Access::Write {
            // A mount cannot be renamed, so no directory on the way can be swapped for another.
            let on_the_way = path.ancestors().skip(1).take_while(|dir| *dir != repo.root);
            on_the_way.for_each(|dir| mounts.write(dir));
            mounts.read(&path);
        }
    }
    mounts.read(&repo.git_dir);
    mounts.write(&own);
    if own != repo.git_dir {
        SHARED.iter().for_each(|name| mounts.write(&repo.git_dir.join(name)));
    }
    for (name, content) in PLACEHOLDERS {
        if own.join(name).symlink_metadata().is_err() {
            // The user's git would fail on an empty `commondir`.
            let mut draft = tempfile::NamedTempFile::new_in(&own)?;
            draft.write_all(content.as_bytes())?;
            draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
            draft.persist(own.join(name))?;
        }
        mounts.read(&own.join(name));
    }
    for dir in [&own, &repo.git_dir] {
        READ_ONLY.iter().for_each(|name| mounts.read(&dir.join(name)));
    }
    Ok(())
}

/// For when the agent is gone. One that stays changes nothing for git.
pub fn remove_placeholders(repo: &Repo) {
    let own = own_git_dir(repo);
    let holds = |file: &Path, text: &str| {
        files::read_plain(file, 100).is_ok_and(|content| content == text.as_bytes())
    };
    for (name, _) in PLACEHOLDERS.iter().filter(|(name, text)| holds(&own.join(name), text)) {
        let _ = std::fs::remove_file(own.join(name));
        // This takes only empty ones.
        cli_dirs(repo).into_iter().for_each(|dir| _ = std::fs::remove_dir(dir));
    }
}

/// Where the agent CLIs would find a project's hooks. They too exist while the agent runs.
fn cli_dirs(repo: &Repo) -> BTreeSet<PathBuf> {
    let names = footprint::all().flat_map(|cli| cli.project_settings);
    let names = Vec::from_iter(names.filter_map(|path| Some(path.split_once('/')?.0)));
    repo.dirs_up_to_root().flat_map(|dir| names.iter().map(move |name| dir.join(name))).collect()
}

fn own_git_dir(repo: &Repo) -> PathBuf {
    repo::tree_of(&repo.root).map_or(repo.git_dir.clone(), |(_, own)| own)
}
