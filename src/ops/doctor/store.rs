//! Probes of the lease store. They write only to ids that start with `tenure-doctor-` and a random
//! number, which no backlog has.

use tenure_lease::{Change, Entry, Holder, ItemId, Record, RefUpdate, State, Store, Swap};

use super::contender::{Resource, TTL};
use super::finding::{Findings, Passed, doubtful, good};
use super::race::{self, or_hint};
use crate::base::error::{Error, Result};
use crate::base::text::count;
use crate::git::repo::Repo;
use crate::store::same_remote;

const OTHER_STORE: &str = "set `store` under [lease] to one with a single writer: a repository on \
                           a local disk, a git server that locks its refs, or etcd";

const WEAKER_FENCE: &str =
    "the weaker fence is used: a lease is proven just before its branch moves";

struct StoreProbe<'a> {
    repo: &'a Repo,
    store: Store,
    prefix: String,
    /// Every id that may have been written.
    used: Vec<ItemId>,
    /// A record that the remote was seen to have.
    written: Option<Record>,
}

pub fn examine(repo: &Repo, spec: &str, remote: Option<&str>, findings: &mut Findings) {
    let Some(mut probe) = findings.probe_for("store", StoreProbe::open(repo, spec)) else { return };
    let is_etcd = ["etcd://", "etcds://"].iter().any(|it| spec.starts_with(it));
    if is_etcd && !findings.probe("etcd-alarms", probe.alarms()) {
        return findings.skip("lease-race", "it needs etcd's alarm to be cleared");
    }
    let is_remote = probe.store.is_shared() && !is_etcd;
    let takes_leases = !is_remote || findings.probe("remote-refs", probe.custom_refs());
    if takes_leases {
        if is_remote {
            findings.probe("remote-atomic", probe.atomic_pushes(spec, remote));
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
        let probe = StoreProbe { repo, store, prefix, used: Vec::new(), written: None };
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
        self.written = store.read(&id)?.and_then(|entry| entry.record().cloned());
        if swap == Swap::Lost || self.written.is_none() {
            return Err(Error::failed("the remote does not show a ref that was pushed").hint(hint));
        }
        good("the remote takes refs under refs/lease/")
    }

    /// The second ref is named like a lease, so it needs no other permission and is removed with them.
    fn atomic_pushes(&mut self, spec: &str, remote: Option<&str>) -> Result<Passed> {
        let hint = "let this user push several refs under refs/lease/ at once, or use etcd";
        let commit = super::project::scratch_commit(self.repo)?;
        let second = RefUpdate::new(&self.id("second")?.ref_name(), None, commit.as_str());
        let (_, change) = self.creation("first")?;
        let is_atomic = match self.store.swap_with(change, &[second]) {
            Ok(Swap::Won(_)) => true,
            Ok(Swap::Lost) => {
                return Err(Error::failed("an atomic push of new refs was lost").hint(hint));
            }
            Err(error) if error.needs_atomic_push() => false,
            Err(error) => return Err(Error::from(error).hint(hint)),
        };
        let has_target = match remote.zip(self.written.as_ref()) {
            Some((remote, written)) => same_remote::holds(self.repo, spec, remote, written)?,
            None => false,
        };
        match (has_target, is_atomic) {
            (true, true) => good("a lease and its branch move in one atomic push"),
            (true, false) => doubtful(
                format!("the remote takes no atomic pushes, so {WEAKER_FENCE}"),
                "an item still lands only once, but perhaps from a worker that has just lost its \
                 lease; set `receive.advertiseAtomic` there, if the server allows that",
            ),
            (false, _) => good(format!("the target is in another repository, so {WEAKER_FENCE}")),
        }
    }

    /// Etcd counts no write of Tenure's against its quota, so one can succeed despite an alarm.
    fn alarms(&self) -> Result<Passed> {
        let alarms = match self.store.alarms() {
            Ok(alarms) if alarms.is_empty() => return good("etcd has raised no alarm"),
            Ok(alarms) => alarms,
            Err(error) => {
                let text = format!("etcd's alarms cannot be read: {error}");
                return doubtful(text, "run `etcdctl alarm list` as a user who may");
            }
        };
        let hint = match alarms.iter().all(|alarm| alarm == "NOSPACE") {
            true => {
                "compact and defragment etcd, run `etcdctl alarm disarm`, and start etcd with \
                 --auto-compaction-retention"
            }
            false => {
                "`etcdctl alarm list` names the member; repair it, then run `etcdctl alarm disarm`"
            }
        };
        Err(Error::failed(format!("etcd has raised the alarm {}", alarms.join(" and "))).hint(hint))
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
