//! `pull_feedback`: sends a result back for what happened on its pull request.

use std::time::{Duration, Instant};

use tenure_lease::{Record, State};

use super::{Project, Survey};
use crate::base::error::Result;
use crate::domain::feedback::Message;
use crate::domain::lifecycle::{History, Published, RetryPolicy, Review, decision};
use crate::domain::outcome::Ending;
use crate::work::land::forge;
use crate::work::land::mergeable::Mergeable;

const SHORTEST_PAUSE: Duration = Duration::from_secs(60);
/// A pull request takes three requests, so this makes at most 1,800 of the 5,000 allowed in an hour.
const PAUSE_FOR_EACH: Duration = Duration::from_secs(6);
/// The forge may have said that the limit is reached.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10 * 60);
const MOST_JOBS: usize = 5;
const LONGEST_TEXT: usize = 20_000;

impl Project {
    /// Adds to the survey's updates, if it is time to ask the forge again.
    pub fn send_back_pulls(&mut self, survey: &mut Survey) -> Result<()> {
        if !survey.config.review.pull_feedback
            || self.pulls_due.is_some_and(|due| Instant::now() < due)
        {
            return Ok(());
        }
        let policy = RetryPolicy::of(&survey.config.work);
        let items = survey.backlog.items.iter().filter(|item| self.wants(&item.id));
        let records = items.filter_map(|item| survey.record(&item.id));
        let open = Vec::from_iter(
            records.filter(|it| it.state == State::Review && !policy.is_spent_by(it)).cloned(),
        );
        if open.is_empty() {
            return Ok(());
        }
        self.pulls_due = Some(Instant::now() + PAUSE_AFTER_FAILURE);
        let mergeable = self.mergeable(survey)?;
        for record in &open {
            let own = mergeable.iter().find(|it| it.item == record.item);
            let (messages, causes): (Vec<_>, _) = self.news_of(record, own)?.into_iter().unzip();
            if !messages.is_empty() {
                survey.update(decision::sent_back(record, messages, causes, survey.now));
            }
        }
        self.pulls_due =
            Some(Instant::now() + SHORTEST_PAUSE.max(PAUSE_FOR_EACH * open.len() as u32));
        Ok(())
    }

    /// What an agent has yet to be told, each with a name for its cause.
    fn news_of(
        &mut self,
        record: &Record,
        branch: Option<&Mergeable>,
    ) -> Result<Vec<(Message, String)>> {
        let History { review, sent_back_for: known, .. } = History::of(record);
        let (Some(Review { target, published: Some(published), parents, .. }), Some(branch)) =
            (review, branch)
        else {
            return Ok(Vec::new());
        };
        let Published { pull: Some(url), base, .. } = &published else { return Ok(Vec::new()) };
        let (tip, repo) = (self.tip(&target)?, self.repo.clone());
        let (forge, mut news) = (forge::of(&repo, &target), Vec::new());
        for request in forge.change_requests(url, &known)? {
            let text = request.text[..request.text.floor_char_boundary(LONGEST_TEXT)].to_owned();
            news.push((Message::Comment { by: request.by, text }, request.cause));
        }
        let [ci, conflict] =
            ["ci", "conflict"].map(|kind| format!("{kind} {}", branch.tip.short()));
        let mut jobs =
            if known.contains(&ci) { Vec::new() } else { forge.failed_jobs(url, &branch.tip)? };
        for other in [&tip, base].into_iter().take(if tip == *base { 1 } else { 2 }) {
            if !jobs.is_empty() {
                let fail_anyway = forge.failed_jobs(url, other)?;
                jobs.retain(|job| !fail_anyway.iter().any(|it| it.name == job.name));
            }
        }
        for job in jobs.into_iter().take(MOST_JOBS) {
            news.push((Message::Ci { log: forge.log_of(url, &job), name: job.name }, ci.clone()));
        }
        // That of a stacked result may be its parent's.
        if !branch.conflicts.is_empty() && parents.is_empty() && !known.contains(&conflict) {
            let cause =
                format!("{target} has changed the same lines in {}", branch.conflicts.join(", "));
            news.push((Message::Failure(Ending::Conflict.because(cause)), conflict));
        }
        Ok(news)
    }
}
