//! `tenure attempts`: saved work, listed or checked out.

use std::path::PathBuf;

use tenure_lease::ItemId;

use super::options::{Format, RepoArg};
use crate::base::error::{Context, Exit, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, table};
use crate::ops::attempts::{self, SavedAttempt};
use crate::ui::console::words;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
    /// Check out the newest attempt in a new worktree at this path
    #[arg(long, value_name = "DIR", requires = "id")]
    checkout: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    /// Only this item's, or this worker's
    id: Option<ItemId>,
}

pub fn run(args: Args) -> Result<Exit> {
    let repo = args.repo.find()?;
    if let (Some(dir), Some(id)) = (&args.checkout, &args.id) {
        let dir = std::path::absolute(dir).cannot("resolve --checkout")?;
        let done = attempts::check_out(&repo, id, &dir)?;
        args.format
            .print(&done, || format!("{} is checked out in {}", done.name, dir.display()))?;
    } else {
        let all = attempts::list(&Home::find()?, &repo, args.id.as_ref())?;
        args.format.print(&all, || text(&all))?;
    }
    Ok(Exit::Done)
}

fn text(attempts: &[SavedAttempt]) -> String {
    if attempts.is_empty() {
        return "No saved attempts.".into();
    }
    let mut rows = vec![["WHEN", "OUTCOME", "REF", "SUBJECT"].map(String::from).to_vec()];
    rows.extend(attempts.iter().map(|SavedAttempt { saved, outcome, .. }| {
        vec![
            words::local(saved.at, "%F %H:%M"),
            outcome.as_ref().map_or_else(String::new, |outcome| outcome.ending.to_string()),
            saved.name.clone(),
            one_line(&saved.subject, 50),
        ]
    }));
    table(&rows)
}
