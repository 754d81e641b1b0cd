//! Gathers what the planner needs to know of the results' branches, and removes the merged ones.

use std::collections::HashMap;

use tenure_lease::{ItemId, Record, State};

use super::Survey;
use crate::base::error::{Error, Result};
use crate::domain::lifecycle::{self, Delivered, History, Parent, Published, Review};
use crate::domain::plan::Lease;
use crate::domain::target::{Target, result_branch};
use crate::fleet::project::Project;
use crate::git::Oid;
use crate::git::trailer::Trailer;
use crate::work::land;
use crate::work::land::mergeable::Mergeable;

pub enum Removal {
    Removed,
    /// The branch is gone, has moved, or was tried before.
    NotThere,
    /// With the reason.
    Stays(&'static str),
}

impl Project {
    pub(super) fn note_branch(
        &mut self,
        record: &Record,
        history: &History,
        survey: &mut Survey,
    ) -> Result<()> {
        let item = record.item.clone();
        if let Some(Delivered { target, branch: Some(tip), dropped: false, .. }) =
            &history.delivered
        {
            survey.merged_branches.push((item, target.clone(), tip.clone()));
        } else if let Some(review) = history.review.as_ref().filter(|it| it.packs.is_empty())
            && survey.config.work.stack
            && record.state == State::Review
            && !self.is_in_another_clone(record, review, &survey.ledger_id)?
        {
            survey.work.tips.extend(self.branch_tip(review)?.map(|tip| (item, tip)));
        }
        Ok(())
    }

    /// `None` if the result has no branch, or that is gone.
    pub fn branch_tip(&mut self, review: &Review) -> Result<Option<Oid>> {
        let Some(Published { branch, commit, .. }) = &review.published else { return Ok(None) };
        Ok(match self.tips.covering(&self.repo.git(), &review.target, commit)? {
            Some(tips) => tips.get(branch).cloned(),
            None => Some(commit.clone()),
        })
    }

    /// A squash of a stack need not show its lower results, if later ones changed their lines.
    pub(super) fn finish_merged_parents(&mut self, survey: &mut Survey) -> Result<()> {
        while let Some((parent, commit)) = self.merged_parents.pop() {
            let record =
                survey.record(&parent.item).filter(|it| it.state == State::Review).cloned();
            let Some((review, record)) = record.and_then(|it| Some((History::of(&it).review?, it)))
            else {
                continue;
            };
            if self.branch_tip(&review)?.is_some_and(|tip| tip != parent.commit) {
                continue;
            }
            self.merged_parents
                .extend(review.parents.iter().map(|it| (it.clone(), commit.clone())));
            let (result, branch) = (review.work(), Some(parent.commit));
            let delivered =
                Delivered { target: review.target, result, sample: None, branch, dropped: false };
            let done = lifecycle::delivered(
                &lifecycle::done(&record, false, commit, survey.now),
                delivered,
            );
            self.note_branch(&done, &History::of(&done), survey)?;
            survey.update(done);
        }
        Ok(())
    }

    pub(super) fn find_absorbed(&self, survey: &mut Survey) -> Result<()> {
        let (postponed, mut absorbed) = (HashMap::new(), Vec::new());
        let facts = survey.facts(&postponed);
        for item in facts.items.iter().filter(|item| facts.is_outdated(item)) {
            let Some(record) = survey.record(&item.id) else { continue };
            let Some(Review { target, published: Some(published), .. }) =
                History::of(record).review
            else {
                continue;
            };
            let trailer = Trailer::new(&item.id, record.generation).in_project(&self.repo.subdir);
            let result = (&published, &trailer);
            if land::is_in_a_parent(&self.repo.git(), &target, result, &facts.parents(item))? {
                absorbed.push(item.id.clone());
            }
        }
        survey.work.absorbed.extend(absorbed);
        Ok(())
    }

    /// Tries each result in review against its target as that is now.
    pub fn mergeable(&mut self, survey: &Survey) -> Result<Vec<Mergeable>> {
        let (git, mut all) = (self.repo.git(), Vec::new());
        let records = survey.leases.keys().filter_map(|id| survey.record(id));
        for record in records.filter(|record| record.state == State::Review) {
            let Some(review) = History::of(record).review else { continue };
            let target = self.tips.of(&git, &review.target)?.get(&review.target.branch).cloned();
            let unpushed = review.packed.as_ref().filter(|_| review.packs.is_empty());
            let tip = self.branch_tip(&review)?.or(unpushed.map(|work| work.commit.clone()));
            let Some((tip, target)) = tip.zip(target) else { continue };
            if let Some(published) = &review.published {
                review.target.fetch(&git, &published.branch, &tip)?;
            }
            review.target.fetch(&git, &review.target.branch, &target)?;
            if !self.lacks(Some(&tip))? {
                let is_done =
                    |it: &Parent| survey.record(&it.item).is_some_and(|it| it.state == State::Done);
                let is_left = !review.parents.is_empty() && review.parents.iter().all(is_done);
                let base = review
                    .work()
                    .filter(|work| is_left && work.commit == tip)
                    .map(|work| work.base);
                all.push(Mergeable::of(&git, record.item.clone(), (base, tip), &target)?);
            }
        }
        all.sort_by(|one, other| one.item.cmp(&other.item));
        Ok(all)
    }

    /// Call it once the leases say that they are merged. Returns why some could not be removed.
    pub fn remove_merged_branches(&mut self, survey: &Survey) -> Vec<Error> {
        let mut errors = Vec::new();
        for (item, target, tip) in &survey.merged_branches {
            let removed = self.remove_branch(item, (target, tip), survey);
            let reworded = |it: Error| {
                it.reworded(|cause| format!("{} is not removed: {cause}", result_branch(item)))
            };
            errors.extend(removed.err().map(reworded));
        }
        errors
    }

    pub fn remove_branch(
        &mut self,
        item: &ItemId,
        (target, tip): (&Target, &Oid),
        survey: &Survey,
    ) -> Result<Removal> {
        let (git, branch) = (self.repo.git(), result_branch(item));
        if self.tips.of(&git, target)?.get(&branch) != Some(tip)
            || self.tried_to_remove.contains(tip)
        {
            return Ok(Removal::NotThere);
        }
        // Removing it would close a pull request that is still meant for it.
        let is_stacked = |child: &ItemId| match survey.leases.get(child) {
            Some(Lease::Settled(record)) => History::of(record)
                .review
                .is_some_and(|review| review.parents.iter().any(|parent| parent.item == *item)),
            Some(Lease::Taken { .. }) => survey.config.work.stack,
            Some(_) | None => false,
        };
        let mut children = survey.backlog.items.iter().filter(|it| it.depends_on.contains(item));
        if children.any(|child| is_stacked(&child.id)) {
            return Ok(Removal::Stays("another result is built on it"));
        }
        if target.remote.is_none() && self.repo.tree_on(&branch)?.is_some() {
            return Ok(Removal::Stays("it is checked out"));
        }
        self.tried_to_remove.insert(tip.clone());
        let is_removed = target.swap(&git, &branch, Some(tip), None)?;
        Ok(if is_removed { Removal::Removed } else { Removal::NotThere })
    }
}
