//! Packs, the proposed changes to protected files: listing, showing, applying and dropping them.

use jiff::Timestamp;
use serde::Serialize;
use tenure_lease::ItemId;

use super::Person;
use crate::base::error::{Error, Result};
use crate::base::home::Home;
use crate::domain::pack_id::PackId;
use crate::domain::worker::WorkerId;
use crate::git::Oid;
use crate::git::repo::Repo;
use crate::store::ledger::Ledger;
use crate::store::pack::{Applied, Pack, Packs, State};
use crate::work::decision;

/// A pack without its patch. The worker's mark is left out, because only the worker needs it.
#[derive(Debug, Serialize)]
pub struct PackSummary {
    pub id: PackId,
    pub state: State,
    pub why: String,
    /// Whether nothing starts in the repository while the pack waits.
    pub halt: bool,
    pub worker: Option<WorkerId>,
    pub item: Option<ItemId>,
    /// The commit message, if the pack holds an attempt's whole result.
    pub message: Option<String>,
    pub at: Timestamp,
}

impl From<&Pack> for PackSummary {
    fn from(Pack { id, state, origin, .. }: &Pack) -> PackSummary {
        PackSummary {
            id: id.clone(),
            state: *state,
            why: origin.why.clone(),
            halt: origin.halt,
            worker: origin.worker,
            item: origin.item.clone(),
            message: origin.message.clone(),
            at: origin.at,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct PackContent {
    #[serde(flatten)]
    pub pack: PackSummary,
    pub paths: Vec<String>,
    pub patch: String,
}

#[derive(Debug, Clone, Copy)]
pub enum Choice {
    /// Apply exactly the pack's diff to the repository's tree, or nothing.
    Apply,
    Drop,
}

#[derive(Debug, Serialize)]
pub struct Decided {
    pub id: PackId,
    pub state: State,
    /// The commit that this call made, if any.
    pub commit: Option<Oid>,
    /// Whether this call changed files and left committing them to the person.
    #[serde(skip)]
    pub uncommitted: bool,
    /// Why the patch could not be committed.
    #[serde(skip)]
    pub warning: Option<Error>,
}

/// The packs that wait. With `all`, also those that were applied or dropped.
pub fn list(repo: &Repo, all: bool) -> Result<Vec<PackSummary>> {
    let packs = Packs::of(repo).list((!all).then_some(State::Waiting))?;
    Ok(packs.iter().map(PackSummary::from).collect())
}

pub fn show(repo: &Repo, id: &PackId) -> Result<PackContent> {
    let packs = Packs::of(repo);
    let pack = packs.get(id)?;
    let patch = packs.patch(&pack)?;
    let (paths, patch) = (
        packs.paths(&patch)?,
        crate::base::secrets::hide(&String::from_utf8_lossy(&patch)).into_owned(),
    );
    Ok(PackContent { pack: PackSummary::from(&pack), paths, patch })
}

/// `why` goes into the decision record.
pub fn decide(
    _: Person,
    home: &Home,
    repo: &Repo,
    id: &PackId,
    choice: Choice,
    why: Option<&str>,
) -> Result<Decided> {
    let state = match choice {
        Choice::Apply => State::Applied,
        Choice::Drop => State::Dropped,
    };
    let applied = decision::make(&Ledger::open(home)?, repo, id, state, why);
    let (commit, uncommitted, warning) = match applied? {
        Some(Applied::Committed(commit)) => (Some(commit), false, None),
        Some(Applied::InFiles) => (None, true, None),
        Some(Applied::CommitFailed(error)) => (None, true, Some(error)),
        None => (None, false, None),
    };
    Ok(Decided { id: id.clone(), state, commit, uncommitted, warning })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;
    use crate::ops::scratch::Scratch;

    #[test]
    fn an_unknown_pack_is_not_found() {
        let (s, id) = (Scratch::new(""), "p-1a2b3c4d5e".parse().unwrap());
        assert_eq!(show(&s.repo, &id).unwrap_err().kind, ErrorKind::NotFound);
        for choice in [Choice::Apply, Choice::Drop] {
            let error = decide(Person::SAMPLE, &s.home, &s.repo, &id, choice, None).unwrap_err();
            assert_eq!(error.kind, ErrorKind::NotFound);
        }
    }
}
