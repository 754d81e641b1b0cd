//! Results that change a protected file. Such a result is not checked or published: all of it
//! becomes a pack.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Landing, gate};
use crate::base::error::Result;
use crate::domain::outcome::Saved;
use crate::domain::pack_id::PackId;
use crate::domain::worker::Worker;
use crate::guard::ProtectedFiles;
use crate::store::ledger::Ledger;
use crate::store::pack::{self, Origin, Pack, Packs, State};

impl Landing<'_> {
    /// The first protected file that the result changes. `scripts` are the agent's own files.
    pub fn find_protected(&self, result: &Saved, scripts: &[PathBuf]) -> Result<Option<PathBuf>> {
        let protected = ProtectedFiles::of(&self.repo, self.config, scripts)?;
        let touch = gate::between(&self.git, &protected, &result.base, &result.commit)?;
        Ok(touch.map(|touch| touch.path))
    }

    pub fn pack(
        &self,
        ledger: &Ledger,
        row: &Worker,
        result: &Saved,
        path: &Path,
    ) -> Result<PackId> {
        let (base, commit) = (result.base.as_str(), result.commit.as_str());
        let diff = ["diff-tree", "-p", "--binary", "--full-index", base, commit];
        let (patch, packs) = (self.git.call(&diff).bytes()?, Packs::of(&self.repo));
        // After a crash it may be there already.
        let same = |pack: &Pack| {
            pack.origin.item.as_ref() == Some(&self.item)
                && packs.patch(pack).is_ok_and(|other| other == patch)
        };
        let pack = match packs.readable(State::Waiting)?.into_iter().find(same) {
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
        pack::announce(ledger, &self.repo, &pack).map(|()| pack.id)
    }
}
