//! Making the user's hooks run in a private git directory, with no way to change the user's own.
//!
//! Hooks are installed after `setup`, and only those that `setup` did not install. A hook manager
//! that runs there therefore finds an empty directory, and its hooks, which use the tree's own tools,
//! come first.

use std::fs;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use crate::base::error::{Context, Result};
use crate::base::files::{copy_missing, entry_within, unless_missing, within};
use crate::base::quote;
use crate::git::repo::Repo;

#[derive(Debug, Clone, PartialEq)]
pub enum Hooks {
    /// In a directory that no tree of Tenure's has a copy of, such as `.git/hooks`.
    Outside(PathBuf),
    /// At this path from the root of every tree, as with husky. Git may ignore it.
    InTree(PathBuf),
}

impl Hooks {
    /// `setting` is the user's `core.hooksPath`.
    pub(super) fn of(repo: &Repo, setting: Option<&str>) -> Hooks {
        let Some(path) = setting.map(Path::new) else {
            return Hooks::Outside(repo.git_dir.join("hooks"));
        };
        if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), std::env::home_dir()) {
            return Hooks::Outside(home.join(rest));
        }
        let stays_inside = |part| match part {
            Component::Normal(name) => name != ".git",
            part => part == Component::CurDir,
        };
        match path.components().all(stays_inside) {
            true => Hooks::InTree(path.to_owned()),
            false => Hooks::Outside(repo.root.join(path)),
        }
    }

    /// The `core.hooksPath` that the private directory needs in place of the user's.
    pub(super) fn private_dir(&self, git_dir: &Path) -> Option<PathBuf> {
        matches!(self, Hooks::Outside(_)).then(|| git_dir.join("hooks"))
    }

    /// Where git looks for hooks, unless `setup` has chosen another place.
    pub fn dir(&self, tree: &Path, git_dir: &Path) -> PathBuf {
        match self {
            Hooks::Outside(_) => git_dir.join("hooks"),
            Hooks::InTree(path) => tree.join(path),
        }
    }

    /// Returns the path that it copied into the tree, if it copied any.
    pub fn install(&self, repo: &Repo, tree: &Path, git_dir: &Path) -> Result<Option<PathBuf>> {
        let install = || match self {
            Hooks::InTree(path) if tree.join(path).exists() => Ok(None),
            Hooks::InTree(path) => {
                let to = entry_within(tree, path)?;
                let copied = unless_missing(copy_missing(&repo.root.join(path), &to));
                Ok(copied?.map(|()| path.clone()))
            }
            Hooks::Outside(dir) if !dir.is_dir() => Ok(None),
            Hooks::Outside(dir) => {
                // `setup` may have made it a link to hooks of its own.
                let Ok(own) = within(git_dir, "hooks") else { return Ok(None) };
                let link = |entry: std::io::Result<fs::DirEntry>| forward(&entry?.path(), &own);
                dir.read_dir()?.try_for_each(link).map(|()| None)
            }
        };
        install().cannot("install the repository's git hooks in the tree")
    }
}

/// Writes a script in `dir` that runs `hook`. A copy would lose the files that the hook finds beside
/// itself, and a write to a link would change the user's hook.
fn forward(hook: &Path, dir: &Path) -> std::io::Result<()> {
    let runs = hook.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let script = dir.join(hook.file_name().unwrap_or_default());
    // The name of a hook has no extension, unlike git's samples.
    if !runs || hook.extension().is_some() || script.symlink_metadata().is_ok() {
        return Ok(());
    }
    let (name, hook) =
        (hook.file_name().unwrap_or_default().to_string_lossy(), hook.to_string_lossy());
    // A hook manager that is installed later renames this script and calls it from its own hook.
    let text = format!(
        "#!/bin/sh\n[ \"${{0##*/}}\" = {} ] || exit 0\nexec {} \"$@\"\n",
        quote::word(&name),
        quote::word(&hook)
    );
    let mut file = fs::File::options().write(true).create_new(true).mode(0o755).open(script)?;
    std::io::Write::write_all(&mut file, text.as_bytes())
}
