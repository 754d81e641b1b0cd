//! The local store: `refs/lease/<id>` in the repository itself.
//!
//! Every ref is read and written by the `git` executable, the only implementation that is right
//! on every ref format and beside a running `git pack-refs`.

mod answers;
#[cfg(any(test, fuzzing))]
pub mod checks;
pub mod first_seen;
mod git;
mod objects;
mod read;
mod refusal;
mod write;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use jiff::Timestamp;

use self::git::Git;
pub use self::git::cannot_run;
use self::objects::Hash;
pub use self::read::Refs;
pub use self::write::{Step, Write};
use crate::store::Backend;
use crate::{Change, Content, Entry, Error, ItemId, RefUpdate, Swap};

pub struct Local {
    pub(crate) git: Git,
    hash: OnceLock<Hash>,
    common_dir: OnceLock<PathBuf>,
    /// What the objects of the last listing hold, by id. An object never changes.
    known: Mutex<HashMap<String, Content>>,
}

impl Local {
    pub fn open(repo: &Path) -> Result<Local, Error> {
        let dir = repo.canonicalize().map_err(|cause| {
            Error::invalid(format!("cannot open the repository {}: {cause}", repo.display()))
        })?;
        Ok(Local {
            // Under `safe.bareRepository`, git uses a bare repository only if it was named.
            git: Git::new(dir.clone()).named_bare(repo.as_os_str() != "." && is_bare(&dir)),
            hash: OnceLock::new(),
            common_dir: OnceLock::new(),
            known: Mutex::default(),
        })
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, Content>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Learns the hash function from `git config -z --list`, so that the first write need not start
    /// a git to ask.
    pub(crate) fn note_config(&self, config: &str) {
        let has = |start: &str| config.split('\0').any(|entry| entry.starts_with(start));
        if has("core.repositoryformatversion\n") && !has("extensions.objectformat\n") {
            self.hash.get_or_init(|| Hash::Sha1);
        }
    }

    /// The hash function. Git is rarely asked, because most reads reveal it.
    fn hash(&self) -> Result<Hash, Error> {
        if let Some(hash) = self.hash.get() {
            return Ok(*hash);
        }
        let name = self.git.ask(&["rev-parse", "--show-object-format"], b"")?.stdout;
        Ok(*self.hash.get_or_init(|| if name == b"sha256\n" { Hash::Sha256 } else { Hash::Sha1 }))
    }

    /// Guesses the common directory in the usual layouts, which saves starting a git. Use it only
    /// where a wrong answer is harmless.
    fn likely_common_dir(&self) -> Result<PathBuf, Error> {
        let mut places =
            self.git.dir().ancestors().flat_map(|dir| [dir.join(".git"), dir.to_owned()]);
        let nearest = places.find(|place| place.is_file() || is_bare(place));
        nearest.filter(|it| it.is_dir()).map_or_else(|| self.common_dir().map(Path::to_owned), Ok)
    }

    /// The git directory that all linked worktrees share.
    pub(crate) fn common_dir(&self) -> Result<&Path, Error> {
        if let Some(dir) = self.common_dir.get() {
            return Ok(dir);
        }
        let line = self.git.ask(&["rev-parse", "--git-common-dir"], b"")?.stdout;
        let dir = OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line));
        Ok(self.common_dir.get_or_init(|| self.git.dir().join(dir)))
    }
}

/// Whether this is itself a git directory, with no worktree in between.
fn is_bare(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && dir.join("objects").is_dir()
}

impl Backend for Local {
    fn list(&self) -> Result<Vec<Entry>, Error> {
        self.list_entries()
    }

    fn read(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        self.read_entries(items, read::Absence::Confirmed)
    }

    fn read_optimistic(&self, items: &[ItemId]) -> Result<Vec<Option<Entry>>, Error> {
        self.read_entries(items, read::Absence::Assumed)
    }

    fn swap(&self, changes: &[Change]) -> Vec<Result<Swap, Error>> {
        changes.chunks(write::LARGEST_BATCH).flat_map(|batch| self.write(batch, &[])).collect()
    }

    fn swap_with(&self, change: &Change, refs: &[RefUpdate]) -> Result<Swap, Error> {
        self.write(std::slice::from_ref(change), refs).remove(0)
    }

    fn first_seen(&self, entry: &Entry) -> Result<Timestamp, Error> {
        Ok(first_seen::first_seen(self.common_dir()?, &entry.version))
    }

    fn written_at(&self, entry: &Entry) -> Option<Timestamp> {
        first_seen::written_at(self.common_dir().ok()?, &entry.version)
    }

    fn remember_only(&self, entries: &[&Entry]) -> Result<(), Error> {
        first_seen::keep_only(self.common_dir()?, entries.iter().map(|entry| &entry.version));
        Ok(())
    }
}
