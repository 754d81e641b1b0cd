//! Asking the backlog whether an item's result is still wanted.

use super::Attempt;
use crate::backlog::{self, Status};
use crate::domain::outcome::{Ending, Outcome};

impl Attempt<'_> {
    pub(super) fn confirm_wanted(&mut self) -> Result<(), Outcome> {
        self.supervisor.go_on(Some(&mut self.lease))?;
        let (root, settings) = (&self.own_row.row.repo.project_dir(), &self.job.config.backlog);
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
