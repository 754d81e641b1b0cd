//! A worker's own worktree, under the state directory.
//!
//! It has no branch, so making it writes no configuration and leaves nothing stray behind.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::git::{Git, Oid};
use crate::ledger::Worker;

pub struct Tree {
    pub root: PathBuf,
    /// Names the tree's git directory outright. An agent that removed `.git` would otherwise send
    /// git up to whatever repository encloses the state directory.
    pub git: Git,
    own_dir: PathBuf,
    repository: Git,
}

impl Tree {
    /// The tree that belongs to a row. It need not exist yet. `git` is the repository's.
    pub fn of(row: &Worker, git: &Git) -> Tree {
        let own_dir =
            row.repo.git_dir.join("worktrees").join(row.tree.file_name().unwrap_or_default());
        let inside =
            git.moved_to(&row.tree).with("GIT_DIR", &own_dir).with("GIT_WORK_TREE", &row.tree);
        Tree { root: row.tree.clone(), git: inside, own_dir, repository: git.clone() }
    }

    pub fn exists(&self) -> bool {
        self.root.exists()
    }

    /// Makes the tree hold this commit and nothing else, ignored files included.
    pub fn show(&self, commit: &Oid) -> Result<()> {
        if self.exists() {
            self.unlock();
            self.git.run(&["checkout", "-q", "-f", "--detach", commit.as_str()])?;
            self.git.run(&["clean", "-qffdx"])?;
        } else {
            let root = self.root.to_string_lossy();
            let add =
                ["worktree", "add", "-q", "--detach", "--no-checkout", &root, commit.as_str()];
            self.repository.call(&add).despite_rivals()?;
            self.git.run(&["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"])?;
        }
        if self.root.join(".gitmodules").exists() {
            let git = self.repository.moved_to(&self.root);
            let update = ["submodule", "update", "-q", "--init", "--recursive", "--force"];
            git.call(&update).within(crate::land::NETWORK).despite_rivals()?;
        }
        Ok(())
    }

    /// Removes the lock files of a git that was killed here. Only after draining: then no process
    /// can own them.
    pub fn unlock(&self) {
        for lock in ["index.lock", "HEAD.lock", "ORIG_HEAD.lock", "reftable/tables.list.lock"] {
            let _ = fs::remove_file(self.own_dir.join(lock));
        }
    }

    /// Stages all that is not ignored, and returns it as a tree object.
    pub fn snapshot(&self) -> Result<Oid> {
        self.unlock();
        self.git.run(&["add", "-A"])?;
        self.git.oid(&["write-tree"])
    }

    /// Git, with a scratch index in place of the tree's.
    pub fn with_scratch_index(&self) -> Git {
        let index = self.own_dir.join("tenure-index");
        let _ = fs::remove_file(&index);
        self.git.clone().with("GIT_INDEX_FILE", index)
    }

    /// The caller has made sure that all work in it is reachable from a ref.
    pub fn remove(&self) -> Result<()> {
        remove_all(&self.root)?;
        // Without this file other git commands pass over the entry while the rest of it goes.
        let _ = fs::remove_file(self.own_dir.join("gitdir"));
        remove_all(&self.own_dir)
    }

    pub fn kept(&self, why: &Error) -> String {
        format!("its tree is kept at {}: {}", self.root.display(), why.message)
    }
}

fn remove_all(dir: &Path) -> Result<()> {
    let remove = || match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    };
    // Some tools, such as Go's module cache, make directories read-only.
    let forced = |_| {
        make_writable(dir);
        remove()
    };
    remove().or_else(forced).cannot(format_args!("remove {}", dir.display()))
}

fn make_writable(dir: &Path) {
    let _ = fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o700));
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}
