//! Whether one more worker may start, as a pure function of the facts.

use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

use crate::base::units::{show_duration, show_size};
use crate::base::usage::{Cap, Usage};
use crate::domain::config::HostConfig;
use crate::domain::pack_id::PackId;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::worker::{Worker, WorkerState};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub since: Timestamp,
    pub why: Option<String>,
    /// The pack that halts one repository. Unset for the fleet-wide pause.
    #[serde(skip)]
    pub pack: Option<PackId>,
}

impl Refusal {
    pub fn paused(pause: &Pause) -> Refusal {
        if let Some(id) = &pause.pack {
            let hint = format!("read it with `tenure pack show {id}`, then apply or drop it");
            return Refusal::new(
                Reason::Paused,
                format!("the pack {id} halts this repository"),
                hint,
            );
        }
        let why = pause.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        Refusal::new(Reason::Paused, format!("the fleet is paused{why}"), "run `tenure resume`")
    }
}

/// Agents launched or about to be, and what they reported.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Spent {
    pub runs: usize,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Debug, Clone, Default)]
pub struct Host {
    pub pause: Option<Pause>,
    /// One row for each reservation, booting process and worker.
    pub workers: Vec<Worker>,
    pub free_memory: u64,
    pub free_disk: u64,
    pub spent: Spent,
    /// Launches allowed during this agent's cooldown.
    pub cooldown: Option<Limit>,
    /// Set outside `hours`, if an item is asked for: when they begin.
    pub closed_until: Option<Timestamp>,
    /// What a run with no cap is expected to use.
    pub typical_run: Usage,
    pub now: Timestamp,
}

/// How many more may start, and the refusal that the next one would get.
#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    pub left: usize,
    pub then: Refusal,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Room {
    pub workers: Limit,
    /// Workers that run an agent. One that only checks or lands costs nothing.
    pub launches: Limit,
    /// Items that are to start after all others.
    pub last: Vec<ItemId>,
    /// The day's dollars and tokens that are neither used nor held.
    pub funds: Cap,
    pub typical_run: Usage,
    /// By their names in `tenure.toml`.
    pub agents: HashMap<String, AgentRoom>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AgentRoom {
    pub identity: Identity,
    pub cooldown: Option<Limit>,
    /// Its usage limit has reset, so its trial run is worth waiting for.
    pub is_back: bool,
}

/// How the ledger identifies an agent.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub name: String,
    /// Agents with the same key share a cooldown. The key covers the whole command and the login,
    /// so that two scripts with the same name, or two accounts, do not share one.
    pub key: String,
    pub reports_usage: bool,
}

impl Identity {
    /// The part of the day's budget that a run holds until it is over.
    pub fn holds(&self, cap: Cap, typical_run: Usage) -> Usage {
        cap.or(if self.reports_usage { typical_run } else { Usage::default() })
    }
}

impl Refusal {
    pub fn held_by_others() -> Refusal {
        let message = "the rest of today's budget is held for the agents that are running";
        let hint = "wait for one to end, lower `max_usd` or `max_tokens` in tenure.toml, or raise [budget] in the host's config.toml";
        Refusal { is_held_by_others: true, ..Refusal::new(Reason::Budget, message, hint) }
    }
}

impl Room {
    pub fn of(config: &HostConfig, host: &Host) -> Room {
        let workers = match &host.pause {
            Some(pause) => Limit { left: 0, then: Refusal::paused(pause) },
            None => capacity(config, host),
        };
        let held =
            host.workers.iter().map(Worker::still_holds).fold(host.spent.usage, |sum, it| sum + it);
        let funds = config.budget.cap().after(held);
        let closed = config.hours.zip(host.closed_until).map(|(hours, until)| {
            let message = format!("items start only in the hours {hours}");
            let hint = "`tenure up` waits for them; or change `hours` in the host's config.toml";
            Refusal { retry_at: Some(until), ..Refusal::new(Reason::Hours, message, hint) }
        });
        let none = closed.or(funds.is_empty().then(Refusal::held_by_others));
        let others =
            none.map(|then| Limit { left: 0, then }).into_iter().chain(host.cooldown.clone());
        let launches =
            others.fold(
                budget(config, &host.spent),
                |least, it| if it.left < least.left { it } else { least },
            );
        let (last, agents) = Default::default();
        Room { workers, launches, last, funds, typical_run: host.typical_run, agents }
    }
}

/// Checks, in this order: the pause, the tree, the host's capacity, the budget and the cooldown.
/// `foreign` is an occupant of the tree that the ledger does not know.
pub fn decide(
    config: &HostConfig,
    host: &Host,
    tree: Option<&Path>,
    foreign: Option<Refusal>,
    launches: bool,
) -> Result<(), Refusal> {
    if let Some(pause) = &host.pause {
        return Err(Refusal::paused(pause));
    }
    if let Some(refusal) = tree.and_then(|tree| occupant(&host.workers, tree, host.now)).or(foreign)
    {
        return Err(refusal);
    }
    let room = Room::of(config, host);
    let limits = [Some(room.workers), launches.then_some(room.launches)];
    limits
        .into_iter()
        .flatten()
        .find(|limit| limit.left == 0)
        .map_or(Ok(()), |limit| Err(limit.then))
}

pub fn occupant(workers: &[Worker], tree: &Path, now: Timestamp) -> Option<Refusal> {
    let worker = workers.iter().find(|worker| worker.tree == tree)?;
    let (id, subject, age) = (worker.id, worker.subject(), show_duration(worker.age(now)));
    Some(match &worker.process {
        Some(process) => Refusal::occupied(
            tree,
            "live",
            &format!("worker {id} on {subject}, pid {}, for {age}", process.pid()),
            format!("follow it with `tenure logs -f {id}`, or end it with `tenure stop {id}`"),
        ),
        None => Refusal::occupied(
            tree,
            "reserved",
            &format!("reservation {id} for {subject}, made {age} ago"),
            format!("wait for its worker or for the boot grace, or end it with `tenure stop {id}`"),
        ),
    })
}

/// Of `max_workers`. The results in a project's merge queue take one place for each check that may
/// run there, and none for waiting.
pub fn places_taken(workers: &[Worker]) -> usize {
    let takes_place = |(at, worker): &(usize, &Worker)| {
        let is_beside = |it: &&Worker| it.is_queued() && it.repo.is_same_project(&worker.repo);
        worker
            .queue_checks
            .is_none_or(|most| workers[..*at].iter().filter(is_beside).count() < most)
    };
    workers.iter().enumerate().filter(takes_place).count()
}

fn capacity(config: &HostConfig, host: &Host) -> Limit {
    let floors = [
        ("memory", host.free_memory, config.min_free_memory),
        ("disk", host.free_disk, config.min_free_disk),
    ];
    if let Some((what, free, floor)) = floors.into_iter().find(|(_, free, floor)| free < floor) {
        let (free, floor) = (show_size(free), show_size(floor));
        let message = format!("{free} of {what} is free, and min_free_{what} is {floor}");
        let hint = format!("free some {what}, or lower min_free_{what} in the host's config.toml");
        return Limit { left: 0, then: Refusal::new(Reason::Capacity, message, hint) };
    }
    let (taken, max) = (places_taken(&host.workers), config.max_workers);
    let reserved =
        host.workers.iter().filter(|worker| worker.state == WorkerState::Reserved).count();
    let message = match taken < max {
        true => format!("the host has {taken} workers, and max_workers is {max}"),
        false => format!(
            "the host is full: {taken} of {max} workers (max_workers), {reserved} of them reserved"
        ),
    };
    let hint = "wait for a worker to end, or raise max_workers in the host's config.toml";
    Limit { left: max.saturating_sub(taken), then: Refusal::new(Reason::Capacity, message, hint) }
}

fn budget(config: &HostConfig, spent: &Spent) -> Limit {
    let budget = &config.budget;
    let (left, figures) = match budget.cap().reached_by(spent.usage) {
        Some(figures) => (0, figures.to_string()),
        None => (
            budget.runs.saturating_sub(spent.runs),
            format!("{} of {} runs", spent.runs, budget.runs),
        ),
    };
    let state = if left == 0 { "is spent" } else { "has no room for more" };
    let message = format!("today's budget {state}: {figures} used");
    let hint = "wait for midnight, or raise it under [budget] in the host's config.toml";
    Limit { left, then: Refusal::new(Reason::Budget, message, hint) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_questions_are_asked_in_order() {
        let config = HostConfig::default();
        let pause = Some(Pause { since: Timestamp::UNIX_EPOCH, why: None, pack: None });
        let mut host =
            Host { pause, spent: Spent { runs: 500, ..Spent::default() }, ..Host::default() };
        let foreign = Some(Refusal::occupied(Path::new("/t"), "foreign", "claude", ""));
        let ask = |host: &Host, foreign, launches| {
            decide(&config, host, None, foreign, launches).map_err(|refusal| refusal.reason)
        };
        assert_eq!(ask(&host, foreign.clone(), true), Err(Reason::Paused));
        host.pause = None;
        assert_eq!(ask(&host, foreign, true), Err(Reason::Occupied));
        assert_eq!(ask(&host, None, true), Err(Reason::Capacity));
        (host.free_memory, host.free_disk) = (u64::MAX, u64::MAX);
        assert_eq!(ask(&host, None, true), Err(Reason::Budget));
        assert_eq!(ask(&host, None, false), Ok(()));
    }
}
