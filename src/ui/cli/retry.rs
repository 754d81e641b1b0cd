//! `tenure retry`.

use tenure_lease::ItemId;

use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::ops::Person;
use crate::ops::retry::{Selection, retry};
use crate::ui::console::replies;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    /// Every parked item, except questions and those that were declined or turned down
    #[arg(long, conflicts_with_all = ["ids", "again", "accept_loss"])]
    all: bool,
    /// Also an item that is in review, has landed, or could not be committed: work it once more
    #[arg(long)]
    again: bool,
    /// Count a parked item as done, although the target has lost its work or never got it
    #[arg(long, conflicts_with = "again")]
    accept_loss: bool,
    #[command(flatten)]
    format: Format,
    /// The items
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<ItemId>,
}

pub fn run(args: Args) -> Result<Exit> {
    let selection = match args.all {
        true => Selection::AllParked,
        false if args.accept_loss => Selection::AcceptLoss(args.ids),
        false => Selection::Items { ids: args.ids, again: args.again },
    };
    let retried = retry(Person::check()?, &Home::find()?, &args.place.find()?, &selection)?;
    args.format.print(&retried, || replies::retried(&retried))?;
    Ok(Exit::Done)
}
