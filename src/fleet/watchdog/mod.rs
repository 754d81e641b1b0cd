//! The watchdog: it keeps the keeper and the daemon alive, and sees to silent agents and to the
//! remains of killed workers.
//!
//! It never dispatches and never deletes a lock. A successor gets in only because the kernel frees
//! the lock of a process that has died. The keeper in turn keeps the watchdog alive.

mod restarter;
mod silence;
mod stillness;

use std::os::fd::AsFd;
use std::time::{Duration, Instant, SystemTime};

pub use restarter::{Restarter, start};
use tenure_lock::Owner;

use self::silence::Silence;
use self::stillness::Stillness;
use crate::admit::broker::Broker;
use crate::admit::{daemon, notify};
use crate::base::error::Result;
use crate::base::home::Home;
use crate::base::units::show_duration;
use crate::base::watch::Watch;
use crate::domain::config::HostConfig;
use crate::store::ledger::{Event, Kind, Ledger};
use crate::store::service::{self, Service, ServiceLock};

/// A service under watch.
struct Charge {
    service: Service,
    restarter: Restarter,
    /// Which process it is, and when it last showed progress.
    progress: Stillness<(Owner, Option<SystemTime>)>,
    answered: Option<SystemTime>,
}

/// Calls `ready` once both services have been seen to. Returns after `down`.
pub fn serve(home: &Home, ready: impl FnOnce()) -> Result<()> {
    let mut broker = Broker { config: HostConfig::default(), ledger: Ledger::open(home)? };
    let service_lock = ServiceLock::take(Service::Watchdog, home, false)?;
    let mut charges = [Service::Daemon, Service::Keeper].map(|service| Charge {
        service,
        restarter: Restarter::new(service),
        progress: Stillness::new(Instant::now()),
        answered: None,
    });
    let (mut silence, mut watch, mut ready) = (Silence::default(), Watch::new(), Some(ready));
    let mut configured = false;
    while service::is_up(home) {
        service_lock.check()?;
        watch.add(&home.config_file());
        // The keeper reports a broken edit. Here the last good values go on.
        if let Ok(config) = HostConfig::read(home) {
            (broker.config, configured) = (config, true);
        }
        let mut longest = broker.config.pulse();
        for charge in &mut charges {
            longest = longest.min(charge.keep_alive(&broker).unwrap_or(longest));
        }
        ready.take().into_iter().for_each(|ready| ready());
        broker.ledger.flag("recovery", broker.reconcile().err().as_ref());
        // The default could be shorter than what the unreadable file allows.
        if configured {
            let (rest, verdict) = silence.look(&broker);
            verdict.inspect(|verdict| broker.ledger.flag("agent probe", verdict.as_ref().err()));
            longest = longest.min(rest);
            notify::send(&broker).unwrap_or_else(|error| log::warn!("{error}"));
        }
        let processes = charges.iter().filter_map(|charge| charge.restarter.process());
        watch.wait(&processes.map(AsFd::as_fd).collect::<Vec<_>>(), longest)?;
    }
    Ok(())
}

impl Charge {
    fn keep_alive(&mut self, broker: &Broker) -> Option<Duration> {
        let (home, config, name) = (broker.ledger.home(), &broker.config, self.service.into_str());
        let again = self.restarter.keep_alive(broker);
        let Some((owner, process)) = self.restarter.alive() else { return again };
        let shown = match self.service {
            Service::Daemon => {
                let answers = daemon::answers(home, config.pulse().min(Duration::from_secs(2)));
                self.answered = answers.then(SystemTime::now).or(self.answered);
                self.answered
            }
            Service::Keeper | Service::Watchdog => {
                service::heartbeat(home).metadata().and_then(|file| file.modified()).ok()
            }
        };
        let still = self.progress.look((owner.clone(), shown), Instant::now(), 2 * config.pulse());
        if still < config.stuck_after() {
            return None;
        }
        let ended = self.service.end(process, config);
        broker.ledger.flag(&format!("stuck {name}"), ended.as_ref().err());
        ended.ok()?;
        let text = format!("the {name} ({owner}) was stuck for {}", show_duration(still));
        log::warn!("{text}, and was ended");
        let _ = broker.locked(|locked| locked.record(&Event::new(Kind::Stuck, text)));
        Some(Duration::ZERO)
    }
}
