//! Which changes of state a tracker has yet to hear of.
//!
//! A dispatcher sees states only now and then. The ledger's workers fill in what happened between two
//! looks, so an attempt that began and ended meanwhile, or during a crash, is still told.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

use super::outcome::Ending;
use super::plan::State;
use super::worker::{Worker, WorkerId};
use crate::backlog::update::Update;

/// One for each project. The ledger stores it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Updates {
    /// Workers up to this one are accounted for.
    pub cursor: WorkerId,
    /// When the look began that last changed `states`.
    pub as_of: Timestamp,
    /// What each item's last update said, or its state when it was first seen.
    states: BTreeMap<ItemId, String>,
    /// For an item that is running, its worker.
    workers: BTreeMap<ItemId, WorkerId>,
    /// Oldest first. An update leaves only after it was sent.
    pub unsent: Vec<Update>,
}

impl Updates {
    pub fn new(cursor: WorkerId) -> Updates {
        let (as_of, states, workers, unsent) = Default::default();
        Updates { cursor, as_of, states, workers, unsent }
    }

    /// Whether another dispatcher has recorded a later look than one that began at this worker and
    /// time. A time in the future only means that the clock was set back.
    pub fn is_newer_than(&self, worker: WorkerId, begun: Timestamp, now: Timestamp) -> bool {
        self.cursor > worker || (begun < self.as_of && self.as_of <= now)
    }

    /// The worker that the item was last seen running under.
    pub fn worker_of(&self, item: &ItemId) -> Option<WorkerId> {
        self.workers.get(item).copied()
    }

    /// `before` is that worker, which has ended if the item has a new one.
    pub fn started(&mut self, item: &ItemId, worker: WorkerId, before: Option<&Worker>) {
        if let Some((row, outcome)) = before.and_then(|it| Some((it, it.outcome.as_ref()?))) {
            let (state, summary) = match outcome.ending {
                Ending::Review => (State::Review, row.progress.summary.clone().unwrap_or_default()),
                Ending::Landed => (State::Done, row.progress.summary.clone().unwrap_or_default()),
                Ending::Asked | Ending::Declined => (State::Parked, outcome.cause.clone()),
                _ => (State::Ready, outcome.to_string()),
            };
            self.change(item, state, || (summary, None));
        }
        self.change(item, State::Running, Default::default);
        self.workers.insert(item.clone(), worker);
    }

    /// Returns whether that is news. `details` gives the summary and the address.
    pub fn seen(
        &mut self,
        item: &ItemId,
        state: State,
        details: impl FnOnce() -> (String, Option<String>),
    ) -> bool {
        if self.states.contains_key(item) {
            return self.change(item, state, details);
        }
        self.states.insert(item.clone(), state.to_string());
        true
    }

    fn change(
        &mut self,
        item: &ItemId,
        state: State,
        details: impl FnOnce() -> (String, Option<String>),
    ) -> bool {
        if self.states.get(item).is_some_and(|known| known == state.into_str()) {
            return false;
        }
        let (summary, url) = details();
        let summary = crate::base::secrets::hide(&summary).into_owned();
        self.unsent.push(Update { id: item.clone(), state: state.to_string(), summary, url });
        self.states.insert(item.clone(), state.to_string());
        self.workers.remove(item);
        true
    }

    pub fn sent(&mut self, update: &Update) {
        if let Some(at) = self.unsent.iter().position(|it| it == update) {
            self.unsent.remove(at);
        }
    }

    /// Moves an item's updates to the end, so that one which always fails holds up no other.
    pub fn failed(&mut self, item: &ItemId) {
        self.unsent.sort_by_key(|it| it.id == *item);
    }
}
