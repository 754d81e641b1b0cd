//! Judging the holders of leases, by the ledger and by what the store can tell.

use tenure_lease::{Content, Entry, Record};

use super::Survey;
use crate::base::error::Result;
use crate::domain::lifecycle::{self, History, Holding, RetryPolicy};
use crate::domain::plan::Lease;
use crate::fleet::project::Project;
use crate::store::ledger::Ledger;

impl Project {
    /// Whether anyone still holds a lease. One that was abandoned is settled from what is known.
    pub(super) fn judge(
        &self,
        entry: Entry,
        ledger: &Ledger,
        ledger_id: &str,
        survey: &Survey,
    ) -> Result<(Entry, Lease)> {
        let record = match &entry.content {
            Content::Unreadable(cause) => {
                let lease = Lease::Unreadable(cause.clone());
                return Ok((entry, lease));
            }
            Content::Foreign => {
                let taken = Lease::Taken { role: String::new(), by: "claimed by a script".into() };
                let lease = if self.leases.is_abandoned(&entry)? { Lease::Free } else { taken };
                return Ok((entry, lease));
            }
            // Acting on it would overwrite what it says, such as that a result has been paid for.
            Content::Record(record) if let Err(cause) = History::read(record) => {
                return Ok((entry, Lease::Unreadable(cause)));
            }
            Content::Record(record) if !record.state.is_held() => {
                let lease = Lease::Settled(record.clone());
                return Ok((entry, lease));
            }
            Content::Record(record) => (**record).clone(),
        };
        let holding = Holding { record: &record, ledger_id };
        if !holding.is_over(&survey.live, || self.is_abandoned(&entry, survey))? {
            return Ok((
                entry,
                Lease::Taken { role: record.role.clone(), by: holding.to_string() },
            ));
        }
        let own = holding.own_worker();
        let row = own.map(|id| ledger.worker(id)).transpose()?.flatten();
        // Most likely it just finished, between the two readings.
        if row.is_some()
            && let Some(newer) =
                self.leases.store().read(&entry.item)?.filter(|e| e.version != entry.version)
        {
            return self.judge_newer(newer, ledger, ledger_id, survey, record);
        }
        let (outcome, progress) = holding.ending(row);
        let mut settled = lifecycle::settle(
            &record,
            &outcome,
            &progress,
            RetryPolicy::of(&survey.config.work),
            survey.now,
        );
        if self.is_shared() {
            settled = lifecycle::without_output(settled);
        }
        // Its host has had a whole TTL to come back for it.
        if own.is_none() && self.lacks_result(&settled)? {
            settled = lifecycle::without_result(&settled, survey.now);
        }
        Ok((entry, Lease::Settled(settled.into())))
    }

    /// A version from after the ledger was read. A holder that it names may be too new to be seen.
    fn judge_newer(
        &self,
        newer: Entry,
        ledger: &Ledger,
        ledger_id: &str,
        survey: &Survey,
        old: Record,
    ) -> Result<(Entry, Lease)> {
        match newer.record().filter(|record| record.state.is_held() && record.token != old.token) {
            Some(record) => {
                let taken =
                    Lease::Taken { role: record.role.clone(), by: "claimed just now".into() };
                Ok((newer, taken))
            }
            None => self.judge(newer, ledger, ledger_id, survey),
        }
    }
}
