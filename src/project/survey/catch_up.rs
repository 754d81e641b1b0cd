//! Bringing a record up to what people have done: closed its item, merged or deleted its branch.

use std::cell::OnceCell;

use tenure_lease::{Record, State};

use super::Survey;
use crate::backlog::Status;
use crate::error::Result;
use crate::land::review::Fate;
use crate::life::{self, Closed, History, Review};
use crate::outcome::Ending;
use crate::project::{Project, closing};
use crate::trailer::Trailer;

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
            let news = history.closed.is_none() || here.only_in.is_none();
            return Ok(news.then(|| life::close(record, here, survey.now)));
        }
        if status == Some(&Status::Open) && history.closed.as_ref().map_or(Ok(false), was_seen)? {
            return Ok(Some(life::reopen(record, here()?, survey.now)));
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
        Ok(match self.fates.of(&self.repo, &review, &trailer, tips)? {
            Fate::Pending => None,
            Fate::Rejected(_) if record.state == State::Parked => None,
            Fate::Merged(commit) => Some(life::done(record, false, commit, survey.now)),
            Fate::Rejected(cause) => {
                Some(life::parked(record, Ending::Withdrawn.because(cause), survey.now))
            }
        })
    }
}
