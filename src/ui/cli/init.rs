//! `tenure init`.

use std::io::IsTerminal;
use std::path::PathBuf;

use super::doctor;
use super::options::{BacklogArgs, Format};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::pattern::Pattern;
use crate::base::text::{count, table};
use crate::git::repo::Repo;
use crate::ops::doctor::{Diagnosis, Progress};
use crate::ops::init::{self, Commands, Found, Initialized, NextStep};
use crate::ops::{BacklogRef, Person};
use crate::presets::Preset;
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: BacklogArgs,
    /// Print the file, and write nothing
    #[arg(long, conflicts_with = "json")]
    print: bool,
    /// First try the settings in an attempt with no agent, and keep only those that work
    #[arg(long)]
    rehearse: bool,
    /// Do not offer a rehearsal on a terminal
    #[arg(long, conflicts_with = "rehearse")]
    no_rehearsal: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Exit> {
    let BacklogRef { repo, path } = args.place.find()?;
    let backlog = BacklogRef { repo: init::project_at(repo, args.place.start())?, path };
    let (repo, dir) = (&backlog.repo, backlog.repo.project_dir());
    if args.print {
        let mut found = Found::detect(&backlog)?;
        let rehearsal = args.rehearse.then(|| rehearse(&mut found, repo)).transpose()?;
        output::raw(found.config().as_bytes())?;
        return Ok(exit(rehearsal.as_ref()));
    }
    let (person, mut found) = (Person::check()?, Found::detect(&backlog)?);
    let file = init::new_file(repo)?;
    found.warnings.iter().for_each(output::warn);
    let may_ask = !args.no_rehearsal && !args.format.json && found.has_commit;
    let is_wanted = args.rehearse || may_ask && accepts_rehearsal(&found.commands);
    let rehearsal = is_wanted.then(|| rehearse(&mut found, repo)).transpose()?;
    let initialized = init::init(person, file, found, rehearsal)?;
    let Initialized { file, found, rehearsal, next } = &initialized;
    args.format.print(&initialized, || {
        let row = |NextStep { command, purpose }: &NextStep| {
            vec![format!("  {command}"), format!("# {purpose}")]
        };
        let there = match std::env::current_dir().is_ok_and(|here| here == dir) {
            true => String::new(),
            false => format!(", in {}", dir.display()),
        };
        let (summary, steps) = (table(&summary(found)), Vec::from_iter(next.iter().map(row)));
        format!("Wrote {}:\n{summary}\n\nNext{there}:\n{}", file.display(), table(&steps))
    })?;
    Ok(exit(rehearsal.as_ref()))
}

fn exit(rehearsal: Option<&Diagnosis>) -> Exit {
    if rehearsal.is_none_or(|it| it.ok) { Exit::Done } else { Exit::Failed }
}

/// Asks only on a terminal. The end of the input means no.
fn accepts_rehearsal(Commands { setup, check, .. }: &Commands) -> bool {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return false;
    }
    let quoted = |command: &Option<String>| command.as_ref().map(|it| format!("`{it}`"));
    let steps = [quoted(setup), Some("your git hooks".into()), quoted(check)];
    output::note(format_args!(
        "A rehearsal runs this in a separate tree, with no agent: {}.\n\
         Rehearse now, and write only the settings that work? [Y/n]",
        Vec::from_iter(steps.into_iter().flatten()).join(", ")
    ));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok_and(|length| length > 0)
        && ["", "y", "yes"].contains(&&*answer.trim().to_lowercase())
}

/// The findings go to standard error, because standard output may hold the file or JSON.
fn rehearse(found: &mut Found, repo: &Repo) -> Result<Diagnosis> {
    found.rehearse(Person::check()?, &Home::find()?, repo, &mut |progress| match progress {
        Progress::Found(finding) => output::note(doctor::text(finding)),
        Progress::Rehearsing(worker) => output::note(doctor::rehearsing(worker)),
    })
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
    let none =
        format!("none found on PATH (looked for {})", Preset::ALL.map(Preset::name).join(", "));
    let agent = found.agent.map_or(&*none, |preset| preset.name());
    let Commands { setup, check, from, caching } = &found.commands;
    let check = match (check, from) {
        (Some(check), Some(from)) => format!("{check} (from {from})"),
        _ => "none found, so set `check`, or any change will count as a result".into(),
    };
    let setup = setup.clone().unwrap_or("none".into());
    let cache = Vec::from_iter(caching.cache.iter().map(Pattern::as_str)).join(", ");
    let names =
        |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| it.to_string_lossy())).join(", ");
    let secrets = match names(&found.local_files.may_hold_secrets) {
        names if names.is_empty() => names,
        names => format!("{names}: add to `copy` only if agents may read the secrets in there"),
    };
    let off = found.sandbox_obstacle.as_ref().map(|why| format!("off ({why})"));
    let sandbox = if found.sandbox { "on".into() } else { off.unwrap_or_default() };
    let rows = [
        ("backlog", backlog),
        ("agent", agent.into()),
        ("copy", names(&found.local_files.copy)),
        ("not copied", secrets),
        ("setup", setup),
        ("cache", cache),
        ("check", check),
        ("sandbox", sandbox),
    ];
    let row = |(name, value): (&str, String)| {
        let value = match found.left_out.get(name) {
            Some(reason) if name == "check" => {
                format!(
                    "left as a comment ({reason}); until it is set, any change counts as a result"
                )
            }
            Some(reason) => format!("left as a comment ({reason})"),
            None => value,
        };
        vec![format!("  {name}"), value]
    };
    rows.into_iter().filter(|(_, value)| !value.is_empty()).map(row).collect()
}
