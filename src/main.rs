//! Tenure runs a fleet of coding agents on git repositories, unattended, with no lock server.
//!
//! `docs/architecture.md` is the map of these modules.

// There the entry point is in `sys::entry`.
#![cfg_attr(all(target_env = "gnu", not(test)), no_main)]

mod agent;
mod awake;
mod backlog;
mod broker;
mod clean;
mod cli;
mod config;
mod console;
mod daemon;
mod dispatcher;
mod doctor;
mod error;
mod family;
mod fault;
mod foreground;
mod git;
mod guard;
mod hold;
mod home;
mod init;
mod job;
mod keeper;
mod land;
mod ledger;
mod life;
mod log;
mod notify;
mod outcome;
mod output;
mod pack;
mod plan;
mod project;
mod random;
mod renewal;
mod repo;
mod run;
mod saved;
mod service;
mod subprocess;
mod sys;
mod units;
mod watch;
mod watchdog;
mod worker;

#[cfg(any(not(target_env = "gnu"), test))]
fn main() -> std::process::ExitCode {
    cli::main().into()
}
