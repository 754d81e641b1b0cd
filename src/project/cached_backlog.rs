//! The backlog, parsed again only when it may have changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::backlog::{self, Backlog, Settings};
use crate::error::Result;

#[derive(Default)]
pub struct CachedBacklog(Option<Reading>);

struct Reading {
    backlog: Rc<Backlog>,
    settings: Settings,
    begun: (Timestamp, Instant),
    stamps: Vec<Stamp>,
}

/// A file's inode, size and time of last change.
type Stamp = Option<(u64, u64, Timestamp)>;

impl CachedBacklog {
    /// The backlog as it is now, and read after `not_before` even if no file shows a change.
    pub fn get(
        &mut self,
        root: &Path,
        settings: &Settings,
        not_before: Option<Timestamp>,
    ) -> Result<Rc<Backlog>> {
        if let Some(reading) = self.0.as_ref().filter(|reading| reading.holds(settings, not_before))
        {
            return Ok(Rc::clone(&reading.backlog));
        }
        self.0 = None;
        let begun = (Timestamp::now(), Instant::now());
        let backlog = Rc::new(backlog::read(root, settings)?);
        let stamps = stamps(&backlog.paths);
        self.0 = Some(Reading {
            backlog: Rc::clone(&backlog),
            settings: settings.clone(),
            begun,
            stamps,
        });
        Ok(backlog)
    }
}

impl Reading {
    fn holds(&self, settings: &Settings, not_before: Option<Timestamp>) -> bool {
        let (begun, instant) = self.begun;
        // File times are coarse, so a file that changed around the reading can change again unseen.
        let settled = |(_, _, changed): &(u64, u64, Timestamp)| {
            let grain = if changed.subsec_nanosecond() == 0 { 2000 } else { 20 };
            *changed + Duration::from_millis(grain) < begun
        };
        self.settings == *settings
            && not_before.is_none_or(|time| time < begun)
            && self.backlog.refresh.is_none_or(|period| instant.elapsed() < period)
            && self.stamps.iter().flatten().all(settled)
            && self.stamps == stamps(&self.backlog.paths)
    }
}

/// Of each path and, for a directory, of what lies up to two levels below it.
fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    fn walk(path: &Path, depth: usize, stamps: &mut Vec<Stamp>) {
        stamps.push(path.metadata().ok().and_then(|file| {
            Some((
                file.ino(),
                file.len(),
                Timestamp::new(file.ctime(), file.ctime_nsec() as i32).ok()?,
            ))
        }));
        for entry in path.read_dir().into_iter().filter(|_| depth > 0).flatten().flatten() {
            walk(&entry.path(), depth - 1, stamps);
        }
    }
    let mut stamps = Vec::new();
    paths.iter().for_each(|path| walk(path, 2, &mut stamps));
    stamps
}
