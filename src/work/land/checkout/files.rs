//! Making a tree's index and files agree with its branch, without touching a person's changes.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Record;
use crate::base::error::{Context, Result};
use crate::base::files::remove;
use crate::domain::worker::Checkout;
use crate::git::{Difference, Git, Oid};

/// The two-way merge that a fast-forward is made of. It refuses to touch a changed file.
pub fn fast_forward(git: &Git, from: &Oid, to: &Oid) -> Result<()> {
    read_tree(git, &[from.as_str(), to.as_str()])
}

pub fn try_fast_forward(git: &Git, from: &Oid, to: &Oid) -> Result<()> {
    read_tree(git, &["--dry-run", from.as_str(), to.as_str()])
}

fn read_tree(git: &Git, rest: &[&str]) -> Result<()> {
    let args = [&["read-tree", "-m", "-u", "--no-recurse-submodules"], rest].concat();
    if git.run(&args).is_ok() {
        return Ok(());
    }
    refresh(git)?;
    git.call(&args).run_retrying().map(drop)
}

/// A file that was only touched looks changed until the index is refreshed.
fn refresh(git: &Git) -> Result<()> {
    git.call(&["update-index", "-q", "--refresh"]).output().map(drop)
}

/// Whether the branch has moved, and the index still has an entry from before.
pub fn index_is_behind(git: &Git, Checkout { from, to, .. }: &Checkout) -> Result<bool> {
    let Some(head) = git.commit("HEAD")? else { return Ok(false) };
    Ok(has_landed(git, &head, to)? && !behind(git, &git.differences(from, to)?, &head)?.is_empty())
}

/// The landed paths whose entries are still the old ones, each with the entry that `head` has.
fn behind(git: &Git, landed: &[Difference], head: &Oid) -> Result<Vec<Difference>> {
    let landed: HashSet<_> = landed.iter().map(|change| (&change.path, &change.old)).collect();
    let reversed = |Difference { path, old, new }| Difference { path, old: new, new: old };
    let changes = git.staged_changes(head)?.into_iter().map(reversed);
    Ok(changes.filter(|change| landed.contains(&(&change.path, &change.old))).collect())
}

/// For a move that was cut short at any step, or that did not happen. A person may have removed the
/// lock and worked on since, and may even have committed the new entries before the branch moved.
pub fn repair(git: &Git, root: &Path, record: &Record) -> Result<()> {
    let Some(head) = git.commit("HEAD")? else { return Ok(()) };
    let (Record { from, to, .. }, changes) = (record, record.changes());
    // Git updates a file only together with its entry, so the new entries first become old again.
    let new: HashSet<_> = changes.iter().map(|change| (&change.path, &change.new)).collect();
    let mut staged = git.staged_changes(from)?;
    staged.retain(|change| new.contains(&(&change.path, &change.new)));
    git.reset_entries(from, staged.iter().map(|change| &*change.path))?;
    if head == *from || (head == *to && fast_forward(git, from, to).is_ok()) {
        return Ok(());
    }
    update_each_path(git, root, &behind(git, &changes, &head)?, &head)
}

fn has_landed(git: &Git, head: &Oid, commit: &Oid) -> Result<bool> {
    Ok(git.commit(commit.as_str())?.is_some() && git.contains(head, commit)?)
}

/// A file that holds anything but the old content, or the start of the new, has the person's
/// changes and stays. Only its entry is updated.
fn update_each_path(git: &Git, root: &Path, behind: &[Difference], head: &Oid) -> Result<()> {
    refresh(git)?;
    let modified = paths(git.unstaged_changes()?);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for change in behind {
        let file = root.join(&change.path);
        let may_be_theirs = (change.is_addition() || modified.contains(&change.path))
            && file.symlink_metadata().is_ok_and(|file| !file.is_dir());
        if !may_be_theirs {
            ours.push((&*change.path, &change.new));
        } else if holds_start_of_new(git, &file, change)? {
            remove(&file)?;
            ours.push((&*change.path, &change.new));
        } else {
            theirs.push(&*change.path);
        }
    }
    git.reset_entries(head, theirs)?;
    let index = git.oid(&["write-tree"])?;
    fast_forward(git, &index, &git.edit_tree(&index, ours)?)
}

fn holds_start_of_new(git: &Git, file: &Path, change: &Difference) -> Result<bool> {
    let (mode, blob) = &change.new;
    if let Ok(link) = file.read_link() {
        let new = || git.call(&["cat-file", "blob", blob]).bytes();
        return Ok(mode == "120000" && new()? == link.as_os_str().as_bytes());
    }
    if !mode.starts_with("100") {
        return Ok(false);
    }
    let path = format!("--path={}", change.path.display());
    let new = git.call(&["cat-file", "--filters", &path, blob]).bytes()?;
    Ok(new.starts_with(&std::fs::read(file).cannot(format_args!("read {}", file.display()))?))
}

fn paths(changes: Vec<Difference>) -> HashSet<PathBuf> {
    changes.into_iter().map(|change| change.path).collect()
}
