//! Tests of the real binary: real processes, real git, and a home of their own.

#![allow(clippy::unwrap_used)]

mod agents;
mod attempt;
mod backlog;
mod blame;
mod broker;
mod channel;
mod chaos;
mod checkout;
mod commits;
mod confinement;
mod console;
mod daemon;
mod doctor;
mod environment;
mod etcd;
mod evidence;
mod faults;
mod feedback;
mod fence;
mod fleet;
mod forge;
mod guard;
mod harness;
mod help;
mod identity;
mod init;
mod keeper;
mod land;
mod layers;
mod lease;
mod limits;
mod lock;
mod lost_ledger;
mod lost_work;
mod machines;
mod memory;
mod monorepo;
mod own_closing;
mod pack;
mod private_git;
mod pull;
mod queue;
mod rehearsal;
mod released;
mod restored_work;
mod retry;
mod review;
mod rewritten;
mod run;
mod sandbox;
#[path = "../../crates/tenure-lease/tests/it/servers.rs"]
mod servers;
mod slots;
mod snapshots;
mod stored;
mod trackers;
mod tree;
mod upgrade;
mod upkeep;
mod user_text;
#[cfg(feature = "web")]
mod web;
mod witness;
