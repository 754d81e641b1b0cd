//! `tenure pause`, `resume` and `stop`.

use super::options::{Format, RepoArg};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::ops::{Person, control};
use crate::ui::console::replies;
use crate::ui::output;

#[derive(clap::Args)]
pub struct PauseArgs {
    /// The reason, which each refusal repeats
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    why: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct StopArgs {
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
    /// A worker, or its item
    id: String,
}

pub fn pause(args: PauseArgs) -> Result<Exit> {
    let paused = control::pause(&Home::find()?, args.why)?;
    paused.warnings.iter().for_each(output::warn);
    args.format.print(&paused, || replies::paused(&paused))?;
    Ok(Exit::Done)
}

pub fn resume(format: Format) -> Result<Exit> {
    let resumed = control::resume(Person::check()?, &Home::find()?)?;
    resumed.warnings.iter().for_each(output::warn);
    format.print(&resumed, || replies::resumed(&resumed))?;
    Ok(Exit::Done)
}

pub fn stop(args: StopArgs) -> Result<Exit> {
    let (person, home, repo) = (Person::check()?, Home::find()?, args.repo.find_if_any()?);
    let stopped = control::stop(person, &home, repo.as_ref(), &args.id)?;
    stopped.warnings.iter().for_each(output::warn);
    args.format.print(&stopped, || replies::stopped(&stopped))?;
    Ok(Exit::Done)
}
