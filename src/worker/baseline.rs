//! Setup and check on the target as it is, before any agent is paid for.

use super::seat::Seat;
use super::supervisor::Supervisor;
use super::tree::Tree;
use crate::git::Oid;
use crate::job::Job;
use crate::outcome::{Ending, Outcome};

pub fn run(
    job: &Job,
    commit: &Oid,
    seat: &mut Seat,
    supervisor: &mut Supervisor,
) -> Result<Outcome, Outcome> {
    let tree = Tree::of(&seat.row, &seat.row.repo.git());
    let work = &job.config.work;
    let checked = tree.show(commit).map_err(Outcome::from).and_then(|()| {
        tree.furnish(&seat.row.repo.root, &work.copy)?;
        supervisor.shell("setup", work.setup.as_ref(), &tree.root, Ending::CheckFailed, None)?;
        supervisor.shell("check", work.check.as_ref(), &tree.root, Ending::CheckFailed, None)
    });
    if let Err(error) = tree.remove() {
        supervisor.log.note(error);
    }
    checked.map(|()| Ending::Finished.because(format!("{} passes", commit.short())))
}
