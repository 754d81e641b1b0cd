//! The daemon: it starts workers away from any terminal, and refuses to do so for workers.
//!
//! It holds no state. Tickets make a repeated request harmless, and workers finish without it.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod client;
mod protocol;
mod server;

use std::path::PathBuf;

pub use client::{Delivery, answers, dismiss, launch, summon};
pub use protocol::Reply;
pub use server::serve;
use tenure_lock::Lock;

use crate::base::home::Home;
use crate::store::service::Service;

const SOCKET: &str = "daemon.sock";
const KEY: &str = "control.key";

/// Closed to other users.
fn dir(home: &Home) -> PathBuf {
    home.state().join("run")
}

fn lock(home: &Home) -> Lock {
    Service::Daemon.lock(home)
}
