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

    /// The items that the agent failed on. A trial run goes to other items first. That tells a bad
    /// agent from bad items, and spreads the attempts so that no item is parked for a bad agent.
    pub fn failed_items(&self) -> Vec<ItemId> {
        self.cooldown
            .as_ref()
            .map_or_else(Vec::new, |_| [&self.failed[..], &self.outage_items].concat())
    }

    pub(super) fn after(mut self, sign: &Observation, run: &Report<'_>) -> Health {
        // A run that began before the cooldown says nothing about whether its cause is over.
        let current = self.cooldown.as_ref().is_none_or(|cooldown| run.worker > cooldown.after);
        let prevented =
            self.cooldown.as_ref().is_some_and(|cooldown| cooldown.cause != Cause::Failing);
        match sign {
            Observation::Answered if current && prevented => self.cooldown = None,
            Observation::Lasted if current && !prevented && self.cooldown.is_some() => {
                return Health::default();
            }
            Observation::Worked if current || !prevented => return Health::default(),
            Observation::FailedQuickly(item) if current || !prevented => {
                if !self.failed.contains(item) && self.failed.len() < FAILURES_KEPT {
                    self.failed.push(item.clone());
                }
                self.cooldown = None;
                if let Some(beyond) = self.failed.len().checked_sub(SEVERAL) {
                    // The pause grows with the items and not with their retries, so a few items that
                    // simply fail are soon parked, and a long backlog lasts the night.
                    let factor = (0..beyond).fold(1.0, |factor: f64, _| (factor * 1.5).min(60.0));
                    let pause = run.backoff.mul_f64(factor).min(LONGEST_PROBE.max(run.backoff));
                    let message = format!("{} items in a row, last {item}", self.failed.len());
                    self.begin(Cause::Failing, &message, pause, run);
                }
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
            | Observation::FailedQuickly(_) => {}
        }
        self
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

#[cfg(test)]
mod tests;
