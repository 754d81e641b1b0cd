//! An agent's finished work that Tenure could not commit, and that a later worker commits.
//!
//! It is saved as a commit with the result's content, which has the agent's commits as ancestors.
//! Their messages are therefore found again in the tree that it is restored to.

use std::collections::HashSet;
use std::path::PathBuf;

use super::Attempt;
use crate::base::error::Result;
use crate::domain::attempt::SetupChanges;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::git::{Git, Oid};

/// The message of the commits that only carry such work. It is never published.
pub const MESSAGE: &str = "Work that has yet to pass the commit hooks and be signed";

impl Attempt<'_> {
    pub(super) fn restore_work(
        &mut self,
        work: Saved,
        start: &Oid,
    ) -> Result<SetupChanges, Outcome> {
        let content = self.landing.replayed(&self.agents_part(&work)?, start)?;
        let commit = carrier(&self.landing.git, &content, start, &work.commit)?;
        let left_out = self.maker_of(&work)?.map(|row| row.progress.left_out).unwrap_or_default();
        self.own_row
            .update(|row| (row.progress.result, row.progress.left_out) = (Some(work), left_out))?;
        let tree = self.tree.clone();
        let filled = self.steps().set_up_work(&tree, &commit, Ending::NotStarted)?;
        let mut by_setup = self.finish_tree(filled, &commit)?;
        // The agent came after `setup`, so a file that both have changed is put back as it left it.
        let mut overwritten = self.landing.git.differences(start, &content)?;
        let paths: HashSet<&PathBuf> = by_setup.iter().map(|(path, _)| path).collect();
        overwritten.retain(|it| paths.contains(&it.path));
        if !overwritten.is_empty() {
            let own = overwritten.iter().map(|it| (&*it.path, &it.new));
            let whole = tree.git.edit_tree(&tree.snapshot()?, own)?;
            tree.git.run(&["read-tree", "--reset", "-u", whole.as_str()])?;
            tree.git.run(&["reset", "-q"])?;
            by_setup.retain(|(path, _)| !overwritten.iter().any(|it| it.path == *path));
        }
        Ok(by_setup)
    }
}

/// A commit of the tree object `content` on `base`, from which `history` can be reached too.
pub fn carrier(git: &Git, content: &Oid, base: &Oid, history: &Oid) -> Result<Oid> {
    git.commit_merge(content, [base, history], &format!("{MESSAGE}\n"), false)
}
