//! Asks git what people have done about an item, for [`crate::domain::plan::catch_up`].

use std::cell::OnceCell;
use std::sync::Arc;

use tenure_lease::Record;

use super::Survey;
use crate::backlog::Status;
use crate::base::error::Result;
use crate::domain::lifecycle::{Closed, Delivered, History, Parent, Review};
use crate::domain::plan::{self, Answer, Question};
use crate::domain::presence::Presence;
use crate::domain::target::result_branch;
use crate::fleet::project::{Project, closing};
use crate::git::trailer::Trailer;
use crate::work::land::review::ReviewStatus;
use crate::work::land::{self, rewrite};

impl Project {
    /// The record as it is after all that people have done. `presence` is set if they rewrote the target.
    pub(super) fn catch_up(
        &mut self,
        (mut record, mut history): (Arc<Record>, History),
        status: Option<&Status>,
        presence: Option<Presence>,
        survey: &Survey,
        position: &OnceCell<Result<Closed>>,
    ) -> Result<(Arc<Record>, History)> {
        let mut answer = presence.map(|presence| Answer::Rewritten(presence.into()));
        if let Some(review) = plan::review_before_closing(&record, &history, status) {
            answer = self.review_answer(&record, review.clone(), survey)?;
            answer = answer.filter(|answer| matches!(answer, Answer::Merged(..)));
        }
        let follow = |record: &mut Arc<Record>, history: &mut History, answer: Option<Answer>| {
            if let Some(newer) =
                answer.and_then(|it| plan::catch_up(record, history, it, survey.now))
            {
                (*history, *record) = (History::of(&newer), newer.into());
            }
        };
        follow(&mut record, &mut history, answer);
        if let Some(question) = plan::question(&record, &history, status) {
            let answer = self.answer(question, &record, survey, position)?;
            follow(&mut record, &mut history, answer);
        }
        Ok((record, history))
    }

    /// Returns `None` if nobody has done anything, or if this checkout cannot tell. `position`
    /// caches [`closing::position`] for a whole survey.
    fn answer(
        &mut self,
        question: Question<'_>,
        record: &Record,
        survey: &Survey,
        position: &OnceCell<Result<Closed>>,
    ) -> Result<Option<Answer>> {
        let position = || {
            position.get_or_init(|| closing::position(&self.repo, &survey.backlog_paths)).clone()
        };
        Ok(match question {
            Question::Closed { reopened: Some(edit) } | Question::Reopened { closed: edit }
                if !closing::was_seen(&self.repo, edit)? =>
            {
                None
            }
            Question::Closed { .. } => Some(Answer::Closed(position()?)),
            Question::Reopened { .. } => Some(Answer::Reopened(position()?)),
            Question::Reviewed(review) => self.review_answer(record, review.clone(), survey)?,
        })
    }

    fn review_answer(
        &mut self,
        record: &Record,
        mut review: Review,
        survey: &Survey,
    ) -> Result<Option<Answer>> {
        if self.is_in_another_clone(record, &review, &survey.ledger_id)? {
            return Ok(None);
        }
        let git = self.repo.git();
        let trailer = Trailer::new(&record.item, record.generation).in_project(&self.repo.subdir);
        // The result's target may have been deleted or renamed since. The current one replaces it.
        if !self.tips.of(&git, &review.target)?.contains_key(&review.target.branch)
            && let Ok(current) = self.target(&survey.config)
        {
            review.target.branch = current.branch;
        }
        let tips = match &review.published {
            Some(published) => self.tips.covering(&git, &review.target, &published.commit)?,
            None => Some(self.tips.of(&git, &review.target)?),
        };
        let Some(tips) = tips else { return Ok(None) };
        Ok(match self.review_statuses.of(&self.repo, &review, &trailer, tips)? {
            ReviewStatus::Pending => None,
            ReviewStatus::Merged(commit) => {
                let (place, result) = ((&review.target, &commit), review.work());
                let delivered = rewrite::delivered(&git, place, &trailer, result, false)?;
                // A branch with more than was merged stays.
                let mut branch = None;
                if let Some(published) = &review.published
                    && let [Some(tip), Some(target)] =
                        [&published.branch, &review.target.branch].map(|it| tips.get(it))
                    && (*tip == published.commit || git.contains(target, tip)?)
                {
                    branch = Some(tip.clone());
                }
                if let Some(published) =
                    review.published.as_ref().filter(|_| !review.parents.is_empty())
                    && land::is_merged_whole(&git, &published.commit, &commit)?
                {
                    self.merged_parents
                        .extend(review.parents.iter().map(|it| (it.clone(), commit.clone())));
                }
                Some(Answer::Merged(commit, Delivered { branch, ..delivered }.into()))
            }
            ReviewStatus::Rejected(cause) => {
                let now = |it: &Parent| {
                    Some(Parent {
                        commit: tips.get(&result_branch(&it.item))?.clone(),
                        ..it.clone()
                    })
                };
                let parents = Vec::from_iter(review.parents.iter().filter_map(now));
                let is_absorbed =
                    |it| land::is_in_a_parent(&git, &review.target, (it, &trailer), &parents);
                (!review.published.as_ref().map_or(Ok(false), is_absorbed)?)
                    .then_some(Answer::Rejected(cause))
            }
        })
    }
}
