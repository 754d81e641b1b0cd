//! Where the workers in a target's merge queue post their entries for each other.
//!
//! Nothing here has to survive a crash, and no promise rests on it. An item has one notice, which its
//! worker replaces and which anyone may remove. A worker whose notice is gone posts it again.

mod local;
mod remote;

use std::path::Path;
use std::time::Duration;

pub use local::LocalBoard;
pub use remote::RemoteBoard;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;
use tenure_lock::Owner;

use crate::base::error::Result;
use crate::base::home::stable_hash;
use crate::domain::queue::Entry;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub entry: Entry,
    pub worker: Owner,
    /// Its worker posts again well within this time, so a notice that stays the same may be removed.
    pub lifetime: Duration,
    /// Counts its worker's posts.
    pub number: u64,
}

pub trait Board {
    /// In the same order for every reader. A notice that cannot be parsed is left out.
    fn read(&mut self) -> Result<Vec<Notice>>;

    fn post(&mut self, notice: &Notice) -> Result<()>;

    /// Does nothing if the notice has been replaced since it was read or posted.
    fn remove(&mut self, notice: &Notice) -> Result<()>;

    /// The directory that changes with each post. Without one, the board has to be polled.
    fn directory(&self) -> Option<&Path>;
}

/// Fit for a file and for a ref, whatever the text.
fn name(text: &str) -> String {
    format!("{:016x}", stable_hash(text.as_bytes()))
}

fn name_of(item: &ItemId) -> String {
    name(item.as_str())
}
