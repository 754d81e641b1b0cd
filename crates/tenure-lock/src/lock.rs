//! Taking a lock, and finding out who holds it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::file::LockFile;
use crate::holder::Kind;
use crate::record::{Content, Record};
use crate::sys::{self, Deadline};
use crate::{Error, Guard, Holder, Owner, Process, Verdict};

/// An exclusive lock, named by a file that is made on first use and never removed.
///
/// It excludes threads as well as processes, and is not re-entrant. The directory must exist.
#[derive(Debug, Clone)]
pub struct Lock {
    path: PathBuf,
    debris_after: Duration,
    recorded: bool,
}

/// What holds a lock even though the kernel has none on the file.
enum Obstacle {
    Command(Box<Record>, Process),
    Ownerless { written: SystemTime, left: Duration },
}

impl Lock {
    /// Names a lock. Nothing is opened yet.
    pub fn new(path: impl Into<PathBuf>) -> Lock {
        Lock { path: path.into(), debris_after: Duration::from_secs(30), recorded: true }
    }

    /// Sets the only rule that depends on age. A file whose content is not an owner record is
    /// treated as an older tool's lock, and counts as held until it has been unchanged for this
    /// long (30 seconds unless set). Even then its content is never overwritten.
    #[must_use]
    pub fn debris_after(self, bound: Duration) -> Lock {
        Lock { debris_after: bound, ..self }
    }

    /// Records no holder until [`Guard::bind`]. This saves a write for a caller that is about to
    /// record another process.
    #[must_use]
    pub fn unrecorded(self) -> Lock {
        Lock { recorded: false, ..self }
    }

    /// The lock file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Blocks until the lock is taken.
    pub fn acquire(&self) -> Result<Guard, Error> {
        loop {
            if let Ok(guard) = self.take(Deadline::NEVER)? {
                return Ok(guard);
            }
        }
    }

    /// Takes the lock if it is free, and otherwise says who holds it.
    pub fn try_acquire(&self) -> Result<Result<Guard, Holder>, Error> {
        self.acquire_within(Duration::ZERO)
    }

    /// Blocks until the lock is taken or `wait` has passed.
    ///
    /// `flock` has no timeout, so a child process does the waiting. No signal handler or timer is
    /// installed, and nothing of the wait is left when this returns.
    pub fn acquire_within(&self, wait: Duration) -> Result<Result<Guard, Holder>, Error> {
        self.take(Deadline::after(wait))
    }

    /// Who holds the lock. This creates nothing and locks nothing, so it never gets in another
    /// process's way. The answer may be out of date by the time it is read: to act, acquire.
    pub fn holder(&self) -> Result<Option<Holder>, Error> {
        let Some(file) = LockFile::existing(&self.path)? else { return Ok(None) };
        if sys::is_locked(&file.file).map_err(file.cannot("look at"))? {
            return describe(&file).map(Some);
        }
        Ok(self.obstacle(&file)?.map(Holder::from))
    }

    /// The kind of network filesystem that the lock is on, if it is on one. There, the mount's
    /// options and the server decide whether other hosts are excluded.
    pub fn network_filesystem(&self) -> Option<&'static str> {
        let directory = || self.path.parent().map(|parent| Path::new(".").join(parent));
        sys::network_filesystem(&self.path)
            .or_else(|_| sys::network_filesystem(&directory().unwrap_or_default()))
            .unwrap_or(None)
    }

    fn take(&self, deadline: Deadline) -> Result<Result<Guard, Holder>, Error> {
        // The write time of foreign content that this call has already waited out. Remembering it
        // ends the wait even if the clock was set back and the file seems to be from the future.
        let mut waited_out = None;
        loop {
            let mut file = LockFile::create(&self.path)?;
            if !file.lock(deadline)? {
                return describe(&file).map(Err);
            }
            if !file.is_current()? {
                continue;
            }
            match self.obstacle(&file)? {
                None => return Ok(Ok(self.guard(file))),
                Some(Obstacle::Ownerless { written, .. }) if waited_out == Some(written) => {
                    return Ok(Ok(self.guard(file)));
                }
                Some(obstacle) if deadline.has_passed() => return Ok(Err(obstacle.into())),
                Some(Obstacle::Command(_, process)) => {
                    // The kernel's lock is kept, so other waiters queue behind this call.
                    process.wait(deadline.left()).map_err(file.cannot("wait for"))?;
                }
                Some(Obstacle::Ownerless { written, left }) => {
                    let aged = Deadline::after(left);
                    // An older tool releases by removing the file. It may have done so just before
                    // the watch began, hence the second look.
                    let watch = sys::Watch::new(&file.file);
                    if file.is_current()? && file.content()? == Content::Foreign {
                        // Otherwise `holder` would report this waiter as the holder.
                        file.unlock();
                        watch.wait(aged.min(deadline)).map_err(file.cannot("wait for"))?;
                    }
                    waited_out = aged.has_passed().then_some(written);
                }
            }
        }
    }

    fn guard(&self, file: LockFile) -> Guard {
        // The kernel's lock is the claim and the record only its label, so a full disk or a
        // read-only file is no reason to refuse.
        if self.recorded
            && let Ok(owner) = Owner::current()
        {
            let _ = file.write(&Record::new(owner, None));
        }
        Guard { file }
    }

    fn obstacle(&self, file: &LockFile) -> Result<Option<Obstacle>, Error> {
        match file.content()? {
            Content::Empty => Ok(None),
            Content::Newer(format) => Err(Error::NewerFormat { path: self.path.clone(), format }),
            Content::Record(record) if record.command.is_none() => Ok(None),
            Content::Record(record) => match record.owner.process() {
                Ok(process) => Ok(process.map(|process| Obstacle::Command(record, process))),
                // The probe itself failed, which must not read as free.
                Err(cause) if cause.raw_os_error().is_some() => {
                    Err(file.cannot("ask after the holder of")(cause))
                }
                // The owner cannot be seen from here, as when its container was killed, so it could
                // never be proved dead. The kernel sees every namespace, and it says that the lock
                // is free.
                Err(_) => Ok(None),
            },
            Content::Foreign => {
                let written = last_written(file)?;
                let left = self.debris_after.saturating_sub(written.elapsed().unwrap_or_default());
                Ok((!left.is_zero()).then_some(Obstacle::Ownerless { written, left }))
            }
        }
    }
}

/// The earlier of mtime and ctime. An archive or `touch` can set the mtime in the future, but not
/// the ctime.
fn last_written(file: &LockFile) -> Result<SystemTime, Error> {
    let status = file.file.metadata().map_err(file.cannot("read"))?;
    let (seconds, nanos) =
        (status.mtime(), status.mtime_nsec()).min((status.ctime(), status.ctime_nsec()));
    Ok(UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanos.try_into().unwrap_or(0)))
}

/// Names the holder of a file that the kernel has a lock on.
fn describe(file: &LockFile) -> Result<Holder, Error> {
    let stale = match file.content()? {
        Content::Record(record) if record.owner.verdict() != Verdict::Dead => {
            return Ok(Holder(Kind::Recorded(record)));
        }
        Content::Record(record) => Some(record),
        Content::Empty | Content::Newer(_) | Content::Foreign => None,
    };
    let locker = sys::locker(&file.file).and_then(|pid| Owner::of(pid).ok().flatten());
    Ok(Holder(match (locker, stale) {
        (None, Some(record)) => Kind::Inherited(record),
        (locker, _) => Kind::Unrecorded(locker.map(Box::new)),
    }))
}

impl From<Obstacle> for Holder {
    fn from(obstacle: Obstacle) -> Holder {
        Holder(match obstacle {
            Obstacle::Command(record, _) => Kind::Recorded(record),
            Obstacle::Ownerless { written, left } => Kind::Ownerless { written, left },
        })
    }
}
