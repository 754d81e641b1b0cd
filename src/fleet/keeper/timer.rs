//! Runs one timer: dispatches its agent through the broker whenever it is due.

use std::time::{Duration, Instant};

use super::firings::{Firings, TimerStatus, key, timer_status};
use super::runner::{Runner, Turn, TurnResult};
use super::schedule::Time;
use crate::admit::broker::{Broker, ReservationRequest};
use crate::admit::job::Work;
use crate::agent::Agent;
use crate::base::error::Result;
use crate::domain::config::{Config, Timer};
use crate::domain::purpose::Purpose;
use crate::domain::worker::Task;
use crate::fleet::advice::{self, Request};
use crate::fleet::project::{Overrides, Project};
use crate::git::repo::Repo;

const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);

pub struct TimerRunner {
    name: String,
    /// How many reservations in a row ended without a firing, and when the last one was made.
    tries: u32,
    tried: Instant,
}

impl TimerRunner {
    pub fn new(name: String) -> TimerRunner {
        TimerRunner { name, tries: 0, tried: Instant::now() }
    }
}

impl Runner for TimerRunner {
    fn turn(&mut self, broker: &Broker, turn: &mut Turn<'_>) -> Result<TurnResult> {
        let tables = &broker.config.timer;
        let Some(table) = tables.iter().find(|table| table.name() == self.name) else {
            return Ok(TurnResult::default());
        };
        let timer = table.validate(tables, &broker.ledger.home().config_file())?;
        let now = Time::now();
        let TimerStatus { wait, running, misfired, record, restarted, problem } =
            timer_status(&broker.ledger, &timer, &now)?;
        if restarted {
            broker.locked(|locked| locked.set_fact(&key(&timer), Some(&record)))?;
        }
        if running {
            return Ok(TurnResult { blocked: true, ..TurnResult::default() });
        }
        self.tries = if misfired { self.tries } else { 0 };
        let backoff =
            crate::base::backoff::doubled(Duration::from_millis(250), self.tries, LONGEST_BACKOFF);
        let backoff =
            if misfired { backoff.saturating_sub(self.tried.elapsed()) } else { Duration::ZERO };
        if !wait.max(backoff).is_zero() {
            return Ok(TurnResult {
                wake: Some(wait.max(backoff)),
                inconclusive: misfired,
                problem,
                ..TurnResult::default()
            });
        }

        let repo = Repo::find(Some(&timer.repo))?;
        let config = Config::of(&repo)?;
        let (ask, work) = firing(broker, &timer, repo, &config)?;
        if turn.share(broker)? == 0 {
            return Ok(TurnResult {
                wants_capacity: true,
                inconclusive: true,
                ..TurnResult::default()
            });
        }
        let reserved = broker.reserve_with(&ask, |locked, row| {
            locked.set_fact(&key(&timer), Some(&Firings { newest: Some((now, row.id)), ..record }))
        })?;
        let row = match reserved {
            Ok(row) => row,
            Err(refusal) => return TurnResult::refused(broker, refusal),
        };
        (self.tries, self.tried) = (self.tries + 1, Instant::now());
        crate::base::fault::point("fired");
        if let Err(refusal) = broker.send(&row, &config, work)? {
            return TurnResult::refused(broker, refusal);
        }
        turn.started();
        turn.log.worker(row.id, &format!("the timer {} fired", timer.name));
        Ok(TurnResult { blocked: true, ..TurnResult::default() })
    }
}

/// What to reserve, and what to send.
fn firing(
    broker: &Broker,
    timer: &Timer,
    repo: Repo,
    config: &Config,
) -> Result<(ReservationRequest, Work)> {
    let (name, agent, prompt) = (timer.name.clone(), timer.agent.as_deref(), timer.prompt.clone());
    if timer.audit {
        let project = &mut Project::open(broker.ledger.home(), repo, Overrides::default())?;
        return advice::prepare(
            project,
            Request { purpose: Purpose::Reviewer, agent, prompt, timer: Some(name) },
        );
    }
    let agent = Agent::resolve(config, agent, None, &repo.project_dir())?;
    let task = Task::Timer { name, publish: timer.publish.clone() };
    let ask = ReservationRequest::new(task, repo, Some(agent.identity()));
    Ok((ask, Work::Dispatch { agent, prompt: prompt.into_bytes() }))
}
