//! Making a tree ready for an agent, and running a check in a tree of its own.

use super::supervisor::Supervisor;
use crate::domain::config::WorkConfig;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::Worker;
use crate::git::{Git, Oid};
use crate::store::held_lease::HeldLease;
use crate::work::tree::{Filled, Tree};

/// What running `setup` and `check` needs.
pub struct Steps<'a> {
    pub row: &'a Worker,
    pub work: &'a WorkConfig,
    pub supervisor: &'a mut Supervisor,
    pub lease: Option<&'a mut HeldLease>,
}

impl Steps<'_> {
    /// Fills the tree with the commit and runs `setup`, unless the cache makes that unnecessary. If
    /// `setup` fails, the outcome has the ending `failure`.
    pub fn set_up(
        &mut self,
        tree: &Tree,
        commit: &Oid,
        failure: Ending,
    ) -> Result<Filled, Outcome> {
        let mut filled =
            tree.fill(self.row, commit, self.work, self.supervisor.sandbox.as_ref())?;
        if filled.is_set_up {
            self.supervisor
                .log
                .note("setup: skipped, because its inputs have not changed in this slot");
        } else {
            self.shell("setup", self.work.setup.as_ref(), tree, failure)?;
        }
        tree.finish_setup(&mut filled, self.work)?;
        Ok(filled)
    }

    /// The same for a commit with an agent's work on top of its first parent. If `setup` fails on it, passes
    /// on that parent and fails on it again, the work has broken it, and that is [`Ending::CheckFailed`].
    pub fn set_up_work(
        &mut self,
        tree: &Tree,
        work: &Oid,
        failure: Ending,
    ) -> Result<Filled, Outcome> {
        match self.set_up(tree, work, failure) {
            Err(first) if first.ending == failure => {}
            other => return other,
        }
        let base = self.row.repo.git().oid(&["rev-parse", &format!("{work}^")])?;
        tree.remove()?;
        self.set_up(tree, &base, failure)?;
        tree.remove()?;
        self.set_up(tree, work, Ending::CheckFailed)
    }

    /// Runs `setup` and `check` on exactly this commit, in a tree that no agent has ever had. `git`
    /// runs in the user's repository.
    pub fn check(&mut self, git: &Git, commit: &Oid) -> Result<(), Outcome> {
        let tree = Tree::for_check(self.row, git);
        let (checked, was_deleted) = self.check_in(&tree, commit)?;
        if !was_deleted {
            return checked;
        }
        // If it happens again, the check probably does it itself.
        self.supervisor.log.note("the check's tree was deleted, so the check runs again");
        self.check_in(&tree, commit)?.0
    }

    /// Returns the check's result, and whether the tree was deleted under it.
    fn check_in(
        &mut self,
        tree: &Tree,
        commit: &Oid,
    ) -> Result<(Result<(), Outcome>, bool), Outcome> {
        let mut set_up = self.set_up(tree, commit, Ending::CheckFailed);
        // Setup usually fetches something, and then fails now and again whatever the commit.
        if let Err(Outcome { ending: Ending::CheckFailed, cause, .. }) = &set_up {
            self.supervisor.log.note(format_args!("{cause}; trying once more, in a new tree"));
            tree.remove()?;
            set_up = self.set_up(tree, commit, Ending::CheckFailed);
        }
        let (filled, checked) = match set_up {
            Ok(filled) => (Some(filled), self.run_check(tree)),
            Err(failure) => (None, Err(failure)),
        };
        let was_deleted = tree.is_deleted();
        if let Err(error) = self.put_away(tree, filled) {
            self.supervisor.log.note(error);
        }
        Ok((checked, was_deleted?))
    }

    fn run_check(&mut self, tree: &Tree) -> Result<(), Outcome> {
        let (script, dir) = (self.work.check.as_ref(), self.row.repo.project_dir_in(&tree.root));
        let verified = script.map(|script| self.supervisor.environment.verify_check(script, &dir));
        verified.transpose().map_err(|error| Ending::CheckFailed.because(error))?;
        self.shell("check", script, tree, Ending::CheckFailed)
    }

    /// Leaves a tree whose work is saved for the next worker. One whose `setup` did not pass, in
    /// which a step was cut short, or that was deleted, may have half a cache and is removed.
    pub fn put_away(
        &mut self,
        tree: &Tree,
        filled: Option<Filled>,
    ) -> crate::base::error::Result<()> {
        match filled
            .filter(|_| !self.supervisor.has_cut_a_step() && matches!(tree.is_deleted(), Ok(false)))
        {
            Some(filled) => tree.leave(filled, self.work).or_else(|error| {
                self.supervisor.log.note(format_args!("the cache is not kept: {error}"));
                tree.remove()
            }),
            None => tree.remove(),
        }
    }

    pub fn shell(
        &mut self,
        name: &str,
        script: Option<&String>,
        tree: &Tree,
        failure: Ending,
    ) -> Result<(), Outcome> {
        let dir = self.row.repo.project_dir_in(&tree.root);
        self.supervisor.shell(name, script, (&tree.root, &dir), failure, self.lease.as_deref_mut())
    }
}
