//! The loop of one repository or timer. Each has a thread, so that a slow remote, guard or backlog
//! command delays nobody else.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::activity_log::ActivityLog;
use super::board::{self, Board, Desk, Nudge, PATIENCE, Subject};
use crate::admit::broker::Broker;
use crate::admit::notify;
use crate::base::error::{Error, Result};
use crate::base::watch::Watch;
use crate::domain::config::HostConfig;
use crate::domain::refusal::{Reason, Refusal};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);

pub trait Duty {
    fn turn(&mut self, broker: &Broker, turn: &mut Turn<'_>) -> Result<Lull>;
}

/// How a turn left things.
#[derive(Default)]
pub struct Lull {
    /// When something is due that no event will announce.
    pub wake: Option<Duration>,
    /// It would start something if the host had a place for it.
    pub hungry: bool,
    /// It waits for something else that the ledger's bell announces.
    pub held: bool,
    /// Something is wrong, though the rest of the work goes on.
    pub problem: Option<Error>,
    /// It is too early to say that an earlier problem is over.
    pub unproven: bool,
}

impl Lull {
    pub fn refused(broker: &Broker, refusal: Refusal) -> Result<Lull> {
        notify::note_refusal(broker, &refusal)?;
        match refusal.reason {
            // Its agent rests, so it could not use a place.
            Reason::Capacity if refusal.cooling_down => {
                let left = refusal.retry_at.map(|end| end.duration_since(jiff::Timestamp::now()));
                let wake = left.and_then(|left| left.try_into().ok());
                Ok(Lull { held: true, wake, ..Lull::default() })
            }
            Reason::Capacity => Ok(Lull { hungry: true, ..Lull::default() }),
            Reason::Paused | Reason::Occupied | Reason::Budget | Reason::Raced => {
                Ok(Lull { held: true, ..Lull::default() })
            }
            Reason::Guard | Reason::Nested => Err(refusal.into()),
        }
    }
}

/// What a duty has to hand.
pub struct Turn<'a> {
    pub watch: Watch,
    pub log: ActivityLog,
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
        let (free, live) = board::places(broker)?;
        (self.free, self.share) = (free, self.board.share(self.subject, free, &live));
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
    fn publish(&self, broker: &Broker, lull: &Lull, failing: bool, took: Duration) {
        // It was given a place, and was so slow that another took it. Next time it is waited for.
        let robbed = lull.hungry && self.share > 0 && !self.started;
        let was_hungry = self.at_desk(|desk| {
            (desk.held, desk.failing, desk.busy_since) = (lull.held, failing, None);
            if robbed || self.started || !lull.hungry {
                desk.patience = if robbed { PATIENCE + 2 * took } else { PATIENCE };
            }
            std::mem::replace(&mut desk.hungry, lull.hungry)
        });
        match (was_hungry == Some(true), lull.hungry) {
            (true, false) => drop(self.board.call_next(broker)),
            // It waits for a slower one, and the main thread sees to the end of that wait.
            (false, true) if self.free > 0 => self.board.nudge.give(),
            _ => {}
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
    let (watch, log) = (Watch::new(), ActivityLog::new(!quiet));
    let mut turn = Turn { watch, log, board, subject, free: 0, share: 0, started: false };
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
        let lull = match HostConfig::read(broker.ledger.home()) {
            Ok(config) => {
                broker.config = config;
                duty.turn(&broker, &mut turn)
            }
            Err(_) => Ok(Lull { held: true, unproven: true, ..Lull::default() }),
        };
        failures = if lull.is_err() { failures + 1 } else { 0 };
        let lull = lull.unwrap_or_else(|error| Lull {
            wake: Some(crate::base::backoff::jittered(
                crate::base::backoff::doubled(FIRST_BACKOFF, failures - 1, broker.config.tick),
                0.25,
            )),
            // A file may be half-written, so a problem has to be there twice.
            problem: Some(error).filter(|_| failures > 1),
            unproven: true,
            ..Lull::default()
        });
        if lull.problem.is_some() || !lull.unproven {
            broker.ledger.flag(&subject.to_string(), lull.problem.as_ref());
        }
        turn.publish(&broker, &lull, failures > 0, begun.elapsed());
        if failures > 0 {
            nudge.clear();
        }
        let longest = lull.wake.into_iter().fold(broker.config.tick, Duration::min);
        if turn.at_desk(|desk| desk.dismissed) == Some(false) {
            turn.watch.wait(&[nudge.as_fd()], longest)?;
        }
    }
}
