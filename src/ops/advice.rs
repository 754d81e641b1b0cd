//! Having an agent read the target and make suggestions.

use super::review::{self, Entry};
use super::{BacklogRef, Person};
use crate::admit::broker::{Broker, ReservationRequest};
use crate::admit::job::Work;
use crate::agent::{self, Agent};
use crate::backlog::Status;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::agent_run::Purpose;
use crate::domain::outcome::Ending;
use crate::domain::text;
use crate::domain::worker::Task;
use crate::fleet::project::{Overrides, SurveyMode};

/// How many open items the planner is told of.
const ITEMS_SHOWN: usize = 200;

/// Returns the new suggestions once the agent has finished.
pub fn draft(
    _: Person,
    home: &Home,
    backlog: &BacklogRef,
    goal: &str,
    agent: Option<&str>,
) -> Result<Vec<Entry>> {
    let goal = text::message(goal, "the goal")?;
    let (mut project, broker) = (backlog.open(home, Overrides::default())?, Broker::open(home)?);
    let survey = project.survey(&broker.ledger, SurveyMode::View)?;
    let agent = Agent::named(&survey.config, agent, &project.repo.project_dir())?;
    let open =
        survey.backlog.items.iter().filter(|item| item.status != Status::Done).take(ITEMS_SHOWN);
    let items: String = open.map(|item| format!("{}: {}\n", item.id, item.title)).collect();
    let commit = project.tip(&project.target(&survey.config)?)?;
    let ask = ReservationRequest {
        task: Task::Advice { purpose: Purpose::Planner, timer: None },
        repo: project.repo.clone(),
        agent: Some(agent.identity()),
        spare: None,
    };
    let row = broker.reserve(&ask)??;
    let work = Work::Draft { agent, commit, prompt: agent::draft_prompt(&goal, &items) };
    broker.send(&row, &survey.config, work)??;
    let row = broker.wait_for(row.id)?;
    if let Some(outcome) = row.outcome.filter(|outcome| outcome.ending != Ending::Finished) {
        let hint = format!("see `tenure logs {}`; `tenure review` has what it did suggest", row.id);
        return Err(Error::failed(format!("{} {outcome}", row.id)).hint(hint));
    }
    review::suggestions(home, backlog, &row.progress.suggested)
}
