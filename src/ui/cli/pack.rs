//! `tenure pack`.

use super::options::RepoFormat;
use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, table};
use crate::domain::pack_id::PackId;
use crate::ops::Person;
use crate::ops::packs::{self, Choice, PackContent, PackSummary};
use crate::store::pack::State;
use crate::ui::console::words;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Hand in a patch, on standard input, for a person to decide on
    Propose {
        /// What it is for
        #[arg(
            long,
            value_name = "TEXT",
            default_value = "no reason given",
            allow_hyphen_values = true
        )]
        why: String,
        /// Start nothing in this repository while it waits
        #[arg(long)]
        halt: bool,
        #[command(flatten)]
        options: RepoFormat,
    },
    /// List the packs that wait
    List {
        /// Also those that were applied or dropped
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        options: RepoFormat,
    },
    /// Print a pack's origin and its diff
    Show {
        /// The pack
        id: PackId,
        #[command(flatten)]
        options: RepoFormat,
    },
    /// Apply exactly that diff to your tree, or nothing
    Apply(Decision),
    /// Turn a pack down
    Drop(Decision),
}

#[derive(clap::Args)]
struct Decision {
    /// The pack
    id: PackId,
    /// Your reason, for the record
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    why: Option<String>,
    #[command(flatten)]
    options: RepoFormat,
}

pub fn run(args: Args) -> Result<Exit> {
    match args.action {
        Action::Propose { why, halt, options } => super::propose::run(why, halt, &options),
        Action::List { all, options } => list(all, &options),
        Action::Show { id, options } => show(&id, &options),
        Action::Apply(decision) => decide(&decision, Choice::Apply),
        Action::Drop(decision) => decide(&decision, Choice::Drop),
    }
    .map(|()| Exit::Done)
}

fn list(all: bool, options: &RepoFormat) -> Result<()> {
    let packs = packs::list(&options.repo.find()?, all)?;
    options.format.print(&packs, || {
        let mut rows = vec![["PACK", "STATE", "FROM", "WHY"].map(String::from).to_vec()];
        rows.extend(packs.iter().map(|pack| {
            vec![pack.id.to_string(), state(pack), source(pack), one_line(&pack.why, 70)]
        }));
        if packs.is_empty() { "No pack waits.".into() } else { table(&rows) }
    })
}

fn show(id: &PackId, options: &RepoFormat) -> Result<()> {
    let content = packs::show(&options.repo.find()?, id)?;
    options.format.print(&content, || {
        let PackContent { pack, paths, patch } = &content;
        format!(
            "pack   {id} ({})\nfrom   {}, at {}\nwhy    {}\nfiles  {}\n\n{}",
            state(pack),
            source(pack),
            words::local(pack.at, "%F %H:%M"),
            one_line(&pack.why, 2000),
            one_line(&paths.join(", "), usize::MAX),
            patch.trim_end_matches('\n')
        )
    })
}

fn decide(Decision { id, why, options }: &Decision, choice: Choice) -> Result<()> {
    let person = Person::check().map_err(|refusal| {
        Error::from(refusal).reworded(|_| {
            "only a person decides on a pack, and this process runs under a worker".into()
        })
    })?;
    let (home, repo) = (Home::find()?, options.repo.find()?);
    let decided = packs::decide(person, &home, &repo, id, choice, why.as_deref())?;
    decided.warning.iter().for_each(crate::ui::output::warn);
    options.format.print(&decided, || match &decided.commit {
        Some(commit) => {
            let commit = commit.short();
            format!("Applied {id}, as commit {commit}. Pushing or merging that is left to you.")
        }
        None if decided.uncommitted => {
            format!("Applied {id} to your files. Committing them is left to you.")
        }
        None => format!("{id} is {}.", decided.state),
    })
}

fn state(pack: &PackSummary) -> String {
    let halts = pack.halt && pack.state == State::Waiting;
    format!("{}{}", pack.state, if halts { ", halts dispatch" } else { "" })
}

fn source(pack: &PackSummary) -> String {
    match (&pack.worker, &pack.item) {
        (Some(worker), Some(item)) => format!("{worker} on {item}"),
        (Some(worker), None) => worker.to_string(),
        (None, _) => "outside any worker".into(),
    }
}
