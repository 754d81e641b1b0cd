//! Gathering the facts. The order matters: leases first, then the ledger, the backlog and the
//! branches. Whatever a lease refers to was written before it, so it is then sure to be seen; and
//! a lease that changed meanwhile makes the swap on its version fail.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use jiff::Timestamp;
use tenure_lease::{Content, Entry, Holder, ItemId, Record, State, Version};

use super::{Elsewhere, Project, closing};
use crate::backlog::{Backlog, Status};
use crate::config::Config;
use crate::error::Result;
use crate::git::Oid;
use crate::land::review::Fate;
use crate::land::{Target, Trailer};
use crate::ledger::{Ledger, Task, Worker, WorkerId};
use crate::life::{self, Closed, History, Patience};
use crate::outcome::{Ending, Progress};
use crate::plan::{Facts, Lease};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lens {
    /// As things will be once they are tidied.
    Look,
    /// As they are: a dead worker keeps its item until its work has been saved.
    Act,
}

pub struct Survey {
    pub config: Config,
    pub backlog: Rc<Backlog>,
    /// The backlog's paths that lie in the tree, relative to its root.
    pub backlog_paths: Vec<PathBuf>,
    /// With the chores already applied.
    pub leases: HashMap<ItemId, Lease>,
    pub versions: HashMap<ItemId, Version>,
    /// Leases that are behind the facts, as they should be. A view only imagines them written.
    pub chores: Vec<Record>,
    /// Of the whole host.
    pub live: Vec<Worker>,
    /// The newest row before anything was read.
    pub since: WorkerId,
    pub now: Timestamp,
    pub elsewhere: Elsewhere,
    pub lens: Lens,
}

impl Survey {
    pub fn facts<'a>(&'a self, benched: &'a HashMap<ItemId, String>) -> Facts<'a> {
        Facts {
            items: &self.backlog.items,
            leases: &self.leases,
            benched,
            config: &self.config,
            now: self.now,
        }
    }

    pub fn record(&self, item: &ItemId) -> Option<&Record> {
        match self.leases.get(item)? {
            Lease::Settled(record) => Some(record),
            Lease::Taken { .. } | Lease::Free | Lease::ClosedElsewhere | Lease::Unreadable(_) => {
                None
            }
        }
    }
}

impl Project {
    pub fn survey(&mut self, ledger: &Ledger, lens: Lens) -> Result<Survey> {
        let (config, since) = (self.config()?, ledger.newest()?);
        let asked = Instant::now();
        let entries = self.leases.store().list()?;
        if self.is_shared() {
            self.observer.note(asked, &entries);
        }
        let live = if lens == Lens::Act { ledger.live()? } else { ledger.counting()? };
        // A lease that a rival closed or reopened must not meet an older reading of the backlog.
        let closed = entries.iter().filter(|it| it.record().is_some_and(|it| it.generation > 1));
        let newest = closed.filter_map(|entry| self.written_by(entry)).max();
        let backlog = self.backlog.get(&self.repo.root, &config.backlog, newest)?;
        let backlog_paths = backlog.paths.iter().flat_map(|path| self.inside(path)).collect();
        let (leases, versions, chores) = Default::default();
        let (now, elsewhere) = (Timestamp::now(), Elsewhere::of(&config));
        let mut survey = Survey {
            config,
            backlog,
            backlog_paths,
            leases,
            versions,
            chores,
            live,
            since,
            now,
            elsewhere,
            lens,
        };

        self.listings.begin_survey();
        let (backlog, ledger_id, here) =
            (Rc::clone(&survey.backlog), ledger.id()?, OnceCell::new());
        let leased: HashSet<&ItemId> = entries.iter().map(|entry| &entry.item).collect();
        let items = backlog.items.iter().filter(|item| leased.contains(&item.id));
        let status: HashMap<&ItemId, &Status> =
            items.map(|item| (&item.id, &item.status)).collect();
        for entry in &entries {
            let (entry, mut lease) = self.judge(entry.clone(), ledger, &ledger_id, &survey)?;
            let status = status.get(&entry.item).copied();
            if let Lease::Settled(record) = &mut lease {
                **record = self.catch_up(record, status, &survey, &here, &ledger_id)?;
                if entry.record().is_some_and(|stored| stored.renewed_at != record.renewed_at) {
                    survey.chores.push((**record).clone());
                }
                if status == Some(&Status::Open) && History::of(record).closed.is_some() {
                    lease = Lease::ClosedElsewhere;
                }
            }
            if self.is_shared() && status == Some(&Status::Open) && self.wants(&entry.item) {
                lease = self.seen_from_here(&entry, lease, &ledger_id, &mut survey)?;
            }
            survey.versions.insert(entry.item.clone(), entry.version);
            survey.leases.insert(entry.item, lease);
        }
        self.add_workers(&mut survey);
        Ok(survey)
    }

    /// A path of the backlog as git knows it, under its own name and that of what it links to.
    fn inside(&self, path: &std::path::Path) -> Vec<PathBuf> {
        let named = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let both = [named(), path.canonicalize().ok()].into_iter().flatten();
        let inside =
            both.filter_map(|path| Some(path.strip_prefix(&self.repo.root).ok()?.to_owned()));
        inside.filter(|path| !path.as_os_str().is_empty()).collect()
    }

    /// Whether anyone still holds a lease. One that was abandoned is settled from what is known.
    fn judge(
        &self,
        entry: Entry,
        ledger: &Ledger,
        ledger_id: &str,
        survey: &Survey,
    ) -> Result<(Entry, Lease)> {
        let record = match &entry.content {
            Content::Unreadable(cause) => {
                return Ok((entry.clone(), Lease::Unreadable(cause.clone())));
            }
            Content::Foreign => {
                let taken = Lease::Taken { role: String::new(), by: "claimed by a script".into() };
                let lease = if self.leases.abandoned(&entry)? { Lease::Free } else { taken };
                return Ok((entry, lease));
            }
            Content::Record(record) if !record.state.is_held() => {
                return Ok((entry.clone(), Lease::Settled(record.clone())));
            }
            Content::Record(record) => (**record).clone(),
        };
        let (by, own) = match &record.holder {
            Holder::Attempt { ledger, worker, .. } if ledger == ledger_id => {
                (format!("worker {worker}"), worker.parse().ok())
            }
            Holder::Attempt { host, worker, .. } => {
                (format!("worker {worker} of another Tenure on {host}"), None)
            }
            Holder::Process(owner) => (format!("claimed by {owner}"), None),
            Holder::Detached => ("claimed by a detached lease".into(), None),
            Holder::Command { process, .. } => (format!("claimed by {process}"), None),
            _ => ("claimed by an unknown kind of holder".into(), None),
        };
        let gone = match own {
            Some(id) => !survey.live.iter().any(|worker| worker.id == id),
            None => self.is_abandoned(&entry, survey)?,
        };
        if !gone {
            return Ok((entry, Lease::Taken { role: record.role, by }));
        }
        let (outcome, progress) = match own.map(|id| ledger.worker(id)).transpose()?.flatten() {
            Some(row) => {
                // Most likely it just finished, between the two readings.
                if let Some(newer) =
                    self.leases.store().read(&entry.item)?.filter(|e| e.version != entry.version)
                {
                    return self.judge_newer(newer, ledger, ledger_id, survey, record);
                }
                let ending = if row.process.is_some() { Ending::Killed } else { Ending::Revoked };
                (
                    row.outcome.or(row.stop).unwrap_or_else(|| ending.because("its process died")),
                    row.progress,
                )
            }
            None if matches!(record.holder, Holder::Attempt { .. }) => {
                let launched = record.state != State::Held || History::of(&record).result.is_none();
                (
                    Ending::Killed.because(format!("{by} stopped renewing its lease")),
                    Progress { launched, ..Progress::default() },
                )
            }
            None => (Ending::Revoked.because("a script's lease ran out"), Progress::default()),
        };
        let mut settled = life::settle(
            &record,
            &outcome,
            &progress,
            Patience::of(&survey.config.work),
            survey.now,
        );
        if self.is_shared() {
            settled = life::without_output(settled);
        }
        // Its host has had a whole TTL to come back for it.
        if own.is_none() && self.lacks_result(&settled)? {
            settled = life::without_result(&settled, survey.now);
        }
        Ok((entry, Lease::Settled(Box::new(settled))))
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

    /// Brings a record up to what people have done: closed its item, merged or deleted its branch.
    fn catch_up(
        &mut self,
        record: &Record,
        status: Option<&Status>,
        survey: &Survey,
        here: &OnceCell<Result<Closed>>,
        ledger_id: &str,
    ) -> Result<Record> {
        let history = History::of(record);
        let here = || here.get_or_init(|| closing::here(&self.repo, &survey.backlog_paths)).clone();
        let was_seen = |edit: &Closed| closing::was_seen(&self.repo, edit);
        if status == Some(&Status::Done) {
            let is_closed = history.closed.as_ref().is_some_and(|closed| closed.only_in.is_none());
            if is_closed || !history.reopened.as_ref().map_or(Ok(true), was_seen)? {
                return Ok(record.clone());
            }
            let here = here()?;
            let news = history.closed.is_none() || here.only_in.is_none();
            return Ok(if news { life::close(record, here, survey.now) } else { record.clone() });
        }
        if status == Some(&Status::Open) && history.closed.as_ref().map_or(Ok(false), was_seen)? {
            return Ok(life::reopen(record, here()?, survey.now));
        }
        // A result that was taken for turned down may yet be merged, from a renamed branch.
        let Some(mut review) =
            history.review.filter(|_| matches!(record.state, State::Review | State::Parked))
        else {
            return Ok(record.clone());
        };
        if review.target.remote.is_none()
            && self.is_shared()
            && !self.made_here(record, &review, ledger_id)?
        {
            return Ok(record.clone());
        }
        let (git, trailer) = (self.repo.git(), Trailer::new(&record.item, record.generation));
        // Its target may have been merged away or renamed since. Today's then stands in.
        if !self.listings.of(&git, &review.target)?.contains_key(&review.target.branch)
            && let Ok(today) = self.target(&survey.config)
        {
            review.target.branch = today.branch;
        }
        let tips = match &review.published {
            Some(published) => self.listings.covering(&git, &review.target, &published.commit)?,
            None => Some(self.listings.of(&git, &review.target)?),
        };
        let Some(tips) = tips else { return Ok(record.clone()) };
        Ok(match self.fates.of(&self.repo, &review, &trailer, tips)? {
            Fate::Pending => record.clone(),
            Fate::Rejected(_) if record.state == State::Parked => record.clone(),
            Fate::Merged(commit) => life::done(record, false, commit, survey.now),
            Fate::Rejected(cause) => {
                life::parked(record, Ending::Withdrawn.because(cause), survey.now)
            }
        })
    }

    /// A row holds its item from before the claim until after the lease is settled.
    fn add_workers(&self, survey: &mut Survey) {
        for worker in survey.live.iter().filter(|worker| worker.repo.git_dir == self.repo.git_dir) {
            let Task::Item { item, role, .. } = &worker.task else { continue };
            let finished = |record: &Record| {
                matches!(record.state, State::Review | State::Done | State::Parked)
            };
            if !survey.record(item).is_some_and(finished) {
                let taken =
                    Lease::Taken { role: role.clone(), by: format!("worker {}", worker.id) };
                survey.leases.insert(item.clone(), taken);
            }
        }
    }

    /// The target's tip, with its commits at hand.
    pub fn tip(&mut self, target: &Target) -> Result<Oid> {
        let git = self.repo.git();
        let tip = self.listings.of(&git, target)?.get(&target.branch).cloned();
        let tip = tip.ok_or_else(|| target.missing())?;
        target.fetch(&git, &target.branch, &tip).map(|()| tip)
    }
}
