//! The branch `tenure/<id>`, on which a result awaits a person.

use super::Landing;
use crate::base::error::Result;
use crate::domain::lifecycle::Published;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::target::result_branch;
use crate::git::Oid;

impl Landing<'_> {
    /// For a result that was found on the item's branch.
    pub(super) fn published(&self, commit: Oid) -> Result<Published> {
        let base = self.git.oid(&["rev-parse", &format!("{commit}^")])?;
        let patch = self.patch_id(&base, &commit)?;
        Ok(Published { branch: result_branch(&self.item), commit, base, pull: None, patch })
    }

    /// `None` without a remote: only other clones need it, and they see only what is on a remote.
    pub fn patch_id(&self, base: &Oid, commit: &Oid) -> Result<Option<String>> {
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
