//! The guard's outer layers, as a worker sets them up around its agent.

use super::own_row::OwnRow;
use super::supervisor::Supervisor;
use crate::admit::job::Job;
use crate::base::error::Result;
use crate::domain::worker::PushRules;
use crate::store::pack::{self, Pack, Packs, State};
use crate::work::land;

/// Makes a plain `git push` to the repository's remotes fail in every step.
pub fn close_push(own_row: &OwnRow, supervisor: &mut Supervisor) -> Result<()> {
    for (key, value) in land::closing_settings(&own_row.row.repo.git())? {
        supervisor.environment.configure_git(&key, &value);
    }
    Ok(())
}

/// For an agent in the user's tree, where `tenure.toml` is within its reach: what `tenure push`
/// will go by is fixed before it starts.
pub fn fix_push_rules(job: &Job, own_row: &mut OwnRow) -> Result<()> {
    let work = &job.config.work;
    let rules = PushRules {
        protect: job.config.guard.protect.clone(),
        remote: work.remote.clone(),
        target: work.target.clone(),
        own: own_row.row.repo.branch()?.into_iter().collect(),
    };
    own_row.note(|row| row.push = Some(rules))
}

/// The packs of this worker that wait. A sandboxed agent could not tell the ledger, so this does.
pub fn proposals(own_row: &OwnRow) -> Result<Vec<Pack>> {
    let mut packs = Packs::of(&own_row.row.repo).readable(State::Waiting)?;
    packs.retain(|pack| pack.origin.mark == Some(own_row.row.mark));
    packs.iter().try_for_each(|pack| pack::announce(&own_row.ledger, &own_row.row.repo, pack))?;
    Ok(packs)
}
