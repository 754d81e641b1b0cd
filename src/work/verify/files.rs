//! Reads both versions of each file that a result changes, in bounded memory.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::base::error::Result;
use crate::domain::outcome::Saved;
use crate::git::{Difference, Entry, Git, Oid};

/// A larger file is not read, and reads as empty.
pub const LARGEST_READ: u64 = 8_000_000;

pub struct Changes<'a> {
    pub git: &'a Git,
    pub result: &'a Saved,
    /// Of the result's commit.
    pub message: String,
    pub all: &'a [Difference],
    sizes: HashMap<Oid, u64>,
}

pub struct File<'a> {
    pub change: &'a Difference,
    pub old: Cow<'a, str>,
    pub new: Cow<'a, str>,
    /// Both texts are exactly the file's content.
    pub is_exact: bool,
}

impl<'a> Changes<'a> {
    pub fn of(git: &'a Git, result: &'a Saved, all: &'a [Difference]) -> Result<Changes<'a>> {
        let sizes = git.sizes(&Vec::from_iter(all.iter().flat_map(blobs)))?;
        let message = git.run(&["log", "-1", "--format=%B", result.commit.as_str(), "--"])?;
        Ok(Changes { git, result, message, all, sizes })
    }

    /// Zero for an absent path or a submodule.
    pub fn size(&self, (_, blob): &Entry) -> u64 {
        self.sizes.get(&Oid::new(blob)).copied().unwrap_or(0)
    }

    pub fn read(&self, mut each: impl FnMut(File<'_>) -> Result<()>) -> Result<()> {
        let readable =
            |blob: &Oid| self.sizes.get(blob).copied().filter(|size| *size <= LARGEST_READ);
        let mut rest = self.all;
        while !rest.is_empty() {
            let mut total = 0;
            let fits = |change: &&Difference| {
                let before = total;
                total += blobs(change).iter().filter_map(readable).sum::<u64>();
                before < LARGEST_READ
            };
            let batch;
            (batch, rest) = rest.split_at(rest.iter().take_while(fits).count());
            let wanted =
                Vec::from_iter(batch.iter().flat_map(blobs).filter(|it| readable(it).is_some()));
            let contents = self.git.contents(&wanted)?;
            for change in batch {
                let text =
                    |blob| String::from_utf8_lossy(contents.get(&blob).map_or(&[], Vec::as_slice));
                let [old, new] = blobs(change).map(text);
                let is_whole = |text: &Cow<'_, str>, entry| matches!(text, Cow::Borrowed(it) if it.len() as u64 == self.size(entry));
                let is_exact = is_whole(&old, &change.old) && is_whole(&new, &change.new);
                each(File { change, old, new, is_exact })?;
            }
        }
        Ok(())
    }
}

fn blobs(change: &Difference) -> [Oid; 2] {
    [&change.old.1, &change.new.1].map(|id| Oid::new(id))
}
