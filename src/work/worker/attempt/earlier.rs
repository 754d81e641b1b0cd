//! An attempt's actions that read the target: for its own item, and for those that it depends on.

use jiff::Timestamp;

use super::Attempt;
use crate::base::quote::typed;
use crate::domain::attempt::Event;
use crate::domain::config::Land;
use crate::domain::lifecycle::{self, History};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::presence::Presence;
use crate::git::Oid;
use crate::store::saved;
use crate::work::land::{Found, Known, rewrite};

impl Attempt<'_> {
    /// Moves dropped work onto the target's tip. Its branch would otherwise bring back every commit
    /// that was dropped with it. A merge replays the work anyway.
    pub(super) fn rebuild_dropped_work(&mut self) -> Result<(), Outcome> {
        let History { result, delivered, .. } = History::of(self.lease.record());
        let gets_branch = delivered.is_some() && self.job.config.work.land != Land::Merge;
        let Some(work) = result.filter(|it| gets_branch && !it.uncommitted) else { return Ok(()) };
        let (git, tip) = (&self.landing.git, self.order.target.tip(&self.landing.git)?);
        if git.contains(&tip, &work.base)? {
            return Ok(());
        }
        let commit = self.landing.rebased(&work, &tip)?;
        let work = saved::save(git, Some(&self.item), self.own_row.row.id, &tip, &commit)?;
        self.lease.write(lifecycle::with_result(self.lease.record(), &work, Timestamp::now()))
    }

    pub(super) fn find_earlier(&mut self) -> Result<Event, Outcome> {
        let mut record = self.lease.record().clone();
        let history = History::of(&record);
        let was_worked = || {
            let rows = self.own_row.ledger.attempts(&self.item, Some(&self.landing.repo))?;
            Ok(rows.iter().any(|row| row.progress.launched))
        };
        let Found { tip, earlier, generation } = self.landing.find_earlier(&Known {
            subject: &self.order.description.subject,
            generation: record.generation,
            has_result: history.result.is_some(),
            was_dropped: history.delivered.is_some(),
            was_worked: &was_worked,
        })?;
        if generation != record.generation {
            let note = format!("going by the trailers in git, this is generation {generation}");
            self.supervisor.log.note(note);
            record.generation = generation;
            self.lease.write(record)?;
            self.landing.trailer =
                super::trailer(&self.own_row.row, self.order, self.lease.record());
        }
        if earlier.is_none() {
            self.confirm_dependencies(&tip)?;
        }
        Ok(Event::Found { tip, earlier })
    }

    pub(super) fn read_target(&self, since: &Oid) -> Result<Event, Outcome> {
        let (tip, earlier) = self.landing.read_target(since)?;
        if earlier.is_none() && tip != *since {
            self.confirm_dependencies(&tip)?;
        }
        Ok(Event::Found { tip, earlier })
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
