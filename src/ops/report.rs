//! What happened in a period, what it cost, and what waits for a person now.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::events::{DECISIONS, Query};
use super::overview::{self, Overview};
use super::workers::Condition;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::admission::Pause;
use crate::domain::flag::FlagKind;
use crate::domain::outcome::Outcome;
use crate::domain::plan::State;
use crate::domain::worker::{Task, Worker, WorkerId, WorkerState};
use crate::fleet::remembered;
use crate::git::repo::Repo;
use crate::store::ledger::{Kind, Ledger, Recorded};

/// How long backlogs and remotes may take to answer.
const TIMEOUT: Duration = Duration::from_secs(30);
const INCIDENTS: [Kind; 8] = [
    Kind::Problem,
    Kind::CrashLoop,
    Kind::BudgetSpent,
    Kind::Stuck,
    Kind::Rested,
    Kind::LockedOut,
    Kind::Recovered,
    Kind::Unguarded,
];

#[derive(Serialize)]
pub struct Report {
    pub since: Timestamp,
    pub until: Timestamp,
    /// Set if the ledger has dropped history from the start of the period.
    pub complete_since: Option<Timestamp>,
    pub pause: Option<Pause>,
    pub cost: Cost,
    /// How many attempts ended in each way. Running ones are counted under their state.
    pub outcomes: BTreeMap<String, usize>,
    /// The backlogs as they are now, whatever the period.
    pub backlogs: Vec<Overview>,
    /// Every worker that was live in the period, oldest first, with its whole cost.
    pub attempts: Vec<Attempt>,
    pub agents: Vec<AgentRecord>,
    pub denials: Vec<Recorded>,
    pub incidents: Vec<Recorded>,
    pub decisions: Vec<Recorded>,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Cost {
    /// How many agents were started.
    pub runs: usize,
    /// How many of them named no price. If there are any, `usd` is a lower bound.
    pub unpriced: usize,
    pub usd: Option<f64>,
    /// For those, as far as they reported tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_usd: Option<f64>,
    pub tokens: Option<u64>,
}

/// How one agent did on items in the period.
#[derive(Default, Serialize)]
pub struct AgentRecord {
    pub agent: String,
    pub attempts: usize,
    /// The items that are done now, and whose last attempt was this agent's.
    pub accepted: usize,
    /// With the reviews of its results.
    pub cost: Cost,
    pub attempts_per_accepted: Option<f64>,
    /// Estimates included.
    pub usd_per_accepted: Option<f64>,
}

#[derive(Serialize)]
pub struct Attempt {
    pub worker: WorkerId,
    pub repo: PathBuf,
    pub item: Option<String>,
    /// The item, or else the kind of task, such as a timer's name.
    pub task: String,
    pub title: String,
    pub agent: Option<String>,
    pub agent_reason: Option<String>,
    /// Its row in the timeline, from 1.
    #[serde(skip)]
    pub slot: usize,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Without the output of the agent or the check.
    pub outcome: Option<Outcome>,
    /// The agent's final message.
    pub summary: Option<String>,
    pub flags: Vec<FlagKind>,
    pub cost: Cost,
    #[serde(skip)]
    pub condition: Condition,
}

impl Cost {
    fn of(worker: &Worker) -> Cost {
        let (usd, runs) = (worker.usd(), worker.progress.runs());
        let tokens = worker.usage.map(|usage| usage.tokens).filter(|tokens| *tokens > 0);
        Cost {
            runs,
            unpriced: if usd.is_some() { 0 } else { runs },
            usd,
            estimated_usd: worker.estimated_usd(),
            tokens,
        }
    }

    /// Reported and estimated.
    pub fn dollars(self) -> Option<f64> {
        self.usd.into_iter().chain(self.estimated_usd).reduce(|a, b| a + b)
    }

    fn plus(self, other: Cost) -> Cost {
        Cost {
            runs: self.runs + other.runs,
            unpriced: self.unpriced + other.unpriced,
            usd: self.usd.into_iter().chain(other.usd).reduce(|a, b| a + b),
            estimated_usd: self
                .estimated_usd
                .into_iter()
                .chain(other.estimated_usd)
                .reduce(|a, b| a + b),
            tokens: self.tokens.into_iter().chain(other.tokens).reduce(u64::saturating_add),
        }
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), Cost::plus)
    }
}

impl Attempt {
    fn of(worker: &Worker, slot: usize) -> Attempt {
        let outcome = worker.outcome.as_ref().filter(|_| !worker.state.is_live());
        Attempt {
            worker: worker.id,
            repo: worker.repo.project_dir(),
            item: worker.item().map(ToString::to_string),
            task: worker.subject().to_owned(),
            title: String::new(),
            agent: worker.agent.clone(),
            agent_reason: worker.agent_reason.clone(),
            slot,
            started_at: worker.reserved_at,
            ended_at: worker.ended_at,
            outcome: outcome.map(|outcome| outcome.ending.because(&outcome.cause)),
            summary: worker.progress.summary.clone(),
            flags: worker.progress.flags.iter().map(|flag| flag.kind).collect(),
            cost: Cost::of(worker),
            condition: Condition::of(worker),
        }
    }

    pub fn took(&self, now: Timestamp) -> Duration {
        self.ended_at.unwrap_or(now).duration_since(self.started_at).try_into().unwrap_or_default()
    }
}

impl Report {
    /// By the local day on which the attempts began, the latest first.
    pub fn cost_by_day(&self) -> Vec<(jiff::civil::Date, Cost)> {
        let (zone, mut days) = (jiff::tz::TimeZone::system(), BTreeMap::<_, Cost>::new());
        for attempt in &self.attempts {
            let day =
                days.entry(attempt.started_at.to_zoned_datetime(zone.clone()).date()).or_default();
            *day = day.plus(attempt.cost);
        }
        days.into_iter().rev().collect()
    }
}

/// Gives each worker the first slot that was free when it began.
#[derive(Default)]
struct Slots {
    /// Ordered by the time at which each becomes free.
    taken: BTreeSet<(Timestamp, usize)>,
    free: BTreeSet<usize>,
}

impl Slots {
    fn take(&mut self, start: Timestamp, end: Option<Timestamp>) -> usize {
        while self.taken.first().is_some_and(|(end, _)| *end <= start) {
            self.free.extend(self.taken.pop_first().map(|(_, slot)| slot));
        }
        let slot = self.free.pop_first().unwrap_or(self.taken.len() + 1);
        self.taken.insert((end.unwrap_or(Timestamp::MAX), slot));
        slot
    }
}

/// Which repositories a report covers.
pub enum Scope {
    Repository(Repo),
    /// Those that were worked in or are remembered, and `here`.
    Host {
        here: Option<Repo>,
    },
}

pub fn report(home: &Home, since: Timestamp, scope: Scope) -> Result<Report> {
    let ledger = Ledger::open_read_only(home)?;
    let (only, here) = match scope {
        Scope::Repository(repo) => (Some(repo), None),
        Scope::Host { here } => (None, here),
    };
    let (mut attempts, mut slots, mut worked) = (Vec::new(), Slots::default(), IndexMap::new());
    let mut outcomes = BTreeMap::new();
    ledger.workers_since(since, |worker| {
        let elsewhere = only.as_ref().is_some_and(|repo| !repo.is_same_project(&worker.repo));
        // A base check is not an attempt. If it fails, the repository's overview says so.
        if elsewhere || worker.state == WorkerState::Revoked || worker.task == Task::Baseline {
            return;
        }
        let attempt = Attempt::of(&worker, slots.take(worker.reserved_at, worker.ended_at));
        // An ending is counted under the name that it has in JSON.
        let ending = attempt.outcome.as_ref().and_then(|it| serde_json::to_value(it.ending).ok());
        let name = ending.as_ref().and_then(|name| name.as_str());
        *outcomes.entry(name.unwrap_or(worker.state.into_str()).to_owned()).or_default() += 1;
        attempts.push(attempt);
        worked.entry(worker.repo.project_dir().into_os_string()).or_insert(worker.repo);
    })?;
    let events = |kinds: &[Kind]| {
        let (kinds, repo) = (kinds.to_vec(), only.clone());
        ledger.events(&Query { kinds, repo, since: Some(since), ..Query::default() }.into_filter())
    };
    let remembered = remembered::read(&ledger)?.into_iter().map(|entry| entry.repo);
    let all = || overview::distinct(worked.into_values().chain(remembered).chain(here));
    let repos = only.clone().map_or_else(all, |repo| vec![repo]);
    let backlogs = overview::of_all(home, &repos, TIMEOUT);
    add_titles(&mut attempts, &backlogs);
    Ok(Report {
        since,
        until: Timestamp::now(),
        complete_since: ledger.complete_since()?.filter(|start| *start > since),
        pause: ledger.pause()?,
        cost: attempts.iter().map(|attempt| attempt.cost).sum(),
        outcomes,
        agents: compare_agents(&attempts, &backlogs),
        backlogs,
        attempts,
        denials: events(&[Kind::Denied])?,
        incidents: events(&INCIDENTS)?,
        decisions: events(&DECISIONS)?,
    })
}

fn compare_agents(attempts: &[Attempt], backlogs: &[Overview]) -> Vec<AgentRecord> {
    let mut done = HashSet::new();
    for Overview { repo, items, .. } in backlogs {
        done.extend(
            items.iter().filter(|it| it.state == State::Done).map(|it| (repo, it.id.as_str())),
        );
    }
    let mut records = BTreeMap::<_, AgentRecord>::new();
    for attempt in attempts.iter().rev().filter(|it| it.cost.runs > 0) {
        let (Some(agent), Some(item)) = (&attempt.agent, &attempt.item) else { continue };
        let record = records.entry(agent).or_default();
        record.attempts += 1;
        record.accepted += usize::from(done.remove(&(&attempt.repo, item.as_str())));
        record.cost = record.cost.plus(attempt.cost);
    }
    let complete = |(agent, it): (&String, AgentRecord)| {
        let each = |total: f64| (it.accepted > 0).then(|| total / it.accepted as f64);
        let (attempts_per_accepted, usd_per_accepted) =
            (each(it.attempts as f64), it.cost.dollars().and_then(each));
        AgentRecord { agent: agent.clone(), attempts_per_accepted, usd_per_accepted, ..it }
    };
    records.into_iter().map(complete).collect()
}

fn add_titles(attempts: &mut [Attempt], backlogs: &[Overview]) {
    let mut titles = HashMap::new();
    for Overview { repo, items, .. } in backlogs {
        titles.extend(items.iter().map(|item| ((repo, item.id.as_str()), &item.title)));
    }
    for attempt in attempts {
        let title = titles.get(&(&attempt.repo, attempt.task.as_str()));
        attempt.title = title.map(|title| (*title).clone()).unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_gets_the_lowest_slot_that_was_free_when_it_started() {
        let (mut slots, at) = (Slots::default(), |second| Timestamp::from_second(second).unwrap());
        let periods = [(0, Some(5)), (1, Some(3)), (2, None), (3, Some(4)), (6, None), (7, None)];
        let given = periods.map(|(start, end)| slots.take(at(start), end.map(at)));
        assert_eq!(given, [1, 2, 3, 2, 1, 2]);
    }

    #[test]
    fn a_total_has_no_price_until_some_run_named_one() {
        let unpriced =
            Cost { runs: 1, unpriced: 1, usd: None, tokens: Some(5), estimated_usd: None };
        let priced =
            Cost { runs: 1, unpriced: 0, usd: Some(1.5), tokens: None, estimated_usd: None };
        assert_eq!([unpriced, unpriced].into_iter().sum::<Cost>().usd, None);
        let total: Cost = [unpriced, priced].into_iter().sum();
        assert_eq!(
            (total.runs, total.unpriced, total.usd, total.tokens),
            (2, 1, Some(1.5), Some(5))
        );
    }
}
