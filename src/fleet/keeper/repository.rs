//! Works one remembered repository, with the dispatcher that `run` uses.

use std::path::PathBuf;
use std::time::Duration;

use super::runner::{Runner, Turn, TurnResult};
use crate::admit::broker::Broker;
use crate::base::error::{Error, Result};
use crate::domain::config::{self, Config};
use crate::domain::plan::Reason;
use crate::domain::worker::Task;
use crate::fleet::dispatcher::{Dispatcher, Event};
use crate::fleet::remembered::{self, Remembered};

/// After this many plans in a row that were out of date at once, the runner pauses for a second.
const REPLANS: u32 = 20;

pub struct RepositoryRunner {
    dir: PathBuf,
    /// The dispatcher, with the remembered entry and the lease store that it was opened for.
    open: Option<(Dispatcher, Remembered, String)>,
    /// The backlog's paths as last read.
    watched: Vec<PathBuf>,
    replans: u32,
    /// The last turn ended without an error.
    last_turn_ok: bool,
    /// An item whose prompt cannot be rendered.
    bad_prompt: Option<(tenure_lease::ItemId, Error)>,
}

impl RepositoryRunner {
    pub fn new(dir: PathBuf) -> RepositoryRunner {
        let (open, watched, replans, last_turn_ok, bad_prompt) = Default::default();
        RepositoryRunner { dir, open, watched, replans, last_turn_ok, bad_prompt }
    }

    fn dispatcher(&mut self, broker: &Broker, entry: Remembered) -> Result<&mut Dispatcher> {
        entry.check()?;
        let store = Config::of(&entry.repo)?.lease.store;
        let live = broker.ledger.live()?;
        // Claims in two stores do not exclude each other, so a change waits for the workers.
        self.open.take_if(|(dispatcher, known, old)| {
            (*old != store || known.repo != entry.repo)
                && !live.iter().any(|worker| dispatcher.own().contains(&worker.id))
        });
        let (dispatcher, known, _) = match &mut self.open {
            Some(open) => open,
            none => {
                let dispatcher = Dispatcher::new(entry.open(broker.ledger.home())?);
                none.insert((dispatcher, entry.clone(), store))
            }
        };
        if *known != entry {
            dispatcher.recheck_base();
        }
        dispatcher.project.default_target.clone_from(&entry.target);
        *known = entry;
        Ok(dispatcher)
    }
}

impl Runner for RepositoryRunner {
    fn turn(&mut self, broker: &Broker, turn: &mut Turn<'_>) -> Result<TurnResult> {
        let mut remembered = remembered::read(&broker.ledger)?.into_iter();
        let Some(entry) = remembered.find(|entry| entry.repo.project_dir() == self.dir) else {
            return Ok(TurnResult::default());
        };
        turn.watch.add(&self.dir.join(config::FILE));
        self.watched.iter().for_each(|path| turn.watch.add(path));
        let last_turn_ok = std::mem::take(&mut self.last_turn_ok);
        let dispatcher = self.dispatcher(broker, entry)?;
        if !last_turn_ok {
            // A cycle on a full host tries no start, so it would not notice that the agent or the
            // guard is still missing.
            dispatcher.preflight(broker.ledger.home(), &dispatcher.project.config()?)?;
            crate::guard::preflight(
                &broker.config,
                broker.ledger.home(),
                &dispatcher.project.repo,
            )?;
        }
        let (most, mut started, mut bad_prompt) = (turn.share(broker)?, false, None);
        let cycle = dispatcher.cycle(broker, most, &mut |event| {
            turn.log.event(&event);
            if let Event::Started { .. } = event {
                started = true;
                turn.started();
            } else if let Event::BadPrompt(item, error) = event {
                bad_prompt = Some((item, error));
            }
        })?;
        let checks_base = (broker.ledger.live()?.iter())
            .any(|row| row.task == Task::Baseline && dispatcher.own().contains(&row.id));

        let mut result = match (&cycle.refusal, &cycle.plan.reason) {
            (Some(refusal), _) | (None, Reason::Host(refusal)) => {
                TurnResult::refused(broker, refusal.clone())?
            }
            (None, _) => TurnResult::default(),
        };
        result.wants_capacity |= cycle.refusal.is_none() && cycle.plan.start.len() > most;
        // No agent can start before the base check ends, so the capacity is left to others.
        result.blocked |= result.wants_capacity && checks_base;
        result.wants_capacity &= !checks_base && (cycle.base_failure.is_none() || most == 0);
        result.inconclusive = checks_base || cycle.again;
        self.last_turn_ok = true;

        let still_waits = |(id, _): &(tenure_lease::ItemId, Error)| {
            let mut items = cycle.survey.backlog.items.iter().zip(&cycle.standings);
            use crate::domain::plan::State::{Ready, Waiting};
            items.any(|(item, at)| item.id == *id && matches!(at.state, Ready | Waiting))
        };
        self.bad_prompt = bad_prompt.or(self.bad_prompt.take()).filter(still_waits);
        let bad_prompt = self.bad_prompt.as_ref().map(|(_, error)| error);
        result.problem = cycle.base_failure.as_ref().or(bad_prompt).or(cycle.problem()).cloned();

        let again = cycle.again || self.watched != cycle.survey.backlog.paths;
        self.watched.clone_from(&cycle.survey.backlog.paths);
        self.replans = if again && !started { self.replans + 1 } else { 0 };
        result.wake = match again {
            true if self.replans < REPLANS => Some(Duration::ZERO),
            true => Some(Duration::from_secs(1)),
            false => cycle.wake,
        };
        Ok(result)
    }
}
