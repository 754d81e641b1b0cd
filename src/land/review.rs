//! What a person did with a result that awaited them.

use std::collections::HashMap;

use super::{Trailer, merge};
use crate::error::Result;
use crate::git::{Git, Oid};
use crate::life::Review;
use crate::outcome::Saved;

#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    Pending,
    /// The target holds it as of this commit.
    Merged(Oid),
    /// Its branch is gone, and the target does not hold it.
    Rejected,
}

/// Remembers each answer until the target or the branch moves.
#[derive(Default)]
pub struct Fates(HashMap<Oid, ((Oid, Option<Oid>), Fate)>);

impl Fates {
    /// `tips` are the branches where the review's target lives, listed after its lease was read.
    pub fn of(
        &mut self,
        git: &Git,
        review: &Review,
        trailer: &Trailer,
        tips: &HashMap<String, Oid>,
    ) -> Result<Fate> {
        let Some(target) = tips.get(&review.target.branch) else { return Ok(Fate::Pending) };
        let seen = (target.clone(), tips.get(&review.branch).cloned());
        if let Some((_, fate)) = self.0.get(&review.commit).filter(|(known, _)| *known == seen) {
            return Ok(fate.clone());
        }
        let fate = match merged(git, review, trailer, target, seen.1.as_ref())? {
            Some(commit) => Fate::Merged(commit),
            None if seen.1.is_some() => Fate::Pending,
            None => Fate::Rejected,
        };
        self.0.insert(review.commit.clone(), (seen, fate.clone()));
        Ok(fate)
    }
}

/// A merge and a rebase keep the trailer. A squash under a new message does not, so then the
/// change itself is looked for: as a patch in the history, or as content that is already there.
fn merged(
    git: &Git,
    review: &Review,
    trailer: &Trailer,
    target: &Oid,
    branch: Option<&Oid>,
) -> Result<Option<Oid>> {
    if *target == review.base {
        return Ok(None);
    }
    review.target.fetch(git, &review.target.branch, target)?;
    if let Some(branch) = branch {
        review.target.fetch(git, &review.branch, branch)?;
    }
    // A fresh clone has neither the base nor the result if the branch is gone.
    let known = git.commit(review.commit.as_str())?.is_some();
    let range = if known { format!("{}..{target}", review.base) } else { target.to_string() };
    if let Some(commit) = trailer.find(git, &[&range])? {
        return Ok(Some(commit));
    }
    let (base, commit) = (review.base.as_str(), review.commit.as_str());
    if known && !git.run(&["cherry", target.as_str(), commit, base])?.starts_with('+') {
        return Ok(Some(target.clone()));
    }
    // A person may have added to the branch or rebased it, so its tip is what would be merged.
    let Some(tip) = branch.or(known.then_some(&review.commit)) else { return Ok(None) };
    let Some(fork) = git.ask(&["merge-base", target.as_str(), tip.as_str()])? else {
        return Ok(None);
    };
    let changes = Saved { name: review.branch.clone(), commit: tip.clone(), base: Oid::new(&fork) };
    let adds_nothing = merge::replay(git, &changes, target)? == Ok(git.tree_of(target)?);
    Ok(adds_nothing.then(|| target.clone()))
}
