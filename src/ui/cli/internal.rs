//! The processes that Tenure starts for itself. They are not part of the interface.

use crate::admit::{daemon, notify};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::domain::worker::WorkerId;
use crate::fleet::watchdog;
use crate::work::{channel, sandbox, worker};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(hide = true)]
    Daemon {
        /// Do not exit when idle
        #[arg(long)]
        stay: bool,
    },
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    Launcher { id: WorkerId },
    #[command(hide = true)]
    Watchdog {
        #[arg(long, required = true)]
        detached: bool,
    },
    #[command(hide = true)]
    Notify { command: Vec<String> },
    #[command(hide = true)]
    Recover { id: WorkerId },
    #[command(hide = true)]
    ChannelHelper { id: WorkerId },
    #[command(hide = true)]
    Contend,
    #[command(hide = true)]
    Sandboxed {
        worker: std::os::fd::RawFd,
        #[arg(long)]
        port: Vec<u16>,
        #[arg(last = true)]
        command: Vec<std::ffi::OsString>,
    },
}

pub fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Daemon { stay } => daemon::serve(&Home::find()?, stay),
        Command::Contend => {
            crate::ops::doctor::contend(std::io::stdin().lock(), crate::ui::output::json)
        }
        Command::Launcher { id } => daemon::launcher::run(&Home::find()?, id),
        Command::Sandboxed { worker, port, command } => {
            sandbox::launcher::run(worker, &port, &command)
        }
        Command::Worker => worker::run(),
        Command::Watchdog { .. } => {
            sys::detach();
            crate::admit::broker::Broker::refuse_nested()?;
            watchdog::serve(&Home::find()?, sys::close_stdout)
        }
        Command::Notify { command } => notify::deliver(&Home::find()?, &command),
        Command::Recover { id } => worker::recover(&Home::find()?, id),
        Command::ChannelHelper { id } => channel::helper::run(&Home::find()?, id),
    }
    .map(|()| Exit::Done)
}
