//! An agent that reads the target and makes suggestions: a planner, or a reviewer in an audit.

use super::own_row::OwnRow;
use super::reviewer::{Reviewing, read_with, remove_copy};
use super::supervisor::Supervisor;
use crate::admit::job::{Advice, Job};
use crate::agent;
use crate::base::text::count;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::purpose::Purpose;
use crate::domain::suggestion::Suggestion;
use crate::domain::worker::Task;
use crate::work::suggestions::Suggestions;

pub fn run(
    job: &Job,
    advice: &Advice,
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
) -> Result<Outcome, Outcome> {
    super::confine::close_push(&own_row.row.repo.git().config()?, supervisor);
    let Advice { agent, commit, prompt } = advice;
    if matches!(own_row.row.task, Task::Advice { purpose: Purpose::Planner, .. }) {
        let ran =
            read_with(job, (agent, Purpose::Planner, prompt), commit, own_row, supervisor, None);
        remove_copy(&own_row.row).and(ran)?;
    } else {
        audit(job, advice, own_row, supervisor)?;
    }
    let made = own_row.ledger.known(own_row.row.id)?.progress.suggested.len();
    Ok(Ending::Finished.because(count(made, "suggestion")))
}

fn audit(
    job: &Job,
    advice: &Advice,
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
) -> Result<(), Outcome> {
    let suggestions = Suggestions::of(&own_row.row.repo)?;
    let known = suggestions.findings(&own_row.row.repo)?;
    let prompt = agent::audit_prompt(&advice.prompt, &known);
    let examined = Reviewing { job, own_row, supervisor, lease: None }.examine(
        &advice.agent,
        &advice.commit,
        &prompt,
    )?;
    let verdict = examined.map_err(|cause| Ending::AgentFailed.because(cause))?;
    for finding in verdict
        .findings
        .into_iter()
        .filter(|it| !it.refuted && !known.iter().any(|old| old.is_same(it)))
    {
        suggestions.add(&own_row.ledger, &own_row.row, Suggestion::of(finding))?;
    }
    Ok(own_row.update(|row| row.progress.summary = Some(verdict.summary))?)
}
