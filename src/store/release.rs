//! Tells whether a running service is of the same release as this process.
//!
//! Each service writes its version and pid to a file beside its lock. Release 1 wrote no such file,
//! and the pid keeps an earlier service's file from being taken for that of a later one.

use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::store::service::Service;

/// The version of the daemon's protocol, and that of the package.
pub const VERSION: &str = concat!("2/", env!("CARGO_PKG_VERSION"));

/// A service calls this once it has its lock.
pub fn announce(service: Service, home: &Home) {
    // If the disk is full, the only harm is that the next `up` restarts the service.
    let _ = std::fs::write(file(service, home), line(std::process::id()));
}

/// Returns `false` if the service is not running.
pub fn differs(service: Service, home: &Home) -> Result<bool> {
    let announced = || std::fs::read_to_string(file(service, home)).unwrap_or_default();
    Ok(service.owner(home)?.is_some_and(|owner| announced() != line(owner.pid())))
}

/// Whether the keeper or the watchdog is of another release.
pub fn keeper_differs(home: &Home) -> Result<bool> {
    Ok(differs(Service::Watchdog, home)? || differs(Service::Keeper, home)?)
}

/// What `status` and `doctor` report if [`keeper_differs`].
pub fn other_keeper() -> Error {
    Error::failed("the keeper is of another release of Tenure")
        .hint("run `tenure up` to replace it")
}

fn file(service: Service, home: &Home) -> PathBuf {
    service.lock(home).path().with_extension("release")
}

fn line(pid: u32) -> String {
    format!("{VERSION} {pid}\n")
}
