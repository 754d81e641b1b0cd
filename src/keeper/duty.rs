//! The loop of one repository or timer. Each has a thread, so that a slow remote, guard or backlog
//! command delays nobody else.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::board::{Board, Desk, Nudge, PATIENCE, Subject};
use crate::broker::{Broker, Reason, Refusal};
use crate::config::HostConfig;
use crate::error::{Error, Result};
use crate::ledger::Kind;
use crate::run::Progress;
use crate::watch::Watch;
use crate::{notify, output};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);

pub trait Duty {
    fn turn(&mut self, broker: &Broker, turn: &mut Turn<'_>) -> Result<Rest>;
}

/// How a turn left things.
#[derive(Default)]
pub struct Rest {
    /// When something is due that no event will announce.
    pub wake: Option<Duration>,
    /// It would start something if the host had a place for it.
    pub hungry: bool,
    /// It waits for something that the ledger's bell announces.
    pub held: bool,
    /// Something is wrong, though the rest of the work goes on.
    pub problem: Option<Error>,
    /// It is too early to say that an earlier problem is over.
    pub unproven: bool,
}

impl Rest {
    pub fn refused(broker: &Broker, refusal: Refusal) -> Result<Rest> {
        notify::note_refusal(broker, &refusal)?;
        match refusal.reason {
            // Its agent rests, so it could not use a place.
            Reason::Capacity if refusal.resting => {
                let left = refusal.retry_at.map(|end| end.duration_since(jiff::Timestamp::now()));
                let wake = left.and_then(|left| left.try_into().ok());
                Ok(Rest { held: true, wake, ..Rest::default() })
            }
            Reason::Capacity => Ok(Rest { held: true, hungry: true, ..Rest::default() }),
            Reason::Paused | Reason::Occupied | Reason::Budget | Reason::Raced => {
                Ok(Rest { held: true, ..Rest::default() })
            }
            Reason::Guard | Reason::Nested => Err(refusal.into()),
        }
    }
}

/// What a duty has to hand.
pub struct Turn<'a> {
    pub watch: Watch,
    pub progress: Progress,
    board: &'a Board,
    subject: &'a Subject,
    /// In this turn: the places that were free, how many were its own, and whether it used any.
    free: usize,
    share: usize,
    started: bool,
}

impl Turn<'_> {
    /// How many workers it may start now.
    pub fn share(&mut self, broker: &Broker) -> Result<usize> {
        let live = broker.ledger.live()?;
        let room = broker.host_room(&live)?;
        // The last runs of a budget are shared too. With none left, results may still be landed.
        self.free = match room.launches.left {
            0 => room.workers.left,
            launches => room.workers.left.min(launches),
        };
        self.share = self.board.share(self.subject, self.free, &live);
        Ok(self.share)
    }

    pub fn started(&mut self) {
        self.started = true;
        self.at_desk(|desk| desk.served = Some(Instant::now()));
        self.board.nudge.give();
    }

    fn at_desk<T>(&self, change: impl FnOnce(&mut Desk) -> T) -> Option<T> {
        self.board.desks().get_mut(self.subject).map(change)
    }

    /// Tells the others how the turn ended.
    fn publish(&self, rest: &Rest, failing: bool, took: Duration) {
        // It was given a place, and was so slow that another took it. Next time it is waited for.
        let robbed = rest.hungry && self.share > 0 && !self.started;
        let was_hungry = self.at_desk(|desk| {
            (desk.held, desk.failing, desk.busy_since) = (rest.held, failing, None);
            if robbed || self.started || !rest.hungry {
                desk.patience = if robbed { PATIENCE + 2 * took } else { PATIENCE };
            }
            std::mem::replace(&mut desk.hungry, rest.hungry)
        });
        if was_hungry == Some(true) && !rest.hungry {
            self.board.desks().values().filter(|desk| desk.hungry).for_each(|d| d.nudge.give());
        }
    }
}

/// Returns when its desk is dismissed.
pub fn attend(
    mut duty: impl Duty,
    mut broker: Broker,
    board: &Board,
    subject: &Subject,
    nudge: &Arc<Nudge>,
    quiet: bool,
) -> Result<()> {
    let (watch, progress) = (Watch::new(), Progress::plain(quiet));
    let mut turn = Turn { watch, progress, board, subject, free: 0, share: 0, started: false };
    let mut failures = 0;
    loop {
        nudge.clear();
        let begun = Instant::now();
        let begin = |desk: &mut Desk| {
            desk.busy_since = (!desk.dismissed).then_some(begun);
            desk.dismissed
        };
        if turn.at_desk(begin) != Some(false) {
            return Ok(());
        }
        (turn.free, turn.share, turn.started) = (0, 0, false);
        // While the host's limits cannot be read nothing starts, so a broken edit loosens none.
        let rest = match HostConfig::read(broker.ledger.home()) {
            Ok(config) => {
                broker.config = config;
                duty.turn(&broker, &mut turn)
            }
            Err(_) => Ok(Rest { held: true, unproven: true, ..Rest::default() }),
        };
        failures = if rest.is_err() { failures + 1 } else { 0 };
        let rest = rest.unwrap_or_else(|error| Rest {
            wake: Some(crate::renewal::jittered(
                FIRST_BACKOFF * (1 << (failures - 1).min(16)),
                0.25,
            )),
            // A file may be half-written, so a problem has to be there twice.
            problem: Some(error).filter(|_| failures > 1),
            unproven: true,
            ..Rest::default()
        });
        if rest.problem.is_some() || !rest.unproven {
            report(&broker, &subject.to_string(), rest.problem.as_ref());
        }
        turn.publish(&rest, failures > 0, begun.elapsed());
        if failures > 0 {
            nudge.clear();
        }
        // Nothing announces that the wait for a slower one is over.
        let deferred = (rest.hungry && turn.free > 0).then_some(PATIENCE / 2);
        let longest = rest.wake.into_iter().chain(deferred).fold(broker.config.tick, Duration::min);
        if turn.at_desk(|desk| desk.dismissed) == Some(false) {
            turn.watch.wait(&[nudge.as_fd()], longest)?;
        }
    }
}

/// Puts a problem in `status` or takes it out, and says it once.
pub fn report(broker: &Broker, subject: &str, problem: Option<&Error>) {
    match (broker.ledger.report(subject, Kind::Problem, problem), problem) {
        (Ok(true), Some(problem)) => output::warn(format_args!("{subject}: {problem}")),
        (Ok(_), _) => {}
        (Err(error), _) => output::warn(error),
    }
}
