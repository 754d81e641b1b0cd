//! The result of a base check. The ledger has each project's latest, so that one check serves
//! several workers and several runs.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::config::WorkConfig;
use super::outcome::Outcome;
use super::worker::WorkerId;
use crate::base::home::stable_hash;
use crate::base::sys::Moment;
use crate::git::Oid;

/// A new run relies on a pass for this long.
const RECENT: Duration = Duration::from_secs(3600);

/// A hash of all that a check depends on apart from the commit: its settings and its variables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseKey(u64);

impl BaseKey {
    pub fn of(work: &WorkConfig, variables: u64) -> BaseKey {
        let WorkConfig { setup, check, copy, cache, setup_inputs, .. } = work;
        let settings = serde_json::json!([setup, check, copy, cache, setup_inputs, variables]);
        BaseKey(stable_hash(settings.to_string().as_bytes()))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaseResult {
    pub key: BaseKey,
    pub commit: Oid,
    /// Its log has the output.
    pub worker: WorkerId,
    pub began: Moment,
    pub ended_at: Timestamp,
    /// Unset if it passed.
    pub failure: Option<Outcome>,
}

impl BaseResult {
    /// Whether it says how `base` does since a result's check failed on top of it at `failed`. A
    /// pass that began earlier may have missed the cause. A failure needs no such care: it blames nobody.
    pub fn answers(&self, key: BaseKey, base: &Oid, failed: &Moment, at: Timestamp) -> bool {
        let is_new = match self.failure {
            None => !self.began.left(failed).is_zero(),
            Some(_) => self.ended_at >= at,
        };
        self.key == key && self.commit == *base && is_new
    }

    /// Whether it passed lately, and the machine has not restarted since.
    pub fn passed_recently(&self, now: &Moment, at: Timestamp) -> bool {
        let age = Duration::try_from(at.duration_since(self.ended_at));
        self.failure.is_none()
            && now.since(&self.began).is_some()
            && age.is_ok_and(|age| age < RECENT)
    }
}

#[cfg(test)]
impl BaseResult {
    pub fn sample(worker: i64, commit: Oid, failure: Option<Outcome>) -> BaseResult {
        let (key, began) = (BaseKey::of(&WorkConfig::default(), 0), Moment::now());
        let (worker, ended_at) = (WorkerId(worker), Timestamp::now());
        BaseResult { key, commit, worker, began, ended_at, failure }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_pass_answers_only_for_its_commit_and_for_failures_from_before_it_began() {
        let (base, other) = (Oid::new(&"a".repeat(40)), Oid::new(&"b".repeat(40)));
        let early = BaseResult::sample(1, base.clone(), None);
        let (failed, at) = (early.began.clone().plus(SECOND), early.ended_at);
        let late = BaseResult { began: failed.clone().plus(SECOND), ..early.clone() };
        assert!(late.answers(late.key, &base, &failed, at));
        assert!(!early.answers(late.key, &base, &failed, at));
        assert!(!late.answers(late.key, &other, &failed, at));
        assert!(!late.answers(BaseKey::of(&WorkConfig::default(), 1), &base, &failed, at));
    }

    #[test]
    fn a_pass_is_recent_for_an_hour_and_not_if_the_clock_went_back() {
        let pass = BaseResult::sample(1, Oid::new(&"a".repeat(40)), None);
        let times = [pass.ended_at + SECOND, pass.ended_at + RECENT, pass.ended_at - SECOND];
        assert_eq!(times.map(|at| pass.passed_recently(&pass.began, at)), [true, false, false]);
    }
}
