//! `tenure events`.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use rustix::fs::FileType;
use strum::IntoEnumIterator;

use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::base::units::parse_time;
use crate::domain::worker::WorkerId;
use crate::git::repo::Repo;
use crate::ops::events::{self, DECISIONS, Follower, Query};
use crate::store::ledger::{Kind, Recorded};
use crate::ui::console::events::line;
use crate::ui::console::page::Screen;
use crate::ui::output;

const ON_A_TERMINAL: u32 = 50;

/// Help for the kinds whose names do not explain them.
const KIND_HELP: [(Kind, &str); 10] = [
    (Kind::Problem, "A repository, a timer or a configuration needs fixing"),
    (Kind::Stuck, "The watchdog ended a service that showed no progress"),
    (Kind::Rested, "An agent's cooldown began"),
    (Kind::LockedOut, "The same, because of a login or a bill that a person has to fix"),
    (Kind::Unguarded, "An agent's CLI ran a tool without calling the hook"),
    (Kind::Denied, "The hook denied a tool call"),
    (Kind::Override, "A person took a lease from its holder"),
    (Kind::Pack, "A pack was proposed"),
    (Kind::Decision, "A person accepted, sent back, turned down, answered or added something"),
    (Kind::Push, "A guarded push was made or refused"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing events as they happen
    #[arg(short, long, conflicts_with = "until")]
    follow: bool,
    /// Only these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = kind_parser())]
    kind: Vec<Kind>,
    /// What people decided: reviews, answers, pauses, stops, retries, overrides and packs
    #[arg(long)]
    decisions: bool,
    /// Only this item's
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    item: Option<String>,
    /// Only this worker's
    #[arg(long, value_name = "ID")]
    worker: Option<WorkerId>,
    /// Only this repository's, and those of the whole host [default: all]
    #[arg(long, value_name = "PATH")]
    repo: Option<PathBuf>,
    /// From this long ago (12h), or from this time (22:00, 2030-01-31)
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Up to this long ago, or up to this time
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only the newest N [default: 50 on a terminal without --since, else all]
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<u32>,
    /// Print JSON: one array, or with --follow one object a line
    #[arg(long)]
    json: bool,
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    let value = |kind: Kind| {
        let help = KIND_HELP.iter().find(|(described, _)| *described == kind);
        help.iter().fold(PossibleValue::new(kind.into_str()), |value, (_, help)| value.help(help))
    };
    PossibleValuesParser::new(Kind::iter().map(value)).try_map(|name| name.parse::<Kind>())
}

pub fn run(args: Args) -> Result<Exit> {
    let (home, screen) = (Home::find()?, Screen::of_stdout());
    let brief = screen.size.is_some() && args.since.is_none() && args.last.is_none() && !args.json;
    let query = Query {
        kinds: args
            .kind
            .into_iter()
            .chain(DECISIONS.into_iter().filter(|_| args.decisions))
            .collect(),
        item: args.item,
        worker: args.worker,
        repo: args.repo.as_deref().map(|path| Repo::find(Some(path))).transpose()?,
        since: args.since,
        until: args.until,
        last: if brief { Some(ON_A_TERMINAL) } else { args.last },
    };
    let show = |event: &Recorded| match args.json {
        true => crate::base::text::escape_json(&format!("{}\n", serde_json::json!(event))),
        false => screen.paint(&line(event)),
    };
    if args.follow {
        return follow(Follower::new(&home, query), show).map(|()| Exit::Done);
    }
    let events = events::list(&home, query)?;
    if args.json {
        output::json(&events)?;
    } else if events.is_empty() {
        output::note("there are no such events");
    } else {
        if brief && events.len() == ON_A_TERMINAL as usize {
            output::note(format_args!("the newest {ON_A_TERMINAL}; `-n` or `--since` shows more"));
        }
        output::raw(events.iter().map(show).collect::<String>().as_bytes())?;
    }
    Ok(Exit::Done)
}

/// Returns when the reader of standard output has left.
fn follow(mut follower: Follower, show: impl Fn(&Recorded) -> String) -> Result<()> {
    // Polling a pipe's writing end reports an error once its reader has left, as `grep -m 1` does.
    let out = std::io::stdout();
    let is_pipe = |file: rustix::fs::Stat| FileType::from_raw_mode(file.st_mode) == FileType::Fifo;
    let pipe = Vec::from_iter(rustix::fs::fstat(&out).is_ok_and(is_pipe).then(|| out.as_fd()));
    while output::stream(follower.read()?.iter().map(&show).collect::<String>().as_bytes())? {
        follower.wait(&pipe)?;
        if sys::poll(&pipe, None, Some(Duration::ZERO)).is_ok_and(|left| left.contains(&true)) {
            break;
        }
    }
    Ok(())
}
