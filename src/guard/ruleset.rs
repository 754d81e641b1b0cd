//! Everything that the hook needs to know besides the tool call. A worker fixes this before its
//! first step. Outside a worker it is read from the files for each call.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ProtectedFiles;
use super::policy::Policy;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::config::{Config, HostConfig};
use crate::domain::worker::Worker;
use crate::git::repo::Repo;

#[derive(Serialize, Deserialize)]
pub struct Rules {
    pub(super) home: Home,
    /// The tree that the agent works in.
    pub(super) tree: PathBuf,
    /// The operator's tree and repository.
    pub(super) repo: Repo,
    pub(super) policy: Policy,
    pub(super) worker_pid: Option<u32>,
    /// The branch that the worker was started on, and those that it has pushed.
    pub own_branches: Vec<String>,
    protection: Source,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    Fixed(Protection),
    /// Finding the protected files may start git, and most tool calls touch no file.
    #[serde(skip)]
    OnDemand(Box<Config>, OnceCell<Result<Protection>>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Protection {
    pub in_tree: ProtectedFiles,
    /// The programs and scripts of the agent and of the hook, wherever they are.
    pub programs: Vec<PathBuf>,
}

impl Rules {
    /// `scripts` are the agent's own files. This reads the policy files.
    pub fn of_worker(
        home: &Home,
        row: &Worker,
        config: &Config,
        host: &HostConfig,
        scripts: &[PathBuf],
    ) -> Result<Rules> {
        Ok(Rules {
            home: home.clone(),
            tree: row.tree.clone(),
            repo: row.repo.clone(),
            policy: Policy::read(home, &row.repo, &config.sandbox)?,
            worker_pid: row.process.as_ref().map(|process| process.pid()),
            own_branches: row.push.iter().flat_map(|push| push.own.clone()).collect(),
            protection: Source::Fixed(Protection::find(&row.repo, config, host, scripts)?),
        })
    }

    /// The rules of the tree that holds `cwd`, as its files have them now.
    pub fn outside_worker(home: Home, cwd: &Path) -> Result<Rules> {
        let root = super::scene::resolve(cwd, true);
        let repo = Repo::find(root.ancestors().find(|dir| dir.exists()));
        let repo = repo.unwrap_or_else(|_| Repo::at(root.clone(), root.join(".git")));
        let config = Config::of(&repo)?;
        Ok(Rules {
            tree: Repo::holding(&root).map_or(root, |own| own.root),
            policy: Policy::read(&home, &repo, &config.sandbox)?,
            worker_pid: None,
            own_branches: Vec::new(),
            protection: Source::OnDemand(Box::new(config), OnceCell::new()),
            home,
            repo,
        })
    }

    /// Adds a path in the tree to a worker's protected files.
    pub fn protecting(mut self, path: &Path) -> Rules {
        if let Source::Fixed(protection) = &mut self.protection {
            protection.in_tree.add(path);
        }
        self
    }

    /// For a worker's next agent, which runs in another tree.
    pub fn in_tree(self, tree: &Path) -> Rules {
        Rules { tree: tree.to_owned(), ..self }
    }

    pub(super) fn protection(&self) -> Result<&Protection> {
        match &self.protection {
            Source::Fixed(protection) => Ok(protection),
            Source::OnDemand(config, found) => {
                let host = || HostConfig::read(&self.home).unwrap_or_default();
                let find = || Protection::find(&self.repo, config, &host(), &[]);
                found.get_or_init(find).as_ref().map_err(Clone::clone)
            }
        }
    }
}

impl Protection {
    fn find(
        repo: &Repo,
        config: &Config,
        host: &HostConfig,
        scripts: &[PathBuf],
    ) -> Result<Protection> {
        let words = host
            .guard
            .iter()
            .chain(config.all_agents().flat_map(|(_, agent)| &agent.command))
            .map(PathBuf::from);
        let programs = words.filter(|word| word.is_file()).chain(scripts.iter().cloned());
        Ok(Protection {
            in_tree: ProtectedFiles::of(repo, config, scripts)?,
            programs: programs.collect(),
        })
    }
}
