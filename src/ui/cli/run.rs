//! `tenure run`.

use super::options::{BacklogArgs, Format, JobsArg};
use crate::admit::broker::Broker;
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::output;
use crate::fleet::project::Overrides;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    jobs: JobsArg,
    #[command(flatten)]
    format: Format,
    /// Work this item and no other; repeat it for several
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    only: Vec<tenure_lease::ItemId>,
    /// The agent, which gets its prompt on standard input [default: from tenure.toml]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit> {
    Broker::refuse_nested()?;
    let home = Home::find()?;
    let project = args.place.project(
        &home,
        Overrides { command: args.command, only: args.only, ..args.jobs.overrides() },
    )?;
    let summary = crate::fleet::run::run(Broker::open(&home)?, project)?;
    args.format.print(&summary, || summary.text())?;
    summary.refusal().iter().chain(&summary.error).for_each(output::error);
    Ok(summary.exit())
}
