//! Staffing one remembered repository, with the dispatcher that `run` uses.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::duty::{Duty, Lull, Turn};
use super::remembered::{self, Remembered};
use crate::admit::broker::Broker;
use crate::base::error::{Error, Result};
use crate::domain::config::{self, Config};
use crate::domain::plan::Reason;
use crate::domain::worker::Task;
use crate::fleet::dispatcher::{Dispatcher, Event};

/// A base check can fail for a passing cause, such as a registry that is down.
const RECHECK_BASE: Duration = Duration::from_secs(15 * 60);
/// Plans that were out of date at once, in a row, before it takes a breath.
const REPLANS: u32 = 20;

pub struct Staffing {
    root: PathBuf,
    /// With what it was opened for: the roster's entry and the lease store.
    open: Option<(Dispatcher, Remembered, String)>,
    /// The backlog's paths as last read.
    watched: Vec<PathBuf>,
    base_failed: Option<Instant>,
    replans: u32,
    /// The last turn ran to its end.
    sound: bool,
    /// An item whose prompt cannot be made.
    bad_prompt: Option<(tenure_lease::ItemId, Error)>,
}

impl Staffing {
    pub fn new(root: PathBuf) -> Staffing {
        let (open, watched, base_failed, replans, sound, bad_prompt) = Default::default();
        Staffing { root, open, watched, base_failed, replans, sound, bad_prompt }
    }

    fn dispatcher(&mut self, broker: &Broker, entry: Remembered) -> Result<&mut Dispatcher> {
        entry.check()?;
        let store = Config::read(&self.root)?.lease.store;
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
        self.base_failed =
            self.base_failed.or(Some(Instant::now())).filter(|_| dispatcher.base_fails());
        if self.base_failed.is_some_and(|at| *known != entry || at.elapsed() > RECHECK_BASE) {
            dispatcher.recheck_base();
        }
        dispatcher.project.default_target.clone_from(&entry.target);
        *known = entry;
        Ok(dispatcher)
    }
}

impl Duty for Staffing {
    fn turn(&mut self, broker: &Broker, turn: &mut Turn<'_>) -> Result<Lull> {
        let mut remembered = remembered::read(&broker.ledger)?.into_iter();
        let Some(entry) = remembered.find(|entry| entry.repo.root == self.root) else {
            return Ok(Lull::default());
        };
        turn.watch.add(&self.root.join(config::FILE));
        self.watched.iter().for_each(|path| turn.watch.add(path));
        let sound = std::mem::take(&mut self.sound);
        let dispatcher = self.dispatcher(broker, entry)?;
        if !sound {
            // A cycle on a full host tries no start, and would take a missing agent or guard for mended.
            dispatcher.preflight(&dispatcher.project.config()?)?;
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

        let mut lull = match (&cycle.refusal, &cycle.plan.reason) {
            (Some(refusal), _) | (None, Reason::Host(refusal)) => {
                Lull::refused(broker, refusal.clone())?
            }
            (None, _) => Lull::default(),
        };
        lull.hungry |= cycle.refusal.is_none() && cycle.plan.start.len() > most;
        // It could not use a place before the check has ended, so it keeps none from others.
        lull.held |= lull.hungry && checks_base;
        lull.hungry &= !checks_base;
        lull.unproven =
            checks_base || cycle.again || (dispatcher.base_fails() && (lull.held || lull.hungry));
        self.sound = true;

        let still_waits = |(id, _): &(tenure_lease::ItemId, Error)| {
            let mut items = cycle.survey.backlog.items.iter().zip(&cycle.standings);
            use crate::domain::plan::State::{Ready, Waiting};
            items.any(|(item, at)| item.id == *id && matches!(at.state, Ready | Waiting))
        };
        self.bad_prompt = bad_prompt.or(self.bad_prompt.take()).filter(still_waits);
        lull.problem = self.bad_prompt.as_ref().map(|(_, error)| error.clone());

        let again = cycle.again || self.watched != cycle.survey.backlog.paths;
        self.watched.clone_from(&cycle.survey.backlog.paths);
        self.replans = if again && !started { self.replans + 1 } else { 0 };
        lull.wake = match again {
            true if self.replans < REPLANS => Some(Duration::ZERO),
            true => Some(Duration::from_secs(1)),
            false => cycle.wake,
        };
        Ok(lull)
    }
}
