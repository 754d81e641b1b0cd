//! `tenure web`.

use std::path::PathBuf;

use crate::base::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Listen on this port of 127.0.0.1 [default: 7070, or any if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Show this repository too [default: the current one]
    #[arg(long, value_name = "PATH")]
    repo: Option<PathBuf>,
}

#[cfg(feature = "web")]
pub fn run(Args { port, repo }: Args) -> Result<Exit> {
    use crate::git::repo::Repo;
    let person = crate::ops::Person::check()?;
    let here = repo.map_or(Ok(Repo::find(None).ok()), |path| Repo::find(Some(&path)).map(Some))?;
    let home = crate::base::home::Home::find()?;
    crate::ui::web::serve(person, home, here, port).map(|()| Exit::Done)
}

#[cfg(not(feature = "web"))]
pub fn run(_: Args) -> Result<Exit> {
    Err(crate::base::error::Error::usage("this Tenure was built without the page")
        .hint("build it with the feature `web`, or use `tenure review`"))
}
