//! One timer: a dispatch through the broker whenever it is due.
//!
//! A firing is recorded in the transaction that reserves for it, with that reservation's id. If
//! the reservation ends with no agent launched, the firing did not happen and is still due.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::duty::{Duty, Lull, Turn};
use super::schedule::{self, Time};
use crate::admit::broker::{Ask, Broker};
use crate::admit::job::Work;
use crate::agent::Agent;
use crate::base::error::{Error, Result};
use crate::domain::config::{Config, Schedule, Timer};
use crate::domain::outcome::Ending;
use crate::domain::worker::{Task, Worker, WorkerId};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;

const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);

/// What the ledger keeps of a timer.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Firings {
    /// A cron expression counts from when it was first seen, so an edit fires nothing by itself.
    pattern: Option<String>,
    /// The last firing that is known to have happened.
    last: Option<Time>,
    /// The newest firing, whose row says whether it happened.
    newest: Option<(Time, WorkerId)>,
}

/// Where a timer stands.
pub struct Outlook {
    /// Zero if it is due.
    pub wait: Duration,
    pub running: bool,
    /// The newest firing came to nothing.
    void: bool,
    /// With the newest firing folded in, once its row has ended.
    record: Firings,
    /// The record has a new starting point, which has to be stored.
    anchored: bool,
    /// The newest firing failed.
    problem: Option<Error>,
}

fn key(timer: &Timer) -> String {
    format!("timer/{}", timer.name)
}

/// An agent that a usage limit, a login or an outage turned away has not done the job. Nobody asked
/// such a worker to stop.
fn happened(row: &Worker) -> bool {
    let ended = |ending| row.outcome.as_ref().is_some_and(|outcome| outcome.ending == ending);
    let prevented = ended(Ending::Interrupted)
        && row.stop.as_ref().is_none_or(|stop| stop.ending == Ending::TimedOut);
    (row.progress.launched && !prevented) || ended(Ending::Stopped)
}

fn failure(row: &Worker) -> Option<Error> {
    let meant = [Ending::Finished, Ending::Stopped, Ending::Interrupted];
    let outcome = row.outcome.as_ref().filter(|outcome| !meant.contains(&outcome.ending))?;
    Some(
        Error::failed(format!("its last firing failed ({outcome})"))
            .hint(format!("see `tenure logs {}`", row.id)),
    )
}

pub fn outlook(ledger: &Ledger, timer: &Timer, now: &Time) -> Result<Outlook> {
    let mut record: Firings = ledger.fact(&key(timer))?.unwrap_or_default();
    let (mut running, mut void, mut problem) = (false, false, None);
    if let Some((time, id)) = record.newest.clone() {
        match ledger.worker(id)? {
            Some(row) if row.state.is_live() => running = true,
            Some(row) if !happened(&row) => void = true,
            row => {
                (record.last, record.newest, problem) =
                    (Some(time), None, row.as_ref().and_then(failure))
            }
        }
    }
    let pattern = match &timer.schedule {
        Schedule::Cron(cron, _) => Some(cron.as_str().to_owned()),
        Schedule::Every(_) => None,
    };
    let absurd = record.last.as_ref().is_some_and(|last| last.is_absurd(now));
    let anchored = absurd || record.pattern != pattern;
    if absurd || (anchored && pattern.is_some()) {
        record.last = Some(now.clone());
    }
    record.pattern = pattern;
    let last = record.newest.as_ref().filter(|_| running).map(|(time, _)| time);
    let wait = last.or(record.last.as_ref()).map(|last| schedule::wait(&timer.schedule, last, now));
    Ok(Outlook { wait: wait.unwrap_or_default(), running, void, record, anchored, problem })
}

pub struct Firing {
    name: String,
    /// How many reservations in a row came to nothing, and when the last one was made.
    tries: u32,
    tried: Instant,
}

impl Firing {
    pub fn new(name: String) -> Firing {
        Firing { name, tries: 0, tried: Instant::now() }
    }
}

impl Duty for Firing {
    fn turn(&mut self, broker: &Broker, turn: &mut Turn<'_>) -> Result<Lull> {
        let tables = &broker.config.timer;
        let Some(table) = tables.iter().find(|table| table.name() == self.name) else {
            return Ok(Lull::default());
        };
        let timer = table.judge(tables, &broker.ledger.home().config_file())?;
        let now = Time::now();
        let Outlook { wait, running, void, record, anchored, problem } =
            outlook(&broker.ledger, &timer, &now)?;
        if anchored {
            broker.locked(|locked| locked.set_fact(&key(&timer), Some(&record)))?;
        }
        if running {
            return Ok(Lull { held: true, ..Lull::default() });
        }
        self.tries = if void { self.tries } else { 0 };
        let backoff =
            crate::base::backoff::doubled(Duration::from_millis(250), self.tries, LONGEST_BACKOFF);
        let backoff =
            if void { backoff.saturating_sub(self.tried.elapsed()) } else { Duration::ZERO };
        if !wait.max(backoff).is_zero() {
            return Ok(Lull {
                wake: Some(wait.max(backoff)),
                unproven: void,
                problem,
                ..Lull::default()
            });
        }

        let repo = Repo::find(Some(&timer.repo))?;
        let config = Config::read(&repo.root)?;
        let agent = Agent::resolve(&config.agent, &[], &repo.root)?;
        if turn.share(broker)? == 0 {
            return Ok(Lull { hungry: true, unproven: true, ..Lull::default() });
        }
        let task = Task::Timer { name: timer.name.clone(), publish: timer.publish.clone() };
        let ask = Ask { task, repo, agent: Some(agent.identity(&config.agent)), spare: None };
        let reserved = broker.reserve_with(&ask, |locked, row| {
            locked.set_fact(&key(&timer), Some(&Firings { newest: Some((now, row.id)), ..record }))
        })?;
        let row = match reserved {
            Ok(row) => row,
            Err(refusal) => return Lull::refused(broker, refusal),
        };
        (self.tries, self.tried) = (self.tries + 1, Instant::now());
        crate::base::fault::point("fired");
        let work = Work::Dispatch { agent, prompt: timer.prompt.into_bytes() };
        if let Err(refusal) = broker.send(&row, &config, work)? {
            return Lull::refused(broker, refusal);
        }
        turn.started();
        turn.log.worker(row.id, &format!("the timer {} fired", timer.name));
        Ok(Lull { held: true, ..Lull::default() })
    }
}
