//! The note in a tree that its agent exited with success.
//!
//! If its worker then dies or cannot commit, the work is saved as a result, and no agent runs again.
//! The note is an empty file, because a full disk still has room for one.

use std::path::PathBuf;

use super::Tree;
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::domain::worker::WorkerId;

impl Tree {
    pub fn mark_finished(&self, worker: WorkerId) -> Result<()> {
        self.unmark_finished(worker)?;
        std::fs::File::create_new(self.note(worker))
            .cannot("note that the agent finished")
            .map(drop)
    }

    /// For work that turned out to be no result.
    pub fn unmark_finished(&self, worker: WorkerId) -> Result<()> {
        files::remove(&self.note(worker))
    }

    /// `false` if the tree's files were deleted since, because the rest may be half of the work.
    pub fn is_finished_by(&self, worker: WorkerId) -> bool {
        self.note(worker).exists() && self.root.join(".git").exists()
    }

    fn note(&self, worker: WorkerId) -> PathBuf {
        self.git_dir.join(format!("tenure-finished-{worker}"))
    }
}
