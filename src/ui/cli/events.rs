//! `tenure events`.

use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::FileType;

use crate::base::error::{Context, Exit, Result};
use crate::base::home::Home;
use crate::base::units::parse_time;
use crate::base::watch::Watch;
use crate::base::{output, sys};
use crate::domain::worker::WorkerId;
use crate::git::repo::Repo;
use crate::store::ledger::{Filter, Kind, Ledger, Recorded};
use crate::ui::console::events::{DECISIONS, line, listen};
use crate::ui::console::page::Screen;

const ON_A_TERMINAL: u32 = 50;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tenure events -f                            watch the host at work
  tenure events --item DOC-020                one item's story
  tenure events --kind parked,pack --since 12h
  tenure events --decisions                   pauses, stops, retries, overrides and packs")]
pub struct Args {
    /// Keep printing events as they happen
    #[arg(short, long, conflicts_with = "until")]
    follow: bool,
    /// Only these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    kind: Vec<Kind>,
    /// The decision record: pauses, stops, retries, overrides and packs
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

pub fn run(args: Args) -> Result<Exit> {
    let (home, screen) = (Home::find()?, Screen::of_stdout());
    let repo = args.repo.as_deref().map(|path| Repo::find(Some(path))).transpose()?;
    let decisions = DECISIONS.iter().filter(|_| args.decisions);
    let brief = screen.size.is_some() && args.since.is_none() && args.last.is_none() && !args.json;
    let filter = Filter {
        kinds: args.kind.iter().chain(decisions).map(|kind| kind.into_str()).collect(),
        item: args.item,
        worker: args.worker,
        repo: repo.map(|repo| repo.root.to_string_lossy().into_owned()),
        since: args.since,
        until: args.until,
        after: 0,
        last: if brief { Some(ON_A_TERMINAL) } else { args.last },
    };
    let show = |event: &Recorded| match args.json {
        true => format!("{}\n", serde_json::json!(event)),
        false => screen.paint(&line(event)),
    };
    if args.follow {
        return follow(&home, filter, show);
    }
    let events = Ledger::look(&home)?.events(&filter)?;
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

fn follow(home: &Home, mut filter: Filter, show: impl Fn(&Recorded) -> String) -> Result<Exit> {
    let (mut watch, mut known, out) = (Watch::new(), None, std::io::stdout());
    // A pipe's writing end reports an error once its reader has left, as `grep -m 1` does.
    let is_pipe = |file: rustix::fs::Stat| FileType::from_raw_mode(file.st_mode) == FileType::Fifo;
    let pipe = Vec::from_iter(rustix::fs::fstat(&out).is_ok_and(is_pipe).then(|| out.as_fd()));
    loop {
        let longest = listen(&mut watch, home);
        // Opened anew, since the ledger may have been made or replaced meanwhile.
        let ledger = Ledger::look(home)?;
        let id = Some(ledger.id()?);
        if std::mem::replace(&mut known, id.clone()) != id {
            filter.after = 0;
        }
        let newest = ledger.events(&Filter { last: Some(1), ..Filter::default() })?;
        let events = ledger.events(&filter)?;
        drop(ledger);
        filter.after = newest.iter().chain(&events).map(|event| event.id).max().unwrap_or(0);
        filter.last = None;
        match out.lock().write_all(events.iter().map(&show).collect::<String>().as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(Exit::Done),
            written => written.cannot("write to standard output")?,
        }
        watch.wait(&pipe, longest)?;
        if sys::poll(&pipe, None, Some(Duration::ZERO)).is_ok_and(|left| left.contains(&true)) {
            return Ok(Exit::Done);
        }
    }
}
