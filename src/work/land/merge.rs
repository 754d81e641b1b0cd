//! Making a result's changes on another commit.

use super::Landing;
use crate::base::error::Result;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::git::{Git, Oid};

impl Landing<'_> {
    /// The tree object with the saved changes made on `base`.
    pub fn replayed(&self, saved: &Saved, base: &Oid) -> Result<Oid, Outcome> {
        replay(&self.git, saved, base)?.map_err(|paths| {
            Ending::Conflict
                .because(format!("{} has changed the same lines in {paths}", self.target))
        })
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
            super::mark::done_in(git, tree, self.backlog_paths, &self.item)?
        } else {
            tree
        };
        let message = git.run(&["log", "-1", "--format=format:%B", result.commit.as_str()])?;
        Ok(git.commit_tree(&tree, base, &format!("{message}\n"), self.sign)?)
    }
}

/// The tree object that results from making the saved changes on `onto`, or the paths in conflict.
pub fn replay(git: &Git, saved: &Saved, onto: &Oid) -> Result<Result<Oid, String>> {
    // Git 2.39 cannot be told the merge base. A throwaway child of it makes it the only choice, so
    // commits that a person dropped from the target do not come back with the result.
    let tree = git.tree_of(onto)?;
    let stand_in = crate::git::Author::fallback().applied_to(git.clone()).commit_tree(
        &tree,
        &saved.base,
        "onto",
        false,
    )?;
    let args = [
        "merge-tree",
        "--write-tree",
        "--name-only",
        "--no-messages",
        stand_in.as_str(),
        saved.commit.as_str(),
    ];
    let call = git.call(&args);
    let output = call.output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    match (output.status.code(), text.split_once('\n')) {
        (Some(0), Some((tree, _))) => Ok(Ok(Oid::new(tree))),
        (Some(1), Some((_, paths))) => {
            Ok(Err(crate::base::text::one_line(&paths.trim().replace('\n', ", "), 300)))
        }
        _ => Err(call.failure(&output)),
    }
}
