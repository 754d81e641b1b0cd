//! Decides whether a worker may still land its result by the settings that it started with.

use super::{Config, Land, WorkConfig};
use crate::base::error::Error;
use crate::domain::outcome::{Ending, Outcome};

impl Config {
    /// `now` is the file as it is, or `None` if it is missing or empty. After a failure the result
    /// is kept, and a new worker lands it by the new settings.
    pub fn still_lands(&self, now: Result<Option<Config>, Error>) -> Result<(), Outcome> {
        let unknown = match now {
            Ok(Some(now)) if now.for_landing() == self.for_landing() => return Ok(()),
            Ok(Some(_)) => {
                let cause = "tenure.toml has changed, so the result is landed by the new settings";
                return Err(Ending::Interrupted.because(cause));
            }
            Ok(None) if Config::default().for_landing() == self.for_landing() => return Ok(()),
            Ok(None) => "tenure.toml is missing or empty".to_owned(),
            Err(error) => error.message,
        };
        // A branch in the user's own repository changes nothing until a person merges it.
        if self.work.land == Land::Branch && self.work.remote.is_none() {
            return Ok(());
        }
        Err(Ending::Undelivered
            .because(format!("the result waits for settings to land by: {unknown}")))
    }

    /// Results share a check only if this is the same for them.
    pub fn check_key(&self, project: &std::path::Path) -> u64 {
        let WorkConfig { copy, setup, check, .. } = &self.work;
        let settings = serde_json::json!([project.to_string_lossy(), copy, setup, check]);
        crate::base::home::stable_hash(settings.to_string().as_bytes())
    }

    /// The settings that decide whether a result lands, and where.
    fn for_landing(&self) -> impl PartialEq {
        let WorkConfig {
            land, target, remote, copy, setup, check, check_base, check_reruns, ..
        } = &self.work;
        let checking = (copy, setup, check, check_base, check_reruns);
        let evidence = (&self.verify, &self.review.agent, &self.review.block);
        (land, target, remote, checking, evidence, &self.guard.protect, self.backlog.mark_done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_that_matters_or_doubt_about_a_shared_branch_stops_a_landing() {
        let ending = |old: &str, now: Result<Option<&str>, Error>| {
            let now = now.map(|text| text.map(Config::sample));
            Config::sample(old).still_lands(now).err().map(|outcome| outcome.ending)
        };
        let (merge, typo) = ("work.land = 'merge'", || Err(Error::usage("a typo")));
        assert_eq!(ending(merge, Ok(Some("work = { land = 'merge', jobs = 9 }"))), None);
        for changed in ["work.land = 'branch'", "work = { land = 'merge', check = 'make' }"] {
            assert_eq!(ending(merge, Ok(Some(changed))), Some(Ending::Interrupted));
        }
        assert_eq!(
            [ending(merge, typo()), ending(merge, Ok(None))],
            [Some(Ending::Undelivered); 2]
        );
        assert_eq!([ending("", typo()), ending("work.check = 'make'", Ok(None))], [None; 2]);
    }
}
