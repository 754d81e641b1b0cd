//! Probes of the lease store. They write only to ids that start with `tenure-doctor-` and a random
//! number, which no backlog has.

use tenure_lease::{Change, Entry, Holder, ItemId, Record, RefUpdate, State, Store, Swap};

use super::contender::{Resource, TTL};
use super::finding::{Findings, Passed, doubtful, good};
use super::race::{self, or_hint};
use crate::base::error::{Error, Result};
use crate::base::text::count;
use crate::git::repo::Repo;

const OTHER_STORE: &str = "set `store` under [lease] to one with a single writer: a repository on \
                           a local disk, a git server that locks its refs, or etcd";

struct StoreProbe<'a> {
    repo: &'a Repo,
    store: Store,
    prefix: String,
    /// Every id that may have been written.
    used: Vec<ItemId>,
}

pub fn examine(repo: &Repo, spec: &str, findings: &mut Findings) {
    let Some(mut probe) = findings.probe_for("store", StoreProbe::open(repo, spec)) else { return };
    let is_remote =
        probe.store.is_shared() && !["etcd://", "etcds://"].iter().any(|it| spec.starts_with(it));
    let takes_leases = !is_remote || findings.probe("remote-refs", probe.custom_refs());
    if takes_leases {
        if is_remote {
            findings.probe("remote-atomic", probe.atomic_pushes());
        }
        // A server may count connections, and each one costs a login.
        let (claimers, rounds) = if is_remote { (4, 2) } else { (8, 5) };
        let resource = Resource::Leases { repo: repo.root.clone(), store: spec.into() };
        let names = (0..rounds).map(|round| Ok(probe.id(&format!("race-{round}"))?.to_string()));
        let names = names.collect::<Result<Vec<_>>>();
        let raced = names.and_then(|names| race::one_winner(&resource, claimers, &names));
        if findings.probe("lease-race", raced.map_err(or_hint(OTHER_STORE))) {
            let taken = probe.id("takeover").and_then(|id| race::takeover(&resource, id.as_str()));
            findings.probe("lease-takeover", taken.map_err(or_hint(OTHER_STORE)));
        }
    }
    let removed = probe.remove_all();
    if takes_leases {
        findings.probe("lease-removal", removed);
    }
}

impl StoreProbe<'_> {
    fn open<'a>(repo: &'a Repo, spec: &str) -> Result<(StoreProbe<'a>, String)> {
        let store = Store::open(&repo.root, spec)?;
        let entries = store.list()?;
        if let Some(error) = entries.iter().find_map(|entry| entry.error()) {
            return Err(error.into());
        }
        let prefix = format!("tenure-doctor-{:012x}", crate::base::random::number()? >> 16);
        let probe = StoreProbe { repo, store, prefix, used: Vec::new() };
        Ok((probe, format!("{spec} can be read, and holds {}", count(entries.len(), "lease"))))
    }

    fn id(&mut self, purpose: &str) -> Result<ItemId> {
        let id: ItemId = format!("{}-{purpose}", self.prefix).parse()?;
        self.used.push(id.clone());
        Ok(id)
    }

    fn creation(&mut self, purpose: &str) -> Result<(ItemId, Change)> {
        let id = self.id(purpose)?;
        Ok((id.clone(), Change::put(None, Record::new(id, "doctor", Holder::Detached, TTL))))
    }

    fn custom_refs(&mut self) -> Result<Passed> {
        let hint = "let this user push and fetch refs/lease/* there, or use another store";
        let (id, change) = self.creation("ref")?;
        let store = &self.store;
        let swap = store.swap(change).map_err(|error| Error::from(error).hint(hint))?;
        if swap == Swap::Lost || store.read(&id)?.is_none() {
            return Err(Error::failed("the remote does not show a ref that was pushed").hint(hint));
        }
        good("the remote takes refs under refs/lease/")
    }

    /// The second ref is named like a lease, so it needs no other permission and is removed with them.
    fn atomic_pushes(&mut self) -> Result<Passed> {
        let hint = "landing needs atomic pushes: set `receive.advertiseAtomic` there, or use etcd";
        let commit = super::project::scratch_commit(self.repo)?;
        let second = RefUpdate::new(&self.id("second")?.ref_name(), None, commit.as_str());
        let (_, change) = self.creation("first")?;
        match self.store.swap_with(change, &[second]) {
            Ok(Swap::Won(_)) => good("the remote moves two refs in one atomic push"),
            Ok(Swap::Lost) => Err(Error::failed("an atomic push of new refs was lost").hint(hint)),
            Err(error) => Err(Error::from(error).hint(hint)),
        }
    }

    fn remove_all(&self) -> Result<Passed> {
        let own = || -> Result<Vec<_>> {
            let entries = self.store.list()?.into_iter();
            Ok(entries.filter(|entry| self.used.contains(&entry.item)).collect())
        };
        // Each deletion is tried once. A store whose reads and writes disagree would be retried for ever.
        let mut cause = "the store does not change them".to_owned();
        for entry in own()? {
            if let Err(error) = self.store.swap(Change::delete(entry.item, &entry.version)) {
                cause = error.to_string();
            }
        }
        let (left, scratch) = (own()?, format!("the scratch leases {}-*", self.prefix));
        let is_free = |entry: &Entry| entry.record().is_some_and(|it| it.state == State::Released);
        if !left.iter().all(is_free) {
            return Err(Error::failed(format!("{scratch} cannot be freed: {cause}"))
                .hint("let this user change and delete leases there, then remove those"));
        }
        match left.is_empty() {
            true => good("the store deletes leases, and no scratch lease is left"),
            false => doubtful(
                format!("the store refuses deletions, so released leases stay, {scratch} too"),
                "they read as free; to be rid of them, allow deleting refs/lease/* there",
            ),
        }
    }
}
