//! Cooldowns: an agent that cannot work is not launched for a while, so that the items do not use
//! up their attempts.
//!
//! ```text
//! working ──trouble──▶ cooldown ──it is over──▶ one trial run ──it works──▶ working
//!                         ▲                          │
//!                         └──── a longer cooldown ───┘
//! ```
//!
//! Workers report what they saw under the admission lock, before their rows end. So when a failed
//! trial run stops blocking other launches, the next cooldown already blocks them.

mod health;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

pub(super) use self::health::Health;
use self::health::Report;
use crate::base::error::Result;
use crate::base::units::show_duration;
use crate::domain::admission::Identity;
use crate::domain::worker::{Worker, WorkerId};
use crate::presets::{Cause, Trouble};
use crate::store::ledger::{Event, Kind, Ledger, Locked};

/// An agent that exits with an error sooner than this has hardly looked at its item.
pub const QUICK_FAILURE: Duration = Duration::from_secs(30);
/// What is known of an agent that nobody runs is dropped after this.
const FORGET_AFTER: Duration = Duration::from_secs(86_400);
/// A person is told of a cooldown that is longer.
const LONG: Duration = Duration::from_secs(30 * 60);
const FACT: &str = "rests";

/// What a worker saw of its agent.
#[derive(Debug, Clone, PartialEq)]
pub enum Observation {
    /// The model answered.
    Answered,
    /// The agent is still running after [`QUICK_FAILURE`].
    Lasted,
    /// The agent ended in a way that suggests no fault of the agent itself.
    Worked,
    FailedQuickly(ItemId),
    /// It exited with success and left no change, as when each of its commands fails.
    Unchanged(ItemId),
    Changed,
    Prevented(Trouble),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cooldown {
    pub agent: String,
    pub cause: Cause,
    pub message: String,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The newest worker when the cooldown began. Only later ones are trial runs.
    after: WorkerId,
}

impl Cooldown {
    /// The time until the cooldown ends. It is zero if the clock was set back, which would
    /// otherwise lengthen the cooldown.
    pub fn left(&self, now: Timestamp) -> Duration {
        let left = self.until.duration_since(now).try_into().ok();
        left.filter(|_| now >= self.since).unwrap_or_default()
    }

    /// "claude is in cooldown until Fri 07:09 (usage limit: …)".
    pub fn describe(&self, now: Timestamp) -> String {
        let (agent, cause, message) = (&self.agent, self.cause, &self.message);
        let state = match self.left(now) {
            Duration::ZERO => "gets one trial run first".into(),
            left if left.as_secs() < 120 => format!("is in cooldown for {}", show_duration(left)),
            _ => {
                let local = self.until.to_zoned_datetime(jiff::tz::TimeZone::system());
                format!("is in cooldown until {}", local.strftime("%a %H:%M"))
            }
        };
        format!("{agent} {state} ({cause}: {message})")
    }

    pub fn hint(&self) -> String {
        let remedy = match self.cause {
            Cause::Login => "log in again, or name its API key in `pass_env`",
            Cause::Billing => "add credit",
            Cause::Failing => "see `tenure logs` for the cause",
            Cause::Limit | Cause::Outage => "wait",
        };
        format!("{remedy}; it is tried again by itself, or at once after `tenure resume`")
    }
}

impl Health {
    pub(super) fn of(ledger: &Ledger, agent: Option<&Identity>) -> Result<Health> {
        let Some(Identity { key, .. }) = agent else { return Ok(Health::default()) };
        Ok(Health { key: key.clone(), ..all(ledger)?.remove(key).unwrap_or_default() })
    }
}

fn all(ledger: &Ledger) -> Result<BTreeMap<String, Health>> {
    let mut all: BTreeMap<String, Health> = ledger.fact(FACT)?.unwrap_or_default();
    let forgotten = Timestamp::now().checked_sub(FORGET_AFTER).unwrap_or(Timestamp::MIN);
    all.retain(|_, health| {
        health.cooldown.as_ref().map_or(health.changed, |cooldown| cooldown.until) > forgotten
    });
    Ok(all)
}

/// The cooldowns that block launches now, for views.
pub fn active(ledger: &Ledger) -> Result<Vec<Cooldown>> {
    let (cooldowns, now) =
        (all(ledger)?.into_values().filter_map(|h| h.cooldown), Timestamp::now());
    Ok(cooldowns.filter(|cooldown| !cooldown.left(now).is_zero()).collect())
}

/// The agent's last cooldown, which may be over, unless the agent has worked since.
pub fn of(ledger: &Ledger, agent: &Identity) -> Result<Option<Cooldown>> {
    Ok(Health::of(ledger, Some(agent))?.cooldown)
}

/// Whether [`report`] could change anything. Most runs need not take the lock for it.
pub fn needs_report(ledger: &Ledger, row: &Worker, observation: &Observation) -> Result<bool> {
    let Some(key) = &row.agent_key else { return Ok(false) };
    use Observation::{FailedQuickly, Prevented, Unchanged};
    Ok(matches!(observation, FailedQuickly(_) | Unchanged(_) | Prevented(_))
        || all(ledger)?.contains_key(key))
}

pub fn report(
    locked: &Locked<'_>,
    row: &Worker,
    observation: &Observation,
    backoff: Duration,
) -> Result<()> {
    let (Some(agent), Some(key)) = (&row.agent, &row.agent_key) else { return Ok(()) };
    let (mut all, now) = (all(locked)?, Timestamp::now());
    let old = all.remove(key).unwrap_or_default();
    let report =
        Report { worker: row.id, agent, item: row.item(), backoff, newest: locked.newest()?, now };
    let mut new = old.clone().after(observation, &report);
    if new.cooldown != old.cooldown {
        let event = match &new.cooldown {
            None => Event::new(Kind::Recovered, format!("{agent}'s cooldown is over")),
            Some(cooldown) if cooldown.cause.needs_a_person() && !new.alerted => {
                new.alerted = true;
                Event::new(
                    Kind::LockedOut,
                    format!("{}: {}", cooldown.describe(now), cooldown.hint()),
                )
            }
            Some(cooldown) => Event::new(Kind::Rested, cooldown.describe(now)),
        };
        locked.record(&event.of(row))?;
        let is_news = |it: &&Cooldown| (new.is_stalled() || it.left(now) > LONG) && !new.alerted;
        if let Some(cooldown) = new.cooldown.as_ref().filter(is_news) {
            let text = format!("{}: {}", cooldown.describe(now), cooldown.hint());
            locked.record(&Event::new(Kind::Problem, text).of(row))?;
            new.alerted = true;
        }
        locked.make_room();
    }
    if new != Health::default() {
        all.insert(key.clone(), Health { changed: now, ..new });
    }
    locked.set_fact(FACT, Some(&all))
}

/// Ends every cooldown, so that each agent has its trial run now. Returns the agents' names.
pub fn end_all(locked: &Locked<'_>) -> Result<Vec<String>> {
    let (mut all, now, mut agents) = (all(locked)?, Timestamp::now(), Vec::new());
    let cooldowns = all.values_mut().filter_map(|health| health.cooldown.as_mut());
    for cooldown in cooldowns.filter(|cooldown| !cooldown.left(now).is_zero()) {
        cooldown.until = now;
        agents.push(cooldown.agent.clone());
        locked.make_room();
    }
    locked.set_fact(FACT, Some(&all)).map(|()| agents)
}
