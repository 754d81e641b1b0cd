//! Each project's latest base check.

use super::Ledger;
use crate::base::error::Result;
use crate::domain::base_check::BaseResult;
use crate::git::repo::Repo;

fn fact(repo: &Repo) -> String {
    format!("base_check/{}", repo.project_dir().display())
}

impl Ledger {
    pub fn base_result(&self, repo: &Repo) -> Result<Option<BaseResult>> {
        self.fact(&fact(repo))
    }

    pub fn set_base_result(&self, repo: &Repo, result: &BaseResult) -> Result<()> {
        self.lock(|locked| locked.set_fact(&fact(repo), Some(result)))
    }
}
