//! An attempt's actions that read the target: for its own item, and for those that it depends on.

use super::Attempt;
use crate::base::quote::typed;
use crate::domain::attempt::{Earlier, Event};
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::presence::Presence;
use crate::git::Oid;
use crate::work::land::{Found, Known, Landing, rewrite};

impl Attempt<'_> {
    pub(super) fn find_earlier(&mut self) -> Result<Event, Outcome> {
        let mut record = self.lease.record().clone();
        let history = History::of(&record);
        let was_cut_short = || {
            let rows = self.own_row.ledger.attempts(&self.item, Some(&self.landing.repo))?;
            let last = rows.iter().rev().find_map(|row| Some(row.outcome.as_ref()?.ending));
            let has_delivered = matches!(last, Some(Ending::Landed | Ending::Review));
            Ok(!has_delivered && rows.iter().any(|row| row.progress.launched))
        };
        let Found { tip, earlier, generation } = self.landing.find_earlier(&Known {
            subject: &self.order.description.subject,
            no_trailer_in: self.order.no_trailer_in.as_ref(),
            former: self.order.description.former.as_ref(),
            generation: record.generation,
            has_result: history.result.is_some(),
            was_dropped: history.delivered.is_some(),
            is_rework: history.rework.is_some(),
            was_cut_short: &was_cut_short,
        })?;
        if generation != record.generation {
            let note = format!("the trailers in git make this generation {generation}");
            self.supervisor.log.note(note);
            record.generation = generation;
            self.lease.write(record)?;
            self.landing.trailer =
                super::trailer(&self.own_row.row, self.order, self.lease.record());
        }
        if earlier.is_some() {
            return Ok(Event::Found { tip, earlier });
        }
        self.confirm_dependencies(&tip)?;
        let needs = Vec::from_iter(self.order.dependencies.iter().map(|it| &it.commit));
        Ok(Event::Found { tip: self.landing.start_on(&tip, &needs)?, earlier })
    }

    /// Looks for the item in the target's commits after `since`.
    pub(super) fn search_target(&self, since: &Oid, tip: &Oid) -> Result<Event, Outcome> {
        let Landing { git, trailer, .. } = &self.landing;
        let mut earlier = None;
        if tip != since {
            earlier = trailer.find(git, &[&format!("{since}..{tip}")])?.map(Earlier::Landed);
            earlier.as_ref().map_or_else(|| self.confirm_dependencies(tip), |_| Ok(()))?;
        }
        Ok(Event::Found { tip: tip.clone(), earlier })
    }

    /// The target may have been rewritten since the dispatcher looked.
    fn confirm_dependencies(&self, tip: &Oid) -> Result<(), Outcome> {
        let (target, needed) = (&self.order.target, Vec::from_iter(&self.order.dependencies));
        let found = rewrite::examine(&self.landing.repo, &self.job.config, (target, tip), &needed)?;
        match found.iter().find(|(_, presence)| matches!(presence, Presence::Dropped(..))) {
            Some((landed, _)) => Err(Ending::Blocked.because(format!(
                "it depends on {}, whose work {target} no longer has; see `tenure why {}`",
                landed.item,
                typed(&landed.item)
            ))),
            None => Ok(()),
        }
    }
}
