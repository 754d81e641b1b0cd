//! Reading and replacing the logbook's file, beside a script that takes no lock.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{BRACKETS_NOTE, Logbook, NEW_HEADER, parse};
use crate::Error;
use crate::store::Backend;

/// A file that was emptied less than this long ago is assumed to be in the middle of a script's
/// `>`.
const REFILLED_WITHIN: Duration = Duration::from_secs(2);

/// A script that is seen to refill the file has finished once it pauses for this long.
const PAUSE: Duration = Duration::from_millis(200);

/// A missing file is an empty logbook.
pub fn read(path: &Path) -> Result<Logbook, Error> {
    let (text, written) = text(path)?;
    parsed(path, &text, written)
}

/// The modification time is read first, so that it never belongs to a write that the text lacks.
fn text(path: &Path) -> Result<(String, Option<Timestamp>), Error> {
    let read = |mut file: File| {
        let (written, mut text) = (file.metadata()?.modified()?, String::new());
        file.read_to_string(&mut text)?;
        Ok((text, written.try_into().ok()))
    };
    match File::open(path).and_then(read) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok((String::new(), None)),
        read => read.map_err(|cause| {
            Error::unreadable(format!("cannot read the logbook {}: {cause}", path.display()))
        }),
    }
}

/// Waits for a script that has truncated the file to finish writing. If the file were replaced now,
/// the script would go on writing to the unlinked file.
fn finished_text(path: &Path) -> Result<(String, Option<Timestamp>), Error> {
    let mut last = text(path)?;
    let (true, Some(emptied)) = (last.0.is_empty(), last.1) else { return Ok(last) };
    let age = Timestamp::now().duration_since(emptied).try_into().unwrap_or_default();
    let deadline = Instant::now() + REFILLED_WITHIN.saturating_sub(age);
    let mut until = deadline;
    while Instant::now() < until {
        std::thread::sleep(PAUSE / 20);
        let now = text(path)?;
        if now != last {
            until = (Instant::now() + PAUSE).min(deadline + REFILLED_WITHIN);
            until = if now.0.is_empty() { until.max(deadline) } else { until };
            last = now;
        }
    }
    Ok(last)
}

fn parsed(path: &Path, text: &str, written: Option<Timestamp>) -> Result<Logbook, Error> {
    parse::logbook(text).map(|logbook| Logbook { written, ..logbook }).map_err(
        |parse::Fault { line, cause }| {
            Error::unreadable(format!("cannot read the logbook {}:{line}: {cause}", path.display()))
                .with_hint("repair it: it is a YAML list of `id`, `role`, `ref` and `claimed_at`")
        },
    )
}

/// Brings the file up to date with the refs in the store.
pub fn update(path: &Path, store: &dyn Backend) -> Result<(), Error> {
    let cannot_write = |cause: io::Error| {
        Error::store(format!("cannot write the logbook {}: {cause}", path.display()))
            .with_hint("its directory must exist, and this user must be able to write to both")
    };
    loop {
        let _lock = lock(path).map_err(cannot_write)?;
        // The script writes its ref and then its entry. So an entry that is read before the refs
        // are, and has no ref among them, really is left over.
        let (old, written) = finished_text(path)?;
        let new =
            parsed(path, &old, written)?.updated(&store.list()?, |entry| store.written_at(entry));
        if new == old || replace(path, &old, &new).map_err(cannot_write)? {
            return Ok(());
        }
    }
}

/// Locks the logbook itself, so that no extra lock file appears beside it.
fn lock(path: &Path) -> io::Result<File> {
    loop {
        // A new file gets its header at once, or it would look as if a script had truncated it.
        if let Ok(mut new) = File::options().append(true).create_new(true).open(path) {
            new.write_all(format!("{NEW_HEADER}{BRACKETS_NOTE}").as_bytes())?;
        }
        let file = File::options().append(true).create(true).open(path)?;
        match file.lock() {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            locked => locked?,
        }
        // Whoever had the lock may have renamed a new file into its place.
        let locked = file.metadata()?;
        if fs::metadata(path)
            .is_ok_and(|now| (now.dev(), now.ino()) == (locked.dev(), locked.ino()))
        {
            return Ok(file);
        }
    }
}

/// Replaces the file in one step, unless the script, which takes no lock, has changed it.
fn replace(path: &Path, old: &str, new: &str) -> io::Result<bool> {
    let path = path.canonicalize()?;
    let name = path.file_name().unwrap_or_default().display();
    // A fixed name is safe under the lock, and the next update replaces a draft that a crash left.
    let draft = path.with_file_name(format!(".{name}.tenure-draft"));
    let _ = fs::remove_file(&draft);
    let attempt = || {
        let (mut file, was) = (File::create_new(&draft)?, fs::metadata(&path)?);
        let _ = fchown(&file, None, Some(was.gid())).and(fchown(&file, Some(was.uid()), None));
        file.set_permissions(was.permissions())?;
        file.write_all(new.as_bytes())?;
        file.sync_all()?;
        if fs::read(&path)? != old.as_bytes() {
            return Ok(false);
        }
        fs::rename(&draft, &path).map(|()| true)
    };
    let replaced = attempt();
    if !matches!(replaced, Ok(true)) {
        let _ = fs::remove_file(&draft);
    }
    replaced
}
