//! Asking the backlog whether an item's result is still wanted.

use super::Attempt;
use crate::backlog::{self, Status};
use crate::base::error::{Context, Result};
use crate::domain::lifecycle::{self, History};
use crate::domain::outcome::{Ending, Outcome};
use crate::work::worker::tracker;

impl Attempt<'_> {
    /// Has the trackers' programs note in the log when the agent closes an item.
    pub(super) fn wrap_trackers(&mut self) -> Result<()> {
        let (row, environment) = (&self.own_row.row, &mut self.supervisor.environment);
        let is_shared = self.job.config.backlog.is_shared_with_agents(&row.repo.project_dir());
        let Some(path) = environment.get("PATH").filter(|_| is_shared) else { return Ok(()) };
        if let Some(dir) = tracker::wrap_programs(&self.job.home, row, path)? {
            let dirs = [dir].into_iter().chain(std::env::split_paths(path));
            let path = std::env::join_paths(dirs).cannot("put the trackers' wrappers on PATH")?;
            environment.set("PATH", path);
        }
        Ok(())
    }

    /// An agent that closes its own item says that it has finished. That withdraws nothing.
    pub(super) fn note_own_closing(&mut self) -> Result<(), Outcome> {
        let (row, backlog) = (&self.own_row.row, &self.job.config.backlog);
        if !tracker::agent_closed_item(&self.job.home, row, backlog)? {
            return Ok(());
        }
        self.supervisor
            .log
            .note("the agent closed its item, which is done once its work has landed");
        self.own_row.update(|row| row.progress.closed_item = true)?;
        self.lease.write(lifecycle::closed_early(self.lease.record()))
    }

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
        let closed_early = History::of(self.lease.record()).closed_early;
        match backlog.items.iter().find(|item| item.id == self.item).map(|item| &item.status) {
            Some(Status::Open | Status::Waiting(_)) => Ok(()),
            Some(Status::Done) if closed_early => Ok(()),
            None if closed_early && settings.may_omit_closed_items() => Ok(()),
            Some(Status::Done) => {
                Err(Ending::Withdrawn.because("the backlog says that it is done"))
            }
            Some(Status::Skipped(why)) => Err(Ending::Withdrawn.because(why)),
            None => Err(Ending::Withdrawn.because("it is no longer in the backlog")),
        }
    }
}
