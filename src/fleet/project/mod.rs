//! A repository as the planner needs it: configuration, backlog and leases, read afresh each time.

mod branch_tips;
mod cached_backlog;
mod closing;
mod landed_work;
mod pull_feedback;
mod shared_store;
mod survey;
mod version_ages;

use std::collections::HashSet;
use std::path::PathBuf;

pub use survey::{Removal, Survey, SurveyMode};
use tenure_lease::{ItemId, Leases, Store};

use self::branch_tips::BranchTips;
use self::cached_backlog::CachedBacklog;
use self::landed_work::LandedWork;
use self::version_ages::VersionAges;
use crate::agent::{Agent, TypedCommand};
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::admission::Identity;
use crate::domain::config::{self, Config};
use crate::domain::lifecycle::{History, Parent};
use crate::domain::plan::{self, Facts, Lease, Next, Standing};
use crate::domain::target::Target;
use crate::git::Oid;
use crate::git::repo::Repo;
use crate::work::land::review::ReviewStatuses;

/// Settings from the command line, which override `tenure.toml`.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// An absolute path.
    pub backlog: Option<PathBuf>,
    pub jobs: Option<usize>,
    pub command: Option<TypedCommand>,
    /// The items to work. If it is empty, all are worked.
    pub only: Vec<ItemId>,
    /// Only accepted results are landed, so no agent is needed.
    pub lands_only: bool,
}

pub struct Project {
    pub repo: Repo,
    pub overrides: Overrides,
    /// The branch that was checked out when the command was typed. Switching branches later changes nothing.
    pub default_target: Option<String>,
    pub leases: Leases,
    /// Fixed for the life of this value: claims in two stores would not exclude each other.
    store: String,
    backlog: CachedBacklog,
    tips: BranchTips,
    /// The tips of merged branches. A remote may refuse, and is not asked again and again.
    tried_to_remove: HashSet<Oid>,
    /// During a survey: the parents of results that were merged whole, each with the commit that has it.
    merged_parents: Vec<(Parent, Oid)>,
    landed_work: LandedWork,
    review_statuses: ReviewStatuses,
    version_ages: VersionAges,
    /// When the forge is next asked for feedback on pull requests.
    pulls_due: Option<std::time::Instant>,
}

impl Project {
    pub fn open(home: &Home, repo: Repo, overrides: Overrides) -> Result<Project> {
        let store = Config::of(&repo)?.lease.store;
        let leases = Leases::new(Store::open(&repo.root, &store)?);
        Ok(Project {
            default_target: repo.branch()?,
            leases: leases.judging_attempts(crate::store::ledger::attempt_verdicts(home)),
            repo,
            overrides,
            store,
            backlog: CachedBacklog::default(),
            tips: BranchTips::default(),
            tried_to_remove: HashSet::new(),
            merged_parents: Vec::new(),
            landed_work: LandedWork::default(),
            review_statuses: ReviewStatuses::default(),
            version_ages: VersionAges::default(),
            pulls_due: None,
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.repo.project_dir().join(config::FILE)
    }

    pub fn config(&self) -> Result<Config> {
        let mut config = Config::of(&self.repo)?;
        if config.lease.store != self.store {
            let message =
                format!("`store` in {} changed while Tenure ran", self.config_file().display());
            return Err(
                Error::usage(message).hint("let the workers finish, then start Tenure again")
            );
        }
        if let Some(path) = &self.overrides.backlog {
            config.backlog = config.backlog.only(path.clone());
        }
        config.work.jobs = self.overrides.jobs.unwrap_or(config.work.jobs);
        Ok(config)
    }

    /// As long as this fingerprint matches, the backlog is as the last survey found it.
    pub fn backlog_fingerprint(&self) -> Option<crate::backlog::Fingerprint> {
        self.backlog.fingerprint()
    }

    /// The usable ones, by their names in `tenure.toml`. `Dispatcher::preflight` reports the others.
    pub fn identities(&self, config: &Config) -> Vec<(String, Identity)> {
        let identity =
            |name: &str| Some((name.to_owned(), self.author(config, name).ok()??.identity()));
        config.all_agents().filter_map(|(name, _)| identity(name)).collect()
    }

    /// `None` only if no agent is needed.
    pub fn author(&self, config: &Config, name: &str) -> Result<Option<Agent>> {
        let typed = self.overrides.command.as_ref();
        match Agent::resolve(config, Some(name), typed, &self.repo.project_dir()) {
            Err(_) if self.overrides.lands_only => Ok(None),
            agent => agent.map(Some),
        }
    }

    pub fn reviewer(&self, config: &Config) -> Result<Option<Agent>> {
        let Some(name) = &config.review.agent else { return Ok(None) };
        match Agent::resolve(config, Some(name), None, &self.repo.project_dir()) {
            Err(_) if self.overrides.lands_only => Ok(None),
            agent => agent.map(Some),
        }
    }

    /// Whether the command line lets this item be worked.
    fn wants(&self, item: &ItemId) -> bool {
        self.overrides.only.is_empty() || self.overrides.only.contains(item)
    }

    /// The planner's standings, with the items that `--only` does not name left out of the work.
    pub fn standings(&self, facts: &Facts<'_>) -> Result<Vec<Standing>> {
        let ids = facts.items.iter().map(|item| &item.id);
        if let Some(id) = self.overrides.only.iter().find(|only| !ids.clone().any(|id| id == *only))
        {
            return Err(Error::usage(format!("--only names {id}, which is not in the backlog"))
                .hint("`tenure items` lists the ids"));
        }
        let mut standings = plan::standings(facts);
        let is_accepted = |id| matches!(facts.leases.get(id), Some(Lease::Settled(it)) if History::of(it).accepted.is_some());
        for (id, standing) in ids.zip(&mut standings) {
            if !self.wants(id) || (self.overrides.lands_only && !is_accepted(id)) {
                standing.next = Next::LeftOut;
            }
        }
        Ok(standings)
    }

    /// Whether there is a commit, and this repository does not have it.
    pub fn lacks(&self, commit: Option<&Oid>) -> Result<bool> {
        commit.map_or(Ok(false), |commit| Ok(self.repo.git().commit(commit.as_str())?.is_none()))
    }

    pub fn target(&self, config: &Config) -> Result<Target> {
        let branch = config.work.target.clone().or_else(|| self.default_target.clone()).ok_or_else(|| {
            Error::usage(format!("no branch is checked out in {}", self.repo.root.display()))
                .hint("check out the branch that work should start from, or set `target` under [work] in tenure.toml")
        })?;
        // The remote is written into each result's lease, which other machines can read.
        if self.is_shared() && config.work.remote.as_deref().is_some_and(Store::holds_credentials) {
            return Err(Error::usage(
                "`remote` in tenure.toml holds credentials, which the store would show to others",
            )
            .hint("name a git remote instead, and keep its password in a credential helper"));
        }
        Ok(Target { branch, remote: config.work.remote.clone() })
    }
}
