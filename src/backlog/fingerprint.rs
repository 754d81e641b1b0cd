//! Telling that a backlog is unchanged without reading it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Backlog, Settings, source};
use crate::base::error::Result;

/// A backlog's files and directories as they were when they were read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fingerprint {
    chosen: Vec<PathBuf>,
    paths: Vec<PathBuf>,
    /// Another build may hash differently, which only makes it read the backlog again.
    digest: u64,
}

/// A file's inode, size and time of last change.
type Stamp = Option<(u64, u64, Timestamp)>;

impl Fingerprint {
    /// Reads the backlog. File times are coarse, so a file that changed around the time of the read
    /// could change again without a new time. In that case there is no fingerprint.
    pub fn read(root: &Path, settings: &Settings) -> Result<(Backlog, Option<Fingerprint>)> {
        let (begun, chosen) = (Timestamp::now(), chosen(root, settings));
        let backlog = super::read(root, settings)?;
        let fingerprint = Fingerprint::of(chosen, &backlog.paths, begun);
        Ok((backlog, fingerprint))
    }

    fn of(chosen: Vec<PathBuf>, paths: &[PathBuf], begun: Timestamp) -> Option<Fingerprint> {
        let is_settled = |(_, _, changed): (u64, u64, Timestamp)| {
            let grain = if changed.subsec_nanosecond() == 0 { 2000 } else { 20 };
            changed + Duration::from_millis(grain) < begun
        };
        let stamps = stamps(paths);
        // A missing file may have been removed just after it was read, which only its directory's
        // time shows.
        let nearest = paths.iter().filter_map(|path| path.ancestors().find_map(stamp));
        let settled = stamps.iter().flatten().copied().chain(nearest).all(is_settled);
        settled.then(|| Fingerprint { chosen, paths: paths.to_vec(), digest: digest(&stamps) })
    }

    pub fn is_current(&self, root: &Path, settings: &Settings) -> bool {
        digest(&stamps(&self.paths)) == self.digest && chosen(root, settings) == self.chosen
    }
}

/// The paths that would be read now. A new file can take the place of one that is unchanged.
fn chosen(root: &Path, settings: &Settings) -> Vec<PathBuf> {
    let sources = source::choose(root, settings, &mut Vec::new()).unwrap_or_default();
    sources.iter().filter_map(|source| Some(source.path()?.to_owned())).collect()
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), Timestamp::new(file.ctime(), file.ctime_nsec() as i32).ok()?))
}

fn digest(stamps: &[Stamp]) -> u64 {
    let mut hasher = DefaultHasher::new();
    stamps.hash(&mut hasher);
    hasher.finish()
}

/// The stamps of each path and, for a directory, of everything up to two levels below it.
fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    fn walk(path: &Path, depth: usize, stamps: &mut Vec<Stamp>) {
        stamps.push(stamp(path));
        for entry in path.read_dir().into_iter().filter(|_| depth > 0).flatten().flatten() {
            walk(&entry.path(), depth - 1, stamps);
        }
    }
    let mut stamps = Vec::new();
    paths.iter().for_each(|path| walk(path, 2, &mut stamps));
    stamps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_went_missing_during_the_reading_gets_no_fingerprint() {
        let dir = tempfile::tempdir().unwrap();
        let (paths, begun) = ([dir.path().join("todo.md")], Timestamp::now());
        std::fs::write(&paths[0], "").unwrap();
        std::fs::remove_file(&paths[0]).unwrap();
        assert!(Fingerprint::of(Vec::new(), &paths, begun).is_none());
        assert!(Fingerprint::of(Vec::new(), &paths, begun + Duration::from_secs(3600)).is_some());
    }
}
