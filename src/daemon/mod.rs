//! The daemon: it starts workers away from any terminal, and refuses to do so for workers.
//!
//! It holds no state. Tickets make a repeated request harmless, and workers finish without it.

mod client;
mod protocol;
mod server;

use std::path::PathBuf;
use std::process::Stdio;

pub use client::{Delivery, answers, dismiss, launch, summon};
pub use protocol::Reply;
pub use server::serve;
use tenure_lock::Lock;

use crate::home::Home;
use crate::service::Service;

const SOCKET: &str = "daemon.sock";
const KEY: &str = "control.key";
const LARGEST_ERROR_LOG: u64 = 1_000_000;

/// Closed to other users.
fn dir(home: &Home) -> PathBuf {
    home.state().join("run")
}

fn lock(home: &Home) -> Lock {
    Service::Daemon.lock(home)
}

/// Standard error for processes that have no terminal. It starts afresh when it has grown large.
pub fn error_log(home: &Home) -> Stdio {
    let path = dir(home).join("errors.log");
    let Ok(file) = std::fs::File::options().create(true).append(true).open(path) else {
        return Stdio::null();
    };
    if file.metadata().is_ok_and(|file| file.len() > LARGEST_ERROR_LOG) {
        let _ = file.set_len(0);
    }
    file.into()
}
