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
mod recover;
mod result;
mod seat;
mod supervisor;
mod tree;

use std::io::Read;

pub use recover::recover;
pub use tree::Tree;

use self::launch::launch;
use self::seat::Seat;
use self::supervisor::Supervisor;
use crate::agent::Agent;
use crate::broker::stranger;
use crate::daemon::Reply;
use crate::error::{Context, Result};
use crate::job::{Job, Work};
use crate::outcome::{Ending, Outcome};
use crate::{output, sys};

/// Reads its job on standard input and answers on standard output, once.
pub fn run() -> Result<()> {
    sys::detach();
    let begun = begin().unwrap_or_else(|error| Err(Reply::Failed(error.message)));
    crate::fault::point("redeemed");
    // The daemon may be gone by now. The reservation, not the answer, is what counts.
    let _ = output::json(begun.as_ref().err().unwrap_or(&Reply::Accepted));
    sys::close_stdout();
    let Ok((job, mut seat, mut supervisor)) = begun else { return Ok(()) };
    let outcome = match &job.work {
        Work::Attempt(order) => attempt::run(&job, order, &mut seat, &mut supervisor),
        Work::Baseline { commit } => baseline::run(&job, commit, &mut seat, &mut supervisor),
        Work::Dispatch { agent, prompt } => {
            dispatch(&job, agent, prompt, &mut seat, &mut supervisor)
        }
    };
    let outcome = seat.as_asked(outcome.unwrap_or_else(|outcome| outcome));
    if !matches!(job.work, Work::Dispatch { .. }) || outcome.ending != Ending::Finished {
        supervisor.log.note(&outcome);
    }
    crate::fault::point("ending");
    seat.end(outcome)
}

fn begin() -> Result<Result<(Job, Seat, Supervisor), Reply>> {
    let mut text = String::new();
    std::io::stdin().read_to_string(&mut text).cannot("read the job")?;
    let job: Job = serde_json::from_str(&text).cannot("read the job")?;
    if !job.conditions.take_on() {
        // The daemon was started under stricter limits, so this dispatcher has to start its own.
        return Ok(Err(Reply::Leaving));
    }
    // Made first, so that a stop which arrives right after registering is heard.
    let mut supervisor = Supervisor::new(&job)?;
    crate::fault::point("booting");
    Ok(Seat::redeem(&job)?.map(|seat| {
        job.mark.wear();
        supervisor.introduce(&seat.row, &job.home);
        (job, seat, supervisor)
    }))
}

/// One agent in the user's tree, which is left exactly as the agent leaves it.
fn dispatch(
    job: &Job,
    agent: &Agent,
    prompt: &[u8],
    seat: &mut Seat,
    supervisor: &mut Supervisor,
) -> Result<Outcome, Outcome> {
    let lock = stranger::tree_lock(&job.home, &seat.row.tree)?;
    let _tree = supervisor.wait_for(&lock, job.host.boot_grace, None)?.map_err(|holder| {
        Ending::NotStarted.because(format!("the tree's lock stayed with {holder}"))
    })?;
    confine::close_push(seat, supervisor)?;
    confine::fix_push_rules(job, seat)?;
    let launched = launch(job, agent, prompt, seat, supervisor, None);
    if let Err(error) = confine::proposals(seat) {
        supervisor.log.note(error);
    }
    launched?;
    Ok(Ending::Finished.because("the agent exited with 0"))
}
