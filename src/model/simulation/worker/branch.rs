//! A worker's actions in git: finding earlier results, rebasing, and preparing the item's branch.

use super::Worker;
use crate::domain::attempt::{Earlier, Event, LeaseChange};
use crate::domain::config::Land;
use crate::domain::lifecycle::Published;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::target::result_branch;
use crate::domain::worker::Transition;
use crate::model::simulation::Simulation;
use crate::model::simulation::git::{CommitId, id, oid};
use crate::model::simulation::tally::Path;

impl Simulation {
    pub(super) fn find_earlier(&mut self, it: &Worker) -> Event {
        if let found @ Event::Found { earlier: Some(_), .. } = self.search_target(it, 0) {
            self.tally.reach(Path::FoundInTarget);
            return found;
        }
        let target = self.git.target;
        let branch = self.git.branches[it.item()]
            .filter(|_| it.rules.land != Land::Merge && !it.rules.is_rework);
        if let Some(commit) = branch.and_then(|tip| self.git.find(it.trailer(), target, tip)) {
            self.tally.reach(Path::FoundOnBranch);
            let earlier = Some(Earlier::Published(self.published(it, commit)));
            return Event::Found { tip: oid(target), earlier };
        }
        let Some(parent) = it.rules.parents.first() else {
            return Event::Found { tip: oid(target), earlier: None };
        };
        self.tally.reach(Path::Stacked);
        Event::Found { tip: parent.commit.clone(), earlier: None }
    }

    pub(super) fn search_target(&self, it: &Worker, since: CommitId) -> Event {
        let landed = self.git.find(it.trailer(), since, self.git.target);
        Event::Found { tip: oid(self.git.target), earlier: landed.map(oid).map(Earlier::Landed) }
    }

    pub(super) fn take_up(
        &mut self,
        it: &mut Worker,
        result: &Saved,
        start: CommitId,
    ) -> Result<Event, Outcome> {
        self.tally.reach(Path::ResultResumed);
        self.hosts[it.job.host].advance(it.job.worker, Transition::Drain);
        let lease = it.lease.clone();
        let history = lease.history();
        if history.accepted.is_some() {
            let progress = self.progress(it);
            (progress.flags, progress.opinion) = (history.flags.clone(), history.opinion.clone());
        }
        if result.uncommitted {
            return Ok(Event::Resumed(result.clone(), Vec::new()));
        }
        if let Some(included) = &history.rework {
            let tip = self.git.branches[it.item()].map_or(included.clone(), oid);
            if history.accepted.as_ref().is_some_and(|accepted| *accepted != tip) {
                return Err(Ending::Blocked.because("its branch has moved since it was accepted"));
            } else if tip != *included {
                self.write_lease(it, &LeaseChange::OnBranch(result.clone(), tip))?;
            }
        }
        let stands = match it.rules.parents.is_empty() {
            true => it.rules.merges() || self.git.contains(start, id(&result.base)),
            false => id(&result.base) == start,
        };
        if stands {
            return Ok(Event::Resumed(result.clone(), Vec::new()));
        }
        self.tally.reach(Path::StackRebuilt);
        Ok(Event::Resumed(self.rebase(it, result, start)?, Vec::new()))
    }

    pub(super) fn rebase(
        &mut self,
        it: &mut Worker,
        result: &Saved,
        base: CommitId,
    ) -> Result<Saved, Outcome> {
        let commit = self.replay(it, id(&result.commit), base)?;
        let result = self.git.saved(commit);
        self.progress(it).result = Some(result.clone());
        self.write_lease(it, &LeaseChange::Result(result.clone())).map(|()| result)
    }

    pub(super) fn replay(
        &mut self,
        it: &Worker,
        commit: CommitId,
        base: CommitId,
    ) -> Result<CommitId, Outcome> {
        self.git.replay(commit, base, it.job.host).map_err(|file| {
            // A conflict with a candidate that may never land is not the result's fault.
            if !self.is_in_line(it) || self.git.contains(self.git.target, base) {
                self.find_fault(it);
            }
            self.progress(it).conflicts = vec![file.into()];
            Ending::Conflict.because(file)
        })
    }

    pub(super) fn prepare_branch(&self, it: &Worker, result: &Saved) -> Event {
        let history = it.lease.history();
        let earlier = history.review.as_ref().and_then(|review| review.published.as_ref());
        let (old, earlier) = history.rework.clone().zip(earlier).unzip();
        let old = old.filter(|old| *old == result.commit || self.git.branches[it.item()].is_some());
        let pull = earlier.and_then(|it| it.pull.clone());
        Event::ForBranch(Published { pull, ..self.published(it, id(&result.commit)) }, old)
    }

    pub(super) fn read_branch(&self, it: &Worker) -> Event {
        Event::Branch(self.git.branches[it.item()].map(oid))
    }

    fn published(&self, it: &Worker, commit: CommitId) -> Published {
        let (branch, base) = (result_branch(&it.lease.record.item), oid(self.git.parent(commit)));
        Published { branch, commit: oid(commit), base, pull: None, patch: None }
    }
}
