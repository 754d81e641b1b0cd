//! What a run did, according to the leases as they are at its end.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;
use tenure_lease::ItemId;

use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::base::text::count;
use crate::domain::outcome::Ending;
use crate::domain::plan::{self, Lease, Next, Reason, State};
use crate::domain::worker::{Worker, WorkerId};
use crate::fleet::dispatcher::{Cycle, Event};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;

/// The code that a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: Exit = Exit::Passed(130);

#[derive(Serialize)]
pub struct Summary {
    /// The items that this run worked on or parked.
    pub items: Vec<ItemSummary>,
    /// How many agents the run started.
    pub launched: usize,
    /// How many items of the whole backlog are in each state.
    pub counts: BTreeMap<State, usize>,
    /// Why the run started no more workers.
    reason: String,
    pub logs: PathBuf,
    pub interrupted: bool,
    #[serde(serialize_with = "message")]
    pub error: Option<Error>,
    #[serde(skip)]
    ended: IndexMap<ItemId, Vec<Worker>>,
    #[serde(skip)]
    parked: HashSet<ItemId>,
    #[serde(skip)]
    bad_prompt: IndexMap<ItemId, Error>,
    /// The ready items that this run could have worked.
    #[serde(skip)]
    unstarted: usize,
    #[serde(skip)]
    exit: Exit,
    #[serde(skip)]
    hint: Option<String>,
}

#[derive(Serialize)]
pub struct ItemSummary {
    pub id: ItemId,
    pub title: String,
    pub state: State,
    pub why: String,
    /// The last worker that this run started for the item.
    pub worker: Option<WorkerId>,
    /// A ref that holds work which was not published.
    pub saved: Option<String>,
}

fn message<S: serde::Serializer>(error: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| &error.message).serialize(to)
}

impl Summary {
    pub(super) fn new(home: &Home) -> Summary {
        let (items, counts, reason, ended, parked, bad_prompt) = Default::default();
        let logs = home.state().join("logs");
        Summary {
            items,
            launched: 0,
            counts,
            reason,
            logs,
            interrupted: false,
            error: None,
            ended,
            parked,
            bad_prompt,
            unstarted: 0,
            exit: Exit::Done,
            hint: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ended.is_empty()
    }

    pub(super) fn record(&mut self, event: Event) {
        match event {
            Event::Ended(worker) => {
                self.launched += usize::from(worker.progress.launched);
                if let Some(item) = worker.item().cloned() {
                    self.ended.entry(item).or_default().push(*worker);
                }
            }
            Event::Parked(item) => {
                self.ended.entry(item.clone()).or_default();
                self.parked.insert(item);
            }
            Event::BadPrompt(item, error) => drop(self.bad_prompt.insert(item, error)),
            Event::Started { worker, .. } => {
                drop(worker.item().and_then(|item| self.bad_prompt.shift_remove(item)))
            }
            Event::Adopted(_) | Event::Warning(_) => {}
        }
    }

    /// `last` is the last cycle whose survey succeeded. After an error it may be out of date, so the
    /// summary then uses the workers' own outcomes.
    pub(super) fn conclude(
        mut self,
        ledger: &Ledger,
        repo: &Repo,
        last: Option<Cycle>,
    ) -> Result<Summary> {
        let mut failed = false;
        let mut blocked = false;
        let known =
            last.iter().flat_map(|cycle| cycle.survey.backlog.items.iter().zip(&cycle.standings));
        let known: IndexMap<_, _> = known
            .filter(|(item, _)| self.ended.contains_key(&item.id))
            .map(|pair| (&pair.0.id, pair))
            .collect();
        for (id, workers) in &self.ended {
            let (worker, item) = (workers.last(), known.get(id));
            let outcome = worker.and_then(|worker| worker.outcome.as_ref());
            let ending = outcome.map(|outcome| outcome.ending);
            let outcome_text = outcome.map(ToString::to_string).unwrap_or_default();
            let (state, why) = match (item.filter(|_| self.error.is_none()), outcome) {
                (_, Some(outcome)) if outcome.ending == Ending::Withdrawn => {
                    (State::Skipped, outcome_text)
                }
                (_, Some(outcome)) if outcome.ending == Ending::Landed => {
                    (State::Done, outcome.cause.clone())
                }
                (Some((_, standing)), _) => (standing.state, standing.why.clone()),
                (None, Some(outcome)) if outcome.ending == Ending::Review => {
                    (State::Review, outcome.cause.clone())
                }
                (None, _) => (State::Waiting, outcome_text),
            };
            let is_last = ledger.attempts(id, Some(repo))?.last().map(|row| row.id)
                == worker.map(|row| row.id);
            let was_handed_back =
                worker.is_some_and(|worker| worker.progress.handed_back.is_some());
            failed |=
                state == State::Parked && !was_handed_back && (is_last || self.parked.contains(id));
            if matches!(state, State::Waiting | State::Ready) {
                blocked |= ending == Some(Ending::Blocked);
                failed |= worker.is_some_and(|worker| worker.progress.awaits_commit());
                failed |= matches!(
                    ending,
                    Some(
                        Ending::Undelivered
                            | Ending::NotStarted
                            | Ending::Error
                            | Ending::Killed
                            | Ending::Lapsed
                    )
                );
            }
            let saved = workers.iter().rev().find_map(|worker| worker.progress.saved.as_ref());
            let saved = saved
                .filter(|_| !matches!(state, State::Review | State::Done))
                .map(|saved| saved.name.clone());
            let title = item.map(|(item, _)| item.title.clone()).unwrap_or_default();
            self.items.push(ItemSummary {
                id: id.clone(),
                title,
                state,
                why,
                worker: worker.map(|worker| worker.id),
                saved,
            });
        }
        if let Some(cycle) = last.filter(|_| self.error.is_none()) {
            blocked |= self.explain_stop(cycle);
        }
        self.error = self.error.take().or(self.bad_prompt.pop().map(|(_, error)| error));
        self.exit = match &self.error {
            _ if self.interrupted => INTERRUPTED,
            Some(error) if !failed => error.exit(),
            _ if failed => Exit::Failed,
            _ if blocked => Exit::Busy,
            _ => Exit::Done,
        };
        Ok(self)
    }

    /// Returns whether a refusal left ready items unstarted.
    fn explain_stop(&mut self, cycle: Cycle) -> bool {
        self.counts = plan::tally(&cycle.standings);
        let named = cycle.standings.iter().filter(|standing| standing.next != Next::LeftOut);
        self.unstarted = named.filter(|standing| standing.state == State::Ready).count();
        let unreadable = |item: &crate::backlog::Item| match cycle.survey.leases.get(&item.id)? {
            Lease::Unreadable(cause) => Some(plan::unreadable(&item.id, cause)),

            _ => None,
        };
        let clash = || cycle.survey.facts(&Default::default()).clashing_ids().next();
        let unusable = || cycle.survey.backlog.items.iter().find_map(unreadable).or_else(clash);
        self.error = cycle.base_failure.clone().or_else(unusable);
        let reason = cycle.refusal.map_or(cycle.plan.reason, Reason::Host);
        self.reason = if self.interrupted { "interrupted".into() } else { reason.to_string() };
        self.hint = match reason {
            _ if self.interrupted || cycle.base_failure.is_some() => None,
            Reason::NothingReady(_) | Reason::LeftOut | Reason::Jobs(_) => None,
            Reason::Queue(_) | Reason::SameFile { .. } => {
                Some("run again once that has landed".into())
            }
            Reason::Role { .. } => Some("raise its `max` in tenure.toml".into()),
            Reason::Urgent { .. } => Some("raise its `others_max` in tenure.toml".into()),
            Reason::Review { .. } => Some(
                "decide on some with `tenure review`, or raise max_review in tenure.toml".into(),
            ),
            Reason::Host(refusal) => Some(refusal.hint),
        };
        self.hint.is_some()
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }

    /// Why the run started no more, if a person can change that.
    pub fn obstacle(&self) -> Option<Error> {
        self.hint.as_ref().map(|hint| Error::busy(&self.reason).hint(hint))
    }

    /// The refusal that left ready items unstarted, if one did.
    pub fn refusal(&self) -> Option<Error> {
        let ready = count(self.unstarted, "ready item");
        self.hint
            .as_ref()
            .map(|hint| Error::busy(format!("{ready} not started: {}", self.reason)).hint(hint))
    }
}
