//! An attempt's pull request, and what it says.

use super::Attempt;
use crate::base::error::Result;
use crate::base::{fault, usage};
use crate::domain::lifecycle::Published;
use crate::domain::pull_text::{self, Account};
use crate::work::land::forge::{self, NewPull};

impl Attempt<'_> {
    /// Returns its address.
    pub(super) fn open_pull(&self, published: &Published) -> Result<String> {
        fault::point("pushed");
        let (history, progress) = (self.history(), &self.own_row.row.progress);
        let summary = if progress.launched { &progress.summary } else { &history.summary };
        let account = Account {
            summary: summary.as_deref(),
            check: self.job.config.work.check.as_deref(),
            flags: &progress.flags,
            opinion: progress.opinion.as_ref(),
            spent: usage::sum(history.spent, progress.usage),
        };
        let pull = NewPull {
            published,
            base: &self.landing.base_branch(),
            is_draft: !self.rules.is_accepted
                && progress.flags.iter().any(|flag| flag.kind.holds(&self.rules.allow)),
            title: &self.order.description.plain_title(),
            body: &pull_text::body(&account, &self.order.description.body),
        };
        let forge = forge::of(&self.landing.repo, self.landing.target);
        let url = forge::ensure_pull(&*forge, &pull, history.delivered.is_some())?;
        fault::point("requested");
        Ok(url)
    }
}
