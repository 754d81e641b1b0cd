//! The limits that a worker puts on its steps, and the packs that its agent proposed.

use super::own_row::OwnRow;
use super::supervisor::Supervisor;
use crate::admit::job::{Advice, Job, Work};
use crate::agent::Agent;
use crate::base::error::Result;
use crate::domain::worker::PushRules;
use crate::git::repo::Repo;
use crate::git::{Author, GitConfig};
use crate::guard::Rules;
use crate::store::pack::{self, Pack, Packs, State};
use crate::work::channel::Server;
use crate::work::land;

/// Makes a plain `git push` to the repository's remotes fail in every step.
pub fn close_push(config: &GitConfig, supervisor: &mut Supervisor) {
    for (key, value) in land::closing_settings(config) {
        supervisor.environment.configure_git(&key, &value);
    }
}

/// For a worker that makes commits. Returns their author, whom the steps are told of too.
pub fn prepare_git(repo: &Repo, supervisor: &mut Supervisor) -> Result<Author> {
    let config = repo.git().config()?;
    let author = Author::of(&config);
    author.fallback_variables().for_each(|(name, value)| supervisor.environment.set(name, value));
    close_push(&config, supervisor);
    Ok(author)
}

/// Fixes the rules of the hook and of `tenure push`, and opens the channel that serves them. Later
/// edits of `tenure.toml` or of a policy file do not reach this worker.
pub fn open_channel(job: &Job, own_row: &mut OwnRow) -> Result<Server> {
    if own_row.row.task.in_users_tree() {
        fix_push_rules(job, own_row)?;
    }
    let scripts = match &job.work {
        Work::Attempt(order) => order.agent.iter().flat_map(Agent::files).collect(),
        Work::Dispatch { agent, .. } | Work::Advice(Advice { agent, .. }) => agent.files(),
        Work::Baseline { .. } | Work::Rehearsal { .. } => Vec::new(),
    };
    // A broken policy is passed on to the hook, since a worker that runs no agent can still finish.
    let rules = Rules::of_worker(&job.home, &own_row.row, &job.config, &job.host, &scripts);
    let server = Server::open(&job.home, &own_row.row, rules)?;
    crate::base::fault::point("opened");
    Ok(server)
}

fn fix_push_rules(job: &Job, own_row: &mut OwnRow) -> Result<()> {
    let work = &job.config.work;
    let rules = PushRules {
        protect: job.config.guard.protect.clone(),
        remote: work.remote.clone(),
        target: work.target.clone(),
        own: own_row.row.repo.branch()?.into_iter().collect(),
    };
    own_row.update(|row| row.push = Some(rules))
}

/// The waiting packs of this worker. It announces them, in case the process that stored one was
/// killed before it could.
pub fn proposals(own_row: &OwnRow) -> Result<Vec<Pack>> {
    let mut packs = Packs::of(&own_row.row.repo).readable(State::Waiting)?;
    packs.retain(|pack| pack.origin.mark == Some(own_row.row.mark));
    packs.iter().try_for_each(|pack| pack::announce(&own_row.ledger, &own_row.row.repo, pack))?;
    Ok(packs)
}
