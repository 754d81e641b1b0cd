//! `tenure status`.

use super::options::{Format, RepoArg};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::ops::status::status;
use crate::ui::console::page::Screen;
use crate::ui::console::status::page;
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
    /// List everything, even if it does not fit one screen
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    let status = status(&Home::find()?, args.repo.find_if_any()?)?;
    match args.format.json {
        true => output::json(&status)?,
        false => page(&status, Screen::of_stdout(), args.all).print()?,
    }
    Ok(Exit::Done)
}
