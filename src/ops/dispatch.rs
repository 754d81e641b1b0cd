//! Starting one agent in a working tree as it stands.

use serde::Serialize;

use super::Person;
use crate::admit::broker::{Broker, ReservationRequest};
use crate::admit::job::Work;
use crate::agent::{Agent, TypedCommand};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::Home;
use crate::domain::config::Config;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::refusal::Refusal;
use crate::domain::worker::{Task, WorkerId};
use crate::git::repo::Repo;
use crate::work::sandbox;

pub struct Request {
    pub repo: Repo,
    /// The agent's command. Empty for the one in `tenure.toml`.
    pub command: Option<TypedCommand>,
    /// What the agent reads on standard input.
    pub prompt: Vec<u8>,
}

#[derive(Serialize)]
pub struct Dispatched {
    pub worker: WorkerId,
    #[serde(skip)]
    broker: Broker,
}

/// Returns as soon as the worker has started, or with the broker's refusal.
pub fn dispatch(_: Person, home: &Home, request: Request) -> Result<Result<Dispatched, Refusal>> {
    let Request { repo, command, prompt } = request;
    let config = Config::of(&repo)?;
    let agent = Agent::resolve(&config, None, command.as_ref(), &repo.project_dir())?;
    sandbox::verify(&config, home, &repo)?;
    let broker = Broker::open(home)?;
    let ask = ReservationRequest::new(Task::Dispatch, repo, Some(agent.identity()));
    let row = match broker.recovering(|| broker.reserve(&ask))? {
        Ok(row) => row,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let sent = broker.send(&row, &config, Work::Dispatch { agent, prompt })?;
    Ok(sent.map(|()| Dispatched { worker: row.id, broker }))
}

impl Dispatched {
    /// Waits for the worker, and returns the agent's exit code. Fails unless the agent ended by itself.
    pub fn wait(&self) -> Result<u8> {
        let row = self.broker.wait_for(self.worker)?;
        exit_code(row.id, row.outcome, row.exit_code)
    }
}

fn exit_code(worker: WorkerId, outcome: Option<Outcome>, code: Option<u8>) -> Result<u8> {
    let outcome = outcome.unwrap_or_else(|| Ending::Error.because("it left no outcome"));
    let failure =
        Error::failed(format!("{worker} {outcome}")).hint(format!("see `tenure logs {worker}`"));
    match code {
        Some(code) if matches!(outcome.ending, Ending::Finished | Ending::AgentFailed) => Ok(code),
        // An agent may exit with 0 when it is told to stop, which must not look like success.
        Some(0) | None => Err(failure),
        Some(code) => Err(failure.with_kind(ErrorKind::Command(code))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_agent_that_ended_by_itself_can_report_success() {
        for (ending, code, expected) in [
            (Ending::Finished, Some(0), Ok(0)),
            (Ending::AgentFailed, Some(3), Ok(3)),
            (Ending::Stopped, Some(0), Err(ErrorKind::Failed)),
            (Ending::TimedOut, Some(143), Err(ErrorKind::Command(143))),
            (Ending::Killed, None, Err(ErrorKind::Failed)),
        ] {
            let found = exit_code(WorkerId(1), Some(ending.because("")), code);
            assert_eq!(found.map_err(|error| error.kind), expected, "{ending}");
        }
    }
}
