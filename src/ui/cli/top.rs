//! `tenure top`.

use std::io::IsTerminal;

use super::options::RepoArg;
use crate::base::error::{Error, Exit, Result};
use crate::base::home::Home;

#[derive(clap::Args)]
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
