//! Watches one service: restarts it when it has died, and ends it when it is stuck.

use std::time::{Duration, Instant, SystemTime};

use tenure_lock::{Owner, Process};

use super::restarter::Restarter;
use super::stall_timer::StallTimer;
use crate::admit::broker::Broker;
use crate::admit::daemon;
use crate::base::units::show_duration;
use crate::store::ledger::{Event, Kind};
use crate::store::service::{self, Service};

pub struct Monitor {
    service: Service,
    restarter: Restarter,
    /// Which process it is, and when it last showed progress.
    progress: StallTimer<(Owner, Option<SystemTime>)>,
    /// When the daemon last answered on its socket.
    answered: Option<SystemTime>,
}

impl Monitor {
    pub fn new(service: Service) -> Monitor {
        let (restarter, progress) = (Restarter::new(service), StallTimer::new(Instant::now()));
        Monitor { service, restarter, progress, answered: None }
    }

    /// Becomes readable when the service dies.
    pub fn process(&self) -> Option<&Process> {
        self.restarter.process()
    }

    /// Returns when to call again, if that is sooner than usual.
    pub fn keep_alive(&mut self, broker: &Broker) -> Option<Duration> {
        let (home, config, name) = (broker.ledger.home(), &broker.config, self.service.into_str());
        let again = self.restarter.keep_alive(broker);
        let Some((owner, process)) = self.restarter.alive() else { return again };
        let shown = match self.service {
            Service::Daemon => {
                let answers = daemon::is_responsive(
                    home,
                    config.heartbeat_interval().min(Duration::from_secs(2)),
                );
                self.answered = answers.then(SystemTime::now).or(self.answered);
                self.answered
            }
            Service::Keeper | Service::Watchdog => {
                service::heartbeat(home).metadata().and_then(|file| file.modified()).ok()
            }
        };
        let stalled = self.progress.observe(
            (owner.clone(), shown),
            Instant::now(),
            2 * config.heartbeat_interval(),
        );
        if stalled < config.stuck_after() {
            return None;
        }
        let ended = self.service.end(process, config);
        broker.ledger.flag(&format!("stuck {name}"), ended.as_ref().err());
        ended.ok()?;
        let text = format!("the {name} ({owner}) was stuck for {}", show_duration(stalled));
        log::warn!("{text}, and was ended");
        let recorded = broker.locked(|locked| locked.record(&Event::new(Kind::Stuck, text)));
        recorded.unwrap_or_else(|error| log::warn!("{error}"));
        Some(Duration::ZERO)
    }
}
