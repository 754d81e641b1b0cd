//! What a store that other machines share adds to a survey: their holders, clocks and results.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Entry, Holder, Record, Standing, State};

use super::observer::Term;
use super::{Project, Survey, SurveyMode};
use crate::base::error::Result;
use crate::domain::config::Config;
use crate::domain::lifecycle::{History, Review};
use crate::domain::plan::Lease;

#[derive(Debug, Default)]
pub struct Elsewhere {
    /// When to look at their leases again.
    pub wake: Option<Duration>,
    /// One of them may be about to run out, and its item is wanted.
    pub awaited: bool,
    pub notices: Vec<String>,
}

impl Elsewhere {
    pub(super) fn of(config: &Config) -> Elsewhere {
        let store = config.lease.shared_store().filter(|_| config.work.remote.is_none());
        let stranded = store.map(|store| {
            let remote = if store.contains([':', '/']) { "origin" } else { store };
            format!(
                "leases are shared through {store}, but results stay in this repository, where \
                 other machines cannot build on them; to publish them, set `remote = \"{remote}\"` \
                 under [work] in tenure.toml"
            )
        });
        Elsewhere { notices: Vec::from_iter(stranded), ..Elsewhere::default() }
    }

    fn expect(&mut self, term: Term, record: &Record, by: &str) {
        // A holder that is alive shows it within a third of its TTL.
        let look = if term.worth_waiting { term.left.min(record.ttl / 3) } else { term.left };
        self.wake = self.wake.into_iter().chain([look]).min();
        self.awaited |= term.worth_waiting;
        if term.silent {
            let item = &record.item;
            self.notices
                .push(format!("{item}: {by} has gone silent, and loses it when the TTL is over"));
        }
    }
}

impl Project {
    /// Whether other machines use the store too.
    pub fn is_shared(&self) -> bool {
        self.leases.store().is_shared()
    }

    /// A time on this clock by which the entry had been written.
    pub(super) fn written_by(&self, entry: &Entry) -> Option<Timestamp> {
        match self.is_shared() {
            true => Some(self.observer.watched(entry).first_seen(Timestamp::now())),
            false => entry.record().map(|record| record.renewed_at),
        }
    }

    /// For a held record that is not of this ledger. A single look has watched nothing, so it goes
    /// by the recorded time, as the `lease` commands do.
    pub(super) fn is_abandoned(&self, entry: &Entry, survey: &Survey) -> Result<bool> {
        let glance = survey.mode == SurveyMode::View && self.observer.watched(entry).is_inherited();
        Ok(match self.term(entry, survey.now)?.filter(|_| !glance) {
            Some(term) => term.left.is_zero(),
            None => self.leases.is_abandoned(entry)?,
        })
    }

    /// `None` unless the holder may be on another machine.
    fn term(&self, entry: &Entry, now: Timestamp) -> Result<Option<Term>> {
        let Some(record) = entry.record().filter(|_| self.is_shared()) else { return Ok(None) };
        let timed = matches!(self.leases.standing(entry)?, Standing::Until(_) | Standing::Expired);
        Ok(timed.then(|| self.observer.watched(entry).term(record, now)))
    }

    /// Whether a result waits to be landed whose commits are on another machine.
    pub(super) fn lacks_result(&self, record: &Record) -> Result<bool> {
        let waits =
            self.is_shared() && matches!(record.state, State::Retry { .. } | State::Released);
        match History::of(record).result.filter(|_| waits) {
            Some(result) => Ok(self.repo.git().commit(result.commit.as_str())?.is_none()),
            None => Ok(false),
        }
    }

    /// A branch that was never pushed is missing from every other clone, and was not deleted there.
    pub(super) fn made_here(
        &self,
        record: &Record,
        review: &Review,
        ledger_id: &str,
    ) -> Result<bool> {
        Ok(match &review.published {
            Some(published) => {
                is_of(record, ledger_id)
                    && self.repo.git().commit(published.commit.as_str())?.is_some()
            }
            None => true,
        })
    }

    /// An open item's lease, with what only watching can tell.
    pub(super) fn seen_from_here(
        &self,
        entry: &Entry,
        mut lease: Lease,
        ledger_id: &str,
        survey: &mut Survey,
    ) -> Result<Lease> {
        let Some(stored) = entry.record() else { return Ok(lease) };
        let (watched, now) = (self.observer.watched(entry), survey.now);
        match &mut lease {
            Lease::Taken { by, .. } if !is_of(stored, ledger_id) => {
                if let Some(term) = self.term(entry, now)? {
                    survey.elsewhere.expect(term, stored, by);
                }
            }
            Lease::Settled(record) if **record == *stored => {
                // Paying for the item again is the last resort, so its host has a TTL to land it.
                let term = watched.term(stored, now);
                if let Holder::Attempt { host, .. } = &stored.holder
                    && !is_of(stored, ledger_id)
                    && !term.left.is_zero()
                    && self.lacks_result(stored)?
                {
                    let by = format!("another Tenure on {host}, which has a result to land,");
                    survey.elsewhere.expect(term, stored, &by);
                    let by = by.trim_end_matches(',').to_owned();
                    return Ok(Lease::Taken { role: stored.role.clone(), by });
                }
                watched.localise(std::sync::Arc::make_mut(record), now);
            }
            Lease::Taken { .. }
            | Lease::Settled(_)
            | Lease::Free
            | Lease::ClosedElsewhere
            | Lease::Unreadable(_) => {}
        }
        Ok(lease)
    }
}

fn is_of(record: &Record, ledger_id: &str) -> bool {
    matches!(&record.holder, Holder::Attempt { ledger, .. } if ledger == ledger_id)
}
