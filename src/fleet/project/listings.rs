//! The tips of the target and of Tenure's branches. A remote is asked seldom.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::domain::target::Target;
use crate::git::{Git, Oid};

const REMOTE_AGE: Duration = Duration::from_secs(30);

type Tips = HashMap<String, Oid>;

#[derive(Default)]
pub struct Listings {
    /// Counts surveys.
    survey: u64,
    /// With the survey in which, and the time at which, each was taken.
    taken: HashMap<Target, (u64, Instant, Tips)>,
    /// The survey in which each result under review was first heard of.
    heard: HashMap<Oid, u64>,
}

impl Listings {
    /// Call it after the leases were read.
    pub fn begin_survey(&mut self) {
        self.survey += 1;
        self.taken
            .retain(|target, (_, at, _)| target.remote.is_some() && at.elapsed() < REMOTE_AGE);
    }

    pub fn of(&mut self, git: &Git, target: &Target) -> Result<&Tips> {
        if !self.taken.contains_key(target) {
            let tips = target.branches(
                git,
                &[&target.branch, &format!("{}*", crate::domain::target::RESULTS)],
            )?;
            self.taken.insert(target.clone(), (self.survey, Instant::now(), tips));
        }
        Ok(&self.taken[target].2)
    }

    /// `None` if the listing may be from before this result was published, and so would miss it.
    pub fn covering(&mut self, git: &Git, target: &Target, result: &Oid) -> Result<Option<&Tips>> {
        let heard = *self.heard.entry(result.clone()).or_insert(self.survey);
        self.of(git, target)?;
        let (taken, _, tips) = &self.taken[target];
        Ok((*taken >= heard).then_some(tips))
    }
}
