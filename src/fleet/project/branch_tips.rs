//! Caches the tips of the target and of Tenure's branches. Local branches are listed once a survey,
//! and those of a remote at most every [`REMOTE_AGE`].

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::domain::target::Target;
use crate::git::{Git, Oid};

const REMOTE_AGE: Duration = Duration::from_secs(30);

type Tips = HashMap<String, Oid>;

#[derive(Default)]
pub struct BranchTips {
    /// The number of the current survey.
    survey: u64,
    /// Each target's tips, with the survey and the time at which they were listed.
    listed: HashMap<Target, (u64, Instant, Tips)>,
    /// The survey in which each result under review was first seen.
    first_seen: HashMap<Oid, u64>,
}

impl BranchTips {
    /// Call it after the leases were read.
    pub fn begin_survey(&mut self) {
        self.survey += 1;
        self.listed
            .retain(|target, (_, at, _)| target.remote.is_some() && at.elapsed() < REMOTE_AGE);
    }

    pub fn of(&mut self, git: &Git, target: &Target) -> Result<&Tips> {
        if !self.listed.contains_key(target) {
            let tips = target.branches(
                git,
                &[&target.branch, &format!("{}*", crate::domain::target::RESULTS)],
            )?;
            self.listed.insert(target.clone(), (self.survey, Instant::now(), tips));
        }
        Ok(&self.listed[target].2)
    }

    /// `None` if the listing may be from before this result was published, and so would miss it.
    pub fn covering(&mut self, git: &Git, target: &Target, result: &Oid) -> Result<Option<&Tips>> {
        let first_seen = *self.first_seen.entry(result.clone()).or_insert(self.survey);
        self.of(git, target)?;
        let (listed, _, tips) = &self.listed[target];
        Ok((*listed >= first_seen).then_some(tips))
    }
}
