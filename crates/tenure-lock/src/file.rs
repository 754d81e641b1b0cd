//! An open lock file, whose errors all name its path.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::record::{self, Content, Record};
use crate::sys::{self, Access, Deadline};

#[derive(Debug)]
pub(crate) struct LockFile {
    pub file: File,
    path: PathBuf,
    opened: Metadata,
    locked: bool,
}

impl LockFile {
    /// Opens or creates it. As with `flock(1)`, a directory or a read-only file will do.
    pub fn create(path: &Path) -> Result<LockFile, Error> {
        // A program cannot be run while anyone, even a waiter, has it open for writing.
        if path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
            && let Ok(Some(program)) = LockFile::existing(path)
            && program.content()? == Content::Foreign
        {
            return Ok(program);
        }
        let file = sys::open(path, Access::Create)
            .or_else(|cause| sys::open(path, Access::Read).map_err(|_| cause));
        LockFile::new(path, file)
    }

    pub fn existing(path: &Path) -> Result<Option<LockFile>, Error> {
        match sys::open(path, Access::Read) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            file => LockFile::new(path, file).map(Some),
        }
    }

    fn new(path: &Path, file: io::Result<File>) -> Result<LockFile, Error> {
        let open = || {
            let file = file?;
            let opened = file.metadata()?;
            if !opened.is_file() && !opened.is_dir() {
                return Err(io::Error::other("it is neither a file nor a directory"));
            }
            Ok(LockFile { file, path: path.to_owned(), opened, locked: false })
        };
        open().map_err(|cause| Error::Io { action: "open", path: path.to_owned(), cause })
    }

    /// Takes the kernel's lock, unless the deadline comes first.
    pub fn lock(&mut self, deadline: Deadline) -> Result<bool, Error> {
        self.locked = sys::lock(&self.file, deadline).map_err(|cause| self.cannot_lock(cause))?;
        Ok(self.locked)
    }

    pub fn unlock(&mut self) {
        if std::mem::take(&mut self.locked) {
            sys::unlock(&self.file);
        }
    }

    /// Whether the path still names this locked file. If someone removed it during the wait, the
    /// next process makes a new one, and a lock on the old one keeps nobody out.
    pub fn is_current(&self) -> Result<bool, Error> {
        let Some(again) = LockFile::existing(&self.path)? else { return Ok(false) };
        if (again.opened.dev(), again.opened.ino()) != (self.opened.dev(), self.opened.ino()) {
            return Ok(false);
        }
        // The second descriptor also acts as a competitor, to check that the filesystem refuses it.
        if sys::try_share(&again.file).map_err(|cause| self.cannot_lock(cause))? {
            let cause = io::Error::other("it granted the same lock twice");
            return Err(Error::Unsupported { path: self.path.clone(), cause });
        }
        Ok(true)
    }

    /// Enough of the content to tell whether it is a record.
    pub fn bytes(&self) -> Result<Vec<u8>, Error> {
        if self.opened.is_dir() {
            return Ok(Vec::new());
        }
        let mut page = [0; record::LONGEST + 1];
        let read = self.file.read_at(&mut page, 0).map_err(self.cannot("read"))?;
        Ok(page[..read].to_vec())
    }

    pub fn content(&self) -> Result<Content, Error> {
        self.bytes().map(|bytes| Content::parse(&bytes))
    }

    /// Replaces the record, if there is one or the file is empty.
    pub fn write(&self, record: &Record) -> Result<(), Error> {
        let old = self.bytes()?;
        if !is_ours(&old) {
            return Ok(());
        }
        let write = || self.file.write_all_at(&record.encode(old.len())?, 0);
        write().map_err(self.cannot("write")).inspect_err(|_| {
            // A full disk can leave half a record, which would be treated as someone else's data
            // for ever.
            let _ = self.file.set_len(0);
        })
    }

    /// Removes the record. Whatever else was written meanwhile stays.
    pub fn clear(&self) {
        if self.bytes().is_ok_and(|bytes| !bytes.is_empty() && is_ours(&bytes)) {
            let _ = self.file.set_len(0);
        }
    }

    pub fn cannot(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io { action, path: self.path.clone(), cause }
    }

    fn cannot_lock(&self, cause: io::Error) -> Error {
        if sys::means_no_locks(&cause) {
            return Error::Unsupported { path: self.path.clone(), cause };
        }
        self.cannot("lock")(cause)
    }
}

fn is_ours(bytes: &[u8]) -> bool {
    matches!(Content::parse(bytes), Content::Empty | Content::Record(_))
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // Closing is not enough: a child may have a copy of the descriptor, if only until its exec.
        self.unlock();
    }
}
