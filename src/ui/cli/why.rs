//! `tenure why`.

use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::ops::why::why;
use crate::ui::console::why::page;
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    format: Format,
    /// An item, or one of its workers
    id: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let why = why(&Home::find()?, &args.place.find()?, &args.id)?;
    if args.format.json { output::json(&why) } else { page(&why).print() }?;
    Ok(Exit::Done)
}
