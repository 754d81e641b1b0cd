//! The loop that runs one repository or timer. Each has a thread, so that a slow remote, guard or
//! backlog command delays none of the others. One pass of the loop is a turn.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::activity_log::ActivityLog;
use super::threads::{CAPACITY_HOLD, Subject, ThreadState, Threads, free_capacity};
use super::waker::Waker;
use crate::admit::broker::Broker;
use crate::admit::notify;
use crate::base::backoff;
use crate::base::error::{Error, Result};
use crate::base::watch::Watch;
use crate::domain::config::HostConfig;
use crate::domain::refusal::{Reason, Refusal};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);

/// A repository or a timer.
pub trait Runner {
    fn turn(&mut self, broker: &Broker, turn: &mut Turn<'_>) -> Result<TurnResult>;
}

/// What a runner waits for after a turn.
#[derive(Default)]
pub struct TurnResult {
    /// When something is due that no event will announce.
    pub wake: Option<Duration>,
    /// The runner would start a worker if the host had capacity.
    pub wants_capacity: bool,
    /// The runner waits for something else that the ledger's wake file announces, such as `resume`.
    pub blocked: bool,
    /// Something is wrong, though the rest of the work goes on.
    pub problem: Option<Error>,
    /// It is too early to say that an earlier problem is over.
    pub inconclusive: bool,
}

impl TurnResult {
    pub fn refused(broker: &Broker, refusal: Refusal) -> Result<TurnResult> {
        notify::note_refusal(broker, &refusal)?;
        match refusal.reason {
            // The agent is in a cooldown or the hours are over, so the runner could not use capacity.
            Reason::Capacity | Reason::Hours
                if refusal.cooling_down || refusal.retry_at.is_some() =>
            {
                let left = refusal.retry_at.map(|end| end.duration_since(jiff::Timestamp::now()));
                let wake = left.and_then(|left| left.try_into().ok());
                Ok(TurnResult { blocked: true, wake, ..TurnResult::default() })
            }
            Reason::Capacity => Ok(TurnResult { wants_capacity: true, ..TurnResult::default() }),
            Reason::Paused | Reason::Occupied | Reason::Budget | Reason::Raced | Reason::Hours => {
                Ok(TurnResult { blocked: true, ..TurnResult::default() })
            }
            Reason::Guard | Reason::Nested => Err(refusal.into()),
        }
    }
}

/// What a runner can use during a turn.
pub struct Turn<'a> {
    pub watch: Watch,
    pub log: ActivityLog,
    threads: &'a Threads,
    subject: &'a Subject,
    /// In this turn: the host's free capacity, the runner's share of it, and whether it used any.
    free: usize,
    share: usize,
    started: bool,
}

impl Turn<'_> {
    /// How many workers the runner may start now.
    pub fn share(&mut self, broker: &Broker) -> Result<usize> {
        let (free, live) = free_capacity(broker)?;
        (self.free, self.share) = (free, self.threads.share(self.subject, free, &live));
        Ok(self.share)
    }

    pub fn started(&mut self) {
        self.started = true;
        self.with_state(|state| state.last_start = Some(Instant::now()));
        self.threads.waker.wake();
    }

    fn with_state<T>(&self, change: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
        self.threads.states().get_mut(self.subject).map(change)
    }

    /// Tells the other threads how the turn ended.
    fn publish(&self, broker: &Broker, result: &TurnResult, failing: bool, took: Duration) {
        // The runner had a share, but was so slow that another used it. Next time the others wait
        // longer for it.
        let lost_share = result.wants_capacity && self.share > 0 && !self.started;
        let wanted_capacity = self.with_state(|state| {
            (state.blocked, state.failing, state.busy_since) = (result.blocked, failing, None);
            if lost_share || self.started || !result.wants_capacity {
                state.capacity_hold =
                    if lost_share { CAPACITY_HOLD + 2 * took } else { CAPACITY_HOLD };
            }
            std::mem::replace(&mut state.wants_capacity, result.wants_capacity)
        });
        match (wanted_capacity == Some(true), result.wants_capacity) {
            (true, false) => drop(self.threads.wake_waiting(broker)),
            // The capacity is kept for a slower thread. The main thread sets a timeout for that.
            (false, true) if self.free > 0 => self.threads.waker.wake(),
            _ => {}
        }
    }
}

/// Runs turns until the thread is told to end.
pub fn run_turns(
    mut runner: impl Runner,
    mut broker: Broker,
    threads: &Threads,
    subject: &Subject,
    waker: &Arc<Waker>,
    quiet: bool,
) -> Result<()> {
    let (watch, log) = (Watch::new(), ActivityLog::new(!quiet));
    let mut turn = Turn { watch, log, threads, subject, free: 0, share: 0, started: false };
    let mut failures = 0;
    loop {
        waker.clear();
        let begun = Instant::now();
        let begin = |state: &mut ThreadState| {
            state.busy_since = (!state.ending).then_some(begun);
            state.ending
        };
        if turn.with_state(begin) != Some(false) {
            return Ok(());
        }
        (turn.free, turn.share, turn.started) = (0, 0, false);
        // Nothing starts while the host's limits cannot be read, so a broken edit cannot lift them.
        let result = match HostConfig::read(broker.ledger.home()) {
            Ok(config) => {
                broker.config = config;
                runner.turn(&broker, &mut turn)
            }
            Err(_) => Ok(TurnResult { blocked: true, inconclusive: true, ..TurnResult::default() }),
        };
        failures = if result.is_err() { failures + 1 } else { 0 };
        let result = result.unwrap_or_else(|error| TurnResult {
            wake: Some(backoff::jittered(
                backoff::doubled(FIRST_BACKOFF, failures - 1, broker.config.tick),
                0.25,
            )),
            // A file may be half-written, so only the second failure in a row is reported.
            problem: Some(error).filter(|_| failures > 1),
            inconclusive: true,
            ..TurnResult::default()
        });
        if result.problem.is_some() || !result.inconclusive {
            broker.ledger.flag(&subject.to_string(), result.problem.as_ref());
        }
        turn.publish(&broker, &result, failures > 0, begun.elapsed());
        if failures > 0 {
            waker.clear();
        }
        let longest = result.wake.into_iter().fold(broker.config.tick, Duration::min);
        if turn.with_state(|state| state.ending) == Some(false) {
            turn.watch.wait(&[waker.as_fd()], longest)?;
        }
    }
}
