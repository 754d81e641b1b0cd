//! The branch `tenure/<id>`, on which a result awaits a person.

use super::Landing;
use crate::base::error::Result;
use crate::domain::lifecycle::Published;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::target::result_branch;
use crate::git::{Merged, Oid};

pub struct WithBranch {
    /// No ref keeps it yet.
    pub work: Saved,
    pub tip: Oid,
    /// The files that have conflict markers.
    pub conflicts: Vec<String>,
}

impl Landing<'_> {
    /// For a result that was found on the item's branch.
    pub(super) fn published(&self, commit: Oid) -> Result<Published> {
        let base = self.git.oid(&["rev-parse", &format!("{commit}^")])?;
        let patch = self.patch_id(&base, &commit)?;
        Ok(Published { branch: result_branch(&self.item), commit, base, pull: None, patch })
    }

    /// What the item's branch gets for this result, and where that branch has to be until then.
    ///
    /// With `rework`, the branch has the result that was in `review`, up to that commit. If a person has
    /// committed there, the branch only grows.
    pub fn for_branch(
        &self,
        result: &Saved,
        rework: Option<(&Oid, &Published)>,
    ) -> Result<(Published, Option<Oid>), Outcome> {
        let (git, branch) = (&self.git, result_branch(&self.item));
        let patch = self.patch_id(&result.base, &result.commit)?;
        let pull = rework.and_then(|(_, review)| review.pull.clone());
        let (commit, base) = (result.commit.clone(), result.base.clone());
        let mut published = Published { branch, commit, base, pull, patch };
        let Some((old, review)) = rework.filter(|(old, _)| **old != result.commit) else {
            return Ok((published, rework.map(|(old, _)| old.clone())));
        };
        if self.set_branch_aside()?.is_none() {
            return Ok((published, None));
        }
        if *old != review.commit || git.is_merge(old)? {
            let (tree, message) = (git.tree_of(&result.commit)?, self.message_of(result)?);
            published.commit = git.commit_merge(&tree, [&result.base, old], &message, self.sign)?;
        }
        Ok((published, Some(old.clone())))
    }

    /// The work as one commit, with all that its branch has gained since `included`. `start` is what
    /// the work is about to be put on.
    pub fn with_branch(&self, work: &Saved, included: &Oid, start: &Oid) -> Result<WithBranch> {
        let git = &self.git;
        let tip = self.target.tip_and(git, &result_branch(&self.item))?.1;
        let tip = tip.unwrap_or_else(|| included.clone());
        if tip == *included && !git.is_merge(&work.commit)? {
            return Ok(WithBranch { work: work.clone(), tip, conflicts: Vec::new() });
        }
        let (mut base, mut tree, mut conflicts) =
            (work.base.clone(), git.tree_of(&tip)?, Vec::new());
        if work.commit == *included {
            // A person may have merged or rebased. What the branch got in that way is not its own work.
            let forks = [tip.as_str(), start.as_str(), base.as_str()];
            let fork = git.ask(&[&["merge-base"], &forks[..]].concat())?.map(|it| Oid::new(&it));
            base = if git.contains(&tip, start)? { start.clone() } else { fork.unwrap_or(base) };
        } else {
            // After an amendment the tip does not descend from `included`.
            let commit = git.commit_tree(&tree, included, "gained\n", false)?;
            let gained = Saved::new(String::new(), commit, included.clone());
            Merged { tree, conflicts } = super::replay(git, &gained, &work.commit)?;
        }
        let commit = self.commit_like(work, &tree, &base)?;
        Ok(WithBranch { work: Saved { commit, base, ..work.clone() }, tip, conflicts })
    }

    /// `None` without a remote: only other clones need it, and they see only what is on a remote.
    fn patch_id(&self, base: &Oid, commit: &Oid) -> Result<Option<String>> {
        let ids =
            self.target.remote.as_ref().map(|_| self.git.patch_ids(base, commit)).transpose()?;
        Ok(ids.and_then(|mut ids| ids.pop()).map(|(id, _)| id))
    }

    /// Returns the branch's tip, after giving that commit a ref of its own so that it stays
    /// reachable when the branch is replaced.
    pub fn set_branch_aside(&self) -> Result<Option<Oid>, Outcome> {
        let branch = result_branch(&self.item);
        let Some(old) = self.target.tip_and(&self.git, &branch)?.1 else { return Ok(None) };
        if self.target.remote.is_none()
            && let Some(tree) = self.repo.tree_on(&branch)?
        {
            let cause = format!(
                "the branch {branch} is checked out in {}; switch that tree to another",
                tree.display()
            );
            return Err(Ending::Blocked.because(cause));
        }
        let kept = format!("refs/tenure/replaced/{}/{}", self.item.encoded(), old.short());
        self.git.run(&["update-ref", &kept, old.as_str()])?;
        Ok(Some(old))
    }
}
