//! Moving a branch that a tree of the user's has checked out, as one step to their git.
//!
//! Git's index lock is held throughout, and stays if Tenure is killed, so a commit is refused until
//! the move is finished or undone. Under the lock the index changes first, then the branch, then the
//! files. Git reads `HEAD` before the index, so a commit that sees the new tip has the new index.

mod commits;
mod files;
mod locked;
mod obstacle;

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::locked::LockedTree;
use crate::base::error::{Error, Result};
use crate::base::fault;
use crate::domain::worker::Checkout;
use crate::git::repo::{self, Repo};
use crate::git::{Difference, Entry, Git, Oid};

/// A move whose index is ready. The caller moves the branch, and then calls [`Move::finish`]
/// however that went.
pub struct Move {
    tree: LockedTree,
    checkout: Checkout,
}

/// What is stored in the tree's git directory while a move is under way.
#[derive(Serialize, Deserialize)]
struct Record {
    from: Oid,
    to: Oid,
    /// Each changed path, with its old and new entry. If `to` never lands, `git gc` may remove it.
    entries: Vec<(OsString, Entry, Entry)>,
}

impl Record {
    fn of(Checkout { from, to, .. }: &Checkout, changes: Vec<Difference>) -> Record {
        let entries = changes.into_iter().map(|it| (it.path.into(), it.old, it.new)).collect();
        Record { from: from.clone(), to: to.clone(), entries }
    }

    fn changes(&self) -> Vec<Difference> {
        let entries = self.entries.iter().cloned();
        entries.map(|(path, old, new)| Difference { path: path.into(), old, new }).collect()
    }
}

pub enum Begun {
    Ready(Move),
    /// The tree is no longer on that branch, or the branch is no longer at that commit.
    Overtaken,
    /// Why the tree cannot follow.
    Blocked(String),
}

/// Why the tree could not follow now, if it could not. [`begin`] asks again under the lock.
pub fn obstacle(checkout: &Checkout) -> Result<Option<String>> {
    let git = Git::at(&checkout.tree);
    match obstacle::find(&git, checkout, &git.differences(&checkout.from, &checkout.to)?)? {
        Some(why) => Ok(Some(locked::holder(&checkout.tree)?.unwrap_or(why))),
        None => Ok(None),
    }
}

pub fn begin(checkout: &Checkout, branch: &str) -> Result<Begun> {
    let tree = match LockedTree::take(&checkout.tree)? {
        Ok(tree) => tree,
        Err(why) => return Ok(Begun::Blocked(why)),
    };
    fault::point("locked");
    match stage(&tree, checkout, branch) {
        Ok(None) => Ok(Begun::Ready(Move { tree, checkout: checkout.clone() })),
        Ok(Some(refusal)) => tree.release().map(|()| refusal),
        Err(error) => tree.repair().and_then(LockedTree::release).and(Err(error)),
    }
}

/// Gives the index the new entries, or says why not.
fn stage(tree: &LockedTree, checkout: &Checkout, branch: &str) -> Result<Option<Begun>> {
    let Checkout { tree: root, from, to } = checkout;
    let checked_out = Repo::holding(root).map(|repo| repo.branch()).transpose()?.flatten();
    if checked_out.as_deref() != Some(branch)
        || repo::unfinished(root).is_some()
        || tree.git().commit("HEAD")?.as_ref() != Some(from)
    {
        return Ok(Some(Begun::Overtaken));
    }
    tree.copy_index()?;
    let changes = tree.git().differences(from, to)?;
    if let Some(why) = obstacle::find(&tree.git(), checkout, &changes)? {
        return Ok(Some(Begun::Blocked(why)));
    }
    tree.record(&Record::of(checkout, changes))?;
    fault::point("recorded");
    tree.stage(from, to)?;
    fault::point("staged");
    Ok(None)
}

impl Move {
    /// Updates the files if the branch moved, and otherwise puts the index back.
    pub fn finish(self) -> Result<()> {
        let Move { tree, checkout } = self;
        if !tree.is_held()? {
            return finish_abandoned(&checkout.tree);
        }
        let git = tree.git();
        let is_plain = git.commit("HEAD")?.as_ref() == Some(&checkout.to)
            && files::fast_forward(&git, &checkout.from, &checkout.to).is_ok();
        if !is_plain {
            return tree.repair()?.release();
        }
        tree.conclude()?;
        tree.release()
    }
}

/// Finishes or undoes a move that was cut short in this tree, whichever worker or host began it.
/// One that a live Tenure is making is left to it.
pub fn finish_abandoned(root: &Path) -> Result<()> {
    LockedTree::take_if_abandoned(root)?.map_or(Ok(()), LockedTree::release)
}

/// The same, in each tree of the repository.
pub fn finish_all_abandoned(repo: &Repo) -> Result<()> {
    repo.trees()?.iter().try_for_each(|tree| finish_abandoned(tree))
}

/// For the move that a worker's row names. Doing it twice is harmless.
pub fn complete(checkout: &Checkout) -> Result<()> {
    finish_abandoned(&checkout.tree)?;
    // A release 1 worker moved the branch first, and left no record in the tree.
    let git = Git::at(&checkout.tree);
    if !files::index_is_behind(&git, checkout)? {
        return Ok(());
    }
    let tree = LockedTree::take(&checkout.tree)?
        .map_err(|why| locked::not_updated(&checkout.tree, Error::busy(why)))?;
    tree.record(&Record::of(checkout, git.differences(&checkout.from, &checkout.to)?))?;
    tree.repair()?.release()
}
