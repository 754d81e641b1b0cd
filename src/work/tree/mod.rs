//! A tree that Tenure makes for an agent or a check, under the state directory.
//!
//! It has [a private git directory](crate::git::private), so nothing that git does in it reaches the
//! user's repository. Its work gets there only through [`Tree::export`].

mod confined;
mod deleted;
mod fill;
mod finished;
mod save;
mod submodules;
mod unreadable;

use std::path::{Path, PathBuf};

pub use fill::Filled;

use self::deleted::is_gone;
use crate::base::error::Result;
use crate::base::{fault, files};
use crate::domain::worker::Worker;
use crate::git::Git;
use crate::git::repo::Repo;
use crate::store::slots::SlotTree;

/// The extension of a tree that is being removed.
pub const BEING_REMOVED: &str = "removed";

#[derive(Clone)]
pub struct Tree {
    pub root: PathBuf,
    /// It names the tree's git directory explicitly. An agent that removed `.git` would otherwise send
    /// git up to whatever repository encloses the state directory.
    pub git: Git,
    git_dir: PathBuf,
    repo: Repo,
    /// Git in the user's repository.
    repository: Git,
    /// Unset for a tree that release 1 made, which is a linked worktree of the user's repository.
    slot: Option<SlotTree>,
}

impl Tree {
    /// The agent's tree of a worker. It need not exist yet. `git` runs in the user's repository.
    pub fn of(row: &Worker, git: &Git) -> Tree {
        Tree::at(&row.tree, &row.repo, git)
    }

    /// The tree in which that worker runs checks.
    pub fn for_check(row: &Worker, git: &Git) -> Tree {
        let root = SlotTree::of(row).map_or(row.tree.clone(), |slot| slot.for_check().root);
        Tree::at(&root, &row.repo, git)
    }

    /// The tree in which a reviewer or a planner runs.
    pub fn for_reading(row: &Worker, git: &Git) -> Tree {
        let root = SlotTree::of(row).map_or(row.tree.clone(), |slot| slot.for_reading().root);
        Tree::at(&root, &row.repo, git)
    }

    pub fn at(root: &Path, repo: &Repo, git: &Git) -> Tree {
        let slot = SlotTree::at(root);
        let linked = || repo.git_dir.join("worktrees").join(root.file_name().unwrap_or_default());
        let git_dir = slot.as_ref().map_or_else(linked, SlotTree::git_dir);
        let inside = git.moved_to(root).with("GIT_DIR", &git_dir).with("GIT_WORK_TREE", root);
        let inside =
            confined::confine(inside.configured("core.sparseCheckout=false"), slot.as_ref());
        Tree {
            root: root.to_owned(),
            git: inside,
            git_dir,
            repo: repo.clone(),
            repository: git.clone(),
            slot,
        }
    }

    /// Removes the tree, unless its last worker left it for the next. The caller has made sure that
    /// its work is saved.
    pub fn remove(&self) -> Result<()> {
        let Some(slot) = &self.slot else { return self.remove_linked() };
        if slot.is_warm() {
            return Ok(());
        }
        if is_gone(&self.root) && is_gone(&slot.state_dir()) {
            // It was never made, or someone deleted it and left its base's ref.
            return if is_gone(&self.repo.git_dir) { Ok(()) } else { self.release_base() };
        }
        self.release_base()?;
        // From here on, what is left of the tree is not mistaken for an agent's work.
        slot.give_back(None)?;
        fault::point("removing");
        files::remove(&self.root)?;
        files::remove(&slot.state_dir())
    }

    /// The ref in the user's repository that keeps `git gc` from removing what this tree borrows.
    fn base_ref(&self) -> String {
        format!("refs/tenure/bases/{}", self.root.file_name().unwrap_or_default().display())
    }

    pub fn release_base(&self) -> Result<()> {
        self.repository.call(&["update-ref", "-d", &self.base_ref()]).run_retrying().map(drop)
    }

    /// It is renamed first, so that a half-removed tree is never mistaken for an agent's work.
    fn remove_linked(&self) -> Result<()> {
        if std::fs::rename(&self.root, self.root.with_extension(BEING_REMOVED)).is_err() {
            // It is gone already, or the disk is too full even for that.
            files::remove(&self.root)?;
        }
        fault::point("unlinking");
        // Without this file other git commands pass over the entry while the rest of it goes.
        files::remove(&self.git_dir.join("gitdir"))?;
        files::remove(&self.git_dir)?;
        files::remove(&self.root.with_extension(BEING_REMOVED))
    }
}
