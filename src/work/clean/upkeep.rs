//! What `run` and the keeper remove by themselves. It is less than `tenure clean` does: nobody has asked
//! for it, so an item's things go only if the target is seen to have its work.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Change, Entry, ItemId, Store};

use super::{LOGS_KEPT, is_finished, is_older, landed, logs};
use crate::base::error::Result;
use crate::base::{fault, files};
use crate::domain::config::Config;
use crate::domain::lifecycle::{History, Landed};
use crate::domain::target::Target;
use crate::git::repo::Repo;
use crate::git::trailer::Trailers;
use crate::store::ledger::Ledger;
use crate::store::saved;
use crate::work::sandbox;

/// A server may rewrite its list of refs for each one that is deleted, and `run` waits for that.
const MOST_SHARED_LEASES: usize = 500;

pub struct Upkeep {
    pub repo: Repo,
    pub config: Config,
    pub target: Target,
    /// Ages are counted up to this time.
    pub now: Timestamp,
    /// The items whose leases stay, since the backlog alone would not tell that they are done, or that
    /// they were opened again.
    pub listed: HashSet<ItemId>,
}

impl Upkeep {
    pub fn run(&self, ledger: &Ledger) -> Result<()> {
        let (repo, git) = (&self.repo, self.repo.git());
        let store = Store::open(&repo.root, &self.config.lease.store)?;
        let leases = store.list()?;
        // Git rounds a commit's time down to the second.
        let kept_for = self.config.work.keep_attempts.saturating_add(Duration::from_secs(1));
        let (old, newer): (Vec<_>, Vec<_>) =
            saved::list(&git)?.into_iter().partition(|it| is_older(it.at, kept_for, self.now));
        let [has_old, has_newer] = [&old, &newer]
            .map(|all| HashSet::<_>::from_iter(all.iter().map(|it| it.encoded.clone())));
        let is_due = |entry: &Entry| {
            let age = self.config.work.keep_attempts.max(LOGS_KEPT);
            entry.record().is_some_and(|it| is_older(it.renewed_at, age, self.now))
                && !self.listed.contains(&entry.item)
                && !has_newer.contains(&entry.item.encoded())
        };
        let asked = leases.iter().filter(|it| is_due(it) || has_old.contains(&it.item.encoded()));
        let proven = self.in_target(asked);

        let old = Vec::from_iter(old.into_iter().filter(|it| proven.contains(&it.encoded)));
        if !old.is_empty() {
            saved::remove(&git, &old)?;
            fault::point("pruned");
        }
        let due = Vec::from_iter(
            leases.iter().filter(|it| is_due(it) && proven.contains(&it.item.encoded())),
        );
        self.remove_leases(&store, &due)?;
        self.remove_logs(ledger, &leases)?;
        let is_busy = ledger.live()?.iter().any(|row| row.repo.git_dir == repo.git_dir);
        git.maintain(is_busy)
    }

    /// The encoded ids of those that are finished, and whose work their target has.
    fn in_target<'a>(&self, leases: impl Iterator<Item = &'a Entry>) -> HashSet<String> {
        let records = leases.filter(|it| is_finished(&self.repo, it)).filter_map(Entry::record);
        let all = Vec::from_iter(records.filter_map(|it| Landed::of(it, &History::of(it))));
        let missing = landed::missing_of(&self.repo, &self.config, &all);
        all.iter().map(|it| it.item.encoded()).filter(|id| !missing.contains_key(id)).collect()
    }

    /// Only those whose trailer is in the target. If such an item turns up again, as in an older version
    /// of the backlog, the trailer keeps it from being worked twice.
    fn remove_leases(&self, store: &Store, due: &[&Entry]) -> Result<()> {
        if due.is_empty() {
            return Ok(());
        }
        let git = self.repo.git();
        let trailers = Trailers::in_history_of(&git, &self.target.tip(&git)?)?.items();
        let known = due.iter().filter(|it| trailers.has(&it.item, &self.repo.subdir));
        let known = known.take(if store.is_shared() { MOST_SHARED_LEASES } else { usize::MAX });
        let changes = Vec::from_iter(known.map(|it| Change::delete(it.item.clone(), &it.version)));
        // A swap that is lost means that the item is in use again.
        store.swap_each(&changes).into_iter().try_for_each(|swap| Ok(swap.map(drop)?))
    }

    fn remove_logs(&self, ledger: &Ledger, leases: &[Entry]) -> Result<()> {
        let unfinished: HashSet<_> =
            leases.iter().filter(|it| !is_finished(&self.repo, it)).map(|it| &it.item).collect();
        let may_go = |log: &Path| {
            let id = log.file_stem().and_then(|it| it.to_str()?.parse().ok());
            id.and_then(|id| ledger.worker(id).ok()).is_some_and(|row| {
                let item =
                    row.as_ref().and_then(|row| Some((row.item()?, row.is_attempt_in(&self.repo))));
                item.is_none_or(|(item, is_own)| is_own && !unfinished.contains(item))
            })
        };
        logs(ledger, false, may_go)?;
        for dir in files::entries(&sandbox::sessions_dir(ledger.home(), &self.repo))? {
            let age =
                dir.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
            if age.is_some_and(|age| age > LOGS_KEPT) && ledger.live()?.is_empty() {
                files::remove(&dir)?;
            }
        }
        Ok(())
    }
}
