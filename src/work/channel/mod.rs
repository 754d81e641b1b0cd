//! The channel: how the processes under a worker ask that worker for something.
//!
//! Codex's sandbox forbids Unix sockets, so the channel is a private [`directory`] of files and
//! FIFOs. An agent's command finds its worker with [`OwnWorker`], and the worker's supervisor polls
//! a [`Server`] during every step. The agent's side opens neither the ledger nor any configuration.
//!
//! To add a request, add a variant to [`protocol::Request`] and handle it in `Server::handle` if
//! that cannot block, or else in [`helper`].

#[cfg(any(test, fuzzing))]
pub mod checks;
mod client;
mod directory;
pub mod helper;
mod named_lock;
mod own_worker;
mod protocol;
mod release_1;
mod server;
mod speech;

pub use directory::remove_if_abandoned;
pub use named_lock::LockRequest;
pub use own_worker::OwnWorker;
pub use protocol::{Proposal, Request};
pub use server::Server;
