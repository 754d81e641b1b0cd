//! Setup and check on the target as it is, before any agent is paid for.

use super::own_row::OwnRow;
use super::supervisor::Supervisor;
use super::tree::Tree;
use crate::admit::job::Job;
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;

pub fn run(job: &Job, commit: &Oid, own_row: &mut OwnRow, supervisor: &mut Supervisor) -> Outcome {
    let tree = Tree::of(&own_row.row, &own_row.row.repo.git());
    let work = &job.config.work;
    let checked = tree.reset_to(commit).map_err(Outcome::from).and_then(|()| {
        tree.copy_in(&own_row.row.repo.root, &work.copy)?;
        supervisor.shell("setup", work.setup.as_ref(), &tree.root, Ending::CheckFailed, None)?;
        supervisor.shell("check", work.check.as_ref(), &tree.root, Ending::CheckFailed, None)
    });
    if let Err(error) = tree.remove() {
        supervisor.log.note(error);
    }
    checked.err().unwrap_or_else(|| Ending::Finished.because(format!("{} passes", commit.short())))
}
