//! What an agent run has cost, and whether that is all that it may.

use crate::admit::job::Job;
use crate::agent::Agent;
use crate::base::error::Result;
use crate::base::usage::{Cap, Usage};
use crate::domain::lifecycle::RetryPolicy;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::Worker;
use crate::presets::{Report, Verdict};
use crate::store::held_lease::HeldLease;

/// Of the item's cap, after its earlier attempts and this worker's own runs.
pub fn cap_left(job: &Job, row: &Worker, lease: &HeldLease) -> Cap {
    let before = RetryPolicy::of(&job.config.work).cap_left(Some(lease.record()));
    before.after(row.usage.unwrap_or_default())
}

pub struct Meter<'a> {
    pub agent: &'a Agent,
    pub cap: Cap,
    /// What the session that it resumed had used.
    pub before: Option<Usage>,
}

impl Meter<'_> {
    pub fn so_far(&self, report: &Report) -> Option<Usage> {
        report.usage(self.before).map(|it| it.priced(self.agent.settings.price()))
    }

    /// A run that was answered and reported nothing is not free. It is charged its cap if it stopped
    /// there, and else what is typical.
    pub fn at_end(
        &self,
        report: &Report,
        typical_run: impl FnOnce() -> Result<Usage>,
    ) -> Result<Option<Usage>> {
        let (reported, price) = (self.so_far(report), self.agent.settings.price());
        if reported.is_some() || !report.answered || price == 0.0 {
            return Ok(reported);
        }
        let is_at_cap = matches!(report.verdict, Some(Verdict::Capped(_))) && self.cap != Cap::NONE;
        let typical = if is_at_cap { None } else { Some(typical_run()?.usd) };
        let of_tokens = self.cap.tokens.map(|it| Usage::new(0.0, it).priced(price).dollars());
        let least = [self.cap.usd, of_tokens, typical].into_iter().flatten().reduce(f64::min);
        let tokens = self.cap.tokens.filter(|_| is_at_cap && least == of_tokens).unwrap_or(0);
        Ok(least.map(|estimated_usd| Usage { estimated_usd, ..Usage::new(0.0, tokens) }))
    }

    /// Set if it is still at work, and has used all that it may.
    pub fn over_cap(&self, report: &Report) -> Option<Outcome> {
        let usage = self.so_far(report).filter(|_| report.verdict.is_none())?;
        let stops_itself = self.agent.preset.is_some_and(|it| it.profile().caps_dollars);
        let usage = if stops_itself { Usage::new(usage.usd, usage.tokens) } else { usage };
        let is_over = self.cap.after(usage).is_empty();
        is_over.then(|| Ending::Capped.because(format!("{} was ended", self.agent.name)))
    }
}
