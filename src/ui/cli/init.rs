//! `tenure init`.

use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::text::{count, table};
use crate::ops::Person;
use crate::ops::init::{self, Commands, Found, Initialized, NextStep};
use crate::presets::Preset;
use crate::ui::output;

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
    let backlog = args.place.find()?;
    if args.print {
        output::raw(Found::detect(&backlog)?.config().as_bytes())?;
        return Ok(Exit::Done);
    }
    let initialized = init::init(Person::check()?, &backlog)?;
    let Initialized { file, found, next } = &initialized;
    found.warnings.iter().for_each(output::warn);
    args.format.print(&initialized, || {
        let row = |NextStep { command, purpose }: &NextStep| {
            vec![format!("  {command}"), format!("# {purpose}")]
        };
        let there = match std::env::current_dir().is_ok_and(|here| here == backlog.repo.root) {
            true => String::new(),
            false => format!(", in {}", backlog.repo.root.display()),
        };
        let (summary, steps) = (table(&summary(found)), Vec::from_iter(next.iter().map(row)));
        format!("Wrote {}:\n{summary}\n\nNext{there}:\n{}", file.display(), table(&steps))
    })?;
    Ok(Exit::Done)
}

/// A row for each thing that was looked for.
fn summary(found: &Found) -> Vec<Vec<String>> {
    let backlog = match (&found.backlog, found.open_items) {
        (Some(path), Some(open)) => {
            format!("{}, with {}", path.display(), count(open, "open item"))
        }
        (Some(path), None) => format!("{}, which cannot be read yet", path.display()),
        (None, _) => "none found".into(),
    };
    let none = format!("neither {} is on PATH", Preset::ALL.map(Preset::name).join(" nor "));
    let agent = found.agent.map_or(&*none, |preset| preset.name());
    let Commands { setup, check, from } = &found.commands;
    let check = match (check, from) {
        (Some(check), Some(from)) => format!("{check}, going by {from}"),
        _ => "none found, so set `check`, or any change will count as a result".into(),
    };
    let setup = setup.clone().unwrap_or("none".into());
    let rows = [("backlog", backlog), ("agent", agent.into()), ("setup", setup)];
    let rows = rows.into_iter().chain([("check", check)]);
    rows.map(|(name, value)| vec![format!("  {name}"), value]).collect()
}
