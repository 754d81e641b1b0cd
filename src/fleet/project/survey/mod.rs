//! Gathering the facts. The order matters: leases first, then the ledger, the backlog and the
//! branches. Whatever a lease refers to was written before it, so it is then sure to be seen; and
//! a lease that changed meanwhile makes the swap on its version fail.

mod catch_up;
mod holders;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use jiff::Timestamp;
use tenure_lease::{ItemId, Record, Version};

use super::{Elsewhere, Project};
use crate::backlog::{Backlog, Status};
use crate::base::error::Result;
use crate::base::sys::Moment;
use crate::domain::config::Config;
use crate::domain::lifecycle::History;
use crate::domain::plan::{self, Facts, Lease};
use crate::domain::target::Target;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::Oid;
use crate::store::ledger::Ledger;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SurveyMode {
    /// As things will be once they are tidied.
    View,
    /// As they are: a dead worker keeps its item until its work has been saved.
    Dispatch,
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
    pub lease_updates: Vec<Record>,
    /// Of the whole host.
    pub live: Vec<Worker>,
    /// The newest row before anything was read.
    pub since: WorkerId,
    pub now: Timestamp,
    pub elsewhere: Elsewhere,
    pub mode: SurveyMode,
}

impl Survey {
    pub fn facts<'a>(&'a self, postponed: &'a HashMap<ItemId, String>) -> Facts<'a> {
        Facts {
            items: &self.backlog.items,
            leases: &self.leases,
            postponed,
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
    pub fn survey(&mut self, ledger: &Ledger, mode: SurveyMode) -> Result<Survey> {
        self.survey_given(ledger, mode, &HashSet::new())
    }

    /// For a view of many repositories, which probes the fleet once. `probed` were just seen to count.
    pub fn survey_given(
        &mut self,
        ledger: &Ledger,
        mode: SurveyMode,
        probed: &HashSet<WorkerId>,
    ) -> Result<Survey> {
        let (config, since) = (self.config()?, ledger.newest()?);
        let asked = Instant::now();
        let entries = self.leases.store().list()?;
        if self.is_shared() {
            self.observer.note(asked, &entries);
        }
        let mut live = ledger.live()?;
        if mode == SurveyMode::View {
            let now = Moment::now();
            live.retain(|worker| probed.contains(&worker.id) || worker.counts(&now));
        }
        // A lease that a rival closed or reopened must not meet an older reading of the backlog.
        let closed = entries.iter().filter(|it| it.record().is_some_and(|it| it.generation > 1));
        let newest = closed.filter_map(|entry| self.written_by(entry)).max();
        let backlog = self.backlog.get(&self.repo.root, &config.backlog, newest)?;
        let backlog_paths = backlog.paths.iter().flat_map(|path| self.inside(path)).collect();
        let (leases, versions, lease_updates) = Default::default();
        let (now, elsewhere) = (Timestamp::now(), Elsewhere::of(&config));
        let mut survey = Survey {
            config,
            backlog,
            backlog_paths,
            leases,
            versions,
            lease_updates,
            live,
            since,
            now,
            elsewhere,
            mode,
        };

        self.listings.begin_survey();
        let (backlog, ledger_id, here) =
            (Rc::clone(&survey.backlog), ledger.id()?, OnceCell::new());
        let leased: HashSet<&ItemId> = entries.iter().map(|entry| &entry.item).collect();
        let items = backlog.items.iter().filter(|item| leased.contains(&item.id));
        let status: HashMap<&ItemId, &Status> =
            items.map(|item| (&item.id, &item.status)).collect();
        survey.leases.reserve(entries.len());
        survey.versions.reserve(entries.len());
        for entry in entries {
            let (entry, mut lease) = self.judge(entry, ledger, &ledger_id, &survey)?;
            let status = status.get(&entry.item).copied();
            if let Lease::Settled(record) = &mut lease {
                let mut history = History::of(record);
                if let Some(newer) =
                    self.catch_up(record, &history, status, &survey, &here, &ledger_id)?
                {
                    history = History::of(&newer);
                    *record = newer.into();
                }
                if entry.record().is_some_and(|stored| stored.renewed_at != record.renewed_at) {
                    survey.lease_updates.push((**record).clone());
                }
                if status == Some(&Status::Open) && history.closed.is_some() {
                    lease = Lease::ClosedElsewhere;
                }
            }
            if self.is_shared() && status == Some(&Status::Open) && self.wants(&entry.item) {
                lease = self.seen_from_here(&entry, lease, &ledger_id, &mut survey)?;
            }
            survey.versions.insert(entry.item.clone(), entry.version);
            survey.leases.insert(entry.item, lease);
        }
        plan::add_workers(&mut survey.leases, &survey.live, &self.repo);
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

    /// The target's tip, with its commits at hand.
    pub fn tip(&mut self, target: &Target) -> Result<Oid> {
        let git = self.repo.git();
        let tip = self.listings.of(&git, target)?.get(&target.branch).cloned();
        let tip = tip.ok_or_else(|| target.missing())?;
        target.fetch(&git, &target.branch, &tip).map(|()| tip)
    }
}
