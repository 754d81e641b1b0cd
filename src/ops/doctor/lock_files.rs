//! Lock files that a killed git left behind. They are reported, and never removed: only a person
//! can know that no git is still running, perhaps with an editor open.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::finding::{Passed, good};
use crate::base::error::{Error, Result};
use crate::base::text::count;
use crate::git::repo::Repo;

/// A running git releases a ref's lock long before this.
const STALE_AFTER: Duration = Duration::from_secs(3);
const SEARCHED: [&str; 4] = ["refs", "reftable", "logs", "worktrees"];
const MOST_NAMED: usize = 10;

pub fn probe(repo: &Repo) -> Result<Passed> {
    let mut files = Vec::new();
    collect(&repo.git_dir, &|name| SEARCHED.contains(&name), &mut files);
    let seen = Vec::from_iter(files.into_iter().filter_map(|file| Some((identity(&file)?, file))));
    let ages = seen.iter().map(|((_, written), _)| written.elapsed().unwrap_or_default());
    std::thread::sleep(STALE_AFTER.saturating_sub(ages.min().unwrap_or(STALE_AFTER)));
    let stayed = seen.iter().filter(|(before, file)| identity(file) == Some(*before));
    let mut left = Vec::from_iter(stayed.map(|(_, file)| format!("\n  {}", file.display())));
    if left.is_empty() {
        return good("git has left no lock file behind");
    }
    left.sort();
    let (all, named) =
        (count(left.len(), "lock file"), left[..left.len().min(MOST_NAMED)].concat());
    Err(Error::failed(format!("git has left {all} behind:{named}"))
        .hint("make sure that no git is running in this repository, then remove each one"))
}

fn identity(file: &Path) -> Option<(u64, SystemTime)> {
    let file = file.symlink_metadata().ok()?;
    Some((file.ino(), file.modified().ok()?))
}

fn collect(dir: &Path, enters: &dyn Fn(&str) -> bool, found: &mut Vec<PathBuf>) {
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true if enters(&name) => collect(&entry.path(), &|_| true, found),
            false if name.ends_with(".lock") => found.push(entry.path()),
            true | false => {}
        }
    }
}
