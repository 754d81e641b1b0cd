//! The backlog, parsed again only when it may have changed.

use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use jiff::Timestamp;

use crate::backlog::{Backlog, Fingerprint, Settings};
use crate::base::error::Result;

#[derive(Default)]
pub struct CachedBacklog(Option<Reading>);

struct Reading {
    backlog: Rc<Backlog>,
    settings: Settings,
    begun: (Timestamp, Instant),
    fingerprint: Option<Fingerprint>,
}

impl CachedBacklog {
    /// The backlog as it is now, and read after `not_before` even if no file shows a change.
    pub fn get(
        &mut self,
        root: &Path,
        settings: &Settings,
        not_before: Option<Timestamp>,
    ) -> Result<Rc<Backlog>> {
        if let Some(reading) =
            self.0.as_ref().filter(|reading| reading.is_current(root, settings, not_before))
        {
            return Ok(Rc::clone(&reading.backlog));
        }
        self.0 = None;
        let begun = (Timestamp::now(), Instant::now());
        let (backlog, fingerprint) = Fingerprint::read(root, settings)?;
        let backlog = Rc::new(backlog);
        self.0 = Some(Reading {
            backlog: Rc::clone(&backlog),
            settings: settings.clone(),
            begun,
            fingerprint,
        });
        Ok(backlog)
    }

    /// As long as this fingerprint matches, the backlog is as `get` last returned it. A backlog that
    /// comes from a program has none.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        self.0.as_ref().filter(|reading| reading.backlog.refresh.is_none())?.fingerprint.clone()
    }
}

impl Reading {
    fn is_current(&self, root: &Path, settings: &Settings, not_before: Option<Timestamp>) -> bool {
        let (begun, instant) = self.begun;
        self.settings == *settings
            && not_before.is_none_or(|time| time < begun)
            && self.backlog.refresh.is_none_or(|period| instant.elapsed() < period)
            && self
                .fingerprint
                .as_ref()
                .is_some_and(|fingerprint| fingerprint.is_current(root, settings))
    }
}
