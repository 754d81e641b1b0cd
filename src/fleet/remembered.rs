//! The repositories that `up` has remembered.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::fleet::project::{Overrides, Project};
use crate::git::repo::Repo;
use crate::store::ledger::{Ledger, Locked};

/// The next step after the ledger was lost.
pub const LOST: &str =
    "the keeper has stopped and forgotten its repositories; name them to `tenure up` again";
const FACT: &str = "repositories";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub repo: Repo,
    /// The branch that was checked out when `up` named it.
    pub target: Option<String>,
    /// When `up` was last typed.
    pub since: Timestamp,
}

impl Remembered {
    /// Fails if the repository, or the `tenure.toml` of a project in it, is no longer at its path.
    pub fn check(&self) -> Result<()> {
        let dir = self.repo.project_dir();
        let (root, noun) =
            (dir.display(), if dir == self.repo.root { "repository" } else { "project" });
        let forget = format!("tenure up --forget {}", crate::base::quote::word(&root.to_string()));
        match Repo::find(Some(&dir)) {
            Ok(found) if found == self.repo => Ok(()),
            Ok(_) | Err(_) => Err(Error::usage(format!("the {noun} at {root} is gone"))
                .hint(format!("put it back, or run `{forget}`"))),
        }
    }

    pub fn open(&self, home: &Home) -> Result<Project> {
        self.check()?;
        let mut project = Project::open(home, self.repo.clone(), Overrides::default())?;
        project.default_target.clone_from(&self.target);
        Ok(project)
    }
}

pub fn read(ledger: &Ledger) -> Result<Vec<Remembered>> {
    Ok(ledger.fact(FACT)?.unwrap_or_default())
}

pub fn write(locked: &Locked<'_>, remembered: &[Remembered]) -> Result<()> {
    locked.make_room();
    locked.set_fact(FACT, Some(&remembered))
}

/// Whether `up` has ever been told of a repository, even one that was forgotten since.
pub fn exists(ledger: &Ledger) -> Result<bool> {
    Ok(ledger.fact::<Vec<Remembered>>(FACT)?.is_some())
}
