//! Options that several commands share.

use std::path::PathBuf;

use tenure_lease::{Holder, Store};

use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::home::Home;
use crate::ledger::{Ledger, Worker, WorkerId};
use crate::project::{Overrides, Project};
use crate::quote::typed;
use crate::repo::Repo;

#[derive(clap::Args)]
pub struct RepoArg {
    /// The repository [default: the one you are in]
    #[arg(long, value_name = "PATH")]
    repo: Option<PathBuf>,
}

impl RepoArg {
    pub fn find(&self) -> Result<Repo> {
        Repo::find(self.repo.as_deref())
    }

    /// For commands that also work outside any repository.
    pub fn find_if_any(&self) -> Result<Option<Repo>> {
        if self.repo.is_some() { self.find().map(Some) } else { Ok(self.find().ok()) }
    }

    /// The worker with this id, or else the item's live or latest one. Outside a repository an item
    /// is looked for in all of them.
    pub fn worker(&self, ledger: &Ledger, id: &str) -> Result<Worker> {
        if let Some(worker) =
            id.parse::<WorkerId>().ok().map(|id| ledger.worker(id)).transpose()?.flatten()
        {
            return Ok(worker);
        }
        let repo = self.find_if_any()?;
        let mut workers =
            id.parse().map_or(Ok(Vec::new()), |item| ledger.attempts(&item, repo.as_ref()))?;
        // A reservation that came to nothing has neither a process nor a log.
        workers.retain(|worker| worker.stage.is_live() || worker.process.is_some());
        if workers.iter().any(|worker| worker.repo.git_dir != workers[0].repo.git_dir) {
            return Err(Error::usage(format!("several repositories have an item {id}"))
                .hint("choose one with `--repo PATH`"));
        }
        workers.pop().ok_or_else(|| {
            self.runs_elsewhere(ledger, id).unwrap_or_else(|| {
                Error::usage(format!("{id} is no worker, and no item that has had one"))
                    .hint("`tenure status` lists the workers, and `tenure items` the items")
            })
        })
    }

    /// A refusal that names the host, if the item's lease can be read and is another host's.
    pub fn runs_elsewhere(&self, ledger: &Ledger, id: &str) -> Option<Error> {
        let root = self.find().ok()?.root;
        let store = Store::open(&root, &Config::read(&root).ok()?.lease.store).ok()?;
        let entry = store.read(&id.parse().ok()?).ok()??;
        let record = entry.record().filter(|record| record.state.is_held())?;
        let Holder::Attempt { host, ledger: its, worker, .. } = &record.holder else { return None };
        (ledger.id().ok().as_ref() != Some(its)).then(|| {
            Error::busy(format!("{id} is held by {worker} of another host, {host}")).hint(format!(
                "run this command there; if that host is gone, `tenure lease release --force {}` frees it", typed(id)
            ))
        })
    }
}

#[derive(clap::Args)]
pub struct BacklogArgs {
    #[command(flatten)]
    repo: RepoArg,
    /// The backlog [default: from tenure.toml, or found]
    #[arg(long, value_name = "PATH")]
    backlog: Option<PathBuf>,
}

impl BacklogArgs {
    pub fn project(&self, home: &Home, overrides: Overrides) -> Result<Project> {
        let (repo, backlog) = self.find()?;
        Project::open(home, repo, Overrides { backlog, ..overrides })
    }

    pub fn names_any(&self) -> bool {
        self.repo.repo.is_some() || self.backlog.is_some()
    }

    /// The repository, and the absolute path of the backlog if one was named.
    pub fn find(&self) -> Result<(Repo, Option<PathBuf>)> {
        let repo = self.repo.find()?;
        // A relative path is the shell's. With --repo, one that is not here is the repository's.
        let resolve = |path: &PathBuf| match self.repo.repo.is_some() && !path.exists() {
            true => Ok(repo.root.join(path)),
            false => std::path::absolute(path).cannot("resolve --backlog"),
        };
        let backlog = self.backlog.as_ref().map(resolve).transpose()?;
        Ok((repo, backlog))
    }
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    pub repo: RepoArg,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct JobsArg {
    /// How many agents to run at once [default: from tenure.toml, or 4]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
}

impl JobsArg {
    pub fn overrides(&self) -> Overrides {
        Overrides { jobs: self.jobs.map(usize::from), ..Overrides::default() }
    }
}

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn print(
        &self,
        value: &impl serde::Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        if self.json { crate::output::json(value) } else { crate::output::say(text()) }
    }
}
