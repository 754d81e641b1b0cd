//! Landing: taking a result to a branch for review, or into the target.
//!
//! Refs move only through the fence, which also moves the lease. Whether something has landed is
//! read from the target, so a crash at any step is healed by starting again.

mod branch;
mod checkout;
mod fence;
mod gate;
mod mark;
mod merge;
mod merged;
mod plain_push;
mod pull;
mod push;
pub mod review;

use std::path::PathBuf;
use std::time::Duration;

pub use checkout::complete as complete_checkout;
use jiff::Timestamp;
pub use merge::replay;
pub use plain_push::closing_settings;
pub use pull::Forge;
pub use push::push;
use tenure_lease::Record;
use tenure_lock::{Guard, Lock};

use crate::backlog::description::Description;
use crate::base::error::Result;
use crate::domain::config::{Config, Land};
use crate::domain::lifecycle;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::pack_id::PackId;
use crate::domain::target::Target;
use crate::domain::worker::{Checkout, Worker};
use crate::git::repo::Repo;
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid};
use crate::guard::ProtectedFiles;
use crate::store::held_lease::HeldLease;
use crate::store::ledger::Ledger;
use crate::store::pack::{self, Origin, Packs};

/// What a landing needs from the worker that it runs in.
pub trait Site {
    fn lease(&mut self) -> &mut HeldLease;
    fn row(&self) -> &Worker;
    /// Whether this worker ran the agent.
    fn launched(&self) -> bool {
        self.row().progress.launched
    }
    /// The packs that the item is to wait for.
    fn packs(&mut self) -> &mut Vec<PackId>;
    fn ledger(&self) -> &Ledger;
    /// `None` if the lock stayed taken.
    fn wait_for(&mut self, lock: &Lock, longest: Duration) -> Result<Option<Guard>, Outcome>;
    /// Succeeds if exactly this commit passes the check, and the item is still wanted.
    fn verify(&mut self, commit: &Oid) -> Result<(), Outcome>;
    /// Records, where recovery will find it, that a tree has to be brought along.
    fn intend(&mut self, checkout: Option<Checkout>) -> Result<(), Outcome>;
}

pub struct Landing<'a> {
    pub repo: &'a Repo,
    pub git: Git,
    pub target: &'a Target,
    pub config: &'a Config,
    pub trailer: Trailer,
    pub sign: bool,
    pub description: &'a Description,
    pub backlog_paths: &'a [PathBuf],
    /// The agent's own files, which are judges.
    pub scripts: Vec<PathBuf>,
}

pub enum Start {
    /// The target's tip.
    From(Oid),
    /// An earlier attempt got there, and only its record was lost.
    Finished(Outcome),
}

impl Landing<'_> {
    /// Looks for the item's result where it would have gone, before any agent is paid for.
    pub fn begin(&self, site: &mut dyn Site) -> Result<Start, Outcome> {
        let mut begin = || {
            let branch = branch::name(&site.lease().record().item);
            let (base, published) = self.target.tip_and(&self.git, &branch)?;
            if let Some(commit) = self.trailer.find(&self.git, &[base.as_str()])? {
                checkout::catch_up(self, site)?;
                return Ok(Start::Finished(self.done(site, commit)?));
            }
            match published.filter(|_| self.config.work.land != Land::Merge) {
                Some(tip) => Ok(branch::adopt(self, site, &base, &tip)?
                    .map_or(Start::From(base), Start::Finished)),
                None => Ok(Start::From(base)),
            }
        };
        begin().map_err(|outcome: Outcome| outcome.error_means(Ending::NotStarted))
    }

    /// `start` is the tip that [`Landing::begin`] gave.
    pub fn land(
        &self,
        site: &mut dyn Site,
        result: &Saved,
        start: &Oid,
    ) -> Result<Outcome, Outcome> {
        let mut land = || {
            let protected = ProtectedFiles::of(self.repo, self.config, &self.scripts)?;
            if let Some(touch) = gate::between(&self.git, &protected, &result.base, &result.commit)?
            {
                self.pack(site, result, &touch)?;
                return self.await_packs(site, Some(result.clone()));
            }
            match self.config.work.land {
                // Beside a proposal a result is only half of the work, so it does not land by itself.
                Land::Merge if site.packs().is_empty() => merge::land(self, site, result, start),
                Land::Merge | Land::Branch | Land::Pr => branch::publish(self, site, result),
            }
        };
        land().map_err(|outcome| outcome.error_means(Ending::Undelivered))
    }

    /// Puts the item in review with nothing published.
    pub fn await_packs(
        &self,
        site: &mut dyn Site,
        packed: Option<Saved>,
    ) -> Result<Outcome, Outcome> {
        let (outcome, record) = branch::in_review(self, site, None, packed);
        site.lease().write(record).map(|()| outcome)
    }

    /// A result that changed a judge is neither checked nor published. All of it becomes a pack.
    fn pack(&self, site: &mut dyn Site, result: &Saved, touch: &gate::Touch) -> Result<()> {
        let (base, commit) = (result.base.as_str(), result.commit.as_str());
        let patch = self
            .git
            .call(&["diff-tree", "-p", "--binary", "--full-index", base, commit])
            .bytes()?;
        let (row, packs) = (site.row(), Packs::of(self.repo));
        // After a crash it may be there already.
        let same = |pack: &pack::Pack| {
            pack.origin.item.as_ref() == row.item()
                && packs.patch(pack).is_ok_and(|other| other == patch)
        };
        let pack = match packs.readable(pack::State::Waiting)?.into_iter().find(same) {
            Some(pack) => pack,
            None => {
                let origin = Origin {
                    why: format!(
                        "the attempt changed {}, a judge, so its result is not checked or published",
                        touch.path.display()
                    ),
                    halt: false,
                    worker: Some(row.id),
                    mark: Some(row.mark),
                    item: row.item().cloned(),
                    message: Some(self.git.run(&["log", "-1", "--format=%B", commit])?),
                    at: Timestamp::now(),
                };
                packs.propose(origin, &patch)?
            }
        };
        crate::base::fault::point("packed");
        pack::announce(site.ledger(), self.repo, &pack)?;
        if !site.packs().contains(&pack.id) {
            site.packs().push(pack.id);
        }
        Ok(())
    }

    /// Where an agent's commits leave the target. It may have rebased since it started.
    pub fn fork_point(&self, head: &Oid, start: &Oid) -> Result<Oid> {
        let newest = self.git.commit(&self.target.local_name())?.unwrap_or_else(|| start.clone());
        let found =
            self.git.ask(&["merge-base", head.as_str(), start.as_str(), newest.as_str()])?;
        Ok(found.map_or_else(|| start.clone(), |oid| Oid::new(&oid)))
    }

    /// The lease, with the title that its item is finished under.
    fn titled(&self, site: &mut dyn Site) -> Record {
        lifecycle::titled(site.lease().record(), &self.description.title)
    }

    /// Only for a commit that was seen in the target.
    fn done(&self, site: &mut dyn Site, commit: Oid) -> Result<Outcome, Outcome> {
        let outcome = Ending::Landed.because(format!("{} on {}", commit.short(), self.target));
        let record = lifecycle::done(&self.titled(site), site.launched(), commit, Timestamp::now());
        site.lease().write(record).map(|()| outcome)
    }
}
