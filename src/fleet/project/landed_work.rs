//! Keeps checking that the targets still have the work of the items that have landed.
//!
//! While a target only moves forward, what was found in it stays there. So a survey asks git only
//! whether it did, and about the items that have landed since the last one.

use std::collections::{HashMap, HashSet};

use tenure_lease::{ItemId, Record};

use super::{Project, Survey, SurveyMode};
use crate::backlog::Item;
use crate::base::error::Result;
use crate::domain::lifecycle::{History, Landed};
use crate::domain::presence::Presence;
use crate::domain::target::Target;
use crate::git::Oid;
use crate::store::saved;
use crate::work::land::rewrite;

/// What is known of each target.
#[derive(Default)]
pub struct LandedWork(HashMap<Target, Checked>);

#[derive(Default)]
struct Checked {
    tip: Option<Oid>,
    /// Landed commits that are in the history of `tip`.
    held: HashSet<Oid>,
    /// What became of the items whose commits are not.
    others: HashMap<(ItemId, Oid), Presence>,
    /// Where this process last put [`rewrite::last_seen_ref`].
    recorded: Option<Oid>,
}

/// A settled lease that names the commit by which its item landed.
pub(super) type Landing<'a> = (&'a Record, &'a History, &'a Oid);

impl Project {
    /// What became of each item whose record may be out of date. A target that cannot be read gives
    /// a warning and no answers, so that an unreachable remote does not hide the items.
    pub(super) fn check_landed<'a>(
        &mut self,
        landings: impl Iterator<Item = Landing<'a>>,
        survey: &mut Survey,
    ) -> HashMap<ItemId, Presence> {
        let current = self.target(&survey.config).ok();
        let mut by_target: HashMap<&Target, Vec<Landing<'a>>> = HashMap::new();
        for landing @ (record, history, _) in landings {
            let target = history.delivered.as_ref().map(|it| &it.target).or(current.as_ref());
            if let Some(target) = target.filter(|it| self.can_see(it, record, &survey.ledger_id)) {
                by_target.entry(target).or_default().push(landing);
            }
        }
        let mut answers = HashMap::new();
        for (target, landings) in by_target {
            match self.check_target(target, current.as_ref(), &landings, survey) {
                Ok(found) => answers.extend(found),
                Err(error) => survey.warnings.push(format!(
                    "cannot check that {target} still has the work that has landed: {}",
                    error.message
                )),
            }
        }
        answers
    }

    /// For the item's worker, which checks them again against the tip that it works on.
    pub fn landed_dependencies(
        &self,
        item: &Item,
        target: &Target,
        survey: &Survey,
    ) -> Vec<Landed> {
        let records = item.depends_on.iter().filter_map(|id| survey.record(id));
        let visible = records.filter(|record| self.can_see(target, record, &survey.ledger_id));
        visible.filter_map(|record| Landed::of(record, &History::of(record))).collect()
    }

    fn check_target(
        &mut self,
        recorded: &Target,
        current: Option<&Target>,
        landings: &[Landing<'_>],
        survey: &Survey,
    ) -> Result<HashMap<ItemId, Presence>> {
        let (git, writes) = (self.repo.git(), survey.mode == SurveyMode::Dispatch);
        // The branch may have been renamed, or merged into the current target and deleted.
        let exists = self.tips.of(&git, recorded)?.contains_key(&recorded.branch);
        let target = current.filter(|_| !exists).unwrap_or(recorded);
        let Some(tip) = self.tips.of(&git, target)?.get(&target.branch).cloned() else {
            return Ok(HashMap::new());
        };
        let checked = self.landed_work.0.entry(target.clone()).or_default();
        if checked.tip.as_ref() != Some(&tip) {
            target.fetch(&git, &target.branch, &tip)?;
            let last = checked.tip.as_ref();
            if last.map_or(Ok(false), |last| {
                git.outside(&tip, &[last].into()).map(|it| it.is_empty())
            })? {
                // Work that was dropped may have come back.
                checked.others.retain(|_, presence| !matches!(presence, Presence::Dropped(..)));
            } else {
                (checked.held, checked.others) = Default::default();
            }
            checked.tip = Some(tip.clone());
        }

        let key = |record: &Record, commit: &Oid| (record.item.clone(), commit.clone());
        let mut new = Vec::new();
        for &(record, history, commit) in landings {
            if !checked.held.contains(commit)
                && !checked.others.contains_key(&key(record, commit))
                && self.tips.covering(&git, target, commit)?.is_some()
            {
                new.extend(Landed::of(record, history));
            }
        }
        let place = (target, &tip);
        let mut found = HashMap::new();
        for (landed, mut presence) in
            rewrite::examine(&self.repo, &survey.config, place, &Vec::from_iter(&new))?
        {
            if let Presence::Dropped(_, Some(work)) = &mut presence {
                *work = saved::dropped(&landed.item, work);
            }
            found.insert((landed.item.clone(), landed.commit.clone()), presence);
        }
        for Landed { item, commit, .. } in new {
            let key = (item, commit);
            match found.remove(&key) {
                Some(presence) => drop(checked.others.insert(key, presence)),
                None => drop(checked.held.insert(key.1)),
            }
        }

        let mut answers = HashMap::new();
        let mut is_up_to_date = true;
        for &(record, history, commit) in landings {
            let presence = match checked.held.contains(commit) {
                true if history.is_dropped() => Presence::Found(target.clone(), commit.clone()),
                true => continue,
                false => match checked.others.get(&key(record, commit)) {
                    Some(presence) => presence.clone(),
                    None => continue,
                },
            };
            if writes && let Presence::Dropped(_, Some(work)) = &presence {
                saved::keep(&git, work)?;
            }
            is_up_to_date &= history.is_dropped() || presence == Presence::Unknown;
            answers.insert(record.item.clone(), presence);
        }
        // The earlier tip is evidence until the leases say what became of each item.
        if writes && is_up_to_date && checked.recorded != checked.tip {
            let name = rewrite::last_seen_ref(&self.repo, target);
            git.call(&["update-ref", &name, tip.as_str()]).run_retrying()?;
            checked.recorded = Some(tip);
        }
        Ok(answers)
    }
}
