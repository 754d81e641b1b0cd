//! `tenure logs`.

use std::io::IsTerminal;

use super::options::{Format, RepoArg};
use crate::base::error::{Exit, Result};
use crate::base::home::Home;
use crate::base::text::EscapedStream;
use crate::ops::logs::{self, Options};
use crate::ui::output;

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing until the worker ends
    #[arg(short, long)]
    follow: bool,
    /// Print an agent's structured stream as it came, and not as steps; into a pipe or a file, escape nothing
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    repo: RepoArg,
    #[command(flatten)]
    format: Format,
    /// A worker, or an item for its latest worker
    id: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let (home, repo) = (Home::find()?, args.repo.find_if_any()?);
    let options = Options { follow: args.follow, raw: args.raw };
    let reader = logs::open(&home, repo.as_ref(), &args.id, options)?;
    if args.format.json {
        output::json(&reader.read_whole()?)?;
        return Ok(Exit::Done);
    }
    // A pipe often ends at a terminal too, so only `--raw` lets control characters into one.
    let is_exact = args.raw && !std::io::stdout().is_terminal();
    let mut escaped = EscapedStream::default();
    for piece in reader {
        let piece = if is_exact { piece? } else { escaped.push(&piece?).into_bytes() };
        if !output::stream(&piece)? {
            break;
        }
    }
    output::raw(escaped.finish().as_bytes())?;
    Ok(Exit::Done)
}
