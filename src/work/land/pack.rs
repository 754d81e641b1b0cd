//! Results that change a protected file. Such a result is not checked or published: all of it
//! becomes a pack.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Landing, gate};
use crate::base::error::Result;
use crate::base::units::show_size;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::pack_id::PackId;
use crate::domain::worker::Worker;
use crate::guard::ProtectedFiles;
use crate::store::ledger::Ledger;
use crate::store::pack::{self, LARGEST_PATCH, Origin, Packs, State};

impl Landing<'_> {
    /// The first protected file that the result changes. `scripts` are the agent's own files.
    pub fn find_protected(&self, result: &Saved, scripts: &[PathBuf]) -> Result<Option<PathBuf>> {
        let protected = ProtectedFiles::of(&self.repo, self.config, scripts)?;
        let touch = gate::among(&self.git, &protected, &result.commit, &self.changes_of(result)?)?;
        Ok(touch.map(|touch| touch.path))
    }

    pub fn pack(
        &self,
        ledger: &Ledger,
        row: &Worker,
        result: &Saved,
        path: &Path,
    ) -> Result<PackId, Outcome> {
        let (base, commit) = (result.base.as_str(), result.commit.as_str());
        let diff = ["diff-tree", "-p", "--binary", "--full-index", base, commit];
        let (patch, is_whole) = self.git.call(&diff).head(LARGEST_PATCH as usize)?;
        if !is_whole {
            return Err(Ending::CheckFailed.because(format!(
                "the result changes {}, a protected file, and its patch is larger than the {} that a pack may hold",
                path.display(),
                show_size(LARGEST_PATCH)
            )));
        }
        // After a crash it may be there already.
        let (packs, mut same) = (Packs::of(&self.repo), None);
        for pack in packs.readable(State::Waiting)? {
            if pack.origin.item.as_ref() == Some(&self.item) && packs.patch(&pack)? == patch {
                same = Some(pack);
            }
        }
        let pack = match same {
            Some(pack) => pack,
            None => {
                let origin = Origin {
                    why: format!(
                        "the attempt changed {}, a protected file, so its result is not checked or published",
                        path.display()
                    ),
                    halt: false,
                    worker: Some(row.id),
                    mark: Some(row.mark),
                    item: Some(self.item.clone()),
                    message: Some(self.git.run(&["log", "-1", "--format=%B", commit])?),
                    at: Timestamp::now(),
                };
                packs.propose(origin, &patch)?
            }
        };
        crate::base::fault::point("packed");
        pack::announce(ledger, &self.repo, &pack)?;
        Ok(pack.id)
    }
}
