//! What follows from an agent's success, whether or not its work can be collected.

use super::Attempt;
use crate::admit::broker::cooldown::{self, Observation};
use crate::base::error::Result;
use crate::domain::attempt::LeaseChange;
use crate::domain::feedback::AttemptId;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::work::tree::Tree;
use crate::work::worker::own_row::OwnRow;

impl Attempt<'_> {
    /// Removes the mark that the agent finished if the agent's own work is why there is no result, and tells the
    /// cooldown whether the agent changed anything.
    pub(super) fn conclude_collecting(
        &mut self,
        collected: Result<Saved, Outcome>,
    ) -> Result<Saved, Outcome> {
        let OwnRow { ledger, row } = &self.own_row;
        let ending = collected.as_ref().err().map(|outcome| outcome.ending);
        if matches!(ending, Some(Ending::NoChange | Ending::CommitFailed)) {
            self.tree.unmark_finished(row.id)?;
        }
        let observation = match ending {
            Some(Ending::NoChange) if !self.proposed => Observation::Unchanged(self.item.clone()),
            None | Some(Ending::NoChange | Ending::CommitFailed) => Observation::Changed,
            Some(_) => return collected,
        };
        if row.progress.launched && cooldown::needs_report(ledger, row, &observation)? {
            let backoff = self.job.config.work.backoff;
            ledger.lock(|locked| cooldown::report(locked, row, &observation, backoff))?;
        }
        collected
    }

    /// Finished work of this host's last agent on the item, which the lease does not name.
    ///
    /// Another host may have given up waiting for the result, and not got to work the item itself. Or
    /// the disk was too full to save the work: its tree was kept then, and the work is saved now.
    pub(super) fn find_finished_work(&mut self) -> Result<Option<Saved>, Outcome> {
        let history = self.history();
        if history.cut_short == 0 || history.result.is_some() {
            return Ok(None);
        }
        let earlier = self.own_row.ledger.attempts(&self.item, Some(&self.landing.repo))?;
        let Some(last) = earlier.into_iter().rfind(|row| row.progress.launched) else {
            return Ok(None);
        };
        let attempt = last.claim.as_ref().and_then(|claim| AttemptId::of(&claim.holder));
        let tree = Tree::of(&last, &self.landing.git);
        let result = match &last.progress.result {
            _ if last.state.is_live() => None,
            Some(result) if attempt.is_some_and(|it| history.was_last_and_blameless(&it)) => {
                Some(result.clone())
            }
            _ if last.progress.saved.is_none() && tree.is_finished_by(last.id) => {
                let saved = tree.save_work_of(&self.own_row.ledger, &last)?;
                tree.remove()?;
                saved.and_then(|row| row.progress.result)
            }
            _ => None,
        };
        let Some(result) = result else { return Ok(None) };
        self.own_row.update(|row| row.progress.result = Some(result.clone()))?;
        if let Some(tip) = last.progress.branch_in_tree {
            self.write_lease(&LeaseChange::OnBranch(result.clone(), tip))?;
        }
        Ok(Some(result))
    }
}
