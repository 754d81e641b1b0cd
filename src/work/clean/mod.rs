//! Removing what workers left: trees whose work is saved, and attempts and logs past their retention.

mod landed;
mod trees;
pub mod upkeep;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::{Entry, State, Store};

pub use self::trees::trees;
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::base::units::show_duration;
use crate::domain::config::Config;
use crate::domain::lifecycle::{self, History};
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;
use crate::store::saved;

const LOGS_KEPT: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Serialize)]
pub struct Finding {
    /// A tree, a log or a ref.
    pub path: PathBuf,
    /// Whether it was removed, or in a dry run would be.
    pub removed: bool,
    pub reason: String,
    pub bytes: u64,
}

/// Saved attempts that are older than `keep_attempts`, unless their item is still unfinished, or its
/// work cannot be found in the target.
pub fn attempts(repo: &Repo, config: &Config, dry_run: bool) -> Result<Vec<Finding>> {
    let (git, keep) = (repo.git(), config.work.keep_attempts);
    let mut old = saved::list(&git)?;
    old.retain(|saved| is_older(saved.at, keep, Timestamp::now()));
    if old.is_empty() {
        return Ok(Vec::new());
    }
    let leases = Store::open(&repo.root, &config.lease.store)?.list()?;
    let unfinished = leases.iter().filter(|entry| !is_finished(repo, entry));
    let unfinished: HashSet<String> = unfinished.map(|entry| entry.item.encoded()).collect();
    old.retain(|saved| !unfinished.contains(&saved.encoded));
    let kept = landed::set_aside_if_missing(repo, config, &leases, &mut old);
    if !dry_run {
        saved::remove(&git, &old)?;
    }
    let reason = format!("older than keep_attempts ({})", show_duration(keep));
    Ok(old
        .into_iter()
        .map(|saved| Finding {
            path: saved.name.into(),
            removed: true,
            reason: reason.clone(),
            bytes: 0,
        })
        .chain(kept)
        .collect())
}

fn is_older(at: Timestamp, age: Duration, now: Timestamp) -> bool {
    at.checked_add(age).is_ok_and(|end| end <= now)
}

/// `false` for another project's item, since that has a `keep_attempts` of its own.
fn is_finished(repo: &Repo, entry: &Entry) -> bool {
    entry.record().is_some_and(|record| {
        lifecycle::project_of(record).is_none_or(|owner| owner == repo.subdir)
            && History::read(record)
                .is_ok_and(|it| record.state == State::Done || it.closed.is_some())
    })
}

/// `may_go` is asked about each log that is old enough.
pub fn logs(
    ledger: &Ledger,
    dry_run: bool,
    may_go: impl Fn(&Path) -> bool,
) -> Result<Vec<Finding>> {
    let live: HashSet<PathBuf> =
        ledger.live()?.iter().map(|row| crate::store::log::path(ledger.home(), row.id)).collect();
    let mut findings = Vec::new();
    for path in files::entries(&ledger.home().state().join("logs"))? {
        let file = files::unless_missing(path.symlink_metadata());
        let Some(file) = file.cannot(format_args!("look at {}", path.display()))? else { continue };
        // A time in the future counts as new.
        let age = file.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
        if age > LOGS_KEPT && !live.contains(&path) && may_go(&path) {
            let (removed, reason) = match (!dry_run).then(|| std::fs::remove_file(&path)) {
                Some(Err(cause)) => (false, format!("it cannot be removed: {cause}")),
                Some(Ok(())) | None => (true, format!("older than {}", show_duration(LOGS_KEPT))),
            };
            findings.push(Finding { path, removed, reason, bytes: file.len() });
        }
    }
    Ok(findings)
}
