//! `tenure pack`.

use std::io::{IsTerminal, Read};

use serde_json::{Value, json};

use super::options::RepoFormat;
use crate::broker::Broker;
use crate::decision;
use crate::error::{Context, Error, Exit, Result};
use crate::family::Mark;
use crate::home::Home;
use crate::ledger::{Ledger, PackId};
use crate::output::{one_line, table};
use crate::pack::{self, Applied, LARGEST_PATCH, Origin, Pack, Packs, State};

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
        Action::Propose { why, halt, options } => propose(why, halt, &options),
        Action::List { all, options } => list(all, &options),
        Action::Show { id, options } => show(&id, &options),
        Action::Apply(decision) => decide(&decision, State::Applied),
        Action::Drop(decision) => decide(&decision, State::Dropped),
    }
    .map(|()| Exit::Done)
}

fn propose(why: String, halt: bool, options: &RepoFormat) -> Result<()> {
    let repo = options.repo.find()?;
    let mut patch = Vec::new();
    if !std::io::stdin().is_terminal() {
        std::io::stdin()
            .take(LARGEST_PATCH + 1)
            .read_to_end(&mut patch)
            .cannot("read the patch")?;
    }
    if patch.is_empty() || patch.len() as u64 > LARGEST_PATCH {
        let limit = crate::units::show_size(LARGEST_PATCH);
        return Err(Error::usage(format!(
            "a pack needs a patch of at most {limit} on standard input"
        ))
        .hint("write the diff that you want, and pipe it in"));
    }
    let variable = |name| std::env::var(name).ok();
    let origin = Origin {
        why,
        halt,
        worker: variable("TENURE_WORKER").and_then(|id| id.parse().ok()),
        mark: Mark::of_this_process(),
        item: variable("TENURE_ITEM").and_then(|id| id.parse().ok()),
        message: None,
        at: jiff::Timestamp::now(),
    };
    let pack = Packs::of(&repo).propose(origin, &patch)?;
    let announced = Home::find().and_then(|home| Ledger::open(&home)).and_then(|ledger| {
        // An attempt's tree will be gone by the time that a person reads the event.
        let operators = ledger
            .live()?
            .into_iter()
            .find(|row| Some(row.mark) == pack.origin.mark)
            .map(|row| row.repo);
        pack::announce(
            &ledger,
            operators.as_ref().filter(|own| own.git_dir == repo.git_dir).unwrap_or(&repo),
            &pack,
        )
    });
    // A sandbox may close the ledger. The worker then announces the pack when the agent ends.
    if pack.origin.mark.is_none() {
        announced?;
    }
    options.format.print(&json(&pack), || pack.id.to_string())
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
    Broker::refuse_nested().map_err(|refusal| Error {
        message: "only a person decides on a pack, and this process runs under a worker".into(),
        ..refusal.into()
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
        None => (None, format!("{id} is {}.", state.name())),
    };
    decision.options.format.print(&json!({"id": id, "state": state, "commit": commit}), || words)
}

/// The mark is stored for the worker's own use, and is no part of the interface.
fn json(pack: &Pack) -> Value {
    let mut value = json!(pack);
    value.as_object_mut().map(|fields| fields.remove("mark"));
    value
}

fn state(pack: &Pack) -> String {
    let halts = pack.origin.halt && pack.state == State::Waiting;
    format!("{}{}", pack.state.name(), if halts { ", halts dispatch" } else { "" })
}

fn source(pack: &Pack) -> String {
    match (&pack.origin.worker, &pack.origin.item) {
        (Some(worker), Some(item)) => format!("{worker} on {item}"),
        (Some(worker), None) => worker.to_string(),
        (None, _) => "outside any worker".into(),
    }
}
