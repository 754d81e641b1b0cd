//! `tenure lease`: leases on items, for scripts.

mod run;
mod show;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Subcommand;
use serde_json::json;
use tenure_lease::{Claim, Holder, ItemId, Leases, Outcome, Owner, Store, Sweep, Terms, Token};

use super::options::Format;
use crate::base::error::{Context, Error, ErrorKind, Exit, Result};
use crate::base::home::Home;
use crate::base::units::parse_duration;
use crate::domain::config::Config;
use crate::git::private;
use crate::git::repo::{self, Repo};
use crate::ops::lease::record_override;
use crate::store::ledger::attempt_verdicts;
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The repository [default: the one you are in]
    #[arg(long, global = true, value_name = "PATH")]
    repo: Option<PathBuf>,
    /// Where leases are kept [default: from tenure.toml, or local]
    #[arg(long, global = true)]
    store: Option<String>,
    /// A YAML logbook to share with a script that makes plain refs
    #[arg(long, global = true, value_name = "FILE")]
    logbook: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Claim items, and print `ID<TAB>TOKEN` for each one won; exit 75 if none
    Claim {
        #[command(flatten)]
        options: TermsArgs,
        /// Hold them for as long as this process lives [default: detached, for the TTL]
        #[arg(long, value_name = "PID")]
        owner: Option<u32>,
        /// Stop after winning this many
        #[arg(long, value_name = "N")]
        max: Option<NonZeroUsize>,
        #[command(flatten)]
        format: Format,
        /// The items, most wanted first
        #[arg(required = true, value_name = "ID")]
        ids: Vec<ItemId>,
    },
    /// Start a lease's TTL again; exit 75 if the token no longer holds it
    Renew {
        /// What the claim printed
        #[arg(long, value_name = "T")]
        token: Token,
        #[command(flatten)]
        format: Format,
        /// The item
        id: ItemId,
    },
    /// Free a lease; exit 75 if the token no longer holds it
    Release {
        /// What the claim printed
        #[arg(long, value_name = "T", required_unless_present = "force")]
        token: Option<Token>,
        /// Remove it whoever holds it, and forget the item's attempts and outcome
        #[arg(long, conflicts_with = "token")]
        force: bool,
        #[command(flatten)]
        format: Format,
        /// The item
        id: ItemId,
    },
    /// Run a command under a lease, and exit with its status
    Run {
        #[command(flatten)]
        options: TermsArgs,
        /// The item
        #[arg(allow_hyphen_values = true, value_parser = id_unlike_an_option)]
        id: ItemId,
        /// The command and its arguments
        #[arg(last = true, required = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
    /// Show the leases, with holder and verdict
    List {
        /// Print the held ones as a logbook
        #[arg(long, conflicts_with = "json")]
        yaml: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Free dead, expired and ownerless leases, and print them
    Reclaim {
        /// Apply this TTL to detached leases and a script's [default: their own; a script's is 60m]
        #[arg(long, value_name = "DUR", value_parser = parse_duration)]
        ttl: Option<Duration>,
        /// How long a script's ref lasts with no logbook entry, from when it was first seen [default: 60m]
        #[arg(long, value_name = "DUR", value_parser = parse_duration)]
        grace: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
struct TermsArgs {
    /// A label for the kind of work
    #[arg(long, value_name = "R", default_value = "default")]
    role: String,
    /// How long it lasts with no renewal, where its holder cannot be probed
    #[arg(long, value_name = "DUR", default_value = "60m", value_parser = parse_duration)]
    ttl: Duration,
}

impl TermsArgs {
    fn terms(&self, holder: Holder) -> Terms {
        Terms::new(&self.role, holder).ttl(self.ttl)
    }
}

/// Fails if the configuration cannot be read, instead of using the default store. A claim in the
/// wrong store would not keep the repository's workers from taking the item.
fn configured_store(path: &Path) -> Result<String> {
    let Ok(repo) = Repo::find(Some(path)) else { return Ok(Config::default().lease.store) };
    super::options::note_if_nested(&repo);
    let unknown = |error: Error| {
        error
            .reworded(|cause| format!("the lease store is not known, because of {cause}"))
            .with_kind(ErrorKind::Usage)
            .hint("fix that, or name the store with `--store`")
    };
    Config::read_store(&repo.project_dir()).map_err(unknown)
}

pub fn run(args: Args) -> Result<Exit> {
    // To the store, a plain `.` means that no repository was named.
    let repo = args.repo.map_or_else(
        || ".".into(),
        |repo| if repo.as_os_str() == "." { "./".into() } else { repo },
    );
    // A tree that Tenure made has refs of its own, and the leases are in the user's repository.
    let owner = repo.canonicalize().ok().and_then(|dir| private::owner(&repo::tree_of(&dir)?.1));
    let repo = owner.map_or(repo, |owner| owner.project_dir());
    let store = Store::open(&repo, &args.store.map_or_else(|| configured_store(&repo), Ok)?)?;
    let mut leases = args.logbook.into_iter().fold(Leases::new(store), Leases::with_logbook);
    // With no home there is no ledger to ask, so an attempt's lease is held until its TTL ends.
    if let Ok(home) = Home::find() {
        leases = leases.judging_attempts(attempt_verdicts(&home));
    }
    match args.action {
        Action::Claim { options, owner, max, format, ids } => {
            let terms = options.terms(owner.map_or(Ok(Holder::Detached), process)?);
            claim(&leases, &ids, &terms, max.map_or(usize::MAX, NonZeroUsize::get), format)
        }
        Action::Renew { token, format, id } => {
            changed(&id, "renewed", leases.renew(&id, &token)?, format)
        }
        Action::Release { token: Some(token), format, id, .. } => {
            changed(&id, "released", leases.release(&id, &token)?, format)
        }
        Action::Release { token: None, format, id, .. } => force(&leases, &repo, &id, format),
        Action::Run { options, id, command } => run::run(&leases, &id, &options, &command),
        Action::List { yaml, format } => list(&leases, yaml, format),
        Action::Reclaim { ttl, grace, format } => {
            let mut sweep = Sweep::default();
            (sweep.ttl, sweep.grace) = (ttl, grace);
            reclaim(&leases, &sweep, format)
        }
    }
}

/// In `lease run`, `--` starts the command, so an id like `--x` cannot be told from a mistyped option.
fn id_unlike_an_option(text: &str) -> Result<ItemId, String> {
    if text.starts_with("--") {
        return Err("`lease run` has no such option; for an id like this, use `lease claim`".into());
    }
    text.parse().map_err(|error: tenure_lease::Error| error.to_string())
}

fn process(pid: u32) -> Result<Holder> {
    let owner = Owner::of(pid).cannot(format_args!("identify process {pid}"))?;
    owner.map(Holder::Process).ok_or_else(|| {
        Error::usage(format!("no live process has the pid {pid}"))
            .hint("give --owner a process that lasts as long as the work, such as `$$` in a script")
    })
}

fn claim(
    leases: &Leases,
    ids: &[ItemId],
    terms: &Terms,
    max: usize,
    format: Format,
) -> Result<Exit> {
    let (mut won, mut lost, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    for outcome in leases.claim_batch(ids, terms, max)? {
        match outcome {
            Ok(Claim::Won(lease)) => won.push(lease),
            Ok(Claim::Lost(status)) => lost.push(status),
            Err(error) => errors.push(error),
        }
    }
    // If the tokens cannot be printed, the leases are dropped and so released.
    if format.json {
        output::json(&Vec::from_iter(
            won.iter().map(|it| json!({"id": it.item(), "token": it.token()})),
        ))?;
    } else {
        show::lines(won.iter().map(|lease| (lease.item(), lease.token().as_str())))?;
    }
    if won.is_empty() && errors.is_empty() {
        return Err(show::refusal(&lost));
    }
    for lease in won {
        lease.keep();
    }
    Ok(show::errors(errors))
}

fn changed(id: &ItemId, verb: &str, outcome: Outcome, format: Format) -> Result<Exit> {
    if format.json {
        output::json(&json!({"id": id, verb: !outcome.is_lost()}))?;
    }
    match outcome {
        Outcome::Done => return Ok(Exit::Done),
        Outcome::StaleLogbook(error) => return Err(error.into()),
        Outcome::Lost => {}
    }
    Err(Error::busy(format!("this token no longer holds {id}, so nothing was {verb}"))
        .hint("stop working on the item; `tenure lease list` shows whether someone else has it"))
}

fn force(leases: &Leases, repo: &Path, id: &ItemId, format: Format) -> Result<Exit> {
    let removed = leases.force_release(id)?;
    match &removed {
        Some(entry) => {
            let text = format!("released {id}, which was {}", show::entry(entry));
            output::note(&text);
            if let Ok(home) = Home::find()
                && let Err(error) = record_override(&home, Repo::find(Some(repo)).ok(), id, &text)
            {
                output::warn(format_args!("the override is not recorded: {error}"));
            }
        }
        None => output::note(format_args!("{id} was already free")),
    }
    if format.json {
        output::json(&json!({"id": id, "released": removed.is_some()}))?;
    }
    Ok(Exit::Done)
}

fn list(leases: &Leases, yaml: bool, format: Format) -> Result<Exit> {
    let statuses = leases.list()?;
    if format.json {
        show::json(&statuses)?;
    } else if yaml {
        output::raw(Leases::format_logbook(&statuses).as_bytes())?;
    } else if statuses.is_empty() {
        output::note("there are no leases");
    } else {
        output::say(show::table(&statuses))?;
    }
    Ok(show::errors(statuses.iter().filter_map(|status| status.entry.error()).collect()))
}

fn reclaim(leases: &Leases, sweep: &Sweep, format: Format) -> Result<Exit> {
    let (mut freed, mut errors) = (Vec::new(), Vec::new());
    for outcome in leases.reclaim(sweep)? {
        match outcome {
            Ok(status) => freed.push(status),
            Err(error) => errors.push(error),
        }
    }
    if format.json {
        show::json(&freed)?;
    } else {
        show::lines(freed.iter().map(|status| (&status.entry.item, show::verdict(status))))?;
    }
    Ok(show::errors(errors))
}
