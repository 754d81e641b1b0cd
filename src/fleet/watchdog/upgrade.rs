//! Makes `tenure up` replace the services that another release started.
//!
//! On Linux a service starts its own executable even after the file was replaced, so the keeper and
//! the watchdog of an old release would restart each other for ever. Workers depend on none of the
//! services, and go on.

use crate::admit::broker::Broker;
use crate::admit::daemon;
use crate::base::error::{Error, Result};
use crate::base::sys;
use crate::store::release;
use crate::store::service::{self, Service};

/// Ends the services if any of them is of another release. Call it with the lock that `up` and
/// `down` share, and switch the services on afterwards.
pub fn end_other_releases(broker: &Broker) -> Result<()> {
    let (home, config) = (broker.ledger.home(), &broker.config);
    if release::keeper_differs(home)? {
        refuse_under_systemd(broker)?;
        service::turn_off(home, config)?;
    }
    if release::differs(Service::Daemon, home)? {
        daemon::end(home, config)?;
    }
    Ok(())
}

/// When a unit's main process ends, systemd runs `tenure down`, which would end the new services.
fn refuse_under_systemd(broker: &Broker) -> Result<()> {
    let pid = Service::Watchdog.owner(broker.ledger.home())?.map(|owner| owner.pid());
    match pid.is_some_and(|pid| sys::variable(pid, "SYSTEMD_EXEC_PID") == Some(pid.to_string())) {
        true => Err(Error::failed("systemd runs the services of another release of Tenure").hint(
            "make sure that its unit names this binary (`tenure unit` prints one), then run \
             `systemctl --user restart tenure`; workers go on meanwhile",
        )),
        false => Ok(()),
    }
}
