//! The ledger's part in `lease release --force`. The lease commands otherwise call `tenure-lease`
//! directly.

use std::time::Duration;

use tenure_lease::ItemId;

use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::git::repo::Repo;
use crate::store::ledger::{Event, Kind, Ledger};

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Adds a forced release to the decision record. The lease commands work without a home, so this
/// does nothing if there is no ledger yet.
pub fn record_override(home: &Home, repo: Option<Repo>, item: &ItemId, text: &str) -> Result<()> {
    if !Ledger::exists(home) {
        return Ok(());
    }
    let (repo, item) = (repo.map(|repo| repo.project_dir()), Some(item.clone()));
    let event = Event { repo, item, ..Event::new(Kind::Override, text) };
    let recorded = Ledger::open(home)?.lock_within(LOCK_TIMEOUT, |locked| {
        locked.make_room();
        locked.record(&event)
    })?;
    recorded.ok_or_else(|| Error::failed("the admission lock stayed busy"))
}
