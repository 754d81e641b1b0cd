//! `tenure top`.

use std::io::IsTerminal;

use super::options::RepoArg;
use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;

#[derive(clap::Args)]
#[command(after_help = "\
Keys: up and down (or k and j) select, Tab changes list, p pauses or resumes,
s stops a worker, r retries an item, q quits. As in `review`, a accepts the
selected item, e sends it back, x turns it down and w answers its question.

Examples:
  tenure top                      this host's workers, and this repository's queue
  tenure top --repo ~/src/site    another repository's queue")]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
}

pub fn run(args: Args) -> Result<Exit> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Err(Error::usage("`tenure top` needs a terminal")
            .hint("in a script, use `tenure status --json` or `tenure events -f`"));
    }
    crate::ui::console::top::run(Home::find()?, args.repo.find_if_any()?)?;
    Ok(Exit::Done)
}
