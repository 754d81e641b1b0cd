//! `tenure items`.

use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, table};
use crate::domain::plan::show_tally;
use crate::ops::items::{self, ItemSummary, Items};
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    let items = items::list(&Home::find()?, &args.place.find()?)?;
    items.warnings.iter().for_each(output::warn);
    args.format.print(&items, || text(&items))?;
    Ok(Exit::Done)
}

fn text(Items { items, counts, .. }: &Items) -> String {
    let mut rows = vec![["ID", "STATE", "TITLE"].map(String::from).to_vec()];
    rows.extend(items.iter().map(|ItemSummary { id, title, state, why, .. }| {
        let why =
            if why.is_empty() { String::new() } else { format!("  ({})", one_line(why, 200)) };
        vec![id.to_string(), state.to_string(), one_line(title, 70) + &why]
    }));
    let notes = items.iter().flat_map(|item| {
        item.notes.iter().map(|note| format!("{}: {}\n", item.id, one_line(note, 300)))
    });
    format!("{}\n\n{}{}", table(&rows), String::from_iter(notes), show_tally(counts))
}
