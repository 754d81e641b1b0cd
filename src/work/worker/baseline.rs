//! Setup and check on the target as it is, before any agent is paid for.

use super::own_row::OwnRow;
use super::setup::Steps;
use super::supervisor::Supervisor;
use crate::admit::job::Job;
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;

pub fn run(job: &Job, commit: &Oid, own_row: &mut OwnRow, supervisor: &mut Supervisor) -> Outcome {
    let (row, work) = (&own_row.row, &job.config.work);
    let checked = Steps { row, work, supervisor, lease: None }.check(&row.repo.git(), commit);
    checked.err().unwrap_or_else(|| Ending::Finished.because(format!("{} passes", commit.short())))
}
