//! Starts workers for one repository's backlog. Each cycle gathers the facts, plans, and acts.
//!
//! A dispatcher has no state that must survive it. If it dies, its workers finish and another
//! dispatcher goes on.

mod base_check;
mod event;
mod known_trailers;
mod lost_ledger;
mod postponed;
mod preflight;
mod start;
mod tidier;

use std::collections::{BTreeSet, HashSet};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tenure_lease::{Change, ItemId, Record, State as LeaseState, Swap};
use tenure_lock::Verdict;

use self::base_check::BaseCheck;
pub use self::event::{Event, RepeatFilter, worker_line};
use self::known_trailers::KnownTrailers;
use self::postponed::Postponed;
use self::tidier::Tidier;
use crate::admit::broker::Broker;
use crate::base::error::{Error, Result};
use crate::base::sys::Moment;
use crate::domain::base_check::BaseResult;
use crate::domain::config::{Config, WorkConfig};
use crate::domain::lifecycle::{History, RetryPolicy};
use crate::domain::plan::{self, Next, Plan, Standing, State};
use crate::domain::refusal::Refusal;
use crate::domain::worker::WorkerId;
use crate::fleet::project::{Project, Survey, SurveyMode};
use crate::fleet::updates;
use crate::store::ledger::{self, Kind, Ledger};

pub struct Dispatcher {
    pub project: Project,
    /// The live workers that it started, or adopted from a dispatcher that died.
    own: BTreeSet<WorkerId>,
    postponed: Postponed,
    base_check: BaseCheck,
    retry_policy: RetryPolicy,
    warned: HashSet<String>,
    known_trailers: KnownTrailers,
    tidier: Option<Tidier>,
    updates: updates::Sender,
}

/// What a cycle saw and did.
pub struct Cycle {
    pub survey: Survey,
    pub standings: Vec<Standing>,
    pub plan: Plan,
    /// The facts changed during the cycle, so the next cycle should follow at once.
    pub again: bool,
    /// The broker's answer, if it differed from the plan's forecast.
    pub refusal: Option<Refusal>,
    /// When something is due that no event will announce.
    pub wake: Option<Duration>,
    /// Something will be tried again later without a person's help.
    pub pending: bool,
    /// Set if work is held back because the base keeps failing its check.
    pub base_failure: Option<Error>,
    /// Set if an item keeps failing for a cause that uses no attempt.
    pub stall: Option<Error>,
}

impl Cycle {
    /// What a person has to hear of.
    pub fn problem(&self) -> Option<&Error> {
        self.base_failure.as_ref().or(self.stall.as_ref())
    }
}

impl Dispatcher {
    pub fn new(project: Project) -> Dispatcher {
        let (own, postponed, base_check, warned) = Default::default();
        Dispatcher {
            project,
            own,
            postponed,
            base_check,
            retry_policy: RetryPolicy::of(&WorkConfig::default()),
            warned,
            known_trailers: KnownTrailers::default(),
            tidier: Some(Tidier::default()),
            updates: updates::Sender::default(),
        }
    }

    pub fn own(&self) -> &BTreeSet<WorkerId> {
        &self.own
    }

    /// Makes the next start check a failed base again, without waiting for the back-off.
    pub fn recheck_base(&mut self) {
        self.base_check.retry_now(Instant::now());
    }

    /// Starts at most `most` workers. After an error, every claim either has a worker or is free again.
    pub fn cycle(
        &mut self,
        broker: &Broker,
        most: usize,
        report: &mut dyn FnMut(Event),
    ) -> Result<Cycle> {
        let survey = self.project.survey(&broker.ledger, SurveyMode::Dispatch);
        if let Ok(survey) = &survey {
            self.adopt(survey, report);
        }
        let base_failed = self.base_check.keeps_failing();
        let ended = self.reap(&broker.ledger, report)?;
        let mut survey = survey?;
        self.retry_policy = RetryPolicy::of(&survey.config.work);
        self.update_base_check(&broker.ledger, &survey.config)?;
        if base_failed && !self.base_check.keeps_failing() {
            self.postponed.end_waits(Instant::now());
        }
        if let Err(error) = self.project.send_back_pulls(&mut survey) {
            survey
                .warnings
                .push(format!("feedback on pull requests is not read: {}", error.message));
        }
        let pulls = ledger::Problem::pulls_of(&self.project.repo.project_dir());
        broker.ledger.flag(&pulls, survey.forge_problem.as_ref());
        let notices = survey
            .backlog
            .notices
            .iter()
            .chain(&survey.other_hosts.warnings)
            .chain(&survey.warnings)
            .filter(|notice| self.warned.insert((*notice).clone()));
        notices.for_each(|notice| report(Event::Warning(notice.clone())));
        let outdated = survey.live.iter().any(|worker| ended.contains(&worker.id));
        let outdated = !self.write_lease_updates(broker, &mut survey, report)? || outdated;

        if !outdated {
            let kept = self.project.remove_merged_branches(&survey);
            kept.into_iter().for_each(|error| report(Event::Warning(error.message)));
        }

        let now = Instant::now();
        let postponed = self.postponed.reasons(now);
        let facts = survey.facts(&postponed);
        let standings = self.project.standings(&facts)?;
        if !outdated {
            self.updates.note(&broker.ledger, &self.project.repo, &survey, Some(&standings))?;
        }
        let renamed_items =
            facts.items.iter().zip(&standings).filter(|(_, standing)| standing.doubtful);
        let renamed_items = renamed_items
            .map(|(item, standing)| format!("{} is taken for done: it {}", item.id, standing.why));
        let clashes = facts
            .clashing_ids()
            .map(|error| format!("{}; give the item another id", error.message));
        renamed_items
            .chain(clashes)
            .chain(
                facts
                    .items
                    .iter()
                    .filter_map(|item| facts.unknown_agent(item))
                    .map(|it| format!("{}; {}", it.message, it.hint.unwrap_or_default())),
            )
            .filter(|warning| self.warned.insert(warning.clone()))
            .for_each(|warning| report(Event::Warning(warning)));
        let room = broker.room(
            &self.project.repo,
            &survey.live,
            self.project.identities(&survey.config),
        )?;
        let queued = survey.live.iter().filter(|it| it.is_queued() && self.own.contains(&it.id));
        let plan = plan::plan(&facts, &standings, self.own.len() - queued.count(), &room);
        let limits =
            room.agents.values().filter_map(|it| it.cooldown.as_ref()).chain([&room.launches]);
        let cooldown = limits.filter_map(|it| it.then.retry_at).min();
        let cooldown = cooldown.map(|end| end.duration_since(survey.now).unsigned_abs());
        let wake =
            [plan.next_retry, cooldown, self.postponed.next_due(now), survey.backlog.refresh]
                .into_iter()
                .chain([survey.other_hosts.wake, self.base_check.next_try(now)])
                .flatten()
                .min();
        // The end of a back-off changes nothing while `max_review` is reached.
        let can_retry =
            plan.next_retry.is_some() && !matches!(plan.reason, plan::Reason::Review { .. });
        let (base_failure, stall) = self.problems(&survey, &standings)?;
        let pending = match base_failure {
            Some(_) => self.base_check.is_worth_waiting_for(survey.config.work.timeout, now),
            None => can_retry || self.postponed.has_tries_left(now) || survey.other_hosts.awaited,
        };
        let (again, refusal) = (outdated, None);
        let mut cycle =
            Cycle { survey, standings, plan, again, refusal, wake, pending, base_failure, stall };
        let starts = !outdated && most > 0 && !cycle.plan.start.is_empty();
        if starts && let Err(error) = self.start(broker, &mut cycle, most, report) {
            // A failed send has ended its worker. Unless that is reaped now, and its claim freed,
            // the caller wakes for it at once and the send fails again, with no pause and no end.
            if !self.reap(&broker.ledger, report)?.is_empty() {
                self.cycle(broker, 0, report)?;
            }
            return Err(error);
        }
        if starts {
            self.updates.note(&broker.ledger, &self.project.repo, &cycle.survey, None)?;
        }
        let (has_workers, home) = (!self.own.is_empty(), broker.ledger.home());
        let failure = self
            .tidier
            .as_mut()
            .and_then(|it| it.start_if_due(&cycle, has_workers, &self.project, home));
        failure.into_iter().for_each(|error| report(Event::Warning(error.message)));
        Ok(cycle)
    }

    /// If git is packing the repository, it goes on by itself.
    pub fn stop_tidying(&mut self) {
        self.tidier = None;
    }

    /// What it still does in the background, each in words and as a thread that returns its failure.
    pub fn close(&mut self) -> Vec<(&'static str, JoinHandle<Option<Error>>)> {
        let threads = [
            ("sending updates to the tracker", self.updates.close()),
            ("tidying up the repository", self.tidier.take().and_then(Tidier::into_thread)),
        ];
        threads.into_iter().filter_map(|(what, thread)| Some((what, thread?))).collect()
    }

    fn update_base_check(&mut self, ledger: &Ledger, config: &Config) -> Result<()> {
        let key = BaseCheck::applies(&config.work).then(|| crate::agent::base_key(config));
        let latest = key.map_or(Ok(None), |_| ledger.base_result(&self.project.repo))?;
        let is_recent = |it: &BaseResult| it.passed_recently(&Moment::now(), Timestamp::now());
        self.base_check.update(key, latest, is_recent, Instant::now());
        Ok(())
    }

    /// [`Cycle::base_failure`] and [`Cycle::stall`].
    fn problems(
        &self,
        survey: &Survey,
        standings: &[Standing],
    ) -> Result<(Option<Error>, Option<Error>)> {
        let items = || survey.backlog.items.iter().map(|item| &item.id).zip(standings);
        let is_open = |(id, standing): &(&ItemId, &Standing)| {
            let goes_on = matches!(standing.state, State::Waiting | State::Running);
            standing.next != Next::Nothing || (goes_on && self.postponed.has(id))
        };
        let base_failure = match self.base_check.keeps_failing() && items().any(|it| is_open(&it)) {
            true => {
                let target = self.project.target(&survey.config)?;
                self.base_check.problem(&target, &survey.config.agent.pass_env)
            }
            false => None,
        };
        Ok((base_failure, self.postponed.problem(items().filter(is_open).map(|(id, _)| id))))
    }

    /// Reports the dispatcher's own workers that have ended, and returns their ids.
    pub fn reap(
        &mut self,
        ledger: &Ledger,
        report: &mut dyn FnMut(Event),
    ) -> Result<Vec<WorkerId>> {
        let mut ended = Vec::new();
        for id in self.own.clone() {
            let row = ledger.known(id)?;
            if !row.state.is_live() {
                self.own.remove(&id);
                self.postponed.worker_ended(&row, self.retry_policy);
                if let Some(outcome) = &row.outcome {
                    self.base_check.ended(id, outcome, self.retry_policy, Instant::now());
                }
                ended.push(id);
                report(Event::Ended(Box::new(row)));
            }
        }
        Ok(ended)
    }

    /// Takes over the workers of dispatchers that died. They count towards `jobs`, and someone has to
    /// retry their items if they fail.
    fn adopt(&mut self, survey: &Survey, report: &mut dyn FnMut(Event)) {
        for worker in &survey.live {
            if worker.is_attempt_in(&self.project.repo)
                && !self.own.contains(&worker.id)
                && worker.dispatcher.local_verdict() == Verdict::Dead
            {
                self.own.insert(worker.id);
                report(Event::Adopted(Box::new(worker.clone())));
            }
        }
    }

    /// Returns `false` if another dispatcher wrote one of those leases first.
    fn write_lease_updates(
        &self,
        broker: &Broker,
        survey: &mut Survey,
        report: &mut dyn FnMut(Event),
    ) -> Result<bool> {
        let lease_updates = std::mem::take(&mut survey.lease_updates);
        if !lease_updates.is_empty() {
            crate::base::fault::point("updating_leases");
        }
        let put = |record: &Record| Change::put(survey.versions.get(&record.item), record.clone());
        let swaps =
            self.project.leases.store().swap_each(&Vec::from_iter(lease_updates.iter().map(put)));
        let mut all_won = Ok(true);
        for (record, swap) in lease_updates.into_iter().zip(swaps) {
            let Ok(Swap::Won(Some(version))) = swap else {
                all_won = all_won.and(swap.map(|_| false));
                continue;
            };
            crate::base::fault::point("updated_leases");
            survey.versions.insert(record.item.clone(), version);
            self.report_if_parked(broker, &record, report)?;
        }
        Ok(all_won?)
    }

    /// For a record that this dispatcher has just written.
    fn report_if_parked(
        &self,
        broker: &Broker,
        record: &Record,
        report: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let setback = History::of(record).setback.filter(|_| record.state == LeaseState::Parked);
        let Some(setback) = setback else { return Ok(()) };
        let (repo, item) = (Some(self.project.repo.project_dir()), Some(record.item.clone()));
        let event = ledger::Event { repo, item, ..ledger::Event::new(Kind::Parked, setback) };
        broker.locked(|locked| locked.record(&event))?;
        report(Event::Parked(record.item.clone()));
        Ok(())
    }
}
