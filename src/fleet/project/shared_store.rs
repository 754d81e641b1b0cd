//! Gathers the facts that matter only when other machines share the lease store.

use jiff::Timestamp;
use tenure_lease::{Entry, Holder, Record, Standing};

use super::{Project, Survey, SurveyMode};
use crate::base::error::Result;
use crate::domain::lifecycle::Review;
use crate::domain::plan::{self, Lease, SharedFacts};
use crate::domain::target::Target;
use crate::git::Oid;

impl Project {
    /// Whether other machines use the store too.
    pub fn is_shared(&self) -> bool {
        self.leases.store().is_shared()
    }

    /// A time on this host's clock by which the entry had been written.
    pub(super) fn written_by(&self, entry: &Entry) -> Option<Timestamp> {
        match self.is_shared() {
            true => Some(self.version_ages.of(entry).first_seen(Timestamp::now())),
            false => entry.record().map(|record| record.renewed_at),
        }
    }

    /// Whether a holder that is no worker of this ledger is gone. A view that has listed the store
    /// only once has observed nothing, so it goes by the recorded time, as the `lease` commands do.
    pub(super) fn has_expired(
        &self,
        entry: &Entry,
        record: &Record,
        survey: &Survey,
    ) -> Result<bool> {
        let age = self.version_ages.of(entry);
        let unobserved = survey.mode == SurveyMode::View && age.predates_first_listing();
        Ok(match !unobserved && self.is_timed(entry)? {
            true => age.expiry(record, survey.now).left.is_zero(),
            false => self.leases.is_abandoned(entry)?,
        })
    }

    /// Whether the holder may be on another machine, so that only its TTL can free the lease.
    fn is_timed(&self, entry: &Entry) -> Result<bool> {
        Ok(self.is_shared()
            && matches!(self.leases.standing(entry)?, Standing::Until(_) | Standing::Expired))
    }

    /// Whether the result is on a branch that another clone made and never pushed. Such a branch is
    /// missing here although nobody deleted it.
    pub(super) fn is_in_another_clone(
        &self,
        record: &Record,
        review: &Review,
        ledger_id: &str,
    ) -> Result<bool> {
        Ok(match &review.published {
            Some(published) if self.is_shared() && review.target.remote.is_none() => {
                !is_of_ledger(record, ledger_id) || self.lacks(Some(&published.commit))?
            }
            Some(_) | None => false,
        })
    }

    /// Whether the target is the branch that the record's item landed on. A local branch is another
    /// one in each clone.
    pub(super) fn can_see(&self, target: &Target, record: &Record, ledger_id: &str) -> bool {
        target.remote.is_some() || !self.is_shared() || is_of_ledger(record, ledger_id)
    }

    /// Applies [`plan::OtherHosts::adjust`]. `result` is the lease's [`plan::needed_commit`].
    pub(super) fn adjust_for_other_hosts(
        &self,
        entry: &Entry,
        lease: Lease,
        result: Option<&Oid>,
        survey: &mut Survey,
    ) -> Result<Lease> {
        let Some(stored) = entry.record() else { return Ok(lease) };
        let (ledger_id, age, now) = (&*survey.ledger_id, self.version_ages.of(entry), survey.now);
        let is_taken = matches!(lease, Lease::Taken { .. });
        let timed = is_taken && !is_of_ledger(stored, ledger_id) && self.is_timed(entry)?;
        // Git is asked only where its answer could keep the item for another host.
        let ttl_over = age.expiry(stored, now).left.is_zero();
        let could_be_kept =
            |_: &&Oid| plan::kept_for_result(stored, ledger_id, ttl_over, true).is_some();
        let lacks_result = self.lacks(result.filter(could_be_kept))?;
        let facts = SharedFacts { ledger_id, age, timed, lacks_result, now };
        Ok(survey.other_hosts.adjust(lease, stored, &facts))
    }
}

fn is_of_ledger(record: &Record, ledger_id: &str) -> bool {
    matches!(&record.holder, Holder::Attempt { ledger, .. } if ledger == ledger_id)
}
