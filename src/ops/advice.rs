//! Having an agent read the target and make suggestions. Each call returns the new ones once it has finished.

use super::review::{self, Entry};
use super::{BacklogRef, Person};
use crate::admit::broker::Broker;
use crate::agent;
use crate::backlog::Status;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::outcome::Ending;
use crate::domain::purpose::Purpose;
use crate::domain::text;
use crate::fleet::advice::{self, Request};
use crate::fleet::project::{Overrides, SurveyMode};
use crate::store::ledger::Ledger;

/// How many open items the planner is told of.
const ITEMS_SHOWN: usize = 200;

pub fn draft(
    _: Person,
    home: &Home,
    backlog: &BacklogRef,
    goal: &str,
    agent: Option<&str>,
) -> Result<Vec<Entry>> {
    let goal = text::message(goal, "the goal")?;
    let survey =
        backlog.open(home, Overrides::default())?.survey(&Ledger::open(home)?, SurveyMode::View)?;
    let open =
        survey.backlog.items.iter().filter(|item| item.status != Status::Done).take(ITEMS_SHOWN);
    let items: String = open.map(|item| format!("{}: {}\n", item.id, item.title)).collect();
    let prompt = agent::draft_prompt(&goal, &items);
    run(home, backlog, Request { purpose: Purpose::Planner, agent, prompt, timer: None })
}

pub fn audit(
    _: Person,
    home: &Home,
    backlog: &BacklogRef,
    prompt: &str,
    agent: Option<&str>,
) -> Result<Vec<Entry>> {
    let prompt = text::optional(prompt, "the prompt")?;
    run(home, backlog, Request { purpose: Purpose::Reviewer, agent, prompt, timer: None })
}

fn run(home: &Home, backlog: &BacklogRef, request: Request<'_>) -> Result<Vec<Entry>> {
    let (mut project, broker) = (backlog.open(home, Overrides::default())?, Broker::open(home)?);
    let (ask, work) = advice::prepare(&mut project, request)?;
    let row = broker.recovering(|| broker.reserve(&ask))??;
    broker.send(&row, &project.config()?, work)??;
    let row = broker.wait_for(row.id)?;
    if let Some(outcome) = row.outcome.filter(|outcome| outcome.ending != Ending::Finished) {
        let hint = format!("see `tenure logs {}`; `tenure review` has what it did suggest", row.id);
        return Err(Error::failed(format!("{} {outcome}", row.id)).hint(hint));
    }
    review::suggestions(home, backlog, &row.progress.suggested)
}
