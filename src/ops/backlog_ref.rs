//! Which backlog a call is about.

use std::path::PathBuf;

use crate::base::error::Result;
use crate::base::home::Home;
use crate::fleet::project::{Overrides, Project};
use crate::git::repo::Repo;

#[derive(Debug, Clone)]
pub struct BacklogRef {
    pub repo: Repo,
    /// An absolute path that replaces the backlog named in `tenure.toml`.
    pub path: Option<PathBuf>,
}

impl BacklogRef {
    /// The backlog that the repository is configured with.
    pub fn of(repo: Repo) -> BacklogRef {
        BacklogRef { repo, path: None }
    }

    pub fn open(&self, home: &Home, overrides: Overrides) -> Result<Project> {
        let backlog = self.path.clone();
        Project::open(home, self.repo.clone(), Overrides { backlog, ..overrides })
    }
}
