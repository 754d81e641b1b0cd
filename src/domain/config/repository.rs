//! A repository's `tenure.toml`.

use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::agents::AgentConfig;
use super::review::{ReviewConfig, VerifyConfig};
use super::{SandboxConfig, Template, values};
use crate::backlog::{self, Filter};
use crate::base::error::{Error, Result};
use crate::base::pattern::Pattern;
#[cfg(test)]
use crate::base::schema;
use crate::base::usage::Cap;
use crate::git::repo::{self, Repo};

pub const FILE: &str = repo::PROJECT_FILE;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where the items come from.
    pub backlog: backlog::Settings,
    /// The default agent.
    pub agent: AgentConfig,
    /// A named agent, with the same keys as `[agent]`.
    pub agents: IndexMap<String, AgentConfig>,
    /// How items are worked, checked and landed.
    pub work: WorkConfig,
    /// The merge queue, which checks results before they land.
    pub queue: QueueConfig,
    /// What Tenure itself checks about a result.
    pub verify: VerifyConfig,
    /// The reviewing agent, and feedback from pull requests.
    pub review: ReviewConfig,
    /// What agents, `setup` and `check` can read, write and reach.
    pub sandbox: SandboxConfig,
    /// Where Tenure records who works on which item.
    pub lease: LeaseConfig,
    /// What agents may not change.
    pub guard: GuardConfig,
    /// A class of items with its own prompt, agent or limit. An item gets the first role in the
    /// file that matches it.
    pub role: IndexMap<String, Role>,
}

impl Config {
    /// A project's settings, from the user's own tree and never an attempt's copy. Its patterns start
    /// at the root. What a project above it protects is protected too.
    pub fn of(repo: &Repo) -> Result<Config> {
        let mut config = Config::with_patterns_from_root(repo)?;
        for outer in repo.enclosing_projects() {
            config.guard.protect.extend(Config::with_patterns_from_root(&outer)?.guard.protect);
        }
        Ok(config)
    }

    /// Like [`Config::of`], but `None` where a missing or empty file would give the defaults.
    pub fn written(repo: &Repo) -> Result<Option<Config>> {
        let config = Config::of(repo)?;
        let file = std::fs::metadata(repo.project_dir().join(FILE));
        Ok(Some(config).filter(|_| file.is_ok_and(|file| file.len() > 0)))
    }

    fn with_patterns_from_root(repo: &Repo) -> Result<Config> {
        let dir = repo.project_dir();
        let mut config = Config::read(&dir)?;
        let Config { work, guard, verify, .. } = &mut config;
        let others = guard.protect.iter_mut().chain(&mut verify.tests);
        for pattern in work.cache.iter_mut().chain(&mut work.setup_inputs).chain(others) {
            *pattern = pattern.starting_at(&repo.subdir).map_err(|cause| {
                Error::usage(format!("{}: {cause}", dir.join(FILE).display()))
                    .hint("rename the project's directory, or use a pattern without a slash")
            })?;
        }
        Ok(config)
    }

    /// The file in `dir`, as it is written.
    pub fn read(dir: &Path) -> Result<Config> {
        let mut config: Config = super::file::read(&dir.join(FILE))?;
        config
            .check_agent_names()
            .map_err(|it| it.reworded(|cause| format!("{}: {cause}", dir.join(FILE).display())))?;
        if config.work.land == Land::Pr {
            config.work.remote.get_or_insert_with(|| "origin".into());
        }
        Ok(config)
    }

    /// Reads only the store, so that a mistake elsewhere in the file does not stop a script from
    /// releasing its leases.
    pub fn read_store(dir: &Path) -> Result<String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Part {
            lease: LeaseConfig,
            #[serde(flatten)]
            rest: toml::Table,
        }
        let Part { lease, rest } = super::file::read(&dir.join(FILE))?;
        // A misspelt or misplaced `store` must not read as unset. Reading everything reports it.
        Ok(if has_stray_lease_key(&[], &rest) {
            Config::read(dir)?.lease.store
        } else {
            lease.store
        })
    }

    /// Whether the agent after a failure goes on from the earlier work.
    pub fn retries_from_work(&self, is_preset: bool) -> bool {
        self.work.retry_from.map_or(is_preset, |from| from == RetryFrom::Work)
    }

    /// How many results may be in the queue before agents stop starting.
    pub fn longest_queue(&self) -> usize {
        self.work.jobs.max(2 * self.queue.parallel * self.queue.batch)
    }

    #[cfg(test)]
    pub fn sample(text: &str) -> Config {
        super::file::parse(Path::new(FILE), text).unwrap()
    }
}

/// Whether a key in the table at `path`, or below it, looks like an attempt at `[lease]` or `store`.
/// Values are not looked at, and neither are the names that users choose: roles and items' fields.
fn has_stray_lease_key(path: &[&str], table: &toml::Table) -> bool {
    if matches!(path, ["backlog", "skip"] | ["role", _, "match"]) {
        return false;
    }
    table.iter().any(|(key, value)| {
        let is_role_name = matches!(path, ["role" | "agents"]) && value.is_table();
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let mut tables = values.iter().filter_map(toml::Value::as_table);
        (!is_role_name && resembles_lease_key(key))
            || tables.any(|inner| has_stray_lease_key(&[path, &[key]].concat(), inner))
    })
}

/// True of `Leases`, `stroe`, `storage` and `gitStore`, and not of `release` or `restore`.
fn resembles_lease_key(key: &str) -> bool {
    let capitals = key.match_indices(char::is_uppercase).map(|(at, _)| &key[at..]);
    let mut words = capitals.chain([key]).flat_map(|rest| rest.split(|c: char| !c.is_alphabetic()));
    words.any(|word| {
        let word = word.to_lowercase();
        [("lease", "leas"), ("store", "stor")]
            .iter()
            .any(|(name, stem)| word.starts_with(stem) || strsim::osa_distance(&word, name) <= 1)
    })
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct WorkConfig {
    /// How many agents run at once, for each `run` or keeper. Checks in the merge queue do not
    /// count.
    #[serde(deserialize_with = "values::at_least_one")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub jobs: usize,
    /// What happens to a result: `branch` leaves it on `tenure/<id>` for review, `merge` lands it
    /// on the target, and `pr` opens a pull request.
    pub land: Land,
    /// The branch that results are for. If unset, it is the branch that is checked out when you
    /// type `run` or `up`.
    pub target: Option<String>,
    /// The git remote that has the target and gets the results. If unset, it is this repository, or
    /// `origin` with `land = "pr"`.
    pub remote: Option<String>,
    /// Untracked files and directories, such as `.env`, that each tree gets a copy of.
    #[serde(deserialize_with = "values::inner_paths")]
    #[cfg_attr(test, schemars(with = "schema::Names"))]
    pub copy: Vec<std::path::PathBuf>,
    /// A shell command that prepares each tree, such as `npm ci`.
    pub setup: Option<String>,
    /// Ignored paths, such as `node_modules`, that are kept from one attempt to the next.
    pub cache: Vec<Pattern>,
    /// With `cache`, `setup` runs again only when one of these files has changed.
    pub setup_inputs: Vec<Pattern>,
    /// A shell command that must pass on each result, such as `npm test`.
    pub check: Option<String>,
    /// Start nothing if `setup` or `check` already fails on the target.
    pub check_base: bool,
    /// How often a failed check is run again before the result is blamed.
    #[serde(deserialize_with = "values::reruns")]
    #[cfg_attr(test, schemars(range(max = 10)))]
    pub check_reruns: usize,
    /// The subject of a result's commit, such as `chore: {{ item.title }}`. If unset, it is the
    /// agent's subject or follows the project's convention.
    pub commit_subject: Option<Template>,
    /// How many attempts each item gets in total. Paid runs are limited to twice this number.
    #[serde(deserialize_with = "values::at_least_one")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub attempts: usize,
    /// How many dollars one item may cost in total, with its retries and reviews. If unset, there
    /// is no limit.
    #[serde(deserialize_with = "values::cap")]
    #[cfg_attr(test, schemars(extend("exclusiveMinimum" = 0)))]
    pub max_usd: Option<f64>,
    /// How many tokens one item may use in total. If unset, there is no limit.
    pub max_tokens: Option<std::num::NonZeroU64>,
    /// Where the next agent starts after a failure: from the failed `work`, or from the `target`.
    /// If unset, it is `work` for an agent with `use`, and `target` for one with `command`.
    pub retry_from: Option<RetryFrom>,
    /// Start an item on top of the results that it depends on, while they await review.
    pub stack: bool,
    /// The delay after the first failure of an item or an agent. It grows with each further
    /// failure.
    #[serde(with = "values::duration")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub backoff: Duration,
    /// The time limit for the agent, and separately for each `setup` and `check`.
    #[serde(with = "values::deadline")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub timeout: Duration,
    /// How many results may wait for you, counting those that are being worked on.
    pub max_review: usize,
    /// How long a finished item's saved attempts are kept.
    #[serde(with = "values::duration")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub keep_attempts: Duration,
}

impl WorkConfig {
    pub fn cap(&self) -> Cap {
        Cap { usd: self.max_usd, tokens: self.max_tokens.map(Into::into) }
    }
}

impl Default for WorkConfig {
    fn default() -> Self {
        WorkConfig {
            jobs: 4,
            land: Land::Branch,
            target: None,
            remote: None,
            copy: Vec::new(),
            setup: None,
            cache: Vec::new(),
            setup_inputs: Vec::new(),
            check: None,
            check_base: true,
            check_reruns: 0,
            commit_subject: None,
            attempts: 3,
            max_usd: None,
            max_tokens: None,
            retry_from: None,
            stack: false,
            backoff: Duration::from_secs(10),
            timeout: Duration::from_secs(3600),
            max_review: 20,
            keep_attempts: Duration::from_secs(30 * 86_400),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Land {
    Branch,
    Merge,
    Pr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum RetryFrom {
    Work,
    Target,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct QueueConfig {
    /// How many checks run at once.
    #[serde(deserialize_with = "values::queue_size")]
    #[cfg_attr(test, schemars(range(min = 1, max = 100)))]
    pub parallel: usize,
    /// How many results one check may cover.
    #[serde(deserialize_with = "values::queue_size")]
    #[cfg_attr(test, schemars(range(min = 1, max = 100)))]
    pub batch: usize,
}

impl Default for QueueConfig {
    fn default() -> Self {
        QueueConfig { parallel: 1, batch: 1 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct LeaseConfig {
    /// Where leases are kept: `local` for this repository, a git remote, or
    /// `etcd://HOST:PORT/PREFIX`.
    pub store: String,
    /// How long another machine may be silent before it loses its items.
    #[serde(with = "values::deadline")]
    #[cfg_attr(test, schemars(with = "schema::Duration"))]
    pub ttl: Duration,
}

impl LeaseConfig {
    const LOCAL: &str = "local";

    /// The store, unless it is the repository itself. `local` always means the repository, even if
    /// a remote has that name.
    pub fn shared_store(&self) -> Option<&String> {
        Some(&self.store).filter(|store| *store != LeaseConfig::LOCAL)
    }
}

impl Default for LeaseConfig {
    fn default() -> Self {
        LeaseConfig { store: LeaseConfig::LOCAL.into(), ttl: Duration::from_secs(3600) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct GuardConfig {
    /// Protected files, in addition to the built-in ones.
    pub protect: Vec<Pattern>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    /// The fields that an item must have, such as `{ kind = ["bug"] }`. Every key must match one of
    /// its values. If unset, the role takes the items that no other role matches.
    #[serde(rename = "match")]
    pub filter: Option<Filter>,
    /// How many of the role's items run at once in this repository. If unset, there is no limit.
    pub max: Option<usize>,
    /// The role's items go first, and while one is open every other role is limited to
    /// `others_max`.
    pub urgent: bool,
    /// How many items of each other role may run while an urgent item of this role is open.
    pub others_max: usize,
    /// The prompt for the role's items. If unset, they get the default prompt.
    pub prompt: Option<Template>,
    /// The named agent for the role's items, unless an item names its own.
    pub agent: Option<String>,
}
