//! The fence: a branch moves only together with the lease, so a displaced worker moves nothing.

use tenure_lease::{Record, RefUpdate};

use super::Landing;
use crate::git::Oid;
use crate::hold::Hold;
use crate::outcome::Outcome;
use crate::target;

impl Landing<'_> {
    /// Moves a branch from `old` to `new` and the lease to `record`. `false` if the branch was not
    /// at `old`. Where both live in one repository that is one transaction. Elsewhere the lease is
    /// proven just before, and the swap on the branch still lets only one result through.
    pub(super) fn fence(
        &self,
        hold: &mut Hold,
        record: Record,
        branch: &str,
        old: Option<&Oid>,
        new: &Oid,
    ) -> Result<bool, Outcome> {
        self.target.upload_large_files(self.repo, &self.git, new)?;
        let name = target::full_name(branch);
        if self.target.remote.as_ref() == self.config.lease.shared_store() {
            return hold
                .write_with(record, &[RefUpdate::new(&name, old.map(Oid::as_str), new.as_str())]);
        }
        hold.write(hold.record().clone())?;
        crate::fault::point("proven");
        let moved = self.target.swap(&self.git, branch, old, new)?;
        crate::fault::point("swapped");
        if moved {
            hold.write(record)?;
        }
        Ok(moved)
    }
}
