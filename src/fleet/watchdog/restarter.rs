//! Keeping one service alive: restarts with back-off, and the report of a crash loop.

use std::collections::VecDeque;
use std::io::Read;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use tenure_lock::{Owner, Process};

use crate::admit::broker::Broker;
use crate::admit::daemon;
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::units::show_duration;
use crate::base::{family, sys};
use crate::store::ledger::Kind;
use crate::store::service::{self, Service};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// A service that lived this long is restarted at once.
const HEALTHY: Duration = Duration::from_secs(10);
/// This many restarts within the window are a crash loop.
const LOOP: usize = 5;
const WINDOW: Duration = Duration::from_secs(10 * 60);

pub struct Restarter {
    service: Service,
    alive: Option<(Owner, Process)>,
    restarts: Restarts,
}

impl Restarter {
    pub fn new(service: Service) -> Restarter {
        Restarter { service, alive: None, restarts: Restarts::default() }
    }

    pub fn alive(&self) -> Option<&(Owner, Process)> {
        self.alive.as_ref()
    }

    /// Becomes readable when the service dies.
    pub fn process(&self) -> Option<&Process> {
        self.alive.as_ref().map(|(_, process)| process)
    }

    /// Starts the service if it is provably not there. Returns when to call again, unless
    /// waiting for the service's death is enough.
    pub fn keep_alive(&mut self, broker: &Broker) -> Option<Duration> {
        let (home, name) = (broker.ledger.home(), self.service.into_str());
        let found = self.service.find(home);
        broker.ledger.flag(&format!("{name} probe"), found.as_ref().err());
        self.alive = None;
        self.alive = found.ok()?;
        let (now, subject) = (Instant::now(), format!("{name} restarts"));
        if self.alive.is_some() {
            if self.restarts.is_stable(now) {
                broker.ledger.flag(&subject, None);
            }
            return None;
        }
        let backoff = self.restarts.backoff(now);
        if !backoff.is_zero() {
            return Some(backoff);
        }
        let started = start(self.service, home, broker.config.dispatch_timeout);
        started.unwrap_or_else(|error| log::warn!("{error}"));
        if self.restarts.note(now) {
            let (window, log) = (show_duration(WINDOW), home.state().join(service::ERROR_LOG));
            let error = Error::failed(format!(
                "crash loop: the {name} was restarted {LOOP} times within {window}"
            ))
            .hint(format!("it is still restarted, with growing pauses; see {}", log.display()));
            if let Err(cause) = broker.ledger.report(&subject, Kind::CrashLoop, Some(&error)) {
                log::warn!("{error}; {cause}");
            }
        }
        Some(Duration::ZERO)
    }
}

/// Returns once the new process has the lock or has lost it to another.
pub fn start(service: Service, home: &Home, timeout: Duration) -> Result<()> {
    if service == Service::Daemon {
        return daemon::ensure_running(home, timeout);
    }
    let mut command = family::tenure(service.into_str());
    service::background(command.arg("--detached"), home);
    sys::pass_on_descriptor_limit(&mut command);
    let mut child = command.spawn().cannot(format_args!("start the {}", service.into_str()))?;
    if let Some(mut output) = child.stdout.take()
        && sys::poll(&[output.as_fd()], None, Some(timeout)).is_ok_and(|ready| ready[0])
    {
        let _ = output.read(&mut [0]);
    }
    std::thread::spawn(move || child.wait());
    Ok(())
}

#[derive(Default)]
struct Restarts {
    /// The latest starts, oldest first.
    times: VecDeque<Instant>,
    /// Starts in a row that were soon followed by a death.
    brief: u32,
    /// When the service was first seen dead since its last start.
    dead: Option<Instant>,
}

impl Restarts {
    /// How much longer a dead service waits.
    fn backoff(&mut self, now: Instant) -> Duration {
        if self.dead.is_none() {
            let brief = self.times.back().is_some_and(|start| now - *start < HEALTHY);
            self.brief = if brief { self.brief + 1 } else { 0 };
        }
        let doubled = |times| crate::base::backoff::doubled(FIRST_BACKOFF, times, LONGEST_BACKOFF);
        let backoff = self.brief.checked_sub(1).map_or(Duration::ZERO, doubled);
        backoff.saturating_sub(now - *self.dead.get_or_insert(now))
    }

    /// Records a start, and says whether this is a crash loop. The first start is no restart.
    fn note(&mut self, now: Instant) -> bool {
        self.dead = None;
        self.times.push_back(now);
        self.times.drain(..self.times.len().saturating_sub(LOOP + 1));
        self.times.len() > LOOP && now - self.times[1] < WINDOW
    }

    /// Call it when the service is alive, whoever started it. Returns whether no crash loop is on.
    fn is_stable(&mut self, now: Instant) -> bool {
        self.dead = None;
        self.times.len() <= LOOP || self.times.back().is_some_and(|start| now - *start > WINDOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_offs_grow_while_lives_are_brief_and_end_after_a_long_one() {
        let (mut restarts, mut now) = (Restarts::default(), Instant::now());
        let mut crash = |after: u64| {
            now += Duration::from_secs(after);
            let backoff = restarts.backoff(now);
            now += backoff;
            (backoff.as_millis(), restarts.note(now))
        };
        let seen = [0, 1, 1, 1, 1, 1, 3600].map(&mut crash);
        assert_eq!(seen.map(|(backoff, _)| backoff), [0, 100, 200, 400, 800, 1600, 0]);
        assert_eq!(seen.iter().position(|(_, looping)| *looping), Some(5));
        assert!(!seen[6].1);
    }
}
