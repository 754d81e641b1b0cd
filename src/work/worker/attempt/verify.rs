//! An attempt's actions that gather evidence about its result, and have it reviewed.

use super::Attempt;
use crate::agent::{self, Reviewed};
use crate::base::error::Result;
use crate::domain::attempt::Event;
use crate::domain::feedback::Message;
use crate::domain::finding::{Finding, Opinion, Verdict};
use crate::domain::flag::Flag;
use crate::domain::lifecycle::History;
use crate::domain::outcome::{Outcome, Saved};
use crate::domain::worker::Worker;
use crate::work::land::Landing;
use crate::work::verify;
use crate::work::worker::reviewer::Reviewing;

/// How much of the diff is in the reviewer's prompt. It can read the rest in its tree.
const DIFF_SHOWN: usize = 100_000;

/// The earlier findings whose probes every result has to pass.
pub fn probed(history: &History) -> Vec<Finding> {
    let finding = |message: &Message| match message {
        Message::Finding(finding) if finding.confirmed => Some(finding.clone()),
        _ => None,
    };
    history.feedback.iter().filter_map(|it| finding(&it.message)).collect()
}

impl Attempt<'_> {
    pub(super) fn scan(&mut self, result: &Saved) -> Result<Event, Outcome> {
        // A worker that came only for the review should not run the checks again in vain.
        let order = self.order;
        if let Some(reviewer) =
            order.reviewer.as_ref().filter(|_| !self.own_row.row.progress.launched)
            && self.earlier_opinion().is_none()
            && self.reviewing().earlier_verdict(&result.commit)?.is_none()
        {
            self.reviewing().admit(reviewer)?;
            self.own_row.show(None)?;
        }
        let Landing { git, config, repo, .. } = &self.landing;
        let scan =
            verify::scan(git, config, &repo.subdir, result, &self.landing.changes_of(result)?)?;
        if !self.own_row.row.progress.flags.is_empty() {
            self.own_row.update(|row| row.progress.flags.clear())?;
        }
        self.add_flags(scan.flags.clone())?;
        Ok(Event::Scanned(scan))
    }

    pub(super) fn add_flags(&mut self, flags: Vec<Flag>) -> Result<()> {
        flags.iter().for_each(|flag| self.supervisor.log.note(flag));
        if flags.is_empty() {
            return Ok(());
        }
        self.own_row.update(|row| {
            // Keep one flag of each kind: the later one, which has the check's output.
            row.progress.flags.retain(|old| !flags.iter().any(|new| new.kind == old.kind));
            row.progress.flags.extend(flags);
        })
    }

    pub(super) fn review(&mut self, result: &Saved) -> Result<Opinion, Outcome> {
        let opinion = self.earlier_opinion().map_or_else(|| self.form_opinion(result), Ok)?;
        self.own_row.update(|Worker { progress, .. }| {
            (progress.opinion, progress.verdict) = (Some(opinion.clone()), None);
            progress.under_review = Some(result.commit.clone());
        })?;
        crate::base::fault::point("reviewed");
        Ok(opinion)
    }

    /// No reviewer is paid twice for the same work, after a crash or on another base.
    fn earlier_opinion(&self) -> Option<Opinion> {
        self.history().opinion.filter(|_| !self.own_row.row.progress.launched)
    }

    fn form_opinion(&mut self, result: &Saved) -> Result<Opinion, Outcome> {
        let (order, history) = (self.order, self.history());
        let mut earlier = probed(&history);
        self.reviewing().probe(&result.commit, &mut earlier)?;
        earlier.retain(|finding| !finding.refuted);
        let reviewer = match (&order.reviewer, &self.job.config.review.agent) {
            _ if !earlier.is_empty() => return Ok(Opinion::Unfixed(earlier)),
            (None, Some(name)) => return Ok(Opinion::Missing(format!("{name} is not installed"))),
            (None, None) => return Ok(Opinion::Given(Verdict::default())),
            (Some(reviewer), _) => reviewer,
        };
        let progress = &self.own_row.row.progress;
        let prompt = agent::review_prompt(&Reviewed {
            item: &order.description.text,
            base: &result.base,
            diff: &self.landing.git.diff_excerpt(&result.base, &result.commit, DIFF_SHOWN)?,
            summary: progress
                .summary
                .as_ref()
                .or(history.summary.as_ref())
                .map_or("", String::as_str),
            check: self.job.config.work.check.as_deref(),
            flags: &progress.flags,
            feedback: &history.feedback,
        });
        Ok(self
            .reviewing()
            .examine(reviewer, &result.commit, &prompt)?
            .map_or_else(Opinion::Missing, Opinion::Given))
    }

    fn reviewing(&mut self) -> Reviewing<'_> {
        Reviewing {
            job: self.job,
            own_row: self.own_row,
            supervisor: self.supervisor,
            lease: Some(&mut self.lease),
        }
    }
}
