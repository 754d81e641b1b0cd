//! Saved attempts: listing them, and checking one out.

use std::path::{Path, PathBuf};

use serde::Serialize;
use tenure_lease::ItemId;

use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::outcome::Outcome;
use crate::domain::worker::Worker;
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;
use crate::store::saved::{self, Listed};

#[derive(Debug, Serialize)]
pub struct SavedAttempt {
    #[serde(flatten)]
    pub saved: Listed,
    /// The item's id. If this host's ledger does not know the attempt, the id as encoded in the ref.
    pub item: String,
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Serialize)]
pub struct CheckedOut {
    #[serde(rename = "ref")]
    pub name: String,
    pub tree: PathBuf,
}

/// Oldest first. `only` names an item or a worker.
pub fn list(home: &Home, repo: &Repo, only: Option<&ItemId>) -> Result<Vec<SavedAttempt>> {
    let (all, ledger) = (matching(repo, only)?, Ledger::open_read_only(home)?);
    let describe = |saved: Listed| {
        let row = saved_by(&ledger, &saved);
        let item = row.as_ref().and_then(Worker::item).map_or(&*saved.encoded, ItemId::as_str);
        let item = item.to_owned();
        SavedAttempt { item, outcome: row.and_then(|row| row.outcome), saved }
    };
    Ok(all.into_iter().map(describe).collect())
}

/// Makes a worktree at the absolute path `tree`, with the newest attempt of an item or a worker.
pub fn check_out(repo: &Repo, id: &ItemId, tree: &Path) -> Result<CheckedOut> {
    let newest = matching(repo, Some(id))?.pop().ok_or_else(|| {
        Error::not_found(format!("{id} has no saved attempt"))
            .hint("`tenure attempts` lists them all")
    })?;
    repo.git()
        .call(&["worktree", "add", "-q", "--detach", &tree.to_string_lossy(), &newest.name])
        .run_retrying()?;
    Ok(CheckedOut { name: newest.name, tree: tree.to_owned() })
}

fn matching(repo: &Repo, only: Option<&ItemId>) -> Result<Vec<Listed>> {
    let mut all = saved::list(&repo.git())?;
    if let Some(id) = only {
        all.retain(|saved| {
            saved.encoded == id.encoded()
                || saved.worker.is_some_and(|worker| worker.to_string() == id.as_str())
        });
    }
    Ok(all)
}

/// Workers of another home have the same ids, so a row counts only if it names the ref.
fn saved_by(ledger: &Ledger, saved: &Listed) -> Option<Worker> {
    let row = ledger.worker(saved.worker?).ok()??;
    let refs = [&row.progress.saved, &row.progress.result];
    let names_it = refs.into_iter().flatten().any(|own| own.name == saved.name);
    names_it.then_some(row)
}
