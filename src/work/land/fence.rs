//! The fence: a branch moves only together with the lease, so a displaced worker moves nothing.

use tenure_lease::{Record, RefUpdate};

use super::Landing;
use crate::domain::outcome::Outcome;
use crate::domain::target;
use crate::git::Oid;
use crate::store::held_lease::HeldLease;

impl Landing<'_> {
    /// Moves a branch from `old` to `new` and the lease to `record`. `false` if the branch was not
    /// at `old`. Where both live in one repository that is one transaction. Elsewhere the lease is
    /// proven just before, and the swap on the branch still lets only one result through.
    pub(super) fn fence(
        &self,
        lease: &mut HeldLease,
        record: Record,
        branch: &str,
        old: Option<&Oid>,
        new: &Oid,
    ) -> Result<bool, Outcome> {
        self.target.upload_large_files(self.repo, &self.git, new)?;
        let name = target::full_name(branch);
        if self.target.remote.as_ref() == self.config.lease.shared_store() {
            return lease
                .write_with(record, &[RefUpdate::new(&name, old.map(Oid::as_str), new.as_str())]);
        }
        lease.write(lease.record().clone())?;
        crate::base::fault::point("proven");
        let moved = self.target.swap(&self.git, branch, old, new)?;
        crate::base::fault::point("swapped");
        if moved {
            lease.write(record)?;
        }
        Ok(moved)
    }
}
