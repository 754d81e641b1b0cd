//! Results that are built on others which are still in review.

use super::Landing;
use super::merged::merged;
use crate::base::error::Result;
use crate::domain::lifecycle::{Parent, Published};
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::target::{Target, result_branch};
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid};

impl Landing<'_> {
    /// The commit to start from: one that has all of the item's parents, and each of the commits of
    /// the target `tip` that it `needs`.
    pub fn start_on(&self, tip: &Oid, needs: &[&Oid]) -> Result<Oid, Outcome> {
        let git = &self.git;
        let mut start: Option<Oid> = None;
        for Parent { item, commit } in self.parents {
            self.target.fetch(git, &result_branch(item), commit)?;
            start = Some(
                start.map_or(Ok(commit.clone()), |it| self.joined(&it, commit, item.as_str()))?,
            );
        }
        let Some(start) = start else { return Ok(tip.clone()) };
        for needed in needs {
            if git.commit(needed.as_str())?.is_none() || !git.contains(&start, needed)? {
                return self.joined(&start, tip, &self.target.to_string());
            }
        }
        Ok(start)
    }

    fn joined(&self, start: &Oid, other: &Oid, name: &str) -> Result<Oid, Outcome> {
        for (newer, older) in [(start, other), (other, start)] {
            if self.git.contains(newer, older)? {
                return Ok(newer.clone());
            }
        }
        let merged = self.git.merge(start, other)?;
        if !merged.conflicts.is_empty() {
            return Err(Ending::Blocked.because(format!(
                "{name} conflicts with the other results that it depends on, in {}; merge or revise one",
                merged.listed()
            )));
        }
        Ok(self.git.commit_merge(
            &merged.tree,
            [start, other],
            &format!("Merge {name}\n"),
            self.sign,
        )?)
    }

    /// The branch that its pull request is for.
    pub fn base_branch(&self) -> String {
        match self.parents {
            [parent] => result_branch(&parent.item),
            _ => self.target.branch.clone(),
        }
    }
}

/// Whether a person has merged the result into the branch of one of these.
pub fn is_in_a_parent(
    git: &Git,
    target: &Target,
    (published, trailer): (&Published, &Trailer),
    parents: &[Parent],
) -> Result<bool> {
    for Parent { item, commit } in parents {
        let place = Target { branch: result_branch(item), ..target.clone() };
        if merged(git, &place, published, trailer, &(commit.clone(), None))?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the target's commit `merged` has all of a branch, and not only its last changes.
pub fn is_merged_whole(git: &Git, tip: &Oid, merged: &Oid) -> Result<bool> {
    let known = git.commit(tip.as_str())?;
    let Some(fork) = known.map(|tip| git.merge_base(&tip, merged)).transpose()?.flatten() else {
        return Ok(false);
    };
    let branch = Saved::new(String::new(), tip.clone(), fork);
    Ok(super::replay(git, &branch, merged)?.clean() == Some(git.tree_of(merged)?))
}
