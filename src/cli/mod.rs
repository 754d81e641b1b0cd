//! The command line: one module a command, each with its `Args` and a `run`.

mod lock;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{Exit, Result};
use crate::{foreground, output};

/// Runs a fleet of coding agents on git repositories, unattended, with no lock server.
#[derive(Parser)]
#[command(name = "tenure", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that start-up builds the arguments of the one command that was typed.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run commands one at a time on this host
    Lock(lock::Args),
}

pub fn main() -> ExitCode {
    let exit = run(Cli::parse().command).unwrap_or_else(|error| {
        output::error(&error);
        error.exit
    });
    foreground::finish(exit);
    ExitCode::from(exit.code())
}

fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Lock(args) => lock::run(args),
    }
}
