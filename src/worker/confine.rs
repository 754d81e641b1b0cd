//! The guard's outer layers, as a worker sets them up around its agent.

use super::seat::Seat;
use super::supervisor::Supervisor;
use crate::error::Result;
use crate::job::Job;
use crate::land;
use crate::ledger::PushRules;
use crate::pack::{self, Pack, Packs, State};

/// Makes a plain `git push` to the repository's remotes fail in every step.
pub fn close_push(seat: &Seat, supervisor: &mut Supervisor) -> Result<()> {
    for (key, value) in land::closing_settings(&seat.row.repo.git())? {
        supervisor.environment.configure_git(&key, &value);
    }
    Ok(())
}

/// For an agent in the user's tree, where `tenure.toml` is within its reach: what `tenure push`
/// will go by is fixed before it starts.
pub fn fix_push_rules(job: &Job, seat: &mut Seat) -> Result<()> {
    let work = &job.config.work;
    let rules = PushRules {
        protect: job.config.guard.protect.clone(),
        remote: work.remote.clone(),
        target: work.target.clone(),
        own: seat.row.repo.branch()?.into_iter().collect(),
    };
    seat.note(|row| row.push = Some(rules))
}

/// The packs of this worker that wait. A sandboxed agent could not tell the ledger, so this does.
pub fn proposals(seat: &Seat) -> Result<Vec<Pack>> {
    let mut packs = Packs::of(&seat.row.repo).readable(State::Waiting)?;
    packs.retain(|pack| pack.origin.mark == Some(seat.row.mark));
    packs.iter().try_for_each(|pack| pack::announce(&seat.ledger, &seat.row.repo, pack))?;
    Ok(packs)
}
