//! Whether results in review would merge, into the target and with each other. No check runs.

use std::collections::HashSet;

use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::git::{Git, Oid};

/// A result's branch, as a person would merge it.
pub struct Mergeable {
    pub item: ItemId,
    pub tip: Oid,
    /// The files in which it conflicts with the target.
    pub conflicts: Vec<String>,
    /// Those that it changes.
    files: HashSet<String>,
}

impl Mergeable {
    pub fn of(git: &Git, item: ItemId, tip: Oid, target: &Oid) -> Result<Mergeable> {
        let Some(fork) = git.merge_base(target, &tip)? else {
            let conflicts = vec!["all files, as they have no history in common".into()];
            return Ok(Mergeable { item, tip, conflicts, files: HashSet::new() });
        };
        let changes = git.differences(&fork, &tip)?;
        let files = changes.iter().map(|it| it.path.to_string_lossy().into()).collect();
        let conflicts =
            if fork == *target { Vec::new() } else { git.merge(target, &tip)?.conflicts };
        Ok(Mergeable { item, tip, conflicts, files })
    }

    /// The files in which one of the two will conflict once the other is merged.
    pub fn conflicts_with(&self, git: &Git, other: &Mergeable) -> Result<Vec<String>> {
        if self.item == other.item || self.files.is_disjoint(&other.files) {
            return Ok(Vec::new());
        }
        let mut conflicts = git.merge(&self.tip, &other.tip)?.conflicts;
        // The rest are between one of them and the commits of the target that only the other has.
        conflicts.retain(|path| self.files.contains(path) && other.files.contains(path));
        Ok(conflicts)
    }
}
