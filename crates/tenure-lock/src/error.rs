use std::io;
use std::path::PathBuf;

/// Why a lock could be neither taken nor seen to be held. Contention is never an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A call to the operating system failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried, such as "open".
        action: &'static str,
        /// The lock file.
        path: PathBuf,
        /// What the operating system said.
        #[source]
        cause: io::Error,
    },
    /// The filesystem refuses locks, or grants the same one twice.
    #[error("locks do not work on the filesystem of {}: {cause}", path.display())]
    #[non_exhaustive]
    Unsupported {
        /// The lock file.
        path: PathBuf,
        /// The failure that showed it.
        #[source]
        cause: io::Error,
    },
    /// The file holds a record whose rules this version does not know.
    #[error("{} holds a lock record of format {format}, which is newer than this program", path.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The lock file.
        path: PathBuf,
        /// The record's format version.
        format: u64,
    },
}
