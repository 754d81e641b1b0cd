//! `tenure lock`: the host lock, for scripts.

use std::ffi::OsString;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Subcommand;
use clap::builder::{OsStringValueParser, TypedValueParser};
use serde::Serialize;
use tenure_lock::{Guard, Holder, Lock, Owner, Verdict};

use crate::base::error::{Context, Error, Exit, Result};
use crate::base::family::Mark;
use crate::base::foreground::Foreground;
use crate::base::home::Home;
use crate::base::text;
use crate::base::units::{parse_duration, show_duration};
use crate::store::named_locks::{self, DIRECTORY};
use crate::ui::output;
use crate::work::channel::{LockRequest, OwnWorker};

const WAIT_LONGER: &str =
    "try later, or wait longer with `--wait DUR`; with no `--wait` there is no limit";

#[derive(clap::Args, Debug, PartialEq)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand, Debug, PartialEq)]
enum Action {
    /// Run a command under a lock, and exit with its status
    Run(Run),
    /// Show who holds a lock
    Status(Status),
}

#[derive(clap::Args, Debug, PartialEq)]
struct Run {
    /// Give up with exit 75 after this long; 0s only tries [default: wait for ever]
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    debris: Debris,
    /// Say nothing about waiting or giving up
    #[arg(short, long)]
    quiet: bool,
    /// A name, or a path if it has a `/`
    #[arg(value_parser = OsStringValueParser::new().try_map(LockArg::parse))]
    lock: LockArg,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(clap::Args, Debug, PartialEq)]
struct Status {
    #[command(flatten)]
    debris: Debris,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// A name, or a path if it has a `/` [default: every named lock]
    #[arg(value_parser = OsStringValueParser::new().try_map(LockArg::parse))]
    lock: Option<LockArg>,
}

#[derive(clap::Args, Debug, PartialEq)]
struct Debris {
    /// How long a lock file with no owner record counts as held [default: 30s]
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    debris_after: Option<Duration>,
}

impl Debris {
    fn lock(&self, path: PathBuf) -> Lock {
        self.debris_after.into_iter().fold(Lock::new(path), Lock::debris_after)
    }
}

/// A lock as the user typed it.
#[derive(Debug, Clone, PartialEq)]
enum LockArg {
    Name(OsString),
    Path(PathBuf),
}

impl LockArg {
    fn parse(text: OsString) -> Result<LockArg, String> {
        match text.as_encoded_bytes().contains(&b'/') {
            true => Ok(LockArg::Path(text.into())),
            false => named_locks::check_name(&text).map(|()| LockArg::Name(text)),
        }
    }

    fn path(&self, directory: impl FnOnce(Home) -> Result<PathBuf>) -> Result<PathBuf> {
        match self {
            LockArg::Path(path) => Ok(path.clone()),
            LockArg::Name(name) => Ok(named_locks::file(&directory(Home::find()?)?, name)),
        }
    }
}

impl fmt::Display for LockArg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LockArg::Name(name) => name.display().fmt(f),
            LockArg::Path(path) => path.display().fmt(f),
        }
    }
}

pub fn run(args: Args) -> Result<Exit> {
    match args.action {
        Action::Run(args) => run_locked(&args),
        Action::Status(args) => status(&args),
    }
}

fn run_locked(args: &Run) -> Result<Exit> {
    if let LockArg::Name(name) = &args.lock
        && Home::find()?.is_hidden()
        && let Some(mark) = Mark::of_this_process()
    {
        return run_through_worker(args, &name.to_string_lossy(), &OwnWorker::of(mark)?);
    }
    let lock = args.debris.lock(args.lock.path(|home| home.dir(DIRECTORY))?).unrecorded();
    if let Some(kind) = lock.network_filesystem() {
        output::warn(format_args!(
            "{} is on {kind}, where a lock may not exclude other hosts\n\
             hint: keep it on a local disk; between hosts, use `tenure lease run`",
            lock.path().display()
        ));
    }
    let guard = match acquire(&lock, args).map_err(explain)? {
        Ok(guard) => guard,
        Err(_) if args.quiet => return Ok(Exit::Busy),
        Err(holder) => return Err(refusal(&args.lock, &holder)),
    };
    let shown = args.shown();
    // The command's own process inherits the descriptor and records itself before its exec. So
    // there is no moment at which the command runs and killing this process would free the lock.
    // Either step is enough if the other fails.
    let inherit = || {
        let _ = rustix::io::fcntl_setfd(&guard, rustix::io::FdFlags::empty());
        let _ = Owner::current().map(|command| guard.bind(&command, &shown));
    };
    // Dropping the guard unlocks explicitly, so a daemon that the command left holds nothing.
    Foreground::start(&args.command, &[], &inherit)?.wait()
}

/// In the sandbox, which hides the named locks.
fn run_through_worker(args: &Run, name: &str, worker: &OwnWorker) -> Result<Exit> {
    let take = |wait| worker.lock(LockRequest { name: name.into(), wait, command: args.shown() });
    let mut taken = take(Some(Duration::ZERO))?;
    if let Some(holder) = taken.as_ref().err().filter(|_| args.wait != Some(Duration::ZERO)) {
        if !args.quiet {
            output::note(format_args!("waiting for {name}, held by {holder}"));
        }
        taken = take(args.wait)?;
    }
    match taken {
        Ok(held) => {
            let inherit = || _ = rustix::io::fcntl_setfd(&held, rustix::io::FdFlags::empty());
            Foreground::start(&args.command, &[], &inherit)?.wait()
        }
        Err(_) if args.quiet => Ok(Exit::Busy),
        Err(holder) => Err(Error::busy(format!("{name} is held by {holder}")).hint(WAIT_LONGER)),
    }
}

impl Run {
    fn shown(&self) -> String {
        let words = Vec::from_iter(self.command.iter().map(|word| word.to_string_lossy()));
        text::one_line(&words.join(" "), 80)
    }
}

fn acquire(lock: &Lock, args: &Run) -> Result<Result<Guard, Holder>, tenure_lock::Error> {
    let holder = match lock.try_acquire()? {
        Err(holder) if args.wait != Some(Duration::ZERO) => holder,
        settled => return Ok(settled),
    };
    if !args.quiet {
        output::note(format_args!("waiting for {}, held by {}", args.lock, describe(&holder)));
    }
    match args.wait {
        Some(wait) => lock.acquire_within(wait),
        None => lock.acquire().map(Ok),
    }
}

fn describe(holder: &Holder) -> String {
    let held = holder.since().and_then(|since| since.elapsed().ok());
    match (holder.debris_in(), held) {
        (Some(left), _) => format!("{holder}, which is debris in {}", show_duration(left)),
        (None, Some(held)) => format!("{holder}, for {}", show_duration(held)),
        (None, None) => holder.to_string(),
    }
}

fn refusal(lock: &LockArg, holder: &Holder) -> Error {
    Error::busy(format!("{lock} is held by {}", describe(holder))).hint(match holder.debris_in() {
        Some(_) => "if no older tool uses this file as its lock, pass `--debris-after 0s`",
        None => WAIT_LONGER,
    })
}

fn explain(error: tenure_lock::Error) -> Error {
    use tenure_lock::Error::{Io, NewerFormat, Unsupported};
    let hint = match &error {
        Unsupported { .. } => "put the lock on a local filesystem",
        NewerFormat { .. } => "upgrade Tenure",
        Io { cause, .. } if cause.kind() == ErrorKind::NotFound => {
            "create its directory, or give a name with no `/`"
        }
        _ => "give a file that you can read and write, or a name with no `/`",
    };
    Error::failed(error.to_string()).hint(hint).caused_by(error)
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Free,
    Held,
    Unknown,
}

/// One lock in `lock status --json`.
#[derive(Serialize)]
struct Report {
    lock: String,
    path: String,
    state: State,
    holder: Option<String>,
    pid: Option<u32>,
    host: Option<String>,
    verdict: Option<Verdict>,
    command: Option<String>,
    since: Option<jiff::Timestamp>,
}

impl Report {
    fn new(target: &LockArg, path: &Path, state: State, holder: Option<&Holder>) -> Report {
        let owner = holder.and_then(Holder::owner);
        Report {
            lock: target.to_string(),
            path: path.display().to_string(),
            state,
            holder: holder.map(describe),
            pid: owner.map(Owner::pid),
            host: owner.map(|owner| owner.host().to_owned()),
            verdict: owner.map(Owner::verdict),
            command: holder.and_then(Holder::command).map(String::from),
            since: holder.and_then(Holder::since).and_then(|since| since.try_into().ok()),
        }
    }

    fn row(&self) -> Vec<String> {
        let by = self.holder.as_ref().map(|holder| format!(" by {holder}")).unwrap_or_default();
        vec![self.lock.clone(), format!("{}{by}", self.state)]
    }
}

fn status(args: &Status) -> Result<Exit> {
    let directory = |home: Home| home.refuse_if_hidden().map(|()| home.state().join(DIRECTORY));
    let targets = match &args.lock {
        Some(target) => vec![target.clone()],
        None => named(&directory(Home::find()?)?)?,
    };
    let (mut reports, mut exit) = (Vec::new(), Exit::Done);
    for target in &targets {
        let lock = args.debris.lock(target.path(directory)?);
        let (state, holder) = match lock.holder() {
            Ok(None) => (State::Free, None),
            Ok(holder) => (State::Held, holder),
            Err(error) => {
                output::error(&explain(error));
                exit = Exit::Failed;
                (State::Unknown, None)
            }
        };
        reports.push(Report::new(target, lock.path(), state, holder.as_ref()));
    }
    match (&reports[..], args.json) {
        ([report], true) if args.lock.is_some() => output::json(report)?,
        (_, true) => output::json(&reports)?,
        ([], false) => output::note("no named lock has been used yet"),
        (_, false) => output::say(text::table(&Vec::from_iter(reports.iter().map(Report::row))))?,
    }
    Ok(exit)
}

fn named(directory: &Path) -> Result<Vec<LockArg>> {
    let entries = match std::fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<std::io::Result<Vec<_>>>),
    };
    let mut names: Vec<OsString> = entries
        .cannot(format_args!("list {}", directory.display()))?
        .iter()
        .map(std::fs::DirEntry::path)
        .filter(|path| {
            path.extension().is_some_and(|extension| extension == named_locks::EXTENSION)
        })
        .filter_map(|path| path.file_stem().map(OsString::from))
        .collect();
    names.sort();
    Ok(names.into_iter().map(LockArg::Name).collect())
}
