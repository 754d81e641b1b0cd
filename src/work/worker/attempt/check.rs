//! An attempt's actions that decide whether a commit may be delivered.

use super::Attempt;
use crate::backlog::{self, Status};
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;

impl Attempt<'_> {
    /// Makes the tree hold this commit and nothing else, and runs `setup` in it. If that command
    /// fails, the attempt ends with `failure`.
    pub(super) fn set_up_tree(&mut self, commit: &Oid, failure: Ending) -> Result<(), Outcome> {
        let work = &self.job.config.work;
        self.tree.reset_to(commit)?;
        if let Some(file) = self.tree.copy_in(&self.landing.repo.root, &work.copy)? {
            self.supervisor.environment.configure_git("core.excludesFile", file);
        }
        let lease = Some(&mut self.lease);
        self.supervisor.shell("setup", work.setup.as_ref(), &self.tree.root, failure, lease)
    }

    /// The tree is emptied and set up again, so nothing that is not in the commit can help it pass.
    pub(super) fn check(&mut self, commit: &Oid) -> Result<(), Outcome> {
        self.set_up_tree(commit, Ending::CheckFailed)?;
        let (check, lease) = (self.job.config.work.check.as_ref(), Some(&mut self.lease));
        self.supervisor.shell("check", check, &self.tree.root, Ending::CheckFailed, lease)
    }

    pub(super) fn confirm_wanted(&mut self) -> Result<(), Outcome> {
        self.supervisor.go_on(Some(&mut self.lease))?;
        let (root, settings) = (&self.own_row.row.repo.root, &self.job.config.backlog);
        if self
            .order
            .backlog_fingerprint
            .as_ref()
            .is_some_and(|fingerprint| fingerprint.is_current(root, settings))
        {
            return Ok(());
        }
        let backlog = backlog::read(root, settings);
        let backlog = backlog.map_err(|error| Ending::Undelivered.because(error.message))?;
        match backlog.items.iter().find(|item| item.id == self.item).map(|item| &item.status) {
            Some(Status::Open | Status::Waiting(_)) => Ok(()),
            Some(Status::Done) => {
                Err(Ending::Withdrawn.because("the backlog says that it is done"))
            }
            Some(Status::Skipped(why)) => Err(Ending::Withdrawn.because(why)),
            None => Err(Ending::Withdrawn.because("it is no longer in the backlog")),
        }
    }
}
