//! Storing the suggestions that a worker's agent makes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::{Change, ItemId, Store, Swap};

use crate::backlog;
use crate::base::error::{Error, Result};
use crate::domain::config::Config;
use crate::domain::finding::Finding;
use crate::domain::lifecycle::{History, decision};
use crate::domain::suggestion::Suggestion;
use crate::domain::text;
use crate::domain::worker::Worker;
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;

#[derive(Debug, Serialize, Deserialize)]
pub struct Suggested {
    /// For a duplicate, that of the earlier suggestion or of the item with this title.
    pub id: ItemId,
    pub duplicate: bool,
}

pub struct Suggestions {
    store: Store,
    items: Vec<backlog::Item>,
}

impl Suggestions {
    pub fn of(repo: &Repo) -> Result<Suggestions> {
        let config = Config::of(repo)?;
        // The run may have been given a backlog on the command line, or may be drafting the first.
        let items = backlog::read(&repo.project_dir(), &config.backlog).unwrap_or_default().items;
        Ok(Suggestions { store: Store::open(&repo.root, &config.lease.store)?, items })
    }

    pub fn add(&self, ledger: &Ledger, row: &Worker, suggestion: Suggestion) -> Result<Suggested> {
        if let Some(item) = self.items.iter().find(|it| text::is_same(&it.title, &suggestion.title))
        {
            return Ok(Suggested { id: item.id.clone(), duplicate: true });
        }
        for id in &suggestion.after {
            if row.item() != Some(id) && !self.knows(id)? {
                return Err(Error::not_found(format!(
                    "--after names {id}, which is no item or suggestion"
                ))
                .hint("suggest what comes first before what depends on it"));
            }
        }
        let (subdir, now) = (&row.repo.subdir, Timestamp::now());
        let id = suggestion.id(subdir)?;
        let record = decision::suggested(id.clone(), suggestion, subdir, now);
        let duplicate = self.store.swap(Change::put(None, record))? == Swap::Lost;
        if !duplicate {
            crate::base::fault::point("suggested");
            ledger.lock(|locked| {
                locked.amend(row.id, |row| row.progress.suggested.push(id.clone()))
            })?;
        }
        Ok(Suggested { id, duplicate })
    }

    /// Those of the project's earlier audits, whatever became of them.
    pub fn findings(&self, repo: &Repo) -> Result<Vec<Finding>> {
        let histories =
            self.store.list()?.into_iter().filter_map(|entry| entry.record().map(History::of));
        let own = histories.filter(|it| it.project.clone().unwrap_or_default() == repo.subdir);
        Ok(own.filter_map(|history| history.suggestion?.finding).collect())
    }

    fn knows(&self, id: &ItemId) -> Result<bool> {
        let is_suggestion = |entry: tenure_lease::Entry| {
            entry.record().is_some_and(|it| History::of(it).suggestion.is_some())
        };
        Ok(self.items.iter().any(|item| item.id == *id)
            || self.store.read(id)?.is_some_and(is_suggestion))
    }
}
