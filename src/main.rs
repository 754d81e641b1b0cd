//! Tenure runs a fleet of coding agents on git repositories, unattended, with no lock server.
//!
//! `docs/architecture.md` is the map of these modules.

// There the entry point is in `sys::entry`.
#![cfg_attr(all(target_env = "gnu", not(test)), no_main)]

mod backlog;
mod cli;
mod error;
mod foreground;
mod home;
mod output;
mod sys;
mod units;

#[cfg(any(not(target_env = "gnu"), test))]
fn main() -> std::process::ExitCode {
    cli::main().into()
}
