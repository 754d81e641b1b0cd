//! Resting an agent that cannot work, so that the backlog does not pay for it.
//!
//! ```text
//! working ──trouble──▶ resting ──its time comes──▶ one trial run ──it works──▶ working
//!                         ▲                              │
//!                         └───────── a longer pause ─────┘
//! ```
//!
//! Workers report what they saw under the admission lock, before their rows end. So by the time a
//! failed trial stops holding others back, the next rest already does.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

use crate::agent::Identity;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::base::units::show_duration;
use crate::domain::admission::Limit;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::worker::{Worker, WorkerId};
use crate::presets::{Cause, Trouble};
use crate::store::ledger::{Event, Kind, Ledger, Locked};

/// An agent that exits with an error sooner than this has hardly looked at its item.
pub const QUICK: Duration = Duration::from_secs(30);
/// This many different items have to fail quickly in a row before the agent is suspected.
const SEVERAL: usize = 3;
const FAILURES_KEPT: usize = 1000;
const SHORTEST_PROBE: Duration = Duration::from_millis(100);
const LONGEST_PROBE: Duration = Duration::from_secs(15 * 60);
/// Limits are weekly at most. A later reset is taken for a mistake, and tried early.
const LONGEST_WAIT: Duration = Duration::from_secs(8 * 86_400);
/// What is known of an agent that nobody runs is dropped after this.
const MEMORY: Duration = Duration::from_secs(86_400);
const FACT: &str = "rests";

/// What a worker saw of its agent.
#[derive(Debug, Clone, PartialEq)]
pub enum Sign {
    /// The model answered.
    Answered,
    /// It is still running after [`QUICK`].
    Lasted,
    /// It ended in some way that does not speak against it.
    Worked,
    FailedQuickly(ItemId),
    Prevented(Trouble),
}

/// What is held against an agent. One that works has no entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Health {
    #[serde(skip)]
    key: String,
    #[serde(rename = "rest")]
    cooldown: Option<Cooldown>,
    /// Rests in a row with no run between them that worked to its end.
    strikes: u32,
    /// The items of the current row of quick failures.
    failed: Vec<ItemId>,
    /// The last few items that met an outage. One of them may be what the server chokes on.
    choked: Vec<ItemId>,
    /// A person has been told.
    alerted: bool,
    changed: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cooldown {
    pub agent: String,
    pub cause: Cause,
    pub message: String,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The newest worker when it began. Only later ones are trials.
    after: WorkerId,
}

/// Who reports, and when.
struct Witness<'a> {
    worker: WorkerId,
    agent: &'a str,
    item: Option<&'a ItemId>,
    backoff: Duration,
    newest: WorkerId,
    now: Timestamp,
}

impl Cooldown {
    /// Zero as well if the clock was set back, which would otherwise stretch the rest.
    pub fn left(&self, now: Timestamp) -> Duration {
        let left = self.until.duration_since(now).try_into().ok();
        left.filter(|_| now >= self.since).unwrap_or_default()
    }

    /// "claude rests until Fri 07:09 (usage limit: …)".
    pub fn describe(&self, now: Timestamp) -> String {
        let (agent, cause, message) = (&self.agent, self.cause, &self.message);
        let state = match self.left(now) {
            Duration::ZERO => "gets one trial run first".into(),
            left if left.as_secs() < 120 => format!("rests for {}", show_duration(left)),
            _ => {
                let local = self.until.to_zoned_datetime(jiff::tz::TimeZone::system());
                format!("rests until {}", local.strftime("%a %H:%M"))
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

    /// How many runs may start, unless that is up to the other limits alone.
    pub(super) fn limit(&self, live: &[Worker], now: Timestamp) -> Option<Limit> {
        let cooldown = self.cooldown.as_ref()?;
        let on_trial =
            |w: &Worker| w.agent_key.as_ref() == Some(&self.key) && w.id > cooldown.after;
        let cooling_down = !cooldown.left(now).is_zero();
        // The host has no room for this agent, which callers already know to wait out.
        let mut then = Refusal::new(Reason::Capacity, cooldown.describe(now), cooldown.hint());
        then.cooling_down = true;
        then.retry_at = cooling_down.then_some(cooldown.until);
        Some(Limit { left: usize::from(!cooling_down && !live.iter().any(on_trial)), then })
    }

    /// A trial goes to other items first. That tells a bad agent from bad items, and spreads the
    /// cost so that none is parked for it.
    pub(super) fn suspects(&self) -> Vec<ItemId> {
        self.cooldown.as_ref().map_or_else(Vec::new, |_| [&self.failed[..], &self.choked].concat())
    }

    fn after(mut self, sign: &Sign, by: &Witness<'_>) -> Health {
        // A run that began before the rest shows nothing of how things stand since.
        let current = self.cooldown.as_ref().is_none_or(|cooldown| by.worker > cooldown.after);
        let prevented =
            self.cooldown.as_ref().is_some_and(|cooldown| cooldown.cause != Cause::Failing);
        match sign {
            Sign::Answered if current && prevented => self.cooldown = None,
            Sign::Lasted if current && !prevented && self.cooldown.is_some() => {
                return Health::default();
            }
            Sign::Worked if current || !prevented => return Health::default(),
            Sign::FailedQuickly(item) if current || !prevented => {
                if !self.failed.contains(item) && self.failed.len() < FAILURES_KEPT {
                    self.failed.push(item.clone());
                }
                self.cooldown = None;
                if let Some(beyond) = self.failed.len().checked_sub(SEVERAL) {
                    // It grows with the items and not with their retries, so a few items that
                    // simply fail are soon parked, and a long backlog lasts the night.
                    let factor = (0..beyond).fold(1.0, |factor: f64, _| (factor * 1.5).min(60.0));
                    let pause = by.backoff.mul_f64(factor).min(LONGEST_PROBE.max(by.backoff));
                    let message = format!("{} items in a row, last {item}", self.failed.len());
                    self.begin(Cause::Failing, &message, pause, by);
                }
            }
            Sign::Prevented(Trouble { cause, message, reset }) => {
                let ahead =
                    |reset: Timestamp| Duration::try_from(reset.duration_since(by.now)).ok();
                let told = reset.and_then(ahead).map(|wait| wait.min(LONGEST_WAIT));
                let left =
                    self.cooldown.as_ref().map_or(Duration::ZERO, |cooldown| cooldown.left(by.now));
                if current || !prevented {
                    let first = by.backoff.max(SHORTEST_PROBE);
                    let probe = crate::base::backoff::doubled(first, self.strikes, LONGEST_PROBE);
                    if *cause == Cause::Outage && self.strikes > 0 {
                        self.choked.splice(..0, by.item.cloned());
                        self.choked.truncate(SEVERAL);
                    }
                    self.strikes += 1;
                    self.begin(*cause, message, told.unwrap_or(probe), by);
                } else if let Some(wait) = told.filter(|wait| *wait > left) {
                    self.begin(*cause, message, wait, by);
                }
            }
            Sign::Answered | Sign::Lasted | Sign::Worked | Sign::FailedQuickly(_) => {}
        }
        self
    }

    fn begin(&mut self, cause: Cause, message: &str, pause: Duration, by: &Witness<'_>) {
        self.cooldown = Some(Cooldown {
            agent: by.agent.to_owned(),
            cause,
            message: one_line(message, 300),
            since: by.now,
            until: by.now.checked_add(pause).unwrap_or(Timestamp::MAX),
            after: by.newest,
        });
    }
}

fn all(ledger: &Ledger) -> Result<BTreeMap<String, Health>> {
    let mut all: BTreeMap<String, Health> = ledger.fact(FACT)?.unwrap_or_default();
    let forgotten = Timestamp::now().checked_sub(MEMORY).unwrap_or(Timestamp::MIN);
    all.retain(|_, health| {
        health.cooldown.as_ref().map_or(health.changed, |r| r.until) > forgotten
    });
    Ok(all)
}

/// The agents that may not start now. For views.
pub fn active(ledger: &Ledger) -> Result<Vec<Cooldown>> {
    let (cooldowns, now) =
        (all(ledger)?.into_values().filter_map(|h| h.cooldown), Timestamp::now());
    Ok(cooldowns.filter(|cooldown| !cooldown.left(now).is_zero()).collect())
}

/// Whether [`report`] could change anything. Most runs need not take the lock for it.
pub fn matters(ledger: &Ledger, row: &Worker, sign: &Sign) -> Result<bool> {
    let Some(key) = &row.agent_key else { return Ok(false) };
    Ok(matches!(sign, Sign::FailedQuickly(_) | Sign::Prevented(_))
        || all(ledger)?.contains_key(key))
}

pub fn report(locked: &Locked<'_>, row: &Worker, sign: &Sign, backoff: Duration) -> Result<()> {
    let (Some(agent), Some(key)) = (&row.agent, &row.agent_key) else { return Ok(()) };
    let (mut all, now) = (all(locked)?, Timestamp::now());
    let old = all.remove(key).unwrap_or_default();
    let witness =
        Witness { worker: row.id, agent, item: row.item(), backoff, newest: locked.newest()?, now };
    let mut new = old.clone().after(sign, &witness);
    if new.cooldown != old.cooldown {
        let event = match &new.cooldown {
            None => Event::new(Kind::Recovered, format!("{agent} works again")),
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
        locked.make_room();
    }
    if new != Health::default() {
        all.insert(key.clone(), Health { changed: now, ..new });
    }
    locked.set_fact(FACT, Some(&all))
}

/// Lets every resting agent have its trial run now, and returns their names.
pub fn cut_short(locked: &Locked<'_>) -> Result<Vec<String>> {
    let (mut all, now, mut woken) = (all(locked)?, Timestamp::now(), Vec::new());
    let cooldowns = all.values_mut().filter_map(|health| health.cooldown.as_mut());
    for cooldown in cooldowns.filter(|cooldown| !cooldown.left(now).is_zero()) {
        cooldown.until = now;
        woken.push(cooldown.agent.clone());
        locked.make_room();
    }
    locked.set_fact(FACT, Some(&all)).map(|()| woken)
}

#[cfg(test)]
mod tests;
