//! Preparing a draft or an audit, for a person or for a timer.

use crate::admit::broker::ReservationRequest;
use crate::admit::job::{Advice, Work};
use crate::agent::Agent;
use crate::base::error::Result;
use crate::domain::purpose::Purpose;
use crate::domain::worker::Task;
use crate::fleet::project::Project;

pub struct Request<'a> {
    pub purpose: Purpose,
    /// Unset: for an audit the reviewer, and else the default agent.
    pub agent: Option<&'a str>,
    pub prompt: String,
    pub timer: Option<String>,
}

/// What to reserve, and what to send.
pub fn prepare(project: &mut Project, request: Request<'_>) -> Result<(ReservationRequest, Work)> {
    let (config, Request { purpose, agent, prompt, timer }) = (project.config()?, request);
    let reviewer = config.review.agent.as_deref().filter(|_| purpose == Purpose::Reviewer);
    let agent = Agent::resolve(&config, agent.or(reviewer), None, &project.repo.project_dir())?;
    let commit = project.tip(&project.target(&config)?)?;
    let (task, repo) = (Task::Advice { purpose, timer }, project.repo.clone());
    let ask = ReservationRequest::new(task, repo, Some(agent.identity()));
    Ok((ask, Work::Advice(Advice { agent, commit, prompt })))
}
