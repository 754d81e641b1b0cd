//! The worker: one small process that sees a reservation through, with no help from its
//! dispatcher or the daemon.
//!
//! Its row ends last, after every descendant is gone and the work is saved. A crash at any point
//! therefore leaves a live row with a dead process, which is all that [`recover`] needs.

mod attempt;
mod baseline;
mod confine;
mod drain;
mod launch;
mod own_row;
mod recover;
mod result;
mod supervisor;
mod tree;

use std::io::Read;

pub use recover::recover;
pub use tree::Tree;

use self::launch::launch;
use self::own_row::OwnRow;
use self::supervisor::Supervisor;
use crate::admit::broker::occupants;
use crate::admit::daemon::Reply;
use crate::admit::job::{Job, Work};
use crate::agent::Agent;
use crate::base::error::{Context, Result};
use crate::base::sys;
use crate::domain::outcome::{Ending, Outcome};

/// Reads its job on standard input and answers on standard output, once.
pub fn run() -> Result<()> {
    sys::detach();
    let begun = begin().unwrap_or_else(|error| Err(Reply::Failed(error.message)));
    crate::base::fault::point("redeemed");
    // The daemon may be gone by now. The reservation, not the answer, is what counts.
    let _ = begun.as_ref().err().unwrap_or(&Reply::Accepted).write(std::io::stdout());
    sys::close_stdout();
    let Ok((job, mut own_row, mut supervisor)) = begun else { return Ok(()) };
    let outcome = match &job.work {
        Work::Attempt(order) => attempt::run(&job, order, &mut own_row, &mut supervisor),
        Work::Baseline { commit } => baseline::run(&job, commit, &mut own_row, &mut supervisor),
        Work::Dispatch { agent, prompt } => {
            dispatch(&job, agent, prompt, &mut own_row, &mut supervisor)
        }
    };
    let outcome = own_row.as_asked(outcome.unwrap_or_else(|outcome| outcome));
    if !matches!(job.work, Work::Dispatch { .. }) || outcome.ending != Ending::Finished {
        supervisor.log.note(&outcome);
    }
    crate::base::fault::point("ending");
    own_row.end(outcome)
}

fn begin() -> Result<Result<(Job, OwnRow, Supervisor), Reply>> {
    let mut text = String::new();
    std::io::stdin().read_to_string(&mut text).cannot("read the job")?;
    let job: Job = serde_json::from_str(&text).cannot("read the job")?;
    if !job.conditions.take_on() {
        // The daemon was started under stricter limits, so this dispatcher has to start its own.
        return Ok(Err(Reply::Leaving));
    }
    // Made first, so that a stop which arrives right after registering is heard.
    let mut supervisor = Supervisor::new(&job)?;
    crate::base::fault::point("booting");
    Ok(OwnRow::redeem(&job)?.map(|own_row| {
        job.mark.apply();
        supervisor.introduce(&own_row.row, &job.home);
        (job, own_row, supervisor)
    }))
}

/// One agent in the user's tree, which is left exactly as the agent leaves it.
fn dispatch(
    job: &Job,
    agent: &Agent,
    prompt: &[u8],
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
) -> Result<Outcome, Outcome> {
    let lock = occupants::tree_lock(&job.home, &own_row.row.tree)?;
    let _tree = supervisor.wait_for(&lock, job.host.boot_grace, None)?.map_err(|holder| {
        Ending::NotStarted.because(format!("the tree's lock stayed with {holder}"))
    })?;
    confine::close_push(own_row, supervisor)?;
    confine::fix_push_rules(job, own_row)?;
    let launched = launch(job, agent, prompt, own_row, supervisor, None);
    if let Err(error) = confine::proposals(own_row) {
        supervisor.log.note(error);
    }
    launched?;
    Ok(Ending::Finished.because("the agent exited with 0"))
}
