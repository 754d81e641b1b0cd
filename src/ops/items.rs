//! Every item of a backlog, with its state.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use tenure_lease::ItemId;

use super::BacklogRef;
use crate::backlog::Item;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::plan::{self, Standing, State};
use crate::fleet::project::{Overrides, SurveyMode};
use crate::store::ledger::Ledger;

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Items {
    /// In working order.
    pub items: Vec<ItemSummary>,
    #[serde(skip)]
    pub counts: BTreeMap<State, usize>,
    /// What the backlog's reader found doubtful.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ItemSummary {
    pub id: ItemId,
    pub title: String,
    pub state: State,
    /// The reason for the state. Empty if the state needs none.
    pub why: String,
    /// For a result that awaits a person: what is not included, and which hooks did not run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For an item that waits for a person: its agent's final message. Only `top` fills it in.
    #[serde(skip)]
    pub summary: Option<String>,
}

impl ItemSummary {
    pub(super) fn all(items: &[Item], standings: Vec<Standing>) -> Vec<ItemSummary> {
        let summary = |(item, Standing { state, why, .. }): (&Item, Standing)| ItemSummary {
            id: item.id.clone(),
            title: item.title.clone(),
            state,
            why,
            notes: Vec::new(),
            summary: None,
        };
        items.iter().zip(standings).map(summary).collect()
    }
}

pub fn list(home: &Home, backlog: &BacklogRef) -> Result<Items> {
    let mut project = backlog.open(home, Overrides::default())?;
    let ledger = Ledger::open_read_only(home)?;
    let survey = project.survey(&ledger, SurveyMode::View)?;
    let standings = plan::standings(&survey.facts(&HashMap::new()));
    let counts = plan::tally(&standings);
    let mut items = ItemSummary::all(&survey.backlog.items, standings);
    for item in items.iter_mut().filter(|item| item.state == State::Review) {
        let attempts = ledger.attempts(&item.id, Some(&project.repo))?;
        item.notes = attempts.last().map(|last| last.progress.notes()).unwrap_or_default();
    }
    Ok(Items { counts, items, warnings: survey.backlog.notices.clone() })
}
