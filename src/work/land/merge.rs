//! Making a result's changes on another commit.

use super::Landing;
use crate::base::error::Result;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::git::{Author, Git, Merged, Oid};

impl Landing<'_> {
    /// The tree object with the saved changes made on `base`.
    pub fn replayed(&self, saved: &Saved, base: &Oid) -> Result<Oid, Outcome> {
        let merged = replay(&self.git, saved, base)?;
        if merged.conflicts.is_empty() {
            return Ok(merged.tree);
        }
        let paths = merged.listed();
        self.conflicts.replace(merged.conflicts);
        let other =
            if self.parents.is_empty() { &self.target.to_string() } else { "what it builds on" };
        Err(Ending::Conflict.because(format!("{other} has changed the same lines in {paths}")))
    }

    /// The result as one commit on `base`, as it is to land.
    pub fn candidate(&self, result: &Saved, base: &Oid) -> Result<Oid, Outcome> {
        self.commit_on(result, base, self.config.backlog.mark_done)
    }

    /// The same, with nothing added.
    pub fn rebased(&self, result: &Saved, base: &Oid) -> Result<Oid, Outcome> {
        self.commit_on(result, base, false)
    }

    fn commit_on(&self, result: &Saved, base: &Oid, marks: bool) -> Result<Oid, Outcome> {
        let Landing { git, target, .. } = self;
        if *base == result.base && !marks {
            return Ok(result.commit.clone());
        }
        let tree = self.replayed(result, base)?;
        if tree == git.tree_of(base)? {
            return Err(
                Ending::NoChange.because(format!("{target} already has all of its changes"))
            );
        }
        let tree = if marks {
            super::mark::done_in(git, &self.repo.root, tree, self.backlog_paths, &self.item)?
        } else {
            tree
        };
        Ok(self.commit_like(result, &tree, base)?)
    }

    /// A commit of the tree object, with the result's message.
    pub(super) fn commit_like(&self, result: &Saved, tree: &Oid, base: &Oid) -> Result<Oid> {
        self.git.commit_tree(tree, base, &self.message_of(result)?, self.sign)
    }

    pub(super) fn message_of(&self, result: &Saved) -> Result<String> {
        Ok(self.git.run(&["log", "-1", "--format=format:%B", result.commit.as_str()])? + "\n")
    }
}

/// Makes the saved changes on `onto`.
pub fn replay(git: &Git, saved: &Saved, onto: &Oid) -> Result<Merged> {
    // Git 2.39 cannot be told the merge base. A throwaway child of it makes it the only choice, so
    // commits that a person dropped from the target do not come back with the result.
    let anonymous = Author::fallback().applied_to(git.clone());
    let stand_in = anonymous.commit_tree(&git.tree_of(onto)?, &saved.base, "onto", false)?;
    git.merge(&stand_in, &saved.commit)
}
