//! Whether results in review would merge, into the target and with each other. No check runs.

use std::collections::HashSet;

use tenure_lease::ItemId;

use crate::base::error::Result;
use crate::domain::outcome::Saved;
use crate::git::{Git, Oid};

/// A result's branch, as a person would merge it.
pub struct Mergeable {
    pub item: ItemId,
    pub tip: Oid,
    /// Where it leaves the target.
    pub fork: Option<Oid>,
    /// The files in which it conflicts with the target.
    pub conflicts: Vec<String>,
    /// Those that it changes.
    files: HashSet<String>,
}

impl Mergeable {
    /// With a `base`, only the changes after that count. The rest has been merged in some other form.
    pub fn of(
        git: &Git,
        item: ItemId,
        (base, tip): (Option<Oid>, Oid),
        target: &Oid,
    ) -> Result<Mergeable> {
        let Some(fork) = base.map_or_else(|| git.merge_base(target, &tip), |it| Ok(Some(it)))?
        else {
            let conflicts = vec!["all files, as they have no history in common".into()];
            return Ok(Mergeable { item, tip, fork: None, conflicts, files: HashSet::new() });
        };
        let changes = git.differences(&fork, &tip)?;
        let files = changes.iter().map(|it| it.path.to_string_lossy().into()).collect();
        let work = Saved::new(String::new(), tip.clone(), fork.clone());
        let conflicts =
            if fork == *target { Vec::new() } else { super::replay(git, &work, target)?.conflicts };
        Ok(Mergeable { item, tip, fork: Some(fork), conflicts, files })
    }

    /// A sentence for the target, and for each of the `others` that it conflicts with.
    pub fn describe_conflicts(&self, git: &Git, others: &[Mergeable]) -> Result<Vec<String>> {
        let mut all = vec![("the target".to_owned(), self.conflicts.clone())];
        for other in others {
            all.push((format!("the result of {}", other.item), self.conflicts_with(git, other)?));
        }
        all.retain(|(_, paths)| !paths.is_empty());
        Ok(all
            .iter()
            .map(|(what, paths)| format!("it conflicts with {what} in {}", paths.join(", ")))
            .collect())
    }

    /// The files in which one of the two will conflict once the other is merged.
    fn conflicts_with(&self, git: &Git, other: &Mergeable) -> Result<Vec<String>> {
        if self.item == other.item || self.files.is_disjoint(&other.files) {
            return Ok(Vec::new());
        }
        let mut conflicts = git.merge(&self.tip, &other.tip)?.conflicts;
        // The rest are between one of them and the commits of the target that only the other has.
        conflicts.retain(|path| self.files.contains(path) && other.files.contains(path));
        Ok(conflicts)
    }
}
