//! The daemon: it starts workers away from any terminal, and refuses to do so for workers.
//!
//! It holds no state. A repeated request is harmless, because only one worker can take a
//! reservation, and workers finish without the daemon.
//!
//! A worker inherits its parent's confinement. So a dispatcher uses the daemon only if the two are
//! confined alike, and otherwise starts the worker through a [`launcher`] of its own.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod client;
pub mod launcher;
mod protocol;
mod server;
mod worker_process;

use std::path::PathBuf;

pub use client::{Delivery, end, ensure_running, is_responsive, launch};
pub use protocol::Reply;
pub use server::serve;
use tenure_lock::Lock;

use crate::base::home::Home;
use crate::store::service::Service;

const SOCKET: &str = "daemon.sock";
const KEY: &str = "control.key";

/// The directory of the socket and the key, which other users cannot enter.
fn dir(home: &Home) -> PathBuf {
    home.state().join("run")
}

fn lock(home: &Home) -> Lock {
    Service::Daemon.lock(home)
}
