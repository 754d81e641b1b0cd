//! The worker: one small process that does the work of a reservation, and needs neither its
//! dispatcher nor the daemon to finish.
//!
//! Its row ends last, after every descendant is gone and the work is saved. A crash at any point
//! therefore leaves a live row with a dead process, which is all that [`recover`] needs.

mod advice;
mod attempt;
mod baseline;
mod commit;
mod confine;
mod drain;
mod launch;
mod meter;
mod own_row;
mod queue;
mod recover;
mod rehearsal;
mod reviewer;
mod setup;
mod step;
mod supervisor;
mod tracker;

pub use recover::recover;

use self::launch::{Launch, launch};
use self::own_row::OwnRow;
use self::supervisor::Supervisor;
use crate::admit::broker::occupants;
use crate::admit::daemon::Reply;
use crate::admit::job::{Job, Work};
use crate::agent::Agent;
use crate::base::error::{Context, Error, Result};
use crate::base::sys;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::purpose::Purpose;
use crate::work::sandbox::{self, Sandbox};

/// A worker that has redeemed its reservation.
struct Started {
    job: Job,
    own_row: OwnRow,
    supervisor: Supervisor,
}

/// Reads the job from standard input, writes one reply to standard output, and does the work.
pub fn run() -> Result<()> {
    sys::detach();
    let started = start();
    crate::base::fault::point("redeemed");
    // The daemon may be gone by now. That is harmless, because the ledger has the reservation.
    let _ = started.as_ref().err().unwrap_or(&Reply::Accepted).write(std::io::stdout());
    sys::close_stdout();
    let Ok(Started { job, mut own_row, mut supervisor }) = started else { return Ok(()) };
    let outcome = match confine::open_channel(&job, &mut own_row) {
        Ok(channel) => supervisor.serving(channel, |it| work(&job, &mut own_row, it)),
        Err(error) => Ending::NotStarted.because(error),
    };
    let outcome = outcome.unless_stopped(own_row.stop_request());
    if !matches!(job.work, Work::Dispatch { .. }) || outcome.ending != Ending::Finished {
        supervisor.log.note(&outcome);
    }
    crate::base::fault::point("ending");
    own_row.end(outcome)
}

/// Fails with the reply that says why this process does no work.
fn start() -> Result<Started, Reply> {
    let failed = |error: Error| Reply::Failed(error.message);
    let job = read_job().map_err(failed)?;
    if !job.conditions.apply() {
        // The daemon was started under stricter limits, so this dispatcher has to start its own.
        return Err(Reply::Leaving);
    }
    // The supervisor catches signals, so it must exist before the ledger names this process.
    let mut supervisor = Supervisor::new(&job).map_err(failed)?;
    crate::base::fault::point("booting");
    let own_row = OwnRow::redeem(&job).map_err(failed)??;
    job.mark.apply();
    // An agent in the user's tree is left to finish. It has no lease, and nobody would go on from it.
    supervisor.ledger =
        own_row.ledger.file().filter(|_| !own_row.row.task.in_users_tree()).cloned();
    supervisor.sandbox = Sandbox::of(&job.config, &job.home, &own_row.row.repo);
    supervisor.set_variables(&own_row.row, &job.home);
    supervisor.environment.prepare_for(&own_row.row, &job.home, &job.config.agent.pass_env);
    Ok(Started { job, own_row, supervisor })
}

fn read_job() -> Result<Job> {
    let text = std::io::read_to_string(std::io::stdin()).cannot("read the job")?;
    serde_json::from_str(&text).cannot("read the job")
}

fn work(job: &Job, own_row: &mut OwnRow, supervisor: &mut Supervisor) -> Outcome {
    match &job.work {
        Work::Attempt(order) => attempt::run(job, order, own_row, supervisor),
        Work::Advice(it) => advice::run(job, it, own_row, supervisor).unwrap_or_else(|it| it),
        Work::Baseline { commit } => baseline::run(job, commit, own_row, supervisor),
        Work::Rehearsal { commit, subject } => {
            rehearsal::run(job, commit, subject, own_row, supervisor).unwrap_or_else(|it| it)
        }
        Work::Dispatch { agent, prompt } => match dispatch(job, agent, prompt, own_row, supervisor)
        {
            Ok(()) => Ending::Finished.because("the agent exited with 0"),
            Err(failure) => failure,
        },
    }
}

/// Runs one agent in the user's tree. Tenure changes nothing in that tree afterwards.
fn dispatch(
    job: &Job,
    agent: &Agent,
    prompt: &[u8],
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
) -> Result<(), Outcome> {
    let lock = occupants::tree_lock(&job.home, &own_row.row.tree)?;
    let _tree = supervisor.wait_for(&lock, job.host.boot_grace, None)?.map_err(|holder| {
        Ending::NotStarted.because(format!("the tree's lock stayed with {holder}"))
    })?;
    confine::close_push(&own_row.row.repo.git().config()?, supervisor);

    let tree = &own_row.row.tree.clone();
    let run = Launch { agent, purpose: Purpose::Author, tree, prompt, session: None };
    let launched = launch(job, run, own_row, supervisor, None).map(drop);
    sandbox::remove_placeholders(&own_row.row.repo);
    if let Err(error) = confine::proposals(own_row) {
        supervisor.log.note(error);
    }
    launched
}
