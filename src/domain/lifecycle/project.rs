//! Which project of a monorepo a lease belongs to. All projects of a repository share one set of ids.

use std::path::Path;

use tenure_lease::{Holder, Record};

use super::{History, format};

/// Marks a claim as that of the project in `subdir`.
pub fn in_project(claim: Record, subdir: &Path) -> Record {
    if subdir.as_os_str().is_empty() {
        return claim;
    }
    let history = History { project: Some(subdir.into()), ..History::of(&claim) };
    history.into_record(&claim, claim.state.clone(), claim.renewed_at)
}

/// The project's directory, which is empty for the root. A script's lease belongs to no project.
pub fn project_of(record: &Record) -> Option<&Path> {
    let root = matches!(record.holder, Holder::Attempt { .. }).then_some("");
    format::project(&record.detail).or(root).map(Path::new)
}
