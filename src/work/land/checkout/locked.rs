//! A tree of the user's whose index is locked, and the record of the move that is under way there.
//!
//! Tenure's own gits cannot take that lock either, so they work on a copy of the index, which then
//! replaces it. The copy and the record are in `tenure-checkout/` in the tree's own git directory.
//! There any Tenure finds them, with or without the ledger of the one that began the move.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Record, commits, files};
use crate::base::error::{Context, Error, Result};
use crate::base::fault;
use crate::base::files::{copy_with_time, remove, unless_missing};
use crate::git::index_lock::{Found, IndexLock};
use crate::git::{Git, Oid, repo};

/// How long to wait for another git or Tenure to release the index, and how often to look.
const LOCK_WAIT: Duration = Duration::from_millis(1500);
const LOCK_POLL: Duration = Duration::from_millis(10);

const SCRATCH: &str = "tenure-checkout";
const RECORD: &str = "move.json";
const COPY: &str = "index";

/// Dropping it without [`LockedTree::release`] leaves the tree locked, for the next Tenure.
pub struct LockedTree {
    root: PathBuf,
    git_dir: PathBuf,
    lock: IndexLock,
}

impl LockedTree {
    /// Returns the tree with no move under way, or says what holds its index.
    pub fn take(root: &Path) -> Result<Result<LockedTree, String>> {
        let git_dir = git_dir_of(root)
            .ok_or_else(|| Error::failed(format!("{} is no working tree", root.display())))?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            let found = IndexLock::find(&git_dir)?;
            let tree = |lock| LockedTree { root: root.into(), git_dir: git_dir.clone(), lock };
            match found {
                Found::Abandoned(lock) => return tree(lock).repair().map(Ok),
                Found::Nothing if let Some(lock) = IndexLock::create(&git_dir)? => {
                    return tree(lock).repair_or_unlock().map(Ok);
                }
                found if Instant::now() > deadline => return Ok(Err(in_the_way(&git_dir, &found))),
                _ => std::thread::sleep(LOCK_POLL),
            }
        }
    }

    /// As [`LockedTree::take`], if a Tenure that is gone left the lock or a move unfinished.
    pub fn take_if_abandoned(root: &Path) -> Result<Option<LockedTree>> {
        let Some(git_dir) = git_dir_of(root) else { return Ok(None) };
        match IndexLock::find(&git_dir)? {
            Found::Abandoned(lock) => {
                LockedTree { root: root.into(), git_dir, lock }.repair().map(Some)
            }
            Found::Nothing | Found::Foreign if git_dir.join(SCRATCH).join(RECORD).exists() => {
                LockedTree::take(root)?.map(Some).map_err(|why| not_updated(root, Error::busy(why)))
            }
            Found::Nothing | Found::Foreign | Found::LiveTenure => Ok(None),
        }
    }

    /// Git in the tree, on the copy of the index.
    pub fn git(&self) -> Git {
        Git::at(&self.root).with("GIT_INDEX_FILE", self.scratch(COPY))
    }

    pub fn is_held(&self) -> Result<bool> {
        self.lock.is_held()
    }

    pub fn copy_index(&self) -> Result<()> {
        let (index, copy) = (self.git_dir.join("index"), self.scratch(COPY));
        // A git that was killed while it wrote the copy left a lock on that.
        [&copy, &copy.with_extension("lock")].into_iter().try_for_each(|file| remove(file))?;
        let make_copy = || {
            fs::create_dir_all(self.git_dir.join(SCRATCH))?;
            unless_missing(copy_with_time(&index, &copy)).map(drop)
        };
        make_copy().cannot(format_args!("copy {}", index.display()))
    }

    /// Ends the recorded move, once the files agree with the copy: that replaces the index.
    pub fn conclude(&self) -> Result<()> {
        fault::point("updated");
        self.install(&self.scratch(COPY))?;
        fault::point("indexed");
        commits::wait_for_those_starting(&self.root)?;
        remove(&self.scratch(RECORD))
    }

    /// Gives the index the changes between two commits. The files and the copy stay as they are.
    pub fn stage(&self, from: &Oid, to: &Oid) -> Result<()> {
        let staged = self.scratch("staged");
        let output = format!("--index-output={}", staged.display());
        self.git().run(&["read-tree", "-m", "-i", &output, from.as_str(), to.as_str()])?;
        self.install(&staged)
    }

    fn install(&self, new: &Path) -> Result<()> {
        let index = self.git_dir.join("index");
        if !self.is_held()? {
            let lock = IndexLock::path_in(&self.git_dir);
            return Err(Error::failed(format!("someone removed {}", lock.display())));
        }
        fs::rename(new, &index).cannot(format_args!("replace {}", index.display()))
    }

    /// From here until the release, whoever gets the lock next finishes or undoes this move.
    pub fn record(&self, begun: &Record) -> Result<()> {
        let (record, new) = (self.scratch(RECORD), self.scratch("new"));
        let write = || {
            fs::create_dir_all(self.git_dir.join(SCRATCH))?;
            let mut file = File::create(&new)?;
            file.write_all(&serde_json::to_vec(begun)?)?;
            file.sync_data()?;
            fs::rename(&new, &record)
        };
        write().cannot(format_args!("write {}", record.display()))
    }

    /// Finishes or undoes the recorded move, if there is one. If that fails, the tree stays locked.
    pub fn repair(self) -> Result<LockedTree> {
        self.follow_record().map(|()| self)
    }

    /// For a tree that was not locked. A person may be working there, so it must not stay locked.
    fn repair_or_unlock(self) -> Result<LockedTree> {
        match self.follow_record() {
            Ok(()) => Ok(self),
            Err(error) => self.lock.release().and(Err(error)),
        }
    }

    fn follow_record(&self) -> Result<()> {
        let record = self.scratch(RECORD);
        let follow = || {
            let read = || {
                let text = unless_missing(fs::read(&record))?;
                std::io::Result::Ok(text.map(|text| serde_json::from_slice(&text)).transpose()?)
            };
            let Some(begun) = read().cannot(format_args!("read {}", record.display()))? else {
                return Ok(());
            };
            self.copy_index()?;
            files::repair(&self.git(), &self.root, &begun)?;
            self.conclude()
        };
        follow().map_err(|error| not_updated(&self.root, error))
    }

    pub fn release(self) -> Result<()> {
        if self.is_held()? {
            remove(&self.git_dir.join(SCRATCH))?;
            fault::point("unlocking");
        }
        self.lock.release()
    }

    fn scratch(&self, name: &str) -> PathBuf {
        self.git_dir.join(SCRATCH).join(name)
    }
}

/// What holds the tree's index, if anything does.
pub fn holder(root: &Path) -> Result<Option<String>> {
    let Some(git_dir) = git_dir_of(root) else { return Ok(None) };
    Ok(match IndexLock::find(&git_dir)? {
        Found::Nothing => None,
        found => Some(in_the_way(&git_dir, &found)),
    })
}

fn in_the_way(git_dir: &Path, found: &Found) -> String {
    match found {
        Found::LiveTenure | Found::Abandoned(_) => "another landing is updating it".into(),
        Found::Foreign | Found::Nothing => format!(
            "{} is in the way; if no git command is running there, remove that file",
            IndexLock::path_in(git_dir).display()
        ),
    }
}

pub fn not_updated(root: &Path, error: Error) -> Error {
    let tree = root.display();
    error
        .reworded(|cause| format!("a landing's update of {tree} is unfinished: {cause}"))
        .hint("fix that, and run `tenure clean` there before you commit")
}

fn git_dir_of(root: &Path) -> Option<PathBuf> {
    repo::tree_of(root).filter(|(found, _)| found == root).map(|(_, git_dir)| git_dir)
}
