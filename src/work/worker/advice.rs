//! An agent that reads the target and makes suggestions. Nothing that it writes in its tree is kept.

use super::launch::{Launch, launch};
use super::own_row::OwnRow;
use super::supervisor::Supervisor;
use crate::admit::job::Job;
use crate::agent::Agent;
use crate::base::text::count;
use crate::domain::agent_run::Purpose;
use crate::domain::outcome::{Ending, Outcome};
use crate::git::Oid;
use crate::work::tree::Tree;

pub fn draft(
    job: &Job,
    (agent, prompt): (&Agent, &str),
    commit: &Oid,
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
) -> Result<Outcome, Outcome> {
    super::confine::close_push(own_row, supervisor)?;
    let tree = Tree::for_reading(&own_row.row, &own_row.row.repo.git());
    let filled = tree.fill(&own_row.row, commit, &Default::default());
    let (purpose, prompt) = (Purpose::Planner, prompt.as_bytes());
    let run = Launch { agent, purpose, tree: &tree.root, prompt, session: None };
    let ran =
        filled.map_err(Outcome::from).and_then(|_| launch(job, run, own_row, supervisor, None));
    tree.remove()?;
    ran.map(|_| Ending::Finished.because(count(own_row.row.progress.suggested.len(), "suggestion")))
}
