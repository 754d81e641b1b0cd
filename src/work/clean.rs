//! Removing what workers left: trees whose work is saved, and attempts and logs past their retention.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::{Content, State, Store};

use crate::base::error::{Context, Error, Result};
use crate::base::sys;
use crate::base::units::show_duration;
use crate::domain::config::Config;
use crate::domain::lifecycle::History;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::repo::Repo;
use crate::git::{Author, Git};
use crate::store::ledger::Ledger;
use crate::store::saved;
use crate::work::worker::Tree;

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

/// Every tree under the state directory.
pub fn trees(ledger: &Ledger, dry_run: bool) -> Result<Vec<Finding>> {
    // Rows hold resolved paths, so the directory is resolved too. Links inside it are not followed.
    let dir = ledger.home().state().join("trees").canonicalize();
    let entries = dir.and_then(|dir| dir.read_dir()).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let mut findings = Vec::new();
    // The rows are read after the directory, so a tree's worker is sure to be known.
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let id = name.rsplit_once('-').and_then(|(id, _)| id.parse::<WorkerId>().ok());
        let root = Tree::root_of_remains(&path).unwrap_or_else(|| path.clone());
        let row =
            id.map(|id| ledger.worker(id)).transpose()?.flatten().filter(|row| row.tree == root);
        let bytes = size(&path);
        let (removed, reason) = match id.filter(|_| !path.is_symlink()) {
            Some(id) => tree(&path, id, row.as_ref(), dry_run)
                .unwrap_or_else(|error| (false, error.message)),
            None => (false, "it is no worker's tree".into()),
        };
        findings.push(Finding { path, removed, reason, bytes });
    }
    Ok(findings)
}

/// Removes the tree if that is safe. Returns whether it did, and why.
fn tree(path: &Path, id: WorkerId, row: Option<&Worker>, dry_run: bool) -> Result<(bool, String)> {
    // A real run has already recovered dead workers, so a row that is still live keeps its tree.
    let dead = dry_run && row.is_some_and(Worker::is_orphaned);
    if let Some(row) = row.filter(|row| row.state.is_live() && !dead) {
        return Ok((false, format!("worker {} is at work on {}", row.id, row.subject())));
    }
    let inside = |pid: &u32| sys::working_directory(*pid).is_some_and(|dir| dir.starts_with(path));
    if let Some(pid) =
        sys::pids().cannot("list processes")?.into_iter().find(inside).filter(|_| !dead)
    {
        return Ok((false, format!("process {pid} is in it")));
    }
    if let Some(root) = Tree::root_of_remains(path) {
        if !dry_run {
            Tree::remove_remains(&root)?;
        }
        return Ok((true, "its work was saved, and its removal was cut short".into()));
    }
    save_and_remove(path, id, row, dry_run).map(|reason| (true, reason))
}

/// Returns why it was safe to remove the tree.
fn save_and_remove(
    path: &Path,
    id: WorkerId,
    row: Option<&Worker>,
    dry_run: bool,
) -> Result<String> {
    let repo = match row {
        Some(row) => row.repo.clone(),
        None => Repo::find(Some(path)).ok().filter(|repo| repo.root == path).ok_or_else(|| {
            Error::failed("it belongs to no repository, so nothing in it can be saved")
        })?,
    };
    let git = Git::at(&repo.git_dir);
    let tree = Tree::at(path, &repo, &Author::of(&git)?.applied_to(git));
    let head = tree.git.oid(&["rev-parse", "HEAD"])?;
    let dirty = !tree
        .git
        .run(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])?
        .is_empty();
    let reachable =
        !tree.git.run(&["for-each-ref", "--count=1", "--contains", head.as_str()])?.is_empty();
    let base = row.and_then(|row| row.base.clone()).unwrap_or_else(|| head.clone());
    let mut reason = match (dirty, reachable) {
        (true, _) => "it has changes that are not committed",
        (false, false) => "it has commits that no ref reaches",
        (false, true) => "all that it holds is reachable from a ref",
    }
    .to_owned();
    if dry_run {
        tree.refuse_nested_work(&base, &head)?;
        return Ok(if dirty || !reachable {
            reason + "; they would be saved first"
        } else {
            reason
        });
    }
    let (commit, all) = tree.commit_all(&head, id)?;
    if dirty || !reachable {
        let saved = saved::save(&tree.git, row.and_then(Worker::item), id, &base, &commit)?;
        reason += &format!("; saved as {}", saved.name);
    }
    crate::base::fault::point("rescued");
    tree.refuse_nested_work(&base, &all)?;
    tree.remove().map(|()| reason)
}

/// Saved attempts that are older than `keep_attempts`, unless their item is still unfinished.
pub fn attempts(repo: &Repo, config: &Config, dry_run: bool) -> Result<Vec<Finding>> {
    let (git, keep, now) = (repo.git(), config.work.keep_attempts, Timestamp::now());
    let mut old = saved::list(&git)?;
    old.retain(|saved| saved.at.checked_add(keep).is_ok_and(|end| end <= now));
    if old.is_empty() {
        return Ok(Vec::new());
    }
    let leases = Store::open(&repo.root, &config.lease.store)?.list()?;
    let finished = |content: &Content| match content {
        Content::Record(record) => {
            record.state == State::Done || History::of(record).closed.is_some()
        }
        Content::Foreign | Content::Unreadable(_) => false,
    };
    let unfinished: HashSet<String> = leases
        .iter()
        .filter(|entry| !finished(&entry.content))
        .map(|entry| entry.item.encoded())
        .collect();
    old.retain(|saved| !unfinished.contains(&saved.encoded));
    if !dry_run {
        let deletions: String =
            old.iter().map(|saved| format!("delete {} {}\n", saved.name, saved.commit)).collect();
        git.call(&["update-ref", "--stdin"]).input(deletions.as_bytes()).run_retrying()?;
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
        .collect())
}

pub fn logs(ledger: &Ledger, dry_run: bool) -> Result<Vec<Finding>> {
    let live: HashSet<PathBuf> =
        ledger.live()?.iter().map(|row| crate::store::log::path(ledger.home(), row.id)).collect();
    let mut findings = Vec::new();
    for entry in ledger.home().state().join("logs").read_dir().into_iter().flatten().flatten() {
        let (path, Ok(file)) = (entry.path(), entry.metadata()) else { continue };
        let age = file.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
        if age > LOGS_KEPT
            && !live.contains(&path)
            && (dry_run || std::fs::remove_file(&path).is_ok())
        {
            let reason = format!("older than {}", show_duration(LOGS_KEPT));
            findings.push(Finding { path, removed: true, reason, bytes: file.len() });
        }
    }
    Ok(findings)
}

fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(file) if file.is_dir() => {
            path.read_dir().into_iter().flatten().flatten().map(|entry| size(&entry.path())).sum()
        }
        Ok(file) => file.len(),
        Err(_) => 0,
    }
}
