//! The command line: one module a command, each with its `Args` and a `run`.

mod lease;
mod lock;

use std::ffi::OsString;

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
    /// Claim items in a git repository, so that each has one holder
    Lease(lease::Args),
}

/// Gives the exit code.
pub fn main() -> u8 {
    let exit = run(parse()).unwrap_or_else(|error| {
        output::error(&error);
        error.exit
    });
    foreground::finish(exit);
    exit.code()
}

/// A command that wraps or guards every other one is mostly start-up, and clap is a twentieth of that.
/// So such a command may recognise its own plainest form.
fn parse() -> Command {
    let words: Vec<OsString> = std::env::args_os().collect();
    let plain = match &words[..] {
        [_, name, rest @ ..] if name == "lock" => lock::Args::plain(rest).map(Command::Lock),
        _ => None,
    };
    plain.unwrap_or_else(|| Cli::parse_from(words).command)
}

fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Lock(args) => lock::run(args),
        Command::Lease(args) => lease::run(args),
    }
}
