//! The ledger's list of waiting packs. With it each pack is announced once, and can halt its
//! repository.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Pack;
use crate::base::error::Result;
use crate::domain::admission::Pause;
use crate::domain::pack_id::PackId;
use crate::git::repo::Repo;
use crate::store::ledger::{Event, Kind, Ledger};

const FACT: &str = "packs";

#[derive(Serialize, Deserialize)]
struct Waiting {
    id: PackId,
    git_dir: PathBuf,
    halt: bool,
    since: Timestamp,
}

fn all(ledger: &Ledger) -> Result<Vec<Waiting>> {
    Ok(ledger.fact(FACT)?.unwrap_or_default())
}

/// Adds a waiting pack to the list and records an event, unless the pack is already listed.
pub fn announce(ledger: &Ledger, repo: &Repo, pack: &Pack) -> Result<()> {
    ledger.lock(|locked| {
        let (mut waiting, Pack { id, origin, .. }) = (all(locked)?, pack);
        if waiting.iter().any(|known| known.id == *id) {
            return Ok(());
        }
        waiting.push(Waiting {
            id: id.clone(),
            git_dir: repo.git_dir.clone(),
            halt: origin.halt,
            since: origin.at,
        });
        locked.set_fact(FACT, Some(&waiting))?;
        let halts = if origin.halt { ", and halts this repository" } else { "" };
        let text = format!("the pack {id} waits{halts}: {}", origin.why);
        let (worker, item) = (origin.worker, origin.item.clone());
        locked.record(&Event {
            worker,
            item,
            repo: Some(repo.project_dir()),
            ..Event::new(Kind::Pack, text)
        })
    })
}

/// Records who applied or dropped a pack, and why.
pub fn decided(ledger: &Ledger, repo: &Repo, id: &PackId, event: Event) -> Result<()> {
    ledger.lock(|locked| {
        let mut waiting = all(locked)?;
        waiting.retain(|known| known.id != *id);
        locked.set_fact(FACT, Some(&waiting))?;
        locked.make_room();
        locked.record(&Event { repo: Some(repo.project_dir()), ..event })
    })
}

/// The pause that a waiting pack puts on its repository.
pub fn halt(ledger: &Ledger, repo: &Repo) -> Result<Option<Pause>> {
    let halting = all(ledger)?.into_iter().find(|pack| pack.halt && pack.git_dir == repo.git_dir);
    Ok(halting.map(|Waiting { id, since, .. }| Pause { since, why: None, pack: Some(id) }))
}
