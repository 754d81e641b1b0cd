//! The slots' directories, under `trees/` in the state directory.
//!
//! | Path | Holds |
//! |---|---|
//! | `agent-N-REPO-HASH/`, `check-N-REPO-HASH/` | The slot's two trees. An agent never gets the second |
//! | `read-N-REPO-HASH/` | A reviewer's or a planner's tree, which is removed after each use |
//! | `TREE.state/git/` | The tree's private git directory |
//! | `TREE.state/in-use` | From before the tree is filled until its work is saved |
//! | `TREE.state/sandbox` | If the tree's steps are confined: how git has to be confined there |
//! | `TREE.state/warm`, `TREE.state/index` | Only after a worker left the tree in good order |

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;

use crate::base::error::{Context, Result};
use crate::base::home::stable_hash;
use crate::domain::slot::Slot;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::Oid;
use crate::git::repo::Repo;

const AGENT: &str = "agent-";
const CHECK: &str = "check-";
const READ: &str = "read-";
const STATE: &str = "state";
const IN_USE: &str = "in-use";
const WARM: &str = "warm";

/// Who is using a tree. It is enough to save the tree's work without the ledger.
#[derive(Debug, Serialize, Deserialize)]
pub struct InUse {
    pub repo: Repo,
    pub worker: WorkerId,
    pub item: Option<ItemId>,
    pub start: Oid,
}

/// What the next worker may rely on in a tree.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Warm {
    /// A hash of the `setup` command and its inputs, if the cache is still what that run made.
    pub setup: Option<u64>,
    /// The cached paths that existed after that run, and the first levels of what they held.
    pub cached: Vec<PathBuf>,
}

/// One of a slot's trees.
#[derive(Debug, Clone, PartialEq)]
pub struct SlotTree {
    pub root: PathBuf,
}

/// What a worker needs its slot for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Whatever an attempt does until its result is in the merge queue.
    Work,
    /// A check in the queue. It leaves the agents' caches to the agents.
    Check,
    /// Waiting in the queue, which needs no cache.
    Wait,
}

/// Chooses a slot that no live worker has, and whose trees hold no unsaved work. Call it under the
/// admission lock. The ledger's id is part of the trees' names, so a worker of a ledger that was
/// lost never shares one.
pub fn allocate(
    trees: &Path,
    ledger_id: &str,
    repo: &Repo,
    live: &[Worker],
    purpose: Use,
) -> Result<(Slot, SlotTree)> {
    let name = repo.root.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(20).collect();
    let hash = stable_hash(serde_json::json!([ledger_id, repo]).to_string().as_bytes());
    let tree = |slot: Slot| SlotTree {
        root: trees.join(format!("{AGENT}{}-{name}-{:08x}", slot.0, hash as u32)),
    };

    let mut taken: BTreeSet<Slot> = live.iter().filter_map(|worker| worker.slot).collect();
    let (mut for_agents, mut for_checks) = (BTreeSet::new(), BTreeSet::new());
    let entries = crate::base::files::entries(trees)?;
    let slots: BTreeSet<Slot> =
        entries.iter().filter_map(|path| SlotTree::at(path)?.slot()).collect();
    for slot in &slots - &taken {
        let both = [tree(slot), tree(slot).for_check()];
        if both[0].may_be_in_use() || both[0].has_lost_its_state() {
            taken.insert(slot);
        } else if both[0].is_warm() {
            for_agents.insert(slot);
        } else if both[1].is_warm() {
            for_checks.insert(slot);
        }
    }
    let slot = match purpose {
        Use::Work if for_agents.is_empty() => Slot::choose(&taken, &for_checks),
        Use::Work => Slot::choose(&taken, &for_agents),
        Use::Check => Slot::choose(&(&taken | &for_agents), &for_checks),
        Use::Wait => Slot::choose(&(&(&taken | &for_agents) | &for_checks), &BTreeSet::new()),
    };
    Ok((slot, tree(slot)))
}

impl SlotTree {
    /// The slot's tree that `path` is, or is the state of.
    pub fn at(path: &Path) -> Option<SlotTree> {
        let known = path.extension().is_none_or(|extension| extension == STATE);
        Some(SlotTree { root: path.with_extension("") })
            .filter(|tree| known && tree.slot().is_some())
    }

    /// The agent's tree of a worker that has one of its own, unless that is a release 1 worker.
    pub fn of(row: &Worker) -> Option<SlotTree> {
        SlotTree::at(&row.tree).filter(|_| !row.task.in_users_tree())
    }

    pub fn name(&self) -> &str {
        self.root.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn slot(&self) -> Option<Slot> {
        let rest = [AGENT, CHECK, READ].iter().find_map(|kind| self.name().strip_prefix(kind))?;
        match rest.split('-').collect::<Vec<_>>()[..] {
            [number, _, hash] if hash.len() == 8 => number.parse().ok().map(Slot),
            _ => None,
        }
    }

    /// Whether what is in it has to be saved.
    pub fn is_for_work(&self) -> bool {
        self.name().starts_with(AGENT)
    }

    pub fn is_for_check(&self) -> bool {
        self.name().starts_with(CHECK)
    }

    /// The check's tree of the same slot.
    pub fn for_check(&self) -> SlotTree {
        self.sibling(CHECK)
    }

    pub fn for_reading(&self) -> SlotTree {
        self.sibling(READ)
    }

    fn sibling(&self, kind: &str) -> SlotTree {
        SlotTree { root: self.root.with_file_name(self.name().replacen(AGENT, kind, 1)) }
    }

    pub fn state_dir(&self) -> PathBuf {
        self.root.with_extension(STATE)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.state_dir().join(name)
    }

    pub fn git_dir(&self) -> PathBuf {
        self.file("git")
    }

    pub fn is_warm(&self) -> bool {
        self.file(WARM).exists() && !self.may_be_in_use()
    }

    /// Someone deleted the state of an agent's tree, so it is unknown whether its work was saved.
    /// Tenure itself removes the files first.
    pub fn has_lost_its_state(&self) -> bool {
        self.is_for_work() && self.root.exists() && !self.state_dir().exists()
    }

    fn may_be_in_use(&self) -> bool {
        self.file(IN_USE).try_exists().unwrap_or(true)
    }

    /// `None` only if the tree is surely not in use.
    pub fn in_use(&self) -> Result<Option<InUse>> {
        self.read(IN_USE)
    }

    /// Marks the tree as in use, and returns what its last worker left. From here on, a crash
    /// leaves a tree that is not warm.
    pub fn take(&self, user: &InUse) -> Result<Option<Warm>> {
        // If this cannot be read, the cache is made again.
        let warm = self.read(WARM).unwrap_or_default().filter(|_| self.is_warm());
        self.write(IN_USE, user)?;
        self.remove(WARM).map(|()| warm)
    }

    /// Call it only once the tree's work is saved.
    pub fn give_back(&self, warm: Option<&Warm>) -> Result<()> {
        warm.map_or_else(|| self.remove(WARM), |warm| self.write(WARM, warm))?;
        self.remove(IN_USE)
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.file(name);
        let read = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        crate::base::files::unless_missing(read).cannot(format_args!("read {}", path.display()))
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let (path, draft) = (self.file(name), self.file("draft"));
        let write = || {
            fs::create_dir_all(self.state_dir())?;
            fs::write(&draft, serde_json::to_vec(value)?)?;
            fs::rename(&draft, &path)
        };
        write().cannot(format_args!("write {}", path.display()))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        crate::base::files::remove(&self.file(name))
    }
}
