//! A tree that someone deleted while it was in use.
//!
//! Its git directory lies outside it, and still has what was committed or staged. If only that
//! directory was deleted, the files are still there.

use std::path::Path;

use tenure_lease::ItemId;

use super::Tree;
use crate::base::error::{Context, Error, Result};
use crate::domain::target::RESULTS;
use crate::domain::worker::WorkerId;
use crate::git::Oid;
use crate::store::slots::InUse;

impl Tree {
    /// Whether the tree or its git directory is gone, also if a program has since written files at
    /// the tree's path. A tree that lacks only `.git` is whole.
    pub fn is_deleted(&self) -> Result<bool> {
        if is_gone(&self.root) || is_gone(&self.git_dir) {
            return Ok(true);
        }
        let lacks_files = || self.git.call(&["ls-files", "--deleted"]).head(0);
        Ok(is_gone(&self.root.join(".git")) && !lacks_files()?.1)
    }

    pub(super) fn refuse_if_deleted(&self) -> Result<()> {
        if self.is_deleted()? { Err(self.gone()) } else { Ok(()) }
    }

    pub(super) fn gone(&self) -> Error {
        Error::failed(format!("{} is gone", self.root.display()))
    }

    /// Git needs a directory to run in, also to read what a deleted tree has committed.
    pub fn make_root(&self) -> Result<()> {
        std::fs::create_dir_all(&self.root).cannot("make the tree's directory")
    }

    /// Gives the files a new git directory at `start`, if theirs was deleted.
    pub(super) fn replace_lost_git_dir(
        &self,
        item: Option<&ItemId>,
        worker: WorkerId,
        start: &Oid,
    ) -> Result<()> {
        let Some(slot) = self.slot.as_ref().filter(|_| is_gone(&self.git_dir)) else {
            return Ok(());
        };
        let (repo, link) = (self.repo.clone(), self.root.join(".git"));
        slot.take(&InUse { repo, worker, item: item.cloned(), start: start.clone() })?;
        let (lost_files, branch) = (is_gone(&link), format!("{RESULTS}base"));
        self.restore_sandbox()?;
        self.create_git_dir(&branch, start)?;
        if lost_files {
            crate::base::files::remove(&link)?;
        }
        self.git.run(&["read-tree", "HEAD"]).map(drop)
    }
}

/// `false` if that is not known.
pub(super) fn is_gone(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}
