//! `tenure pack` and `tenure push`.

use std::io::{IsTerminal, Read};

use serde_json::json;

use super::place::{Format, RepoArg};
use crate::broker::{Broker, occupant, stranger};
use crate::error::{Context, Error, Exit, Result};
use crate::family::Mark;
use crate::home::Home;
use crate::ledger::{Event, Kind, Ledger};
use crate::output::{one_line, table};
use crate::pack::{self, Applied, LARGEST_PATCH, Origin, Pack, PackId, Packs, State};
use crate::repo::Repo;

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
        common: Common,
    },
    /// List the packs that wait
    List {
        /// Also those that were applied or dropped
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Print a pack's origin and its diff
    Show {
        id: PackId,
        #[command(flatten)]
        common: Common,
    },
    /// Apply exactly that diff to your tree, or nothing
    Apply(Decision),
    /// Turn a pack down
    Drop(Decision),
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
struct Decision {
    id: PackId,
    /// Your reason, for the record
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    why: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: Args) -> Result<Exit> {
    match args.action {
        Action::Propose { why, halt, common } => propose(why, halt, &common),
        Action::List { all, common } => list(all, &common),
        Action::Show { id, common } => show(&id, &common),
        Action::Apply(decision) => decide(&decision, State::Applied),
        Action::Drop(decision) => decide(&decision, State::Dropped),
    }
    .map(|()| Exit::Done)
}

pub fn push(common: Common) -> Result<Exit> {
    let outside = || {
        Error::usage("`tenure push` is for agents that Tenure started")
            .hint("as a person, use `git push`")
    };
    let mark = Mark::of_this_process().ok_or_else(outside)?;
    let ledger = Ledger::open(&Home::find()?)?;
    let row = ledger.live()?.into_iter().find(|row| row.mark == mark);
    let row = row.ok_or_else(|| {
        Error::failed("not pushed: the worker that started this process holds no tree")
    })?;
    let pushed = crate::land::push(&ledger, &row, &common.repo.find()?).inspect_err(|error| {
        let _ =
            ledger.lock(|locked| locked.record(&Event::new(Kind::Push, &error.message).of(&row)));
    })?;
    let text = format!("pushed {} to {}", pushed.commit.short(), pushed.branch);
    ledger.lock(|locked| locked.record(&Event::new(Kind::Push, &text).of(&row)))?;
    common.format.print(&pushed, || text).map(|()| Exit::Done)
}

fn propose(why: String, halt: bool, common: &Common) -> Result<()> {
    let repo = common.repo.find()?;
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
    common.format.print(&pack, || pack.id.to_string())
}

fn list(all: bool, common: &Common) -> Result<()> {
    let packs = Packs::of(&common.repo.find()?).list((!all).then_some(State::Waiting))?;
    common.format.print(&packs, || {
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

fn show(id: &PackId, common: &Common) -> Result<()> {
    let repo = common.repo.find()?;
    let packs = Packs::of(&repo);
    let pack = packs.get(id)?;
    let patch = packs.patch(&pack)?;
    let (paths, patch) = (packs.paths(&patch)?, String::from_utf8_lossy(&patch));
    let mut value = json!(pack);
    (value["paths"], value["patch"]) = (json!(paths), json!(patch));
    common.format.print(&value, || {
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
    let (repo, home, id) = (decision.common.repo.find()?, Home::find()?, &decision.id);
    let (ledger, packs) = (Ledger::open(&home)?, Packs::of(&repo));
    let who = repo.git().ask(&["config", "user.name"])?.or_else(|| std::env::var("USER").ok());
    let who = who.unwrap_or_else(|| format!("user {}", rustix::process::getuid().as_raw()));
    let text = format!(
        "{id} was {} by {who}: {}",
        state.name(),
        decision.why.as_deref().unwrap_or("no reason given")
    );
    let pack = match packs.get(id) {
        // Its ref was removed or spoiled by hand. A halt must not outlive it.
        Err(_)
            if state == State::Dropped
                && pack::halt(&ledger, &repo)?
                    .is_some_and(|halt| halt.pack.as_ref() == Some(id)) =>
        {
            None
        }
        found => Some(found?),
    };
    let mut applied = None;
    match &pack {
        Some(pack) if pack.state == State::Waiting => {
            if state == State::Applied {
                let _tree = enter(&ledger, &repo)?;
                applied = Some(packs.apply(pack, &text)?);
            }
            packs.decide(pack, state)?;
        }
        Some(pack) if pack.state != state => {
            return Err(Error::failed(format!("the pack {id} was already {}", pack.state.name())));
        }
        // Deciding the same again completes the record after a crash.
        Some(_) | None => {}
    }
    let item = pack.and_then(|pack| pack.origin.item);
    pack::decided(&ledger, &repo, id, Event { item, ..Event::new(Kind::Decision, &text) })?;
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
    decision.common.format.print(&json!({"id": id, "state": state, "commit": commit}), || words)
}

/// Keeps workers out of the tree while its files change, and fails if one is in it.
fn enter(ledger: &Ledger, repo: &Repo) -> Result<tenure_lock::Guard> {
    if let Some(refusal) = occupant(&ledger.counting()?, &repo.root, jiff::Timestamp::now()) {
        return Err(refusal.into());
    }
    let lock = stranger::tree_lock(ledger.home(), &repo.root)?
        .acquire_within(std::time::Duration::from_secs(5));
    lock.cannot("lock the tree")?
        .map_err(|holder| Error::busy(format!("{} is in use by {holder}", repo.root.display())))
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
