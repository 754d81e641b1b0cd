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
        let content =
            self.without_setups_changes(&work, start, self.landing.replayed(&work, start)?)?;
        let commit = carrier(&self.landing.git, &content, start, &work.commit)?;
        let left_out = self.maker_of(&work)?.map(|row| row.progress.left_out).unwrap_or_default();
        self.own_row
            .update(|row| (row.progress.result, row.progress.left_out) = (Some(work), left_out))?;
        let mut by_setup = match self.prepare_tree(&commit) {
            Err(failure) if failure.ending == Ending::NotStarted => {
                self.prepare_again(start, &commit)?
            }
            prepared => prepared?,
        };
        // `setup` now runs after the agent. A file that both have changed still has the agent's work.
        let own = self.landing.git.differences(start, &content)?;
        let own: HashSet<&PathBuf> = own.iter().map(|it| &it.path).collect();
        by_setup.retain(|(path, _)| !own.contains(path));
        Ok(by_setup)
    }

    /// After `setup` has failed on the work. If it passes on `start` and then fails on the work again,
    /// the work has broken it.
    fn prepare_again(&mut self, start: &Oid, work: &Oid) -> Result<SetupChanges, Outcome> {
        self.tree.remove()?;
        self.prepare_tree(start)?;
        self.filled = None;
        self.tree.remove()?;
        self.prepare_tree(work).map_err(|failure| match failure.ending {
            Ending::NotStarted => Outcome { ending: Ending::CheckFailed, ..failure },
            _ => failure,
        })
    }
}

/// A commit of the tree object `content` on `base`, from which `history` can be reached too.
pub fn carrier(git: &Git, content: &Oid, base: &Oid, history: &Oid) -> Result<Oid> {
    git.commit_merge(content, [base, history], &format!("{MESSAGE}\n"), false)
}
