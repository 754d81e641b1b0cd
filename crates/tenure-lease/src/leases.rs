//! Evaluating, listing and reclaiming the leases of a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Verdict;

use crate::logbook::{self, Logbook};
use crate::{Change, Content, Entry, Error, Holder, Record, Standing, State, Store, Swap};

/// The default TTL, and the default grace period.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// What is added to a TTL in a shared store, in case the holder's clock is behind this one.
const MARGIN: Duration = Duration::from_secs(15 * 60);

type AttemptVerdict = dyn Fn(&Holder) -> Verdict + Send + Sync;

/// The leases of one store, and the rules for who may claim, renew and release them. Clones share
/// the store.
#[derive(Clone)]
pub struct Leases {
    store: Arc<Store>,
    attempt_verdict: Arc<AttemptVerdict>,
    logbook: Option<Arc<Path>>,
}

/// An entry, and its standing at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Status {
    /// What the store held.
    pub entry: Entry,
    /// Whether it kept others out, and why.
    pub standing: Standing,
    /// From the record, or from the logbook for a script's ref.
    pub role: Option<String>,
    /// The claim's time, from the same source as `role`. For a script's ref with no logbook entry,
    /// the time when it was first seen.
    pub claimed_at: Option<Timestamp>,
}

/// The time limits for [`Leases::reclaim`]. The default frees just what a claim would take over.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Sweep {
    /// Replaces the TTL of detached leases, and the hour that a script's logbook entry lasts. It
    /// never shortens the lease of a process or an attempt.
    pub ttl: Option<Duration>,
    /// Replaces the hour that a script's ref lasts with no logbook entry.
    pub grace: Option<Duration>,
}

impl Leases {
    /// The leases that this store keeps.
    pub fn new(store: Store) -> Leases {
        Leases {
            store: Arc::new(store),
            attempt_verdict: Arc::new(|_| Verdict::Unknown),
            logbook: None,
        }
    }

    /// The store underneath.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Sets how to tell whether a [`Holder::Attempt`] is alive. Without it, or on
    /// [`Verdict::Unknown`], the TTL decides.
    #[must_use]
    pub fn judging_attempts(
        self,
        judge: impl Fn(&Holder) -> Verdict + Send + Sync + 'static,
    ) -> Leases {
        Leases { attempt_verdict: Arc::new(judge), ..self }
    }

    /// Shares a YAML logbook with a script that makes plain refs. The script's refs expire
    /// according to their entries, and the file is brought up to date after every change made
    /// through `self`.
    #[must_use]
    pub fn with_logbook(self, file: impl Into<PathBuf>) -> Leases {
        Leases { logbook: Some(file.into().into()), ..self }
    }

    /// Whether the entry has a holder that lost the right to it. An unreadable one is an error.
    pub fn is_abandoned(&self, entry: &Entry) -> Result<bool, Error> {
        if let Some(error) = entry.error() {
            return Err(error);
        }
        Ok(self.standing(entry)?.is_abandoned())
    }

    /// Whether the entry keeps others out now, and why. In a shared store, a TTL is counted from
    /// the recorded time, and is longer by a margin: itself again, or 15 minutes if that is less.
    pub fn standing(&self, entry: &Entry) -> Result<Standing, Error> {
        Ok(self.evaluate(entry.clone(), &self.read_logbook()?, &Sweep::default())?.standing)
    }

    /// Every lease that is not released, ordered by item.
    pub fn list(&self) -> Result<Vec<Status>, Error> {
        self.survey(&Sweep::default())
    }

    /// The held leases as a logbook: a YAML list of `id`, `role`, `ref` and `claimed_at`.
    pub fn format_logbook(statuses: &[Status]) -> String {
        logbook::of(statuses)
    }

    /// Frees the abandoned leases, and returns each as it was. A lease that cannot be read or freed
    /// gets its own error, and does not stop the others.
    ///
    /// This only tidies up: a claim takes over an abandoned lease by itself.
    pub fn reclaim(&self, sweep: &Sweep) -> Result<Vec<Result<Status, Error>>, Error> {
        let mut statuses = self.survey(sweep)?;
        let mut outcomes: Vec<_> =
            statuses.iter().flat_map(|it| it.entry.error()).map(Err).collect();
        statuses.retain(|status| status.standing.is_abandoned());
        let changes: Vec<Change> = statuses.iter().map(|status| freeing(&status.entry)).collect();
        for (status, swap) in statuses.into_iter().zip(self.store.backend.swap(&changes)) {
            match swap {
                Ok(Swap::Won(_)) => outcomes.push(Ok(status)),
                // The lease was renewed or taken over after it was evaluated.
                Ok(Swap::Lost) => {}
                Err(error) => outcomes.push(Err(error)),
            }
        }
        let tidied = self.forget_removed_refs().and(self.update_logbook().map_err(Error::stale));
        outcomes.extend(tidied.err().map(Err));
        Ok(outcomes)
    }

    fn survey(&self, sweep: &Sweep) -> Result<Vec<Status>, Error> {
        let mut entries = self.store.list()?;
        entries.retain(|entry| entry.record().is_none_or(|record| record.state != State::Released));
        let logbook = self.read_logbook()?;
        entries.into_iter().map(|entry| self.evaluate(entry, &logbook, sweep)).collect()
    }

    /// Callers must read the logbook after the entry. Otherwise a script's new claim could be given
    /// the time of the previous claim.
    pub(crate) fn evaluate(
        &self,
        entry: Entry,
        logbook: &Logbook,
        sweep: &Sweep,
    ) -> Result<Status, Error> {
        let verdict = |holder: &Holder| self.verdict(holder);
        let timed = |since, span: Option<Duration>, then| {
            Standing::timed(since, span.unwrap_or(HOUR), Timestamp::now(), then)
        };
        let written_at = |entry: &Entry| self.store.backend.written_at(entry);
        let row = logbook.row(&entry, written_at, logbook::BETWEEN_WRITES);
        let (standing, role, claimed_at) = match (&entry.content, row) {
            (Content::Record(record), _) => {
                let margin = if self.store.is_shared() { MARGIN } else { Duration::ZERO };
                let standing =
                    Standing::of_record(record, verdict, sweep.ttl, margin, Timestamp::now());
                (standing, Some(record.role.clone()), Some(record.claimed_at))
            }
            (Content::Foreign, Some(row)) => {
                let standing = timed(row.claimed_at, sweep.ttl, Standing::Expired);
                (standing, row.role.clone(), Some(row.claimed_at))
            }
            (Content::Foreign, None) => {
                let seen = self.store.backend.first_seen(&entry)?;
                (timed(seen, sweep.grace, Standing::Orphaned), None, Some(seen))
            }
            (Content::Unreadable(_), _) => (Standing::Unreadable, None, None),
        };
        Ok(Status { entry, standing, role, claimed_at })
    }

    pub(crate) fn verdict(&self, holder: &Holder) -> Verdict {
        match holder {
            Holder::Process(owner) => owner.verdict(),
            Holder::Command { process, wrapper } => match (process.verdict(), wrapper.verdict()) {
                (Verdict::Alive, _) | (_, Verdict::Alive) => Verdict::Alive,
                (Verdict::Unknown, _) | (_, Verdict::Unknown) => Verdict::Unknown,
                (Verdict::Dead, Verdict::Dead) => Verdict::Dead,
            },
            Holder::Attempt { .. } => (self.attempt_verdict)(holder),
            Holder::Detached => Verdict::Unknown,
        }
    }

    pub(crate) fn read_logbook(&self) -> Result<Logbook, Error> {
        self.logbook.as_deref().map_or_else(|| Ok(Logbook::default()), logbook::read)
    }

    pub(crate) fn update_logbook(&self) -> Result<(), Error> {
        self.logbook.as_deref().map_or(Ok(()), |file| logbook::update(file, &*self.store.backend))
    }

    /// A script's next claim may point at the same commit, and must not inherit an expired grace
    /// period.
    pub(crate) fn forget_removed_refs(&self) -> Result<(), Error> {
        let entries = self.store.list()?;
        let foreign = entries.iter().filter(|entry| entry.content == Content::Foreign);
        self.store.backend.remember_only(&Vec::from_iter(foreign))
    }
}

impl std::fmt::Debug for Leases {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Leases").field("logbook", &self.logbook).finish_non_exhaustive()
    }
}

/// The change that frees a lease and keeps its item's history.
pub(crate) fn freeing(entry: &Entry) -> Change {
    match entry.record().filter(|record| record.has_history()) {
        Some(record) => {
            Change::put(Some(&entry.version), Record { state: State::Released, ..record.clone() })
        }
        None => Change::delete(entry.item.clone(), &entry.version),
    }
}
