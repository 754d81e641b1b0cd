//! Bringing a record up to what people have done: closed its item, merged or deleted its branch.

use std::cell::OnceCell;

use tenure_lease::{Record, State};

use super::Survey;
use crate::backlog::Status;
use crate::base::error::Result;
use crate::domain::lifecycle::{self, Closed, History, Review};
use crate::domain::outcome::Ending;
use crate::fleet::project::{Project, closing};
use crate::git::trailer::Trailer;
use crate::work::land::review::ReviewStatus;

impl Project {
    /// `None` if the record is up to date. `here` keeps one answer of git's for a whole survey.
    pub(super) fn catch_up(
        &mut self,
        record: &Record,
        history: &History,
        status: Option<&Status>,
        survey: &Survey,
        here: &OnceCell<Result<Closed>>,
        ledger_id: &str,
    ) -> Result<Option<Record>> {
        let here = || here.get_or_init(|| closing::here(&self.repo, &survey.backlog_paths)).clone();
        let was_seen = |edit: &Closed| closing::was_seen(&self.repo, edit);
        if status == Some(&Status::Done) {
            let is_closed = history.closed.as_ref().is_some_and(|closed| closed.only_in.is_none());
            if is_closed || !history.reopened.as_ref().map_or(Ok(true), was_seen)? {
                return Ok(None);
            }
            let here = here()?;
            let changed = history.closed.is_none() || here.only_in.is_none();
            return Ok(changed.then(|| lifecycle::close(record, here, survey.now)));
        }
        if status == Some(&Status::Open) && history.closed.as_ref().map_or(Ok(false), was_seen)? {
            return Ok(Some(lifecycle::reopen(record, here()?, survey.now)));
        }
        // A result that was taken for turned down may yet be merged, from a renamed branch.
        let is_undecided = matches!(record.state, State::Review | State::Parked);
        match history.review.clone().filter(|_| is_undecided) {
            Some(review) => self.after_review(record, review, survey, ledger_id),
            None => Ok(None),
        }
    }

    fn after_review(
        &mut self,
        record: &Record,
        mut review: Review,
        survey: &Survey,
        ledger_id: &str,
    ) -> Result<Option<Record>> {
        if review.target.remote.is_none()
            && self.is_shared()
            && !self.made_here(record, &review, ledger_id)?
        {
            return Ok(None);
        }
        let (git, trailer) = (self.repo.git(), Trailer::new(&record.item, record.generation));
        // Its target may have been merged away or renamed since. Today's then stands in.
        if !self.listings.of(&git, &review.target)?.contains_key(&review.target.branch)
            && let Ok(today) = self.target(&survey.config)
        {
            review.target.branch = today.branch;
        }
        let tips = match &review.published {
            Some(published) => self.listings.covering(&git, &review.target, &published.commit)?,
            None => Some(self.listings.of(&git, &review.target)?),
        };
        let Some(tips) = tips else { return Ok(None) };
        Ok(match self.review_statuses.of(&self.repo, &review, &trailer, tips)? {
            ReviewStatus::Pending => None,
            ReviewStatus::Rejected(_) if record.state == State::Parked => None,
            ReviewStatus::Merged(commit) => {
                Some(lifecycle::done(record, false, commit, survey.now))
            }
            ReviewStatus::Rejected(cause) => {
                Some(lifecycle::parked(record, Ending::Withdrawn.because(cause), survey.now))
            }
        })
    }
}
