//! `tenure plan`.

use super::options::{BacklogArgs, Format, JobsArg};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::text::{count, one_line, table};
use crate::ops::plan::{self, PlannedItem, Preview};
use crate::ui::console::words;
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    #[command(flatten)]
    jobs: JobsArg,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    let preview = plan::preview(&Home::find()?, &args.place.find()?, args.jobs.overrides().jobs)?;
    preview.warnings.iter().for_each(output::warn);
    args.format.print(&preview, || text(&preview))?;
    Ok(Exit::Done)
}

fn text(Preview { start, reason, .. }: &Preview) -> String {
    if start.is_empty() {
        return format!("Would start nothing: {reason}.");
    }
    let has_choices = start.iter().any(|it| it.agent_reason.is_some());
    let row = |PlannedItem { id, role, agent, agent_reason, title }: &PlannedItem| {
        let agent = has_choices.then(|| words::agent(agent.as_deref(), agent_reason.as_deref()));
        [format!("  {id}"), role.clone(), one_line(title, 70)].into_iter().chain(agent).collect()
    };
    let rows = table(&Vec::from_iter(start.iter().map(row)));
    format!("Would start {}:\n{rows}\nNo more, because {reason}.", count(start.len(), "item"))
}
