//! What `run` and the keeper remove by themselves. It is less than `tenure clean` does: nobody has asked
//! for it, so an item's things go only if the target is seen to have its work.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{Change, Entry, ItemId, Store};

use super::{LOGS_KEPT, is_finished, is_older, landed, logs};
use crate::backlog::Status;
use crate::base::error::Result;
use crate::base::{fault, files};
use crate::domain::config::Config;
use crate::domain::lifecycle::{History, Landed};
use crate::domain::target::Target;
use crate::git::Oid;
use crate::git::repo::Repo;
use crate::git::trailer::{Trailer, Trailers};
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
    /// `None` if this is not the project's usual backlog, and so says nothing of its other items.
    pub backlog: Option<Listing>,
}

pub struct Listing {
    pub items: HashMap<ItemId, Status>,
    /// Its files, from the root. Empty if it comes from a program.
    pub paths: Vec<PathBuf>,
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
        let has_newer: HashSet<&String> = newer.iter().map(|it| &it.encoded).collect();
        let is_old = |entry: &&Entry| {
            let age = self.config.work.keep_attempts.max(LOGS_KEPT);
            entry.record().is_some_and(|it| is_older(it.renewed_at, age, self.now))
                && !has_newer.contains(&entry.item.encoded())
        };
        // Other machines cannot see the trailers of a local branch.
        let is_seen_by_all = !store.is_shared() || self.target.remote.is_some();
        let old_leases = Vec::from_iter(leases.iter().filter(is_old).filter(|_| is_seen_by_all));
        if !old.is_empty() || !old_leases.is_empty() {
            let tip = self.target.tip(&git)?;
            let due = self.unneeded(old_leases, &tip)?;
            self.remove(&store, &leases, (old, due), &tip)?;
        }
        self.remove_logs(ledger, &leases)?;
        let is_busy = ledger.live()?.iter().any(|row| row.repo.git_dir == repo.git_dir);
        git.maintain(is_busy)
    }

    /// Those whose item has left the backlog, or is marked done in a file of the target. Only the history
    /// of such a file can show that the item was opened again.
    fn unneeded<'a>(&self, mut leases: Vec<&'a Entry>, tip: &Oid) -> Result<Vec<&'a Entry>> {
        let Some(Listing { items, paths }) = &self.backlog else { return Ok(Vec::new()) };
        let git = self.repo.git().with("GIT_LITERAL_PATHSPECS", "1");
        let names = Vec::from_iter(paths.iter().filter_map(|it| it.to_str()));
        let tracked = git.objects_at(tip, &names)?;
        let is_committed = !names.is_empty()
            && names
                .iter()
                .all(|it| tracked.contains_key(*it) && self.repo.root.join(it).is_file())
            && git
                .ask(
                    &[&["diff", "--quiet", "--no-ext-diff", tip.as_str(), "--"], &names[..]]
                        .concat(),
                )?
                .is_some();
        leases
            .retain(|it| items.get(&it.item).is_none_or(|it| is_committed && *it == Status::Done));
        Ok(leases)
    }

    /// Of the `attempts` and the leases that are `due`, only those whose item is finished, and whose work and
    /// trailer the target has. If such an item turns up again, the trailer keeps it from being worked twice.
    fn remove(
        &self,
        store: &Store,
        leases: &[Entry],
        (mut attempts, mut due): (Vec<saved::Listed>, Vec<&Entry>),
        tip: &Oid,
    ) -> Result<()> {
        let attempted = attempts.iter().map(|it| it.encoded.clone());
        let asked: HashSet<String> =
            attempted.chain(due.iter().map(|it| it.item.encoded())).collect();
        if asked.is_empty() {
            return Ok(());
        }
        let (git, subdir) = (self.repo.git(), &self.repo.subdir);
        let trailers = Trailers::in_history_of(&git, tip)?;
        let finished = leases
            .iter()
            .filter(|it| asked.contains(&it.item.encoded()) && is_finished(&self.repo, it));
        let landed = finished.filter_map(|it| Landed::of(it.record()?, &History::of(it.record()?)));
        // After a rewrite that left it unclear, a lease names the target's tip, which proves nothing.
        let has_trailer = |it: &Landed| {
            trailers.newest(&Trailer::new(&it.item, it.generation).in_project(subdir)).is_some()
        };
        let landed = Vec::from_iter(landed.filter(has_trailer));
        let missing = landed::missing_of(&self.repo, &self.config, &landed);
        let mut proven: HashSet<String> = landed.iter().map(|it| it.item.encoded()).collect();
        proven.retain(|id| !missing.contains_key(id));
        // Another host has found the same, and removed the lease.
        let (leased, trailers) =
            (HashSet::<_>::from_iter(leases.iter().map(|it| &it.item)), trailers.items());
        let is_tidied =
            |it: &ItemId| store.is_shared() && !leased.contains(it) && trailers.has(it, subdir);
        let tidied = attempts.iter().filter_map(saved::Listed::item).filter(is_tidied);
        proven.extend(tidied.map(|it| it.encoded()));

        attempts.retain(|it| proven.contains(&it.encoded));
        if !attempts.is_empty() {
            saved::remove(&git, &attempts)?;
            fault::point("pruned");
        }
        due.retain(|it| proven.contains(&it.item.encoded()));
        due.truncate(if store.is_shared() { MOST_SHARED_LEASES } else { usize::MAX });
        let changes =
            Vec::from_iter(due.iter().map(|it| Change::delete(it.item.clone(), &it.version)));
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
