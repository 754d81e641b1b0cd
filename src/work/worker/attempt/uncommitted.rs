//! An agent's finished work that Tenure could not commit, and that a later worker commits.
//!
//! It is saved as a commit with the result's content, which has the agent's commits as ancestors.
//! Their messages are therefore found again in the tree that it is restored to.

use super::Attempt;
use crate::base::error::Result;
use crate::domain::attempt::SetupChanges;
use crate::domain::outcome::{Outcome, Saved};
use crate::git::{Git, Oid};

/// The message of the commits that only carry such work. It is never published.
pub const MESSAGE: &str = "Work that has yet to pass the commit hooks and be signed";

impl Attempt<'_> {
    pub(super) fn restore_work(
        &mut self,
        work: Saved,
        start: &Oid,
    ) -> Result<SetupChanges, Outcome> {
        let content = self.landing.replayed(&work, start)?;
        let commit = carrier(&self.landing.git, &content, start, &work.commit)?;
        let earlier = self.own_row.ledger.attempts(&self.item, Some(&self.landing.repo))?;
        let maker = earlier.into_iter().find(|row| row.progress.result.as_ref() == Some(&work));
        let (left_out, by_setup) =
            maker.map(|row| (row.progress.left_out, row.by_setup)).unwrap_or_default();
        self.own_row
            .update(|row| (row.progress.result, row.progress.left_out) = (Some(work), left_out))?;
        // Work that was never collected still has what `setup` changed before the agent began.
        let by_setup = by_setup.into_iter().map(|(path, entry)| (path.into(), entry));
        Ok(self.prepare_tree(&commit)?.into_iter().chain(by_setup).collect())
    }
}

/// A commit of the tree object `content` on `base`, from which `history` can be reached too.
pub fn carrier(git: &Git, content: &Oid, base: &Oid, history: &Oid) -> Result<Oid> {
    git.commit_merge(content, [base, history], &format!("{MESSAGE}\n"), false)
}
