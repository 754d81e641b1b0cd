use std::os::fd::{AsFd, BorrowedFd};

use crate::file::LockFile;
use crate::record::Record;
use crate::{Error, Owner};

/// A held lock. Dropping it releases the lock, and so does the end of the process.
///
/// Its descriptor is close-on-exec. A child that is given a copy keeps the lock if this process is
/// killed, but not once the guard is dropped.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct Guard {
    pub(crate) file: LockFile,
}

impl Guard {
    /// Records `owner` as the holder, with `command` to show to those who wait.
    ///
    /// If the guard is never dropped, because this process is killed, the lock stays held while
    /// `owner` is alive, with or without a descriptor. A file with other content is left as it is.
    pub fn bind(&self, owner: &Owner, command: &str) -> Result<(), Error> {
        self.file.write(&Record::new(owner.clone(), Some(command)))
    }
}

impl AsFd for Guard {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.file.as_fd()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // The record is cleared before the file unlocks, so this cannot clear the next holder's
        // record.
        self.file.clear();
    }
}
