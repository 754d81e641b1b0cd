//! Which commit of a result a person was last shown, so that a later command acts on no other.
//!
//! It is a file for each item under `tenure/shown/` in the git directory. Without one, a command acts
//! on the result as it is.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Entry, EntryKind, Subject};
use crate::base::error::{Error, Result};
use crate::base::home::stable_hash;
use crate::base::quote::typed;
use crate::git::Oid;
use crate::git::repo::Repo;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub base: Oid,
    /// The tip of its branch.
    pub commit: Oid,
    /// What Tenure put there, which a person may have added to.
    pub published: Oid,
}

fn file(repo: &Repo, id: &str) -> PathBuf {
    repo.git_dir.join(format!("tenure/shown/{:016x}", stable_hash(id.as_bytes())))
}

/// A view works in a repository that it cannot write to, so a failure is passed over.
pub fn remember(repo: &Repo, entry: &Entry) {
    let Some(change) = entry.change.as_ref().filter(|_| entry.kind == EntryKind::Result) else {
        return;
    };
    let file = file(repo, &entry.id);
    let _ = file.parent().map(std::fs::create_dir_all);
    let _ = std::fs::write(file, serde_json::json!(change).to_string());
}

/// Once the person has decided, the next result is another matter.
pub fn forget(repo: &Repo, id: &str) {
    let _ = std::fs::remove_file(file(repo, id));
}

/// Fails if the result is not the one that was shown. The same changes on another base are the same
/// result. With `may_have_grown`, so is one to which a person has added commits.
pub fn confirm(repo: &Repo, subject: &Subject, entry: &Entry, may_have_grown: bool) -> Result<()> {
    let stored =
        || serde_json::from_slice::<Shown>(&std::fs::read(file(repo, &entry.id)).ok()?).ok();
    let now = entry.change.as_ref().filter(|_| entry.kind == EntryKind::Result);
    let (Some(then), Some(now)) = (subject.shown.get(&entry.id).cloned().or_else(stored), now)
    else {
        return Ok(());
    };
    let id = |it: &Shown| repo.git().change_id(&it.base, &it.commit);
    if then.commit == now.commit
        || (may_have_grown && then.published == now.published)
        || id(&then).ok() == Some(id(now)?)
    {
        return Ok(());
    }
    let (then, now) = (then.commit.short(), now.commit.short());
    Err(Error::failed(format!(
        "the result of {} has changed since you saw it, from {then} to {now}",
        entry.id
    ))
    .hint(format!("look again with `tenure show {}`", typed(&entry.id))))
}
