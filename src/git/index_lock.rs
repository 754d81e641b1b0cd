//! Holding git's `index.lock` across several git commands.
//!
//! Git's lock is only a file, and does not say whose it is. Tenure's holds a fixed text, which no
//! git writes there, and its holder keeps a kernel lock on it. Whoever finds that text and gets
//! the kernel lock has therefore proved that the holder is gone. No other lock file is ever removed.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, fcntl_setfd};

use crate::base::error::{Context, Result};
use crate::base::files::unless_missing;

/// Later releases recognise the lock by this line.
const FIRST_LINE: &str = "Tenure is updating this tree.\n";
const ADVICE: &str =
    "If it was killed, `tenure run` or `tenure clean` finishes the update and removes this file.\n";

/// Dropping it leaves the file in place, as a kill would.
#[derive(Debug)]
pub struct IndexLock {
    path: PathBuf,
    file: File,
}

/// What was found at `index.lock`.
#[derive(Debug)]
pub enum Found {
    Nothing,
    /// A Tenure that is gone left it, and the caller now holds it.
    Abandoned(IndexLock),
    LiveTenure,
    /// Some git's, whether that is alive or not.
    Foreign,
}

impl IndexLock {
    /// `git_dir` is the tree's own git directory.
    pub fn path_in(git_dir: &Path) -> PathBuf {
        git_dir.join("index.lock")
    }

    /// `None` if there is a lock already. The file appears with its text and its kernel lock.
    pub fn create(git_dir: &Path) -> Result<Option<IndexLock>> {
        let path = IndexLock::path_in(git_dir);
        let create = || {
            let mut new = tempfile::Builder::new()
                .prefix("tenure-tmp-")
                .permissions(Permissions::from_mode(0o644))
                .tempfile_in(git_dir)?;
            new.as_file().lock()?;
            new.write_all([FIRST_LINE, ADVICE].concat().as_bytes())?;
            new.as_file().sync_data()?;
            match new.persist_noclobber(&path) {
                Ok(file) => IndexLock::holding(&path, file).map(Some),
                Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => Ok(None),
                Err(refused) => Err(refused.error),
            }
        };
        create().cannot(format_args!("create {}", path.display()))
    }

    pub fn find(git_dir: &Path) -> Result<Found> {
        let path = IndexLock::path_in(git_dir);
        let find = || loop {
            let file = match unless_missing(File::open(&path)) {
                Ok(Some(file)) => file,
                Ok(None) => return Ok(Found::Nothing),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    return Ok(Found::Foreign);
                }
                Err(error) => return Err(error),
            };
            let mut start = Vec::new();
            (&file).take(FIRST_LINE.len() as u64).read_to_end(&mut start)?;
            if start != FIRST_LINE.as_bytes() {
                return Ok(Found::Foreign);
            }
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(Found::LiveTenure),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            // Its holder may have released it since it was opened.
            if is_at(&file, &path)? {
                return IndexLock::holding(&path, file).map(Found::Abandoned);
            }
        };
        find().cannot(format_args!("read {}", path.display()))
    }

    /// The holder's gits inherit the kernel lock. One that outlives a killed holder may still move
    /// the branch or write files, so nobody may take over before it has ended.
    fn holding(path: &Path, file: File) -> io::Result<IndexLock> {
        fcntl_setfd(&file, FdFlags::empty())?;
        Ok(IndexLock { path: path.to_owned(), file })
    }

    /// `false` if a person has removed the file, as git's error message advises.
    pub fn is_held(&self) -> Result<bool> {
        is_at(&self.file, &self.path).cannot(format_args!("read {}", self.path.display()))
    }

    pub fn release(self) -> Result<()> {
        if self.is_held()? {
            unless_missing(fs::remove_file(&self.path))
                .cannot(format_args!("remove {}", self.path.display()))?;
        }
        Ok(())
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        // Closing is not enough if a child left a daemon that inherited the descriptor. If this
        // fails, the lock only stays taken for as long as that daemon lives.
        let _ = self.file.unlock();
    }
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let (own, there) = (file.metadata()?, unless_missing(path.symlink_metadata())?);
    Ok(there.is_some_and(|there| (there.dev(), there.ino()) == (own.dev(), own.ino())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lock_that_tenure_made_and_no_longer_holds_is_taken_over() {
        let dir = tempfile::tempdir().unwrap();
        let find = || IndexLock::find(dir.path()).unwrap();
        let lock = IndexLock::create(dir.path()).unwrap().unwrap();
        assert!(IndexLock::create(dir.path()).unwrap().is_none());
        assert!(matches!(find(), Found::LiveTenure));
        drop(lock);
        let Found::Abandoned(lock) = find() else { panic!("it was not taken over") };
        assert!(matches!(find(), Found::LiveTenure));
        lock.release().unwrap();
        assert!(matches!(find(), Found::Nothing));
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);

        for content in ["", "DIRC", "Tenure"] {
            fs::write(IndexLock::path_in(dir.path()), content).unwrap();
            assert!(matches!(find(), Found::Foreign), "{content}");
        }
    }

    #[test]
    fn a_holder_whose_lock_was_removed_leaves_the_next_one_alone() {
        let dir = tempfile::tempdir().unwrap();
        let (lock, path) = (IndexLock::create(dir.path()).unwrap(), IndexLock::path_in(dir.path()));
        fs::remove_file(&path).unwrap();
        fs::write(&path, "DIRC").unwrap();
        lock.unwrap().release().unwrap();
        assert!(path.exists());
    }
}
