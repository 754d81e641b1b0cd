//! `tenure attempts`: saved work, listed or checked out.

use std::path::PathBuf;

use serde_json::json;
use tenure_lease::ItemId;

use super::options::{Format, RepoArg};
use crate::base::error::{Context, Error, Exit, Result};
use crate::base::home::Home;
use crate::base::text::{one_line, table};
use crate::store::ledger::Ledger;
use crate::store::saved::{self, Listed};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    repo: RepoArg,
    /// Make a worktree there with the newest of them
    #[arg(long, value_name = "DIR", requires = "id")]
    checkout: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    /// Only this item's, or this worker's
    id: Option<ItemId>,
}

pub fn run(args: Args) -> Result<Exit> {
    let repo = args.repo.find()?;
    let mut all = saved::list(&repo.git())?;
    if let Some(id) = &args.id {
        all.retain(|saved| {
            saved.encoded == id.encoded()
                || saved.worker.is_some_and(|worker| worker.to_string() == id.as_str())
        });
    }
    if let (Some(dir), Some(id)) = (&args.checkout, &args.id) {
        let newest = all.last().ok_or_else(|| {
            Error::usage(format!("{id} has no saved attempt"))
                .hint("`tenure attempts` lists them all")
        })?;
        let dir = std::path::absolute(dir).cannot("resolve --checkout")?;
        repo.git()
            .call(&["worktree", "add", "-q", "--detach", &dir.to_string_lossy(), &newest.name])
            .run_retrying()?;
        args.format.print(&json!({"ref": newest.name, "tree": dir}), || {
            format!("{} is checked out in {}", newest.name, dir.display())
        })?;
        return Ok(Exit::Done);
    }
    let ledger = Ledger::look(&Home::find()?)?;
    // Another home's workers have the same ids, so a row counts only if it names the ref.
    let row_of = |saved: &Listed| {
        let row = ledger.worker(saved.worker?).ok()??;
        let names_it = [&row.progress.saved, &row.progress.result]
            .into_iter()
            .flatten()
            .any(|own| own.name == saved.name);
        names_it.then_some(row)
    };
    let (mut values, mut lines) =
        (Vec::new(), vec![["WHEN", "OUTCOME", "REF", "SUBJECT"].map(String::from).to_vec()]);
    for saved in &all {
        let row = row_of(saved);
        let (item, outcome) = (
            row.as_ref().and_then(|row| row.item()),
            row.as_ref().and_then(|row| row.outcome.as_ref()),
        );
        let mut value = json!(saved);
        (value["item"], value["outcome"]) =
            (json!(item.map_or(&*saved.encoded, ItemId::as_str)), json!(outcome));
        values.push(value);
        let when = saved
            .at
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%F %H:%M")
            .to_string();
        lines.push(vec![
            when,
            outcome.map_or_else(String::new, |outcome| outcome.ending.to_string()),
            saved.name.clone(),
            one_line(&saved.subject, 50),
        ]);
    }
    args.format.print(&values, || {
        if all.is_empty() { "No saved attempts.".into() } else { table(&lines) }
    })?;
    Ok(Exit::Done)
}
