//! `tenure why`.

use super::options::{BacklogArgs, Format};
use crate::admit::broker::Broker;
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::output;
use crate::fleet::project::Overrides;
use crate::ui::console::why::Why;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenure why DOC-020    what holds it back, and how its attempts ended
  tenure why w-41       the same, for the item of a worker")]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    format: Format,
    /// An item, or one of its workers
    id: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let home = Home::find()?;
    let mut project = args.place.project(&home, Overrides::default())?;
    let why = Why::ask(&mut project, &Broker::look(&home)?, &args.id)?;
    if args.format.json { output::json(&why) } else { why.page().print() }?;
    Ok(Exit::Done)
}
