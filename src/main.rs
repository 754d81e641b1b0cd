//! Tenure runs a fleet of coding agents on git repositories, unattended, with no lock server.
//!
//! `docs/architecture.md` is the map of these modules.

// There the entry point is in `sys::entry`.
#![cfg_attr(all(target_env = "gnu", not(any(test, fuzzing))), no_main)]

mod agent;
mod awake;
mod backlog;
mod backoff;
mod broker;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod clean;
mod cli;
mod config;
mod console;
mod daemon;
mod decision;
mod description;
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
#[cfg(test)]
mod model;
mod notify;
mod outcome;
mod output;
mod pack;
mod pattern;
mod plan;
mod project;
mod quote;
mod random;
mod refusal;
mod renewal;
mod repo;
mod run;
mod saved;
mod script;
mod service;
mod subprocess;
mod sys;
mod target;
mod trailer;
mod units;
mod watch;
mod watchdog;
mod worker;

#[cfg(any(not(target_env = "gnu"), test))]
fn main() -> std::process::ExitCode {
    cli::main().into()
}
