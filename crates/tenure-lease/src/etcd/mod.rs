//! The etcd store: one key for each item, changed by transactions on its revision.
//!
//! Etcd's own leases are not used. A record outlives its holder, since it is the item's history too.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod client;
mod listing;
mod settings;
mod wire;

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::client::Client;
use self::settings::Settings;
use self::wire::{Alarms, KeyValue, Txn, base64};
use crate::deadline::{DEFAULT_LIMIT, Deadline};
use crate::id::REF_PREFIX;
use crate::store::Backend;
use crate::{Change, Content, Entry, Error, ItemId, Record, RefUpdate, Swap, Version};

/// Etcd allows 128 operations by default, and counts those of nested transactions too.
const LARGEST_BATCH: usize = 100;

pub struct Etcd {
    client: Client,
    /// The prefix has a slash at each end. A key is the prefix followed by the item's ref name, so
    /// a prefix below another prefix is still a separate store.
    prefix: String,
    deadline: Deadline,
}

impl Etcd {
    pub fn open(repo: &Path, spec: &str, deadline: Deadline) -> Result<Etcd, Error> {
        let settings = Settings::of(repo, spec)?;
        Ok(Etcd { prefix: settings.prefix.clone(), client: Client::new(settings), deadline })
    }

    fn key(&self, item: &ItemId) -> String {
        base64(format!("{}{}", self.prefix, item.ref_name()))
    }

    fn entry(&self, pair: &KeyValue) -> Option<Entry> {
        let key = String::from_utf8_lossy(&pair.key);
        let name = key.strip_prefix(&self.prefix)?;
        let item = ItemId::of_ref(name).filter(|item| item.ref_name() == name)?;
        let content = match Record::from_text(&pair.value) {
            Content::Record(record) if record.item != item => {
                Content::Unreadable(format!("it holds the record of {}", record.item))
            }
            Content::Foreign => Content::Unreadable(format!("the key {key} holds no record")),
            content => content,
        };
        Some(Entry { version: version(&item, &pair.mod_revision), item, content })
    }

    /// One transaction of these operations, with one response for each. Also says whether an
    /// earlier try may have been applied.
    fn transact(&self, operations: Vec<Value>) -> Result<(Txn, bool), Error> {
        let (count, request) = (operations.len(), json!({"success": operations}));
        let (txn, repeated): (Txn, _) =
            self.client.call("kv/txn", &request, self.deadline.start(DEFAULT_LIMIT))?;
        if txn.responses.len() == count { Ok((txn, repeated)) } else { Err(self.client.not_etcd()) }
    }

    /// Each change is a transaction of its own inside one request. One that fails reads its key, and
    /// so a repeated request finds its own earlier success: no two writes have the same text.
    fn write(&self, changes: &[Change]) -> Result<Vec<Result<Swap, Error>>, Error> {
        let texts = changes.iter().map(|it| it.new.as_ref().map(Record::to_text).transpose());
        let texts: Vec<Option<String>> = texts.collect::<Result<_, _>>()?;
        let operations = changes.iter().zip(&texts).map(|(change, text)| {
            let key = self.key(&change.item);
            let write = match text {
                Some(text) => json!({"request_put": {"key": key, "value": base64(text)}}),
                None => json!({"request_delete_range": {"key": key}}),
            };
            let compare = json!({"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision(change)?});
            let read = json!({"request_range": {"key": key}});
            Ok(json!({"request_txn": {"compare": [compare], "success": [write], "failure": [read]}}))
        });
        let (txn, repeated) = self.transact(operations.collect::<Result<_, Error>>()?)?;
        let outcomes =
            changes.iter().zip(texts).zip(&txn.responses).map(|((change, text), response)| {
                let own = response.response_txn.as_ref().ok_or_else(|| self.client.not_etcd())?;
                let won =
                    |revision| Swap::Won(text.is_some().then(|| version(&change.item, revision)));
                if own.succeeded {
                    return Ok(won(&txn.header.revision));
                }
                let found = own.responses.first().and_then(|it| it.response_range.as_ref());
                Ok(match found.ok_or_else(|| self.client.not_etcd())?.kvs.first() {
                    Some(pair) if text.as_ref() == Some(&pair.value) => won(&pair.mod_revision),
                    None if repeated && text.is_none() => Swap::Won(None),
                    Some(_) | None => Swap::Lost,
                })
            });
        Ok(outcomes.collect())
    }
}

fn version(item: &ItemId, revision: &str) -> Version {
    Version { key: item.ref_name(), value: Some(revision.to_owned()) }
}

/// The revision that the change expects. An absent key has 0.
fn revision(change: &Change) -> Result<&str, Error> {
    let name = change.item.ref_name();
    match &change.old {
        None => Ok("0"),
        Some(Version { key, value: Some(revision) }) if *key == name => Ok(revision),
        Some(Version { key, .. }) => {
            Err(Error::invalid(format!("a version of {key} cannot replace {name}")))
        }
    }
}

impl Backend for Etcd {
    fn list(&self) -> Result<Vec<Entry>, Error> {
        let pairs =
            listing::all(&format!("{}{REF_PREFIX}", self.prefix), &self.client, &self.deadline)?;
        let mut entries: Vec<Entry> =
            pairs.into_iter().flat_map(|pair| self.entry(&pair)).collect();
        entries.sort_by(|a, b| a.item.cmp(&b.item));
        Ok(entries)
    }

    fn read(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        let mut entries = Vec::new();
        for items in items.chunks(LARGEST_BATCH) {
            let reads = items.iter().map(|item| json!({"request_range": {"key": self.key(item)}}));
            for response in self.transact(reads.collect())?.0.responses {
                let range = response.response_range.ok_or_else(|| self.client.not_etcd())?;
                entries.push(range.kvs.first().and_then(|pair| self.entry(pair)));
            }
        }
        Ok(entries)
    }

    /// Assumes that every item is free, so that claiming a free item takes one round trip.
    fn read_optimistic(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        Ok(vec![None; items.len()])
    }

    fn swap(&self, changes: &[Change]) -> Vec<Result<Swap, Error>> {
        let write = |batch: &[Change]| {
            self.write(batch).unwrap_or_else(|error| vec![Err(error); batch.len()])
        };
        changes.chunks(LARGEST_BATCH).flat_map(write).collect()
    }

    fn swap_with(&self, change: &Change, refs: &[RefUpdate]) -> Result<Swap, Error> {
        let others = change.others.iter().map(|other| other.item.ref_name());
        match refs.iter().map(|it| it.name.clone()).chain(others).next() {
            None => self.write(std::slice::from_ref(change))?.remove(0),
            Some(name) => {
                Err(Error::invalid(format!("etcd cannot move {name} together with a lease")))
            }
        }
    }

    fn alarms(&self) -> Result<Vec<String>, Error> {
        let (request, time_limit) = (json!({"action": "GET"}), self.deadline.start(DEFAULT_LIMIT));
        let (raised, _): (Alarms, _) = self.client.call(client::ALARMS, &request, time_limit)?;
        let names = BTreeSet::from_iter(raised.alarms.into_iter().flat_map(|it| it.alarm));
        Ok(Vec::from_iter(names))
    }

    /// No script's ref is ever found here.
    fn first_seen(&self, _: &Entry) -> Result<Timestamp, Error> {
        Ok(Timestamp::now())
    }

    fn remember_only(&self, _: &[&Entry]) -> Result<(), Error> {
        Ok(())
    }
}
