//! Whether one more worker may start, as a pure function of the facts.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

use crate::base::units::{show_duration, show_size};
use crate::base::usage::Usage;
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
}

impl Room {
    pub fn of(config: &HostConfig, host: &Host) -> Room {
        let workers = match &host.pause {
            Some(pause) => Limit { left: 0, then: Refusal::paused(pause) },
            None => capacity(config, host),
        };
        let budget = budget(config, &host.spent);
        let cooldown = host.cooldown.clone().filter(|cooldown| cooldown.left < budget.left);
        Room { workers, launches: cooldown.unwrap_or(budget), last: Vec::new() }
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
    let (budget, used) = (&config.budget, spent.usage);
    let (left, figures) = if let Some(usd) = budget.usd.filter(|usd| used.usd >= *usd) {
        (0, format!("${:.2} of ${usd:.2}", used.usd))
    } else if let Some(tokens) = budget.tokens.filter(|tokens| used.tokens >= *tokens) {
        (0, format!("{} of {tokens} tokens", used.tokens))
    } else {
        (budget.runs.saturating_sub(spent.runs), format!("{} of {} runs", spent.runs, budget.runs))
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
