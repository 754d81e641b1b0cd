//! Measures how long each lease in a shared store has kept its version.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tenure_lease::{Entry, ItemId, Version};

use crate::domain::plan::VersionAge;

#[derive(Default)]
pub struct VersionAges {
    /// When the last listing was requested.
    listed: Option<Instant>,
    seen: HashMap<ItemId, FirstSeen>,
}

struct FirstSeen {
    version: Version,
    at: Instant,
    /// See [`VersionAge::window`].
    window: Option<Duration>,
}

impl VersionAges {
    /// Records a listing that was requested at `requested` and has just arrived.
    pub fn record(&mut self, requested: Instant, entries: &[Entry]) {
        let (at, mut before) = (Instant::now(), std::mem::take(&mut self.seen));
        let window = self.listed.replace(requested).map(|listed| at - listed);
        for Entry { item, version, .. } in entries {
            let same = before.remove(item).filter(|seen| seen.version == *version);
            let seen = same.unwrap_or_else(|| FirstSeen { version: version.clone(), at, window });
            self.seen.insert(item.clone(), seen);
        }
    }

    /// A version that was written after the last listing has the age zero.
    pub fn of(&self, entry: &Entry) -> VersionAge {
        match self.seen.get(&entry.item).filter(|seen| seen.version == entry.version) {
            Some(seen) => VersionAge { unchanged: seen.at.elapsed(), window: seen.window },
            None => VersionAge { unchanged: Duration::ZERO, window: Some(Duration::ZERO) },
        }
    }
}
