//! Decides, from how an agent's runs went, when its cooldown begins and ends.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

use super::{Cooldown, Observation};
use crate::base::text::one_line;
use crate::domain::admission::Limit;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::worker::{Worker, WorkerId};
use crate::presets::{Cause, Trouble};

/// This many different items have to fail quickly in a row before a cooldown begins.
const SEVERAL: usize = 3;
/// One more for items with no change, because a backlog often has a few that are done already.
const SEVERAL_UNCHANGED: usize = 4;
/// A person is told after this many cooldowns in a row.
const STALLED: usize = 4;
const FAILURES_KEPT: usize = 1000;
const SHORTEST_PROBE: Duration = Duration::from_millis(100);
const LONGEST_PROBE: Duration = Duration::from_secs(15 * 60);
/// Usage limits are weekly at most. A later reset is taken for a mistake, and tried early.
const LONGEST_WAIT: Duration = Duration::from_secs(8 * 86_400);

/// An agent's recent failures, as the ledger stores them. An agent that works has no entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    #[serde(skip)]
    pub(super) key: String,
    #[serde(rename = "rest")]
    pub(super) cooldown: Option<Cooldown>,
    /// Cooldowns in a row with no run between them that worked to its end.
    #[serde(rename = "strikes")]
    pub(super) streak: u32,
    /// The items of the current series of quick failures.
    pub(super) failed: Vec<ItemId>,
    /// The items of the current series of runs that changed nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) unchanged: Vec<ItemId>,
    /// The last few items that met an outage. One of them may be what makes the server fail.
    #[serde(rename = "choked")]
    pub(super) outage_items: Vec<ItemId>,
    /// A person has been told.
    pub(super) alerted: bool,
    pub(super) changed: Timestamp,
}

/// The agent run that is reported, and the circumstances of the report.
pub(super) struct Report<'a> {
    pub worker: WorkerId,
    pub agent: &'a str,
    pub item: Option<&'a ItemId>,
    pub backoff: Duration,
    /// The ledger's newest worker.
    pub newest: WorkerId,
    pub now: Timestamp,
}

impl Health {
    /// Launches allowed during this agent's cooldown. Returns `None` if it has no cooldown.
    pub fn limit(&self, live: &[Worker], now: Timestamp) -> Option<Limit> {
        let cooldown = self.cooldown.as_ref()?;
        let on_trial =
            |w: &Worker| w.agent_key.as_ref() == Some(&self.key) && w.id > cooldown.after;
        let cooling_down = !cooldown.left(now).is_zero();
        // The reason is `Capacity`, because callers already wait for that to pass.
        let mut then = Refusal::new(Reason::Capacity, cooldown.describe(now), cooldown.hint());
        then.cooling_down = true;
        then.retry_at = cooling_down.then_some(cooldown.until);
        Some(Limit { left: usize::from(!cooling_down && !live.iter().any(on_trial)), then })
    }

    /// Whether its usage limit has reset, and only a trial run is left to show that.
    pub fn is_back(&self, now: Timestamp) -> bool {
        self.cooldown.as_ref().is_some_and(|it| it.cause == Cause::Limit && it.left(now).is_zero())
    }

    /// The items that the agent failed on. A trial run goes to other items first. That tells a bad
    /// agent from bad items, and spreads the attempts so that no item is parked for a bad agent.
    pub fn failed_items(&self) -> Vec<ItemId> {
        self.cooldown.as_ref().map_or_else(Vec::new, |_| {
            [&self.failed[..], &self.unchanged, &self.outage_items].concat()
        })
    }

    /// Whether trial runs keep failing.
    pub(super) fn is_stalled(&self) -> bool {
        self.streak as usize >= STALLED
            || self.failed.len() + 1 >= SEVERAL + STALLED
            || self.unchanged.len() + 1 >= SEVERAL_UNCHANGED + STALLED
    }

    /// The agent runs, but only its result can show whether it gets anything done.
    fn running(self, prevented: bool) -> Health {
        match self.unchanged.len() >= SEVERAL_UNCHANGED && !prevented {
            true => Health { failed: Vec::new(), ..self },
            false => Health { unchanged: self.unchanged, ..Health::default() },
        }
    }

    pub(super) fn after(mut self, observation: &Observation, run: &Report<'_>) -> Health {
        // A run that began before the cooldown says nothing about whether its cause is over.
        let current = self.cooldown.as_ref().is_none_or(|cooldown| run.worker > cooldown.after);
        let prevented =
            self.cooldown.as_ref().is_some_and(|cooldown| cooldown.cause != Cause::Failing);
        match observation {
            Observation::Answered if current && prevented => self.cooldown = None,
            Observation::Lasted if current && !prevented && self.cooldown.is_some() => {
                return self.running(prevented);
            }
            Observation::Worked if current || !prevented => return self.running(prevented),
            Observation::Changed if prevented => self.unchanged.clear(),
            Observation::Changed if !self.unchanged.is_empty() => return Health::default(),
            Observation::FailedQuickly(item) if current || !prevented => {
                add(&mut self.failed, item);
                self.cool_down_if_several(
                    self.failed.len(),
                    SEVERAL,
                    &format!("in a row, last {item}"),
                    run,
                );
            }
            Observation::Unchanged(item) if !prevented => {
                add(&mut self.unchanged, item);
                let what = format!("in a row with no change, last {item}");
                self.cool_down_if_several(self.unchanged.len(), SEVERAL_UNCHANGED, &what, run);
            }
            Observation::Prevented(Trouble { cause, message, reset }) => {
                let ahead =
                    |reset: Timestamp| Duration::try_from(reset.duration_since(run.now)).ok();
                let until_reset = reset.and_then(ahead).map(|wait| wait.min(LONGEST_WAIT));
                let left = self
                    .cooldown
                    .as_ref()
                    .map_or(Duration::ZERO, |cooldown| cooldown.left(run.now));
                if current || !prevented {
                    let first = run.backoff.max(SHORTEST_PROBE);
                    let probe = crate::base::backoff::doubled(first, self.streak, LONGEST_PROBE);
                    if *cause == Cause::Outage && self.streak > 0 {
                        self.outage_items.splice(..0, run.item.cloned());
                        self.outage_items.truncate(SEVERAL);
                    }
                    self.streak += 1;
                    self.begin(*cause, message, until_reset.unwrap_or(probe), run);
                } else if let Some(wait) = until_reset.filter(|wait| *wait > left) {
                    self.begin(*cause, message, wait, run);
                }
            }
            Observation::Answered
            | Observation::Lasted
            | Observation::Worked
            | Observation::Changed
            | Observation::Unchanged(_)
            | Observation::FailedQuickly(_) => {}
        }
        self
    }

    /// Begins a cooldown if at least `several` items have gone wrong in the same way.
    fn cool_down_if_several(&mut self, items: usize, several: usize, what: &str, run: &Report<'_>) {
        self.cooldown = None;
        let Some(beyond) = items.checked_sub(several) else { return };
        // The pause grows with the items and not with their retries, so a few items that simply fail
        // are soon parked, and a long backlog lasts the night.
        let factor = (0..beyond).fold(1.0, |factor: f64, _| (factor * 1.5).min(60.0));
        let pause = run.backoff.mul_f64(factor).min(LONGEST_PROBE.max(run.backoff));
        self.begin(Cause::Failing, &format!("{items} items {what}"), pause, run);
    }

    fn begin(&mut self, cause: Cause, message: &str, pause: Duration, run: &Report<'_>) {
        self.cooldown = Some(Cooldown {
            agent: run.agent.to_owned(),
            cause,
            message: one_line(message, 300),
            since: run.now,
            until: run.now.checked_add(pause).unwrap_or(Timestamp::MAX),
            after: run.newest,
        });
    }
}

fn add(items: &mut Vec<ItemId>, item: &ItemId) {
    if !items.contains(item) && items.len() < FAILURES_KEPT {
        items.push(item.clone());
    }
}

#[cfg(test)]
mod tests;
