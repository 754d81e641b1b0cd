//! The remote store: `refs/lease/<id>` in another repository, whose ref locks decide every race.
//!
//! Records pass through this repository's object store. None of its refs is read or written, so
//! any number of processes can share it, and nothing here can be mistaken for a lease.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod link;
mod porcelain;
mod push;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use self::link::Link;
use crate::deadline::{DEFAULT_LIMIT, Deadline, TimeLimit};
use crate::id::{REF_PREFIX, hex};
use crate::local::{Local, Refs, first_seen};
use crate::store::Backend;
use crate::{Change, Content, Entry, Error, ItemId, RefUpdate, Swap};

/// How many object ids go on one command line.
const LARGEST_FETCH: usize = 2000;

/// How often to list and fetch. A server may refuse an object whose ref moved after the listing.
const LISTINGS: usize = 4;

pub struct Remote {
    here: Local,
    link: Link,
    deadline: Deadline,
}

impl Remote {
    pub fn open(repo: &Path, spec: &str, deadline: Deadline) -> Result<Remote, Error> {
        let here = Local::open(repo)?;
        Ok(Remote { link: Link::open(&here, spec)?, here, deadline })
    }

    /// The directory that records when this remote's script refs were first seen. Each store has
    /// its own.
    fn first_seen_dir(&self) -> Result<PathBuf, Error> {
        let name = hex(&Sha256::digest(&self.link.shown)[..8]);
        Ok(self.here.common_dir()?.join("tenure/remotes").join(name))
    }

    /// The refs that match, as they are now.
    fn refs(&self, patterns: &[&str], time_limit: &TimeLimit) -> Result<Refs, Error> {
        let args = [&["ls-remote", "--refs", link::NAME], patterns].concat();
        let output = self.link.ask(&self.here, &args, time_limit.left())?;
        let lines = String::from_utf8_lossy(&output);
        let refs = lines.lines().flat_map(|line| line.split_once('\t'));
        Ok(refs.map(|(id, name)| (name.to_owned(), Some(id.to_owned()))).collect())
    }

    /// One listing, and one fetch if it shows records that are not here yet.
    fn entries(&self, wanted: impl Fn(&ItemId) -> bool) -> Result<BTreeMap<ItemId, Entry>, Error> {
        let (mut time_limit, mut listings) = (self.deadline.start(DEFAULT_LIMIT), 0);
        loop {
            let mut refs = self.refs(&[&format!("{REF_PREFIX}*")], &time_limit)?;
            self.here.forget_all_but(&refs);
            refs.retain(|name, _| ItemId::of_ref(name).is_some_and(|item| wanted(&item)));
            listings += 1;
            match self.fetch(&self.here.missing_objects(&refs)?, &time_limit) {
                Ok(()) => return self.here.entries(&refs),
                Err(error) if listings == LISTINGS || !time_limit.pause() => return Err(error),
                Err(_) => {}
            }
        }
    }

    fn fetch(&self, ids: &[String], time_limit: &TimeLimit) -> Result<(), Error> {
        for ids in ids.chunks(LARGEST_FETCH) {
            let mut args = vec!["fetch", "-q", "--no-tags", "--no-prune", "--no-auto-gc"];
            args.extend(["--no-write-fetch-head", "--no-write-commit-graph"]);
            args.extend(["--no-recurse-submodules", link::NAME]);
            args.extend(ids.iter().map(String::as_str));
            self.link.ask(&self.here, &args, time_limit.left())?;
        }
        Ok(())
    }
}

impl Backend for Remote {
    fn list(&self) -> Result<Vec<Entry>, Error> {
        let entries = Vec::from_iter(self.entries(|_| true)?.into_values());
        let scripts = entries.iter().filter(|entry| entry.content == Content::Foreign);
        self.remember_only(&Vec::from_iter(scripts))?;
        Ok(entries)
    }

    fn read(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        let wanted: HashSet<&ItemId> = items.iter().collect();
        let entries = self.entries(|item| wanted.contains(item))?;
        Ok(items.iter().map(|item| entries.get(item).cloned()).collect())
    }

    /// A push begins with a listing of its own, so a claim of a free item is one round trip.
    fn read_optimistic(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        match items.iter().any(|item| item.script_ref().is_some()) {
            true => self.read(items),
            false => Ok(vec![None; items.len()]),
        }
    }

    fn swap(&self, changes: &[Change]) -> Vec<Result<Swap, Error>> {
        changes.chunks(push::LARGEST_BATCH).flat_map(|batch| self.write(batch, &[])).collect()
    }

    fn swap_with(&self, change: &Change, refs: &[RefUpdate]) -> Result<Swap, Error> {
        self.write(std::slice::from_ref(change), refs).remove(0)
    }

    fn first_seen(&self, entry: &Entry) -> Result<Timestamp, Error> {
        Ok(first_seen::first_seen(&self.first_seen_dir()?, &entry.version))
    }

    fn remember_only(&self, entries: &[&Entry]) -> Result<(), Error> {
        first_seen::keep_only(&self.first_seen_dir()?, entries.iter().map(|entry| &entry.version));
        Ok(())
    }
}
