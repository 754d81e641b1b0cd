//! What of a person's work keeps their tree from following its branch.

use std::path::{Path, PathBuf};

use super::files;
use crate::base::error::Result;
use crate::domain::worker::Checkout;
use crate::git::{Difference, Git};

/// Why the tree cannot be updated without touching the person's work, if it cannot.
pub fn find(git: &Git, checkout: &Checkout, changes: &[Difference]) -> Result<Option<String>> {
    let Checkout { tree, from, to } = checkout;
    if let Some(path) = untracked_in_the_way(git, tree, changes)? {
        let path = path.display();
        return Ok(Some(format!("your untracked {path} is in the way; move it or commit it")));
    }
    Ok(files::try_fast_forward(git, from, to).err().map(|refusal| {
        let cause = &refusal.message;
        match refused_file(cause) {
            Some(file) => format!("your changes are in the way; commit or stash {file}"),
            None => format!("your changes are in the way; commit or stash them ({cause})"),
        }
    }))
}

/// The file in git's "Entry 'README' not uptodate", or "… would be overwritten by merge".
fn refused_file(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("Entry '")?;
    Some(rest.split_once("' not uptodate").or(rest.split_once("' would be overwritten"))?.0)
}

/// Git would silently remove an ignored file: where a file is added, where a directory is
/// needed, and inside a directory that a file replaces.
fn untracked_in_the_way(git: &Git, tree: &Path, changes: &[Difference]) -> Result<Option<PathBuf>> {
    let tracked =
        |path: &Path| changes.iter().any(|change| change.path == path && !change.is_addition());
    for added in changes.iter().filter(|change| change.is_addition()).map(|change| &*change.path) {
        for path in added.ancestors() {
            let in_the_way = match tree.join(path).symlink_metadata() {
                Ok(file) if !file.is_dir() => !tracked(path),
                Ok(_) if path == added => {
                    let inside = format!(":(literal){}", path.display());
                    !git.run(&["ls-files", "--others", "--", &inside])?.is_empty()
                }
                Ok(_) | Err(_) => false,
            };
            if in_the_way {
                return Ok(Some(path.to_owned()));
            }
        }
    }
    Ok(None)
}
