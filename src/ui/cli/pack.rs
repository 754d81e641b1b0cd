//! `tenure pack`.

use serde_json::{Value, json};

use super::options::RepoFormat;
use crate::admit::broker::Broker;
use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, table};
use crate::domain::pack_id::PackId;
use crate::store::ledger::Ledger;
use crate::store::pack::{Applied, Pack, Packs, State};
use crate::work::decision;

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
        Action::Apply(decision) => decide(&decision, State::Applied),
        Action::Drop(decision) => decide(&decision, State::Dropped),
    }
    .map(|()| Exit::Done)
}

fn list(all: bool, options: &RepoFormat) -> Result<()> {
    let packs = Packs::of(&options.repo.find()?).list((!all).then_some(State::Waiting))?;
    options.format.print(&Vec::from_iter(packs.iter().map(json)), || {
        let cells = |pack: &Pack| {
            vec![pack.id.to_string(), state(pack), source(pack), one_line(&pack.origin.why, 70)]
        };
        let heading = ["PACK", "STATE", "FROM", "WHY"].map(String::from).to_vec();
        match packs.is_empty() {
            true => "No pack waits.".into(),
            false => {
                table(&[heading].into_iter().chain(packs.iter().map(cells)).collect::<Vec<_>>())
            }
        }
    })
}

fn show(id: &PackId, options: &RepoFormat) -> Result<()> {
    let repo = options.repo.find()?;
    let packs = Packs::of(&repo);
    let pack = packs.get(id)?;
    let patch = packs.patch(&pack)?;
    let (paths, patch) = (packs.paths(&patch)?, String::from_utf8_lossy(&patch));
    let mut value = json(&pack);
    (value["paths"], value["patch"]) = (json!(paths), json!(patch));
    options.format.print(&value, || {
        let at =
            pack.origin.at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %H:%M");
        let (why, files) =
            (one_line(&pack.origin.why, 2000), one_line(&paths.join(", "), usize::MAX));
        format!(
            "pack   {id} ({})\nfrom   {}, at {at}\nwhy    {why}\nfiles  {files}\n\n{}",
            state(&pack),
            source(&pack),
            patch.trim_end_matches('\n')
        )
    })
}

fn decide(decision: &Decision, state: State) -> Result<()> {
    Broker::refuse_nested().map_err(|refusal| {
        Error::from(refusal).reworded(|_| {
            "only a person decides on a pack, and this process runs under a worker".into()
        })
    })?;
    let (repo, home, id) = (decision.options.repo.find()?, Home::find()?, &decision.id);
    let applied = decision::make(&Ledger::open(&home)?, &repo, id, state, decision.why.as_deref())?;
    let (commit, words) = match applied {
        Some(Applied::Committed(commit)) => (
            Some(commit.clone()),
            format!(
                "Applied {id}, as commit {}. Pushing or merging that is left to you.",
                commit.short()
            ),
        ),
        Some(Applied::InFiles) => {
            (None, format!("Applied {id} to your files. Committing them is left to you."))
        }
        None => (None, format!("{id} is {}.", state.into_str())),
    };
    decision.options.format.print(&json!({"id": id, "state": state, "commit": commit}), || words)
}

/// The mark is stored for the worker's own use, and is no part of the interface.
pub fn json(pack: &Pack) -> Value {
    let mut value = json!(pack);
    value.as_object_mut().map(|fields| fields.remove("mark"));
    value
}

fn state(pack: &Pack) -> String {
    let halts = pack.origin.halt && pack.state == State::Waiting;
    format!("{}{}", pack.state.into_str(), if halts { ", halts dispatch" } else { "" })
}

fn source(pack: &Pack) -> String {
    match (&pack.origin.worker, &pack.origin.item) {
        (Some(worker), Some(item)) => format!("{worker} on {item}"),
        (Some(worker), None) => worker.to_string(),
        (None, _) => "outside any worker".into(),
    }
}
