//! Gathers a repository's facts for the planner.
//!
//! The order matters: leases first, then the ledger, the backlog and the branches. Whatever a lease
//! refers to was written before the lease, so a later read is sure to see it. If a lease changes
//! meanwhile, the swap on its version fails.

mod answers;
mod branches;
mod holders;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use jiff::Timestamp;
use tenure_lease::{Entry, Holder, ItemId, Record, Version};
use tenure_lock::Verdict;

pub use self::branches::Removal;
use self::holders::Judged;
use super::Project;
use crate::backlog::{Backlog, Status};
use crate::base::error::{Error, Result};
use crate::base::sys::Moment;
use crate::domain::config::Config;
use crate::domain::lifecycle::{self, History};
use crate::domain::outcome::Saved;
use crate::domain::plan::{self, Facts, Lease, OtherHosts, Work};
use crate::domain::presence::Presence;
use crate::domain::suggestion::{Decision, Suggestion};
use crate::domain::target::Target;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::Oid;
use crate::store::ledger::{Inherited, Ledger};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SurveyMode {
    /// Shows things as they will be once dead workers have been recovered.
    View,
    /// Shows things as they are: a dead worker keeps its item until its work has been saved.
    Dispatch,
}

pub struct Survey {
    pub config: Config,
    /// The items of `closed_early` are open in it.
    pub backlog: Rc<Backlog>,
    /// The items that the backlog marks as done, although the target lacks their work.
    pub closed_early: HashSet<ItemId>,
    /// The work that a rewrite dropped from its target, if this repository has it.
    pub dropped: HashMap<ItemId, Saved>,
    pub work: Work,
    /// The branches of finished items, each as it was merged. Most have been removed.
    pub merged_branches: Vec<(ItemId, Target, Oid)>,
    pub warnings: Vec<String>,
    /// The backlog's paths that lie in the tree, relative to its root.
    pub backlog_paths: Vec<PathBuf>,
    /// The leases as they will be once `lease_updates` are written.
    pub leases: HashMap<ItemId, Lease>,
    pub versions: HashMap<ItemId, Version>,
    /// New records for the leases that are out of date. A dispatcher writes them, and a view does not.
    pub lease_updates: Vec<Record>,
    /// The live workers of the whole host.
    pub live: Vec<Worker>,
    /// The ledger's newest worker before anything else was read.
    pub since: WorkerId,
    /// Before anything was read.
    pub begun: Timestamp,
    pub now: Timestamp,
    pub other_hosts: OtherHosts,
    /// Why it is not known what became of the pull requests, as when the login of `gh` has expired.
    pub forge_problem: Option<Error>,
    pub mode: SurveyMode,
    pub ledger_id: String,
    inherited: Inherited,
}

impl Survey {
    pub fn facts<'a>(&'a self, postponed: &'a HashMap<ItemId, String>) -> Facts<'a> {
        Facts {
            items: &self.backlog.items,
            leases: &self.leases,
            postponed,
            work: &self.work,
            config: &self.config,
            now: self.now,
        }
    }

    fn note_conflicts(&mut self, record: &Record, history: &History) {
        if !history.conflicts.is_empty() {
            self.work.conflicts.insert(record.item.clone(), history.conflicts.clone());
        }
    }

    /// An item that has no lease yet takes its state from the one that release 1 kept under another id.
    fn follow_former_ids(&mut self) {
        for at in 0..self.backlog.items.len() {
            let item = &self.backlog.items[at];
            let Some(former) = item.former().filter(|_| !self.leases.contains_key(&item.id)) else {
                continue;
            };
            if let Some(status) =
                self.record(&former.id).and_then(|it| plan::status_by_former(item, &former, it))
            {
                Rc::make_mut(&mut self.backlog).items[at].status = status;
            }
        }
    }

    /// Has the item's lease changed to this.
    pub fn update(&mut self, record: Record) {
        self.leases.insert(record.item.clone(), Lease::Settled(record.clone().into()));
        self.lease_updates.retain(|update| update.item != record.item);
        self.lease_updates.push(record);
    }

    /// The suggestion with this id, if it is for the project in `subdir` and waits for a person. So does
    /// one whose acceptance was interrupted.
    pub fn open_suggestion(&self, id: &ItemId, subdir: &Path) -> Option<Suggestion> {
        let record = self.record(id)?;
        let History { suggestion, project, .. } = History::of(record);
        let is_abandoned = || {
            matches!(&record.holder, Holder::Process(owner) if owner.verdict() == Verdict::Dead)
                || record.renewed_at.checked_add(record.ttl).is_ok_and(|end| end <= self.now)
        };
        let waits = |it: &Suggestion| match it.decision {
            None => true,
            Some(Decision::Accepted(None)) => is_abandoned(),
            Some(Decision::Accepted(Some(_)) | Decision::Rejected) => false,
        };
        suggestion.filter(|it| waits(it) && project.unwrap_or_default() == subdir)
    }

    pub fn record(&self, item: &ItemId) -> Option<&Record> {
        match self.leases.get(item)? {
            Lease::Settled(record) => Some(record),
            Lease::Taken { .. }
            | Lease::Free
            | Lease::ClosedElsewhere
            | Lease::OfOtherProject(_)
            | Lease::Unreadable(_) => None,
        }
    }
}

impl Project {
    pub fn survey(&mut self, ledger: &Ledger, mode: SurveyMode) -> Result<Survey> {
        self.survey_with_probed(ledger, mode, &HashSet::new())
    }

    /// For a view of many repositories, which probes the workers only once. Those in `probed` were
    /// just found alive, and are not probed again.
    pub fn survey_with_probed(
        &mut self,
        ledger: &Ledger,
        mode: SurveyMode,
        probed: &HashSet<WorkerId>,
    ) -> Result<Survey> {
        let (begun, config, since) = (Timestamp::now(), self.config()?, ledger.newest()?);
        let requested = Instant::now();
        let entries = self.leases.store().list()?;
        if self.is_shared() {
            self.version_ages.record(requested, &entries);
        }
        let mut live = ledger.live()?;
        if mode == SurveyMode::View {
            let now = Moment::now();
            live.retain(|worker| probed.contains(&worker.id) || worker.counts(&now));
        }
        // If another dispatcher closed or reopened a lease, the backlog has to be read after that.
        let closed = entries.iter().filter(|it| it.record().is_some_and(|it| it.generation > 1));
        let newest = closed.filter_map(|entry| self.written_by(entry)).max();
        let backlog = self.backlog.get(&self.repo.project_dir(), &config.backlog, newest)?;
        let backlog_paths =
            backlog.paths.iter().flat_map(|path| self.paths_in_tree(path)).collect();
        let mut survey = Survey {
            other_hosts: OtherHosts::new(&config),
            forge_problem: None,
            config,
            backlog,
            closed_early: HashSet::new(),
            dropped: HashMap::new(),
            work: Work::default(),
            merged_branches: Vec::new(),
            warnings: Vec::new(),
            backlog_paths,
            leases: HashMap::with_capacity(entries.len()),
            versions: HashMap::with_capacity(entries.len()),
            lease_updates: Vec::new(),
            live,
            since,
            begun,
            now: Timestamp::now(),
            mode,
            ledger_id: ledger.id()?,
            inherited: ledger.inherited()?,
        };
        self.tips.begin_survey();
        self.review_statuses.begin_survey(mode == SurveyMode::View);
        self.add_leases(entries, ledger, &mut survey)?;
        self.finish_merged_parents(&mut survey)?;
        if !survey.closed_early.is_empty() {
            let items = Rc::make_mut(&mut survey.backlog).items.iter_mut();
            let closed = items.filter(|item| survey.closed_early.contains(&item.id));
            closed.for_each(|item| item.status = Status::Open);
        }
        survey.follow_former_ids();
        survey.forge_problem = self.review_statuses.take_problem();
        plan::add_workers(&mut survey.leases, &survey.live, &self.repo);
        let is_queued = |it: &&Worker| it.is_queued() && it.is_attempt_in(&self.repo);
        survey.work.queued = survey.live.iter().filter(is_queued).count();
        self.find_absorbed(&mut survey)?;
        Ok(survey)
    }

    /// Asks the planner what each entry means, and reads the further facts that it needs for that.
    fn add_leases(
        &mut self,
        entries: Vec<Entry>,
        ledger: &Ledger,
        survey: &mut Survey,
    ) -> Result<()> {
        let (backlog, position) = (Rc::clone(&survey.backlog), OnceCell::new());
        let leased: HashSet<&ItemId> = entries.iter().map(|entry| &entry.item).collect();
        let items = backlog.items.iter().filter(|item| leased.contains(&item.id));
        let statuses: HashMap<&ItemId, &Status> =
            items.map(|item| (&item.id, &item.status)).collect();
        let mut judged = Vec::with_capacity(entries.len());
        for mut entry in entries {
            let owner = entry.record().and_then(|record| lifecycle::project_of(record));
            if let Some(owner) = owner.filter(|owner| *owner != self.repo.subdir) {
                survey.leases.insert(entry.item.clone(), Lease::OfOtherProject(owner.into()));
                continue;
            }
            let holder = self.read_holder(&mut entry, ledger, survey)?;
            judged.push((entry, holder));
        }
        let listed = judged.iter().filter(|(entry, _)| statuses.contains_key(&entry.item));
        let landings = listed.filter_map(|(_, holder)| match holder {
            Judged::Settled(record, history) => {
                Some((&**record, history, history.landing(record)?))
            }
            Judged::Other(_) => None,
        });
        let mut rewritten = self.check_landed(landings, survey);
        for (entry, holder) in judged {
            let mut status = statuses.get(&entry.item).copied();
            let mut reopen_if = |outlasts: bool, survey: &mut Survey| {
                if outlasts && status == Some(&Status::Done) {
                    survey.closed_early.insert(entry.item.clone());
                    status = Some(&Status::Open);
                }
                status
            };
            let (mut lease, result) = match holder {
                Judged::Other(lease) => {
                    let held = entry.record().filter(|_| matches!(lease, Lease::Taken { .. }));
                    let outlasts = |it: &Record| plan::outlasts_closing(it, &History::default());
                    reopen_if(held.is_some_and(outlasts), survey);
                    held.iter().for_each(|held| survey.note_conflicts(held, &History::of(held)));
                    (lease, None)
                }
                Judged::Settled(record, history) => {
                    let presence = rewritten.remove(&entry.item);
                    if let Some(Presence::Dropped(_, Some(work))) = &presence {
                        survey.dropped.insert(entry.item.clone(), work.clone());
                    }
                    let listed_as = statuses.get(&entry.item).copied();
                    let (record, history) =
                        self.catch_up((record, history), listed_as, presence, survey, &position)?;
                    let status = reopen_if(plan::outlasts_closing(&record, &history), survey);
                    survey.note_conflicts(&record, &history);
                    self.note_branch(&record, &history, survey)?;
                    let changed =
                        entry.record().is_some_and(|it| it.renewed_at != record.renewed_at);
                    if changed {
                        survey.lease_updates.push((*record).clone());
                    }
                    let result =
                        plan::needed_commit(&record, &history).filter(|_| !changed).cloned();
                    (plan::settled_lease(record, &history, status), result)
                }
            };
            if self.is_shared() && status == Some(&Status::Open) && self.wants(&entry.item) {
                lease = self.adjust_for_other_hosts(&entry, lease, result.as_ref(), survey)?;
            }
            survey.versions.insert(entry.item.clone(), entry.version);
            survey.leases.insert(entry.item, lease);
        }
        Ok(())
    }

    /// A backlog path relative to the tree's root, both as named and with its link resolved.
    fn paths_in_tree(&self, path: &Path) -> Vec<PathBuf> {
        let named = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let both = [named(), path.canonicalize().ok()].into_iter().flatten();
        let inside =
            both.filter_map(|path| Some(path.strip_prefix(&self.repo.root).ok()?.to_owned()));
        inside.filter(|path| !path.as_os_str().is_empty()).collect()
    }

    /// The target's tip. Its commits are fetched if they are missing. Fails if it lacks the project.
    pub fn tip(&mut self, target: &Target) -> Result<Oid> {
        let git = self.repo.git();
        let tip = self.tips.of(&git, target)?.get(&target.branch).cloned();
        let tip = tip.ok_or_else(|| target.missing())?;
        target.fetch(&git, &target.branch, &tip)?;
        let dir = self.repo.subdir.to_string_lossy();
        if !dir.is_empty()
            && git.ask(&["rev-parse", "-q", "--verify", &format!("{tip}:{dir}")])?.is_none()
        {
            return Err(Error::usage(format!(
                "{target} has no directory {dir}, so no attempt can work there"
            ))
            .hint(format!("commit the project's files to {target}")));
        }
        Ok(tip)
    }
}
