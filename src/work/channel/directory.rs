//! The files of one worker's channel, in `run/channels/<mark>` of the state directory.
//!
//! | Path | Is | Written by |
//! |---|---|---|
//! | `rules` | The guard's rules, as a reply | The worker |
//! | `calls/queue` | A FIFO of call ids, which the worker keeps open while it lives | Clients |
//! | `calls/<id>.request` | A request, which the worker removes when it takes it | A client |
//! | `calls/<id>.reply` | A FIFO, which the client makes and removes | The worker |
//!
//! A sandbox lets the agent write only to `calls`, so nothing in there is trusted. The rules are a
//! file so that the hook never waits for the worker, which may be renewing a lease over a network.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Mode, OFlags};

use super::protocol::{self, CallId};
use crate::base::error::{Context, Result};
use crate::base::family::Mark;
use crate::base::files::remove;
use crate::base::home::Home;
use crate::base::sys;
use crate::guard::Rules;

const RULES: &str = "rules";

#[derive(Clone, Copy)]
pub enum Entry {
    Queue,
    Request(CallId),
    Reply(CallId),
}

impl Entry {
    fn name(self) -> String {
        match self {
            Entry::Queue => "queue".into(),
            Entry::Request(id) => format!("{id}.request"),
            Entry::Reply(id) => format!("{id}.reply"),
        }
    }
}

pub struct Directory {
    root: PathBuf,
    calls_path: PathBuf,
    /// Entries are opened through this, so that replacing the directory redirects nothing.
    calls: OwnedFd,
}

impl Directory {
    pub fn create(home: &Home, mark: Mark) -> io::Result<Directory> {
        DirBuilder::new().recursive(true).mode(0o700).create(mark.calls_dir(home))?;
        let directory = Directory::open(home, mark)?;
        directory.make_fifo(Entry::Queue)?;
        Ok(directory)
    }

    pub fn open(home: &Home, mark: Mark) -> io::Result<Directory> {
        let (root, calls_path) = (mark.channel_dir(home), mark.calls_dir(home));
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let calls = rustix::fs::open(&calls_path, flags, Mode::empty())?;
        Ok(Directory { root, calls_path, calls })
    }

    pub fn remove(self) -> Result<()> {
        remove(&self.root)
    }

    /// Replaces the rules in one step. With an error, the hook denies every call and shows it.
    pub fn write_rules(&self, rules: Result<Rules>) -> Result<()> {
        let (line, draft) = (protocol::encode_reply(rules)?, self.root.join("rules.new"));
        fs::write(&draft, line)
            .and_then(|()| fs::rename(&draft, self.root.join(RULES)))
            .cannot(format_args!("write the guard's rules to {}", self.root.display()))
    }

    pub fn read_rules(&self) -> Result<Rules> {
        protocol::read_reply(&fs::read(self.root.join(RULES)).cannot("read the worker's rules")?)
    }

    pub fn make_fifo(&self, entry: Entry) -> io::Result<()> {
        sys::make_fifo(&self.calls_path.join(entry.name()))
    }

    pub fn create_file(&self, entry: Entry) -> io::Result<File> {
        self.open_entry(entry, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
    }

    pub fn open_to_read(&self, entry: Entry) -> io::Result<File> {
        self.open_entry(entry, OFlags::RDONLY)
    }

    /// For a FIFO, this fails at once if no process has it open for reading.
    pub fn open_to_write(&self, entry: Entry) -> io::Result<File> {
        self.open_entry(entry, OFlags::WRONLY)
    }

    /// Never blocks and follows no link. Fails unless the entry is of the type that its name says.
    fn open_entry(&self, entry: Entry, access: OFlags) -> io::Result<File> {
        let flags = access | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mode = Mode::RUSR | Mode::WUSR;
        let file = File::from(rustix::fs::openat(&self.calls, entry.name(), flags, mode)?);
        let metadata = file.metadata()?;
        let has_its_type = match entry {
            Entry::Queue | Entry::Reply(_) => metadata.file_type().is_fifo(),
            Entry::Request(_) => metadata.is_file(),
        };
        match has_its_type && metadata.nlink() <= 1 {
            true => Ok(file),
            false => Err(io::Error::other("it is a link, or the wrong type of file")),
        }
    }

    pub fn has(&self, entry: Entry) -> bool {
        rustix::fs::statat(&self.calls, entry.name(), AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    /// Whatever cannot be removed now is removed with the whole directory.
    pub fn discard(&self, entry: Entry) {
        let _ = rustix::fs::unlinkat(&self.calls, entry.name(), AtFlags::empty());
    }

    pub fn worker_lives(&self) -> bool {
        self.open_to_write(Entry::Queue).is_ok()
    }
}

/// Removes the channel of a worker that died. The channel of a worker that lives is left alone.
pub fn remove_if_abandoned(home: &Home, mark: Mark) -> Result<()> {
    match Directory::open(home, mark) {
        Ok(directory) if directory.worker_lives() => Ok(()),
        Ok(_) | Err(_) => remove(&mark.channel_dir(home)),
    }
}

/// Writes to a non-blocking FIFO, and waits at most `patience` for its reader to make room.
pub fn write_within(mut fifo: &File, mut bytes: &[u8], patience: Duration) -> io::Result<()> {
    let end = Instant::now() + patience;
    while !bytes.is_empty() {
        match fifo.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                let left = end.checked_duration_since(Instant::now());
                sys::poll(&[], Some(fifo.as_fd()), Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
            }
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
