//! Leases as the planner sees them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure_lease::{ItemId, Record, State};

use crate::base::error::Error;
use crate::domain::lifecycle::History;
use crate::domain::outcome::Ending;
use crate::domain::worker::{Task, Worker};
use crate::git::repo::Repo;

/// What an item's lease means, once its holder has been judged.
#[derive(Debug, Clone)]
pub enum Lease {
    /// Someone is working on the item.
    Taken {
        role: String,
        by: String,
    },
    /// Nobody holds the lease. The record has the item's history.
    Settled(Arc<Record>),
    /// A script's ref that was abandoned.
    Free,
    /// Marked done in a newer state of the backlog than this tree has.
    ClosedElsewhere,
    Unreadable(String),
    /// Another project of the repository uses the id. Holds its directory, from the root.
    OfOtherProject(PathBuf),
}

impl Lease {
    /// Whether the item counts towards `max_review`.
    pub(super) fn awaits_a_person(&self) -> bool {
        let Lease::Settled(record) = self else { return false };
        match record.state {
            State::Review => true,
            State::Retry { .. } | State::Released => {
                let History { result, setback, .. } = History::of(record);
                result.is_some()
                    && setback.is_none_or(|setback| setback.ending != Ending::Withdrawn)
            }
            State::Held | State::Landing { .. } | State::Done | State::Parked => false,
        }
    }

    fn is_finished(&self) -> bool {
        let Lease::Settled(record) = self else { return false };
        matches!(record.state, State::Review | State::Done | State::Parked)
    }
}

/// A [`Lease::Unreadable`], with the next step.
pub fn unreadable(item: &ItemId, cause: &str) -> Error {
    let release = format!("tenure lease release --force {}", crate::base::quote::typed(item));
    Error::failed(format!("the lease of {item} cannot be read: {cause}")).hint(format!(
        "if a newer Tenure wrote it, upgrade; else, if nobody works on it, run `{release}`"
    ))
}

/// A [`Lease::OfOtherProject`], with the next step.
pub fn id_in_use(item: &ItemId, owner: &Path) -> Error {
    let release = format!("tenure lease release --force {}", crate::base::quote::typed(item));
    Error::usage(format!("the id {item} is in use by {}", project_name(owner))).hint(format!(
        "give the item an id that no other project of this repository has; if the item has moved \
         here from there, mark it as done, or start it afresh with `{release}`"
    ))
}

pub(super) fn project_name(subdir: &Path) -> String {
    match subdir.as_os_str().is_empty() {
        true => "the project at the repository's root".into(),
        false => format!("the project in {}", subdir.display()),
    }
}

/// Marks the items of live workers as taken. A worker's row exists from before its claim until
/// after its lease is settled, so the leases alone would miss some.
pub fn add_workers(leases: &mut HashMap<ItemId, Lease>, live: &[Worker], repo: &Repo) {
    for worker in live.iter().filter(|worker| worker.repo.git_dir == repo.git_dir) {
        let Task::Item { item, role, .. } = &worker.task else { continue };
        if worker.repo.subdir != repo.subdir {
            let other = || Lease::OfOtherProject(worker.repo.subdir.clone());
            leases.entry(item.clone()).or_insert_with(other);
        } else if !leases.get(item).is_some_and(Lease::is_finished) {
            let taken = Lease::Taken { role: role.clone(), by: format!("worker {}", worker.id) };
            leases.insert(item.clone(), taken);
        }
    }
}
