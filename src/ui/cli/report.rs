//! `tenure report`.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::base::error::{Context, Exit, Result};
use crate::base::home::Home;
use crate::base::units::parse_time;
use crate::git::repo::Repo;
use crate::ops::report::{Scope, report};
use crate::ui::console::report::{html::html, page};
use crate::ui::output;

const TEXT_ROWS: usize = 30;
const MARKDOWN_ROWS: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// From this long ago (12h), or from this time (22:00, 2030-01-31)
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = parse_time)]
    since: Timestamp,
    /// Only this repository [default: all of this host]
    #[arg(long, value_name = "PATH")]
    repo: Option<PathBuf>,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let here = Repo::find(None).ok();
    let scope = match &args.repo {
        Some(path) => Scope::Repository(Repo::find(Some(path))?),
        None => Scope::Host { here },
    };
    let report = report(&Home::find()?, args.since, scope)?;
    if let Some(file) = &args.html {
        std::fs::write(file, html(&report)).cannot(format_args!("write {}", file.display()))?;
        output::note(format_args!("wrote {}", file.display()));
    }
    if args.json {
        output::json(&report)?;
    } else if args.markdown {
        output::raw(page(&report, MARKDOWN_ROWS).markdown().as_bytes())?;
    } else if args.html.is_none() {
        page(&report, TEXT_ROWS).print()?;
    }
    Ok(Exit::Done)
}
