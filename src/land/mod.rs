//! Landing: taking a result to a branch for review, or into the target.
//!
//! Refs move only through the fence, which also moves the lease. Whether something has landed is
//! read from the target, so a crash at any step is healed by starting again.

mod branch;
mod checkout;
mod merge;
pub mod review;
mod target;
mod trailer;

use std::time::Duration;

pub use checkout::complete as complete_checkout;
use jiff::Timestamp;
pub use merge::replay;
pub use target::{NETWORK, Target};
use tenure_lease::{Record, RefUpdate};
use tenure_lock::{Guard, Lock};
pub use trailer::Trailer;

use crate::config::{Config, Land};
use crate::error::Result;
use crate::git::{Git, Oid};
use crate::hold::Hold;
use crate::ledger::{Checkout, Ledger};
use crate::life;
use crate::outcome::{Ending, Outcome, Saved};
use crate::repo::Repo;

/// What a landing needs from the worker that it runs in.
pub trait Site {
    fn hold(&mut self) -> &mut Hold;
    /// Whether this worker ran the agent.
    fn launched(&self) -> bool;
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
            let branch = branch::name(&site.hold().record().item);
            let (base, published) = self.target.tip_and(&self.git, &branch)?;
            if let Some(commit) = self.trailer.find(&self.git, &[base.as_str()])? {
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

    pub fn land(&self, site: &mut dyn Site, result: &Saved) -> Result<Outcome, Outcome> {
        let landed = match self.config.work.land {
            Land::Branch => branch::publish(self, site, result),
            Land::Merge => merge::land(self, site, result),
        };
        landed.map_err(|outcome| outcome.error_means(Ending::Undelivered))
    }

    /// Where an agent's commits leave the target. It may have rebased since it started.
    pub fn fork_point(&self, head: &Oid, start: &Oid) -> Result<Oid> {
        let newest = self.git.commit(&self.target.local_name())?.unwrap_or_else(|| start.clone());
        let found =
            self.git.ask(&["merge-base", head.as_str(), start.as_str(), newest.as_str()])?;
        Ok(found.map_or_else(|| start.clone(), |oid| Oid::new(&oid)))
    }

    /// Moves a branch from `old` to `new` and the lease to `record`. `false` if the branch was not
    /// at `old`. Where both live in one repository that is one transaction. Elsewhere the lease is
    /// proven just before, and the swap on the branch still lets only one result through.
    fn fence(
        &self,
        hold: &mut Hold,
        record: Record,
        branch: &str,
        old: Option<&Oid>,
        new: &Oid,
    ) -> Result<bool, Outcome> {
        let name = target::full_name(branch);
        if self.target.remote.as_deref().unwrap_or("local") == self.config.lease.store {
            return hold
                .write_with(record, &[RefUpdate::new(&name, old.map(Oid::as_str), new.as_str())]);
        }
        hold.write(hold.record().clone())?;
        crate::fault::point("proven");
        let moved = self.target.swap(&self.git, branch, old, new)?;
        crate::fault::point("swapped");
        if moved {
            hold.write(record)?;
        }
        Ok(moved)
    }

    /// Only for a commit that was seen in the target.
    fn done(&self, site: &mut dyn Site, commit: Oid) -> Result<Outcome, Outcome> {
        let outcome = Ending::Landed.because(format!("{} on {}", commit.short(), self.target));
        let launched = site.launched();
        let record = life::done(site.hold().record(), launched, commit, Timestamp::now());
        site.hold().write(record).map(|()| outcome)
    }
}
