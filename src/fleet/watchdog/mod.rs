//! The watchdog: it keeps the keeper and the daemon alive, ends silent agents, and starts the
//! recovery of killed workers.
//!
//! It never dispatches and never deletes a lock. A successor gets in only because the kernel frees
//! the lock of a process that has died. The keeper in turn keeps the watchdog alive.

mod monitor;
mod restarter;
mod silent_agents;
mod stall_timer;
pub mod upgrade;

use std::os::fd::AsFd;

pub use restarter::{Restarter, start};

use self::monitor::Monitor;
use self::silent_agents::SilentAgents;
use crate::admit::broker::Broker;
use crate::admit::notify;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::base::watch::Watch;
use crate::domain::config::HostConfig;
use crate::fleet::remembered;
use crate::store::ledger::{Event, Kind, Ledger};
use crate::store::release;
use crate::store::service::{self, Service, ServiceLock};

/// Calls `ready` after its first try at starting the daemon and the keeper. Returns after `down`.
pub fn serve(home: &Home, ready: impl FnOnce()) -> Result<()> {
    let mut broker = Broker { config: HostConfig::default(), ledger: Ledger::open(home)? };
    let service_lock = ServiceLock::take(Service::Watchdog, home, false)?;
    release::announce(Service::Watchdog, home);
    let mut monitors = [Service::Daemon, Service::Keeper].map(Monitor::new);
    let (mut silent_agents, mut watch, mut ready) =
        (SilentAgents::default(), Watch::new(), Some(ready));
    let mut configured = false;
    while service::is_up(home) {
        service_lock.check()?;
        if let Err(error) = broker.ledger.check() {
            broker.ledger = Ledger::open(home)?;
            // Unless `up` was typed since, the new ledger has nothing for a keeper to do.
            if !remembered::exists(&broker.ledger)? {
                return turn_off(&broker, error.hint(remembered::LOST));
            }
        }
        watch.add(&home.config_file());
        // The keeper reports a broken edit. The watchdog keeps the last good values.
        if let Ok(config) = HostConfig::read(home) {
            (broker.config, configured) = (config, true);
        }
        let mut longest = broker.config.heartbeat_interval();
        for monitor in &mut monitors {
            longest = longest.min(monitor.keep_alive(&broker).unwrap_or(longest));
        }
        ready.take().into_iter().for_each(|ready| ready());
        broker.ledger.flag("recovery", broker.reconcile().err().as_ref());
        // The default `max_silence` could be shorter than the one in a file that cannot be read.
        if configured {
            let (wait, probed) = silent_agents.check(&broker);
            probed.inspect(|probed| broker.ledger.flag("agent probe", probed.as_ref().err()));
            longest = longest.min(wait);
            notify::send(&broker).unwrap_or_else(|error| log::warn!("{error}"));
        }
        let processes = monitors.iter().filter_map(Monitor::process);
        watch.wait(&processes.map(AsFd::as_fd).collect::<Vec<_>>(), longest)?;
    }
    Ok(())
}

/// Does what `down` does, and tells `notify` why.
fn turn_off(broker: &Broker, why: Error) -> Result<()> {
    service::set_up(broker.ledger.home(), false)?;
    broker.locked(|locked| locked.record(&Event::new(Kind::Problem, &why)))?;
    notify::send(broker)?;
    Err(why)
}
