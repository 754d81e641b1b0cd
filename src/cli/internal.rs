//! The processes that Tenure starts for itself. They are no part of the interface.

use crate::error::{Exit, Result};
use crate::home::Home;
use crate::ledger::WorkerId;
use crate::{daemon, worker};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(hide = true)]
    Daemon {
        /// Do not leave when idle
        #[arg(long)]
        stay: bool,
    },
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    Recover { id: WorkerId },
}

pub fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Daemon { stay } => daemon::serve(&Home::find()?, stay),
        Command::Worker => worker::run(),
        Command::Recover { id } => worker::recover(&Home::find()?, id),
    }
    .map(|()| Exit::Done)
}
