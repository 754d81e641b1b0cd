//! Gathers what the ledger and the store know of a lease's holder, for [`plan::judge_holder`].

use std::sync::Arc;

use tenure_lease::{Entry, Record};

use super::Survey;
use crate::base::error::Result;
use crate::domain::lifecycle::{History, Holding, RetryPolicy};
use crate::domain::plan::{self, HolderFacts, HolderVerdict, Lease, Parsed};
use crate::fleet::project::Project;
use crate::store::ledger::Ledger;

#[expect(clippy::large_enum_variant, reason = "nearly every lease is settled")]
pub(super) enum Judged {
    /// Nobody holds the lease. The record is newer than the stored one if the lease was abandoned.
    Settled(Arc<Record>, History),
    Other(Lease),
}

impl Project {
    /// Replaces `entry` if the store turns out to have a newer version of it.
    pub(super) fn read_holder(
        &self,
        entry: &mut Entry,
        ledger: &Ledger,
        survey: &Survey,
    ) -> Result<Judged> {
        let (record, history) = match plan::parse(&entry.content) {
            Parsed::Record(record, history) => (Arc::clone(record), history),
            Parsed::Script => {
                return Ok(Judged::Other(plan::script_lease(self.leases.is_abandoned(entry)?)));
            }
            Parsed::Unreadable(cause) => return Ok(Judged::Other(Lease::Unreadable(cause))),
        };
        let facts = self.holder_facts(entry, &record, &history, ledger, survey)?;
        // A worker of this ledger that is no longer live has most likely just finished, between
        // the reading of the leases and that of the ledger.
        if facts.row.is_some()
            && let Some(newer) =
                self.leases.store().read(&entry.item)?.filter(|it| it.version != entry.version)
        {
            *entry = newer;
            return match entry.record().and_then(|newer| plan::claimed_since(&record, newer)) {
                Some(taken) => Ok(Judged::Other(taken)),
                None => self.read_holder(entry, ledger, survey),
            };
        }
        Ok(match plan::judge_holder(&record, facts) {
            HolderVerdict::Settled => Judged::Settled(record, history),
            HolderVerdict::Taken(by) => {
                Judged::Other(Lease::Taken { role: record.role.clone(), by })
            }
            HolderVerdict::Abandoned(settled) => {
                let history = History::of(&settled);
                Judged::Settled(settled.into(), history)
            }
        })
    }

    /// Reads only the facts that can matter for this kind of holder.
    fn holder_facts<'a>(
        &self,
        entry: &Entry,
        record: &Record,
        history: &History,
        ledger: &Ledger,
        survey: &'a Survey,
    ) -> Result<HolderFacts<'a>> {
        let mut facts = HolderFacts {
            ledger_id: survey.inherited.ledger_of(&record.holder).unwrap_or(&survey.ledger_id),
            live: &survey.live,
            row: None,
            expired: false,
            lacks_result: false,
            shared: self.is_shared(),
            retry_policy: RetryPolicy::of(&survey.config.work),
            now: survey.now,
        };
        match (Holding { record, ledger_id: facts.ledger_id }).own_worker() {
            _ if !record.state.is_held() => {}
            Some(id) if facts.live.iter().any(|worker| worker.id == id) => {}
            Some(id) => facts.row = ledger.worker(id)?,
            None => {
                facts.expired = self.has_expired(entry, record, survey)?;
                let result = history.result.as_ref().filter(|_| facts.expired && facts.shared);
                facts.lacks_result = self.lacks(result.map(|result| &result.commit))?;
            }
        }
        Ok(facts)
    }
}
