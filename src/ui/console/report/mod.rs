//! What happened in a period, what it cost, and what waits for a person now.

mod html;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::events::DECISIONS;
use super::outlook::{self, Outlook};
use super::page::{Span, Tone};
use super::words;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::text::count;
use crate::domain::admission::Pause;
use crate::domain::outcome::Outcome;
use crate::domain::worker::{Task, Worker, WorkerId, WorkerState};
use crate::fleet::keeper::remembered;
use crate::git::repo::Repo;
use crate::store::ledger::{Filter, Kind, Ledger, Recorded};

const PATIENCE: Duration = Duration::from_secs(30);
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
    since: Timestamp,
    until: Timestamp,
    /// Set if the ledger has dropped history from the start of the period.
    complete_since: Option<Timestamp>,
    pause: Option<Pause>,
    cost: Cost,
    /// How many attempts ended in each way. Those still going on are under their stage.
    outcomes: BTreeMap<String, usize>,
    /// As they stand now, whatever the period.
    backlogs: Vec<Outlook>,
    /// Every worker that was live in the period, oldest first, with its whole cost.
    attempts: Vec<Attempt>,
    denials: Vec<Recorded>,
    incidents: Vec<Recorded>,
    decisions: Vec<Recorded>,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
struct Cost {
    /// How many agents were started.
    runs: usize,
    /// How many of them named no price. If any, `usd` is only a floor.
    unpriced: usize,
    usd: Option<f64>,
    tokens: Option<u64>,
}

#[derive(Serialize)]
struct Attempt {
    worker: WorkerId,
    repo: PathBuf,
    item: Option<String>,
    /// The item, or else the kind of task, such as a timer's name.
    task: String,
    title: String,
    /// Its row in the timeline, from 1.
    #[serde(skip)]
    slot: usize,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    /// Without what was printed.
    outcome: Option<Outcome>,
    cost: Cost,
    #[serde(skip)]
    status: Span,
}

impl Cost {
    fn of(worker: &Worker) -> Cost {
        let (usd, runs) = (worker.usd(), usize::from(worker.progress.launched));
        let tokens = worker.usage.map(|usage| usage.tokens).filter(|tokens| *tokens > 0);
        Cost { runs, unpriced: if usd.is_some() { 0 } else { runs }, usd, tokens }
    }

    fn plus(self, other: Cost) -> Cost {
        Cost {
            runs: self.runs + other.runs,
            unpriced: self.unpriced + other.unpriced,
            usd: self.usd.into_iter().chain(other.usd).reduce(|a, b| a + b),
            tokens: self.tokens.into_iter().chain(other.tokens).reduce(u64::saturating_add),
        }
    }

    fn figure(self) -> String {
        match (self.usd, self.unpriced) {
            (None, 0) => "none".into(),
            (None, _) => "unknown".into(),
            (Some(usd), 0) => words::dollars(usd),
            (Some(usd), _) => words::dollars(usd) + "+",
        }
    }

    /// What the figure rests on.
    fn basis(self) -> String {
        let runs = match self.unpriced {
            0 => count(self.runs, "agent run"),
            n => format!("{n} of {} named no price", count(self.runs, "agent run")),
        };
        runs + &self.tokens.map(|n| format!("; {} counted", words::tokens(n))).unwrap_or_default()
    }
}

impl Attempt {
    fn of(worker: &Worker, slot: usize) -> Attempt {
        let outcome = worker.outcome.as_ref().filter(|_| !worker.state.is_live());
        Attempt {
            worker: worker.id,
            repo: worker.repo.root.clone(),
            item: worker.item().map(ToString::to_string),
            task: worker.subject().to_owned(),
            title: String::new(),
            slot,
            started_at: worker.reserved_at,
            ended_at: worker.ended_at,
            outcome: outcome.map(|outcome| outcome.ending.because(&outcome.cause)),
            cost: Cost::of(worker),
            status: words::status(worker),
        }
    }

    fn took(&self, now: Timestamp) -> Duration {
        self.ended_at.unwrap_or(now).duration_since(self.started_at).try_into().unwrap_or_default()
    }
}

/// Gives each worker the first slot that was free when it began.
#[derive(Default)]
struct Slots {
    /// By the time at which each becomes free.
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

impl Report {
    /// Of `only`, or else of the whole host.
    pub fn gather(home: &Home, since: Timestamp, only: Option<Repo>) -> Result<Report> {
        let ledger = Ledger::look(home)?;
        let (mut attempts, mut slots, mut worked) = (Vec::new(), Slots::default(), IndexMap::new());
        let mut outcomes = BTreeMap::new();
        ledger.workers_since(since, |worker| {
            let elsewhere = only.as_ref().is_some_and(|repo| repo.git_dir != worker.repo.git_dir);
            // A base check is no attempt. If it fails, the repository's line says so.
            if elsewhere || worker.state == WorkerState::Revoked || worker.task == Task::Baseline {
                return;
            }
            let attempt = Attempt::of(&worker, slots.take(worker.reserved_at, worker.ended_at));
            let name = attempt.outcome.as_ref().map(|it| serde_json::json!(it.ending));
            let name =
                name.as_ref().and_then(|name| name.as_str()).unwrap_or(worker.state.into_str());
            *outcomes.entry(name.to_owned()).or_default() += 1;
            attempts.push(attempt);
            worked.entry(worker.repo.root.clone().into_os_string()).or_insert(worker.repo);
        })?;
        let events = |kinds: &[Kind]| {
            ledger.events(&Filter {
                kinds: kinds.iter().map(|kind| kind.into_str()).collect(),
                repo: only.as_ref().map(|repo| repo.root.to_string_lossy().into_owned()),
                since: Some(since),
                ..Filter::default()
            })
        };
        let kept = remembered::read(&ledger)?.into_iter().map(|entry| entry.repo);
        let all =
            || outlook::distinct(worked.into_values().chain(kept).chain(Repo::find(None).ok()));
        let repos = only.clone().map_or_else(all, |repo| vec![repo]);
        let backlogs = Outlook::of_all(home, &repos, PATIENCE);
        let mut titles = HashMap::new();
        for of in &backlogs {
            titles.extend(of.items.iter().map(|item| ((&of.repo, item.id.as_str()), &item.title)));
        }
        for attempt in &mut attempts {
            let title = titles.get(&(&attempt.repo, attempt.task.as_str()));
            attempt.title = title.map(|title| (*title).clone()).unwrap_or_default();
        }
        Ok(Report {
            since,
            until: Timestamp::now(),
            complete_since: ledger.complete_since()?.filter(|start| *start > since),
            pause: ledger.pause()?,
            cost: attempts.iter().map(|attempt| attempt.cost).fold(Cost::default(), Cost::plus),
            outcomes,
            backlogs,
            attempts,
            denials: events(&[Kind::Denied])?,
            incidents: events(&INCIDENTS)?,
            decisions: events(&DECISIONS)?,
        })
    }

    /// How many attempts had each fate, the commonest first.
    fn review_statuses(&self) -> Vec<(&Span, usize)> {
        let mut review_statuses: Vec<(&Span, usize)> = Vec::new();
        for attempt in &self.attempts {
            match review_statuses.iter_mut().find(|(status, _)| **status == attempt.status) {
                Some((_, n)) => *n += 1,
                None => review_statuses.push((&attempt.status, 1)),
            }
        }
        review_statuses
            .sort_by_key(|(status, n)| (status.tone() != Tone::Good, std::cmp::Reverse(*n)));
        review_statuses
    }

    fn period(&self) -> String {
        let [since, until] = [self.since, self.until].map(|at| words::local(at, "%a %-d %b %H:%M"));
        format!("{since} to {until}")
    }
}
