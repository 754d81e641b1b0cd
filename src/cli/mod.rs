//! The command line: one module a command, each with its `Args` and a `run`.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{Exit, Result};
use crate::output;

/// Runs a fleet of coding agents on git repositories, unattended, with no lock server.
#[derive(Parser)]
#[command(name = "tenure", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

pub fn main() -> ExitCode {
    let exit = run(Cli::parse().command).unwrap_or_else(|error| {
        output::error(&error);
        error.exit
    });
    ExitCode::from(exit.code())
}

fn run(command: Command) -> Result<Exit> {
    match command {}
}
