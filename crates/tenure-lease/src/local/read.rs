//! Reading refs and their records, without ever mistaking a broken ref for an absent one.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::answers::{self, Object};
use super::objects::{self, Hash};
use super::{Local, first_seen};
use crate::id::REF_PREFIX;
use crate::{Content, Entry, Error, ItemId, Version};

/// Object ids by ref name. A broken ref has none.
pub type Refs = BTreeMap<String, Option<String>>;

/// A ref that is deleted while git walks its directory is reported as broken. One that really is
/// broken is reported every time.
const BROKEN_REF_READS: usize = 4;

/// With more names than this, listing every lease is as quick, and fits on a command line.
const MOST_PATTERNS: usize = 64;

/// How to treat a name that `git cat-file` reports as missing. Git reports the same for a ref whose
/// object is gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    Assumed,
    Confirmed,
}

impl Local {
    pub(super) fn list_entries(&self) -> Result<Vec<Entry>, Error> {
        let refs = self.refs(&[REF_PREFIX])?;
        self.forget_all_but(&refs);
        let entries = Vec::from_iter(self.entries(&refs)?.into_values());
        let scripts = entries.iter().filter(|entry| entry.content == Content::Foreign);
        first_seen::keep_only(self.common_dir()?, scripts.map(|entry| &entry.version));
        Ok(entries)
    }

    pub(crate) fn forget_all_but(&self, refs: &Refs) {
        let current: HashSet<&String> = refs.values().flatten().collect();
        self.known().retain(|id, _| current.contains(id));
    }

    /// Reads the objects that these refs point at, and returns the ids of those that are not here.
    pub(crate) fn missing_objects(&self, refs: &Refs) -> Result<Vec<String>, Error> {
        self.learn(refs, &mut self.known())
    }

    fn learn(
        &self,
        refs: &Refs,
        known: &mut HashMap<String, Content>,
    ) -> Result<Vec<String>, Error> {
        let unknown: BTreeSet<&String> =
            refs.values().flatten().filter(|id| !known.contains_key(*id)).collect();
        let mut unknown = Vec::from_iter(unknown.into_iter().cloned());
        known.extend(self.objects(&unknown)?.into_values());
        unknown.retain(|id| !known.contains_key(id));
        Ok(unknown)
    }

    /// `cat-file` finds a ref and its record in one process, however many other refs there are. But
    /// it guesses at names (`x-g1234` may be a commit), so its answer is trusted only if it is a
    /// record of that same item. Everything else is looked up again with `for-each-ref`, which is
    /// exact and slower.
    pub(super) fn read_entries(
        &self,
        items: &[ItemId],
        absence: Absence,
    ) -> Result<Vec<Option<Entry>>, Error> {
        let names_of = |item: &ItemId| [item.ref_name()].into_iter().chain(item.script_ref());
        let mut names: Vec<String> = items.iter().flat_map(names_of).collect();
        // Only one of these exists. That reveals the hash function, so the next write need not
        // start a git to ask.
        names.extend([Hash::Sha1.empty_tree(), Hash::Sha256.empty_tree()]);
        let mut found = self.objects(&names)?;

        let (mut entries, mut doubtful) = (BTreeMap::new(), Vec::new());
        for item in items {
            let key = item.ref_name();
            let absent = names_of(item).all(|name| !found.contains_key(&name));
            match found.remove(&key) {
                Some((id, Content::Record(record))) if record.item == *item => {
                    let (version, content) =
                        (Version { key, value: Some(id) }, Content::Record(record));
                    entries.insert(item.clone(), Entry { item: item.clone(), version, content });
                }
                _ if absent && absence == Absence::Assumed => {}
                _ => doubtful.extend(names_of(item)),
            }
        }
        let doubtful: Vec<&str> = doubtful.iter().map(String::as_str).collect();
        entries.extend(self.entries(&self.exactly(&doubtful)?)?);
        // A script's next claim may point at the same commit, and must not inherit an expired grace
        // period.
        let is_a_scripts =
            |item| entries.get(item).is_some_and(|it| it.content == Content::Foreign);
        let removed = items.iter().filter(|item| !is_a_scripts(*item)).flat_map(names_of);
        first_seen::forget(&self.likely_common_dir()?, removed);
        Ok(items.iter().map(|item| entries.get(item).cloned()).collect())
    }

    /// The refs with just these names.
    pub(super) fn exactly(&self, names: &[&str]) -> Result<Refs, Error> {
        let names: BTreeSet<&str> = names.iter().copied().collect();
        let mut refs = self.refs(&Vec::from_iter(names.iter().copied()))?;
        refs.retain(|name, _| names.contains(name.as_str()));
        Ok(refs)
    }

    /// The refs at or below these names.
    fn refs(&self, patterns: &[&str]) -> Result<Refs, Error> {
        let mut refs = self.walk(patterns)?;
        for _ in 1..BROKEN_REF_READS {
            let broken: Vec<_> = refs.extract_if(.., |_, id| id.is_none()).collect();
            refs.extend(self.walk(&Vec::from_iter(broken.iter().map(|(name, _)| name.as_str())))?);
        }
        Ok(refs)
    }

    fn walk(&self, patterns: &[&str]) -> Result<Refs, Error> {
        if patterns.is_empty() {
            return Ok(Refs::new());
        }
        // Git treats a directory that it has no permission to open as empty.
        let dir = self.common_dir()?.join(REF_PREFIX);
        if let Err(cause) = std::fs::read_dir(&dir)
            && cause.kind() == std::io::ErrorKind::PermissionDenied
        {
            return Err(Error::store(format!("cannot read leases in {}: {cause}", dir.display())));
        }
        let mut args = vec!["for-each-ref", "--format=%(objectname) %(refname)", "--"];
        if patterns.len() > MOST_PATTERNS {
            args.push(REF_PREFIX);
            args.extend(patterns.iter().filter(|name| !name.starts_with(REF_PREFIX)));
        } else {
            args.extend(patterns);
        }
        let output = self.git.ask(&args, b"")?;
        let refs = answers::refs(&output.stdout, &output.stderr);
        if let Some(id) = refs.values().flatten().next() {
            self.hash.get_or_init(|| Hash::of_object_id(id));
        }
        Ok(refs)
    }

    pub(crate) fn entries(&self, refs: &Refs) -> Result<BTreeMap<ItemId, Entry>, Error> {
        // The lock is held throughout, so that another thread's listing evicts nothing in between.
        let mut known = self.known();
        self.learn(refs, &mut known)?;

        let mut entries = BTreeMap::new();
        for (name, id) in refs {
            let Some(item) = ItemId::of_ref(name) else { continue };
            let content = match id.as_ref().map(|id| (id, known.get(id))) {
                None => Content::Unreadable(self.broken(name)),
                Some((id, None)) => Content::Unreadable(format!("its object {id} is missing")),
                Some((_, Some(Content::Record(record)))) if record.item != item => {
                    Content::Unreadable(format!("it holds the record of {}", record.item))
                }
                Some((_, Some(content))) => content.clone(),
            };
            // If both a script's `a/b` and our `a%2Fb` exist, the item's own ref is its lease.
            if !entries.contains_key(&item) || *name == item.ref_name() {
                let version = Version { key: name.clone(), value: id.clone() };
                entries.insert(item.clone(), Entry { item, version, content });
            }
        }
        Ok(entries)
    }

    pub(super) fn broken(&self, name: &str) -> String {
        let file = self.common_dir().map_or_else(|_| name.into(), |dir| dir.join(name));
        format!("the ref is broken: {} is empty, damaged or closed to this user", file.display())
    }

    /// The id and content of each object that exists, by the name that it was asked for.
    fn objects(&self, names: &[String]) -> Result<BTreeMap<String, (String, Content)>, Error> {
        let mut found = BTreeMap::new();
        if names.is_empty() {
            return Ok(found);
        }
        let input = names.join("\n") + "\n";
        let output = self.git.ask(&["cat-file", "--batch", "--buffer"], input.as_bytes())?.stdout;
        let answers = answers::objects(&output, names.len())
            .ok_or_else(|| Error::store("cannot read leases: git's answer was cut short"))?;
        for (name, answer) in names.iter().zip(answers) {
            let Some(Object { id, kind, bytes }) = answer else { continue };
            self.hash.get_or_init(|| Hash::of_object_id(id));
            found.insert(name.clone(), (id.to_owned(), objects::content(kind, bytes)));
        }
        Ok(found)
    }
}
