//! Decides how items bear on each other, beyond waiting for a dependency: which must not be worked
//! at the same time, and which build on results that are still in review.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use tenure_lease::{ItemId, State};

use super::{Facts, Lease, Next, Standing};
use crate::backlog::Item;
use crate::base::pattern::Pattern;
use crate::domain::lifecycle::{History, Parent};
use crate::git::Oid;

/// What git, the ledger and the held leases say about the work in progress.
#[derive(Debug, Default)]
pub struct Work {
    /// The files in which each unfinished item's results have conflicted.
    pub conflicts: HashMap<ItemId, Vec<String>>,
    /// With `stack`: the tip of each branch in review.
    pub tips: HashMap<ItemId, Oid>,
    /// Results that a person has merged into the branch that they build on.
    pub absorbed: HashSet<ItemId>,
    /// How many of this host's results are in the project's merge queue.
    pub queued: usize,
}

impl Facts<'_> {
    /// The results in review that an attempt at the item would build on.
    pub fn parents(&self, item: &Item) -> Vec<Parent> {
        let parent = |id: &ItemId| {
            Some(Parent { item: id.clone(), commit: self.tip_in_review(id)?.clone() })
        };
        item.depends_on.iter().filter_map(parent).collect()
    }

    /// `None` unless another item can build on the result.
    pub(super) fn tip_in_review(&self, id: &ItemId) -> Option<&Oid> {
        self.work.tips.get(id).filter(|_| self.config.work.stack && self.is_in_review(id))
    }

    /// Whether the item's result in review builds on something that has been changed or merged since.
    pub fn is_outdated(&self, item: &Item) -> bool {
        let built_on = self.built_on(item);
        !built_on.is_empty()
            && built_on != self.parents(item)
            && !self.work.absorbed.contains(&item.id)
    }

    /// The parents that the item's result in review has.
    pub(super) fn built_on(&self, item: &Item) -> Vec<Parent> {
        let lease = self.leases.get(&item.id).filter(|_| !item.depends_on.is_empty());
        let Some(Lease::Settled(record)) = lease.filter(|_| self.is_in_review(&item.id)) else {
            return Vec::new();
        };
        History::of(record)
            .review
            .filter(|it| it.published.is_some())
            .map(|it| it.parents)
            .unwrap_or_default()
    }

    fn is_in_review(&self, id: &ItemId) -> bool {
        matches!(self.leases.get(id), Some(Lease::Settled(record)) if record.state == State::Review)
    }

    /// The files of the items that are being worked, or whose results are about to land.
    pub(super) fn files_in_work(&self, standings: &[Standing]) -> Vec<(&ItemId, Vec<&str>)> {
        let is_in_work = |it: &Standing| it.state == super::State::Running || it.next == Next::Land;
        let items = self.items.iter().zip(standings).filter(|(_, standing)| is_in_work(standing));
        items
            .map(|(item, _)| (&item.id, self.files(item)))
            .filter(|(_, files)| !files.is_empty())
            .collect()
    }

    /// What the item is expected to change.
    pub(super) fn files<'a>(&'a self, item: &'a Item) -> Vec<&'a str> {
        let conflicts = self.work.conflicts.get(&item.id).into_iter().flatten();
        conflicts.map(String::as_str).chain(item.files()).collect()
    }
}

/// A file that both lists name. Each entry is a file, a directory or a pattern.
pub(super) fn overlap<'a>(ones: &[&'a str], others: &[&'a str]) -> Option<&'a str> {
    let covers = |outer: &str, inner: &str| {
        let [outer, inner] = [outer, inner].map(|it| it.trim_start_matches("./"));
        Path::new(inner).starts_with(outer)
            || (outer.contains(['*', '?'])
                && Pattern::try_from(outer.to_owned()).is_ok_and(|it| it.covers(Path::new(inner))))
    };
    let mut pairs = ones
        .iter()
        .flat_map(|one| others.iter().flat_map(move |other| [(one, other), (other, one)]));
    pairs.find(|(outer, inner)| covers(outer, inner)).map(|(_, inner)| *inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_overlap_by_name_by_directory_and_by_pattern() {
        for (one, other, shared) in [
            ("a.rs", "./a.rs", true),
            ("src/", "src/a.rs", true),
            ("src/a.rs", "src/*.rs", true),
            ("src", "src2/a.rs", false),
            ("*.md", "src/a.rs", false),
        ] {
            assert_eq!(overlap(&[one], &[other]).is_some(), shared, "{one} and {other}");
        }
    }
}
