//! Tenure runs a fleet of coding agents on git repositories, unattended, with no lock server.
//!
//! `docs/architecture.md` is the map of these modules.

mod backlog;
mod cli;
mod error;
mod foreground;
mod home;
mod output;
mod sys;
mod units;

fn main() -> std::process::ExitCode {
    cli::main()
}
