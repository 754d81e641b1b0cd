//! A person's decision on a pack. After a crash, repeating the decision completes it.

use crate::admit::broker::occupants;
use crate::base::error::{Context, Error, Result};
use crate::domain::admission::occupant;
use crate::domain::pack_id::PackId;
use crate::git::repo::Repo;
use crate::store::ledger::{Event, Kind, Ledger};
use crate::store::pack::{self, Applied, Packs, State};
use crate::work::land::checkout;

/// Returns how the pack was applied, if this call applied it.
pub fn make(
    ledger: &Ledger,
    repo: &Repo,
    id: &PackId,
    state: State,
    why: Option<&str>,
) -> Result<Option<Applied>> {
    let packs = Packs::of(repo);
    let who = decider(repo)?;
    let text =
        format!("{id} was {} by {who}: {}", state.into_str(), why.unwrap_or("no reason given"));
    let pack = match packs.get(id) {
        // Someone removed or damaged the pack's ref. Dropping the pack must still lift its halt.
        Err(_)
            if state == State::Dropped
                && pack::halt(ledger, repo)?.is_some_and(|halt| halt.pack.as_ref() == Some(id)) =>
        {
            None
        }
        found => Some(found?),
    };
    let mut applied = None;
    match &pack {
        Some(pack) if pack.state == State::Waiting => {
            if state == State::Applied {
                let _tree = lock_tree(ledger, repo)?;
                checkout::finish_abandoned(&repo.root)?;
                applied = Some(packs.apply(pack, &text)?);
            }
            crate::base::fault::point("deciding");
            packs.decide(pack, state)?;
            crate::base::fault::point("decided");
        }
        Some(pack) if pack.state != state => {
            return Err(Error::failed(format!(
                "the pack {id} was already {}",
                pack.state.into_str()
            )));
        }
        Some(_) | None => {}
    }
    let item = pack.and_then(|pack| pack.origin.item);
    pack::decided(ledger, repo, id, Event { item, ..Event::new(Kind::Decision, &text) })?;
    Ok(applied)
}

/// The name under which a decision is recorded.
pub fn decider(repo: &Repo) -> Result<String> {
    let who = repo.git().ask(&["config", "user.name"])?.or_else(|| std::env::var("USER").ok());
    Ok(who.unwrap_or_else(|| format!("user {}", rustix::process::getuid().as_raw())))
}

/// Keeps workers out of the tree while its files change, and fails if one is in it.
fn lock_tree(ledger: &Ledger, repo: &Repo) -> Result<tenure_lock::Guard> {
    if let Some(refusal) = occupant(&ledger.counting()?, &repo.root, jiff::Timestamp::now()) {
        return Err(refusal.into());
    }
    let lock = occupants::tree_lock(ledger.home(), &repo.root)?
        .acquire_within(std::time::Duration::from_secs(5));
    lock.cannot("lock the tree")?
        .map_err(|holder| Error::busy(format!("{} is in use by {holder}", repo.root.display())))
}
