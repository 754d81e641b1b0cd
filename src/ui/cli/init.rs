//! `tenure init`.

use serde_json::json;

use super::options::{BacklogArgs, Format};
use crate::admit::broker::Broker;
use crate::base::error::{Exit, Result};
use crate::base::output;
use crate::base::text::table;
use crate::domain::config;
use crate::ui::init::{self, Found};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    /// Print the file, and write nothing
    #[arg(long, conflicts_with = "json")]
    print: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    let (repo, named) = args.place.find()?;
    // The file names it for good, so `..` and the shell's way to the repository are left out.
    let named = named.map(|path| path.canonicalize().unwrap_or(path));
    let found = Found::in_repository(&repo, named)?;
    if args.print {
        output::raw(found.config().as_bytes())?;
        return Ok(Exit::Done);
    }
    Broker::refuse_nested()?;
    let file = repo.root.join(config::FILE);
    init::write_new(&file, &found.config())?;
    found.warnings.iter().for_each(output::warn);
    let steps = found.next_steps();
    let next = Vec::from_iter(steps.iter().map(|(command, _)| command));
    args.format.print(&json!({"file": file, "found": found, "next": next}), || {
        let row = |(command, why): &(&str, &str)| vec![format!("  {command}"), format!("# {why}")];
        let there = match std::env::current_dir().is_ok_and(|here| here == repo.root) {
            true => String::new(),
            false => format!(", in {}", repo.root.display()),
        };
        let (summary, steps) = (table(&found.summary()), Vec::from_iter(steps.iter().map(row)));
        format!("Wrote {}:\n{summary}\n\nNext{there}:\n{}", file.display(), table(&steps))
    })?;
    Ok(Exit::Done)
}
