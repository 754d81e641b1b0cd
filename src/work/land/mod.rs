//! The git and forge operations that deliver a result, and that find out what became of one.
//!
//! An attempt's state machine decides their order. Whether something has landed is read from the
//! target, so after a crash at any step the next worker can simply start again.

mod branch;
pub mod checkout;
mod earlier;
pub mod forge;
mod gate;
mod mark;
mod merge;
pub mod mergeable;
mod merged;
mod pack;
mod plain_push;
mod push;
pub mod review;
pub mod rewrite;
mod stack;
mod untouched;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

pub use branch::WithBranch;
pub use earlier::{Found, Known};
pub use merge::replay;
pub use plain_push::closing_settings;
pub use push::{Pushed, push};
pub use stack::{is_in_a_parent, is_merged_whole};
use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::domain::config::Config;
use crate::domain::lifecycle::Parent;
use crate::domain::outcome::Saved;
use crate::domain::target::Target;
use crate::git::repo::Repo;
use crate::git::trailer::Trailer;
use crate::git::{Difference, Git, Oid};

/// One item's way to its target.
pub struct Landing<'a> {
    pub repo: Repo,
    pub git: Git,
    pub target: &'a Target,
    pub config: &'a Config,
    pub item: ItemId,
    pub trailer: Trailer,
    pub sign: bool,
    pub backlog_paths: &'a [PathBuf],
    /// The results in review that the item builds on.
    pub parents: &'a [Parent],
    /// The files in which its work last failed to merge.
    pub conflicts: RefCell<Vec<String>>,
    pub last_listed: RefCell<Option<Listed>>,
}

/// A result's base and commit, and the paths that differ between them.
type Listed = ([Oid; 2], Rc<[Difference]>);

impl Landing<'_> {
    /// Several stages need a result's changed paths, and git is asked once.
    pub fn changes_of(&self, result: &Saved) -> Result<Rc<[Difference]>> {
        let ends = [result.base.clone(), result.commit.clone()];
        let changes = match self.last_listed.take() {
            Some((listed, changes)) if listed == ends => changes,
            Some(_) | None => self.git.differences(&result.base, &result.commit)?.into(),
        };
        self.last_listed.replace(Some((ends, Rc::clone(&changes))));
        Ok(changes)
    }

    /// Where an agent's commits leave the target. It may have rebased since it started. `tree` runs in
    /// its tree, whose refs it could move, so they only say whether to look at the real target again.
    pub fn fork_point(&self, tree: &Git, head: &Oid, start: &Oid) -> Result<Oid> {
        let name = self.target.local_name();
        let mut newest = self.git.commit(&name)?;
        if self.target.remote.is_some() && (newest.is_none() || tree.commit(&name)? != newest) {
            // A remote that is down must not cost the result. Delivery asks it again.
            let tip = self.target.tip(&self.git).inspect_err(|error| log::warn!("{error}"));
            newest = tip.ok().or(newest);
        }
        let newest = newest.unwrap_or_else(|| start.clone());
        let found = tree.ask(&["merge-base", head.as_str(), start.as_str(), newest.as_str()])?;
        found.map_or(Ok(start.clone()), |oid| Oid::parse(&oid))
    }
}
