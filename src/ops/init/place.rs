//! Choosing the directory of `tenure.toml` when `init` is typed in a subdirectory.

use std::path::Path;

use super::commands::Files;
use crate::base::error::Result;
use crate::domain::config;
use crate::git::repo::Repo;

/// Files that a member of a workspace does not have.
const SIGNS_OF_INDEPENDENCE: [&str; 12] = [
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "uv.lock",
    "poetry.lock",
    "Cargo.lock",
    "go.mod",
    "Gemfile.lock",
    "mix.lock",
    "gradlew",
];

/// The nearest project of its own that holds `start`, or else the repository as it is. A project of
/// its own has a lock file, or has tests while no directory above it looks like a project. A
/// `tenure.toml` that already applies there is never hidden behind a new one.
pub fn project_at(repo: Repo, start: &Path) -> Result<Repo> {
    let start = start.canonicalize().unwrap_or_default();
    let Ok(inner) = start.strip_prefix(&repo.root) else { return Ok(repo) };
    if repo.project_dir().join(config::FILE).symlink_metadata().is_ok() {
        return Ok(repo);
    }
    // A directory that is not UTF-8 could not be stored in the ledger.
    let dirs = inner.ancestors().filter(|dir| dir.to_str().is_some());
    let candidates = Vec::from_iter(dirs.map(|dir| Repo { subdir: dir.into(), ..repo.clone() }));
    let files = candidates.iter().map(Files::of).collect::<Result<Vec<_>>>()?;
    let is_own_project = |at: &usize| {
        let commands = files[*at].commands();
        let is_outermost = || files[at + 1..].iter().all(|outer| outer.commands().from.is_none());
        SIGNS_OF_INDEPENDENCE.iter().any(|name| files[*at].has(name))
            || commands.check.is_some() && is_outermost()
    };
    Ok((0..files.len()).find(is_own_project).map_or(repo, |at| candidates[at].clone()))
}
