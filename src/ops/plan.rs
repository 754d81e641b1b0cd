//! What `run` would start now, and why not more.

use std::collections::HashMap;

use serde::Serialize;
use tenure_lease::ItemId;

use super::BacklogRef;
use crate::admit::broker::Broker;
use crate::agent::base_key;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::config::DEFAULT_AGENT;
use crate::domain::plan::{self, Start};
use crate::fleet::project::{Overrides, SurveyMode};

#[derive(Debug, Serialize)]
pub struct Preview {
    pub start: Vec<PlannedItem>,
    /// Why no more would start.
    pub reason: String,
    /// What the backlog's reader found doubtful, and a base check that failed.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PlannedItem {
    pub id: ItemId,
    pub role: String,
    /// Unset if it only has a result to land, or there is only one agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_reason: Option<String>,
    #[serde(skip)]
    pub title: String,
}

/// `jobs` replaces the setting of that name.
pub fn preview(home: &Home, backlog: &BacklogRef, jobs: Option<usize>) -> Result<Preview> {
    let mut project = backlog.open(home, Overrides { jobs, ..Overrides::default() })?;
    let broker = Broker::open_read_only(home)?;
    let survey = project.survey(&broker.ledger, SurveyMode::View)?;
    let postponed = HashMap::new();
    let facts = survey.facts(&postponed);
    let room = broker.room(&project.repo, &survey.live, project.identities(&survey.config))?;
    let plan = plan::plan(&facts, &plan::standings(&facts), 0, &room);
    let planned = |Start { index, role, agent, .. }: Start| {
        let agent = agent.filter(|_| !facts.config.agents.is_empty());
        let (agent, agent_reason) = agent.map(|it| (Some(it.shown), it.reason)).unwrap_or_default();
        let item = &facts.items[index];
        PlannedItem { id: item.id.clone(), role, agent, agent_reason, title: item.title.clone() }
    };
    let base = broker.ledger.base_result(&project.repo)?;
    let base =
        base.filter(|it| survey.config.work.check_base && it.key == base_key(&survey.config));
    let base_failure = base.and_then(|it| it.failure).map(|outcome| {
        format!(
            "nothing starts until the target passes its check, which last failed: {}",
            outcome.cause
        )
    });
    let unknown = facts.items.iter().filter_map(|item| Some(facts.unknown_agent(item)?.message));
    let unusable =
        survey.config.agents.keys().filter_map(|name| project.author(&survey.config, name).err());
    let unknown =
        unknown.chain(unusable.map(|error| format!("a run would be refused: {}", error.message)));
    let default =
        project.author(&survey.config, DEFAULT_AGENT).err().filter(|_| !plan.start.is_empty());
    let default = default
        .map(|it| format!("a run with no command after `--` would be refused: {}", it.message));
    Ok(Preview {
        reason: plan.reason.to_string(),
        start: plan.start.into_iter().map(planned).collect(),
        warnings: survey
            .backlog
            .notices
            .iter()
            .cloned()
            .chain(unknown)
            .chain(default)
            .chain(base_failure)
            .collect(),
    })
}
