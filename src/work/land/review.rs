//! What a person did with a result that awaited them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::forge::{self, Pull};
use super::merged::{Tips, merged};
use super::untouched::Untouched;
use crate::base::error::{Error, Result};
use crate::domain::lifecycle::{Published, Review};
use crate::domain::outcome::Saved;
use crate::domain::target::Target;
use crate::git::Oid;
use crate::git::repo::Repo;
use crate::git::trailer::Trailer;
use crate::store::pack::{self, Packs};

/// How long the forge's list of open pull requests is used before it is asked again.
const FORGE_AGE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq)]
pub enum ReviewStatus {
    Pending,
    /// The target holds it as of this commit.
    Merged(Oid),
    /// With the cause.
    Rejected(String),
}

/// Remembers each answer until the target or the branch moves.
#[derive(Default)]
pub struct ReviewStatuses {
    by_git: HashMap<Oid, (Tips, Option<Oid>)>,
    forges: HashMap<Target, Asked>,
    problem: Option<Error>,
    /// Set for a view.
    untouched: Option<Untouched>,
}

struct Asked {
    at: Instant,
    /// By address. `None` for a pull request that the forge does not know.
    states: Result<HashMap<String, Result<Option<forge::State>>>>,
    answered_before: bool,
}

impl Asked {
    fn was_answered(&self) -> bool {
        self.states.as_ref().is_ok_and(|states| states.values().all(Result::is_ok))
    }
}

impl ReviewStatuses {
    /// A view may take the quick way to an answer, which is then not remembered.
    pub fn begin_survey(&mut self, is_view: bool) {
        self.untouched = is_view.then(|| self.untouched.take().unwrap_or_default());
    }

    /// `tips` are the branches where the review's target lives, listed after its lease was read.
    pub fn of(
        &mut self,
        repo: &Repo,
        review: &Review,
        trailer: &Trailer,
        tips: &HashMap<String, Oid>,
    ) -> Result<ReviewStatus> {
        let Some(tip) = tips.get(&review.target.branch) else { return Ok(ReviewStatus::Pending) };
        let status = match &review.published {
            Some(published) => self.of_branch(
                repo,
                review,
                published,
                trailer,
                (tip.clone(), tips.get(&published.branch).cloned()),
            )?,
            None => match &review.packed {
                // Applying a pack commits it wherever the person is, which need not be the target.
                Some(Saved { name, commit, base, .. }) => {
                    let packed = Published {
                        branch: name.clone(),
                        commit: commit.clone(),
                        base: base.clone(),
                        pull: None,
                        patch: None,
                    };
                    self.merged(repo, &review.target, &packed, trailer, &(tip.clone(), None))?
                        .map_or(ReviewStatus::Pending, ReviewStatus::Merged)
                }
                None => ReviewStatus::Merged(tip.clone()),
            },
        };
        // Once the result is merged, the item is done whatever became of a pack. A result with a
        // branch depends on that branch alone.
        let outlives_a_drop = review.published.is_some()
            || (review.packed.is_some() && matches!(status, ReviewStatus::Merged(_)));
        let mut decided = true;
        for id in &review.packs {
            match Packs::of(repo).state(id)? {
                Some(pack::State::Applied) => {}
                Some(pack::State::Dropped) if outlives_a_drop => {}
                Some(pack::State::Dropped) => {
                    return Ok(ReviewStatus::Rejected(format!("its pack {id} was dropped")));
                }
                // One that is not here is in another clone.
                Some(pack::State::Waiting) | None => decided = false,
            }
        }
        Ok(if decided || matches!(status, ReviewStatus::Rejected(_)) {
            status
        } else {
            ReviewStatus::Pending
        })
    }

    fn of_branch(
        &mut self,
        repo: &Repo,
        Review { target, parents, .. }: &Review,
        published: &Published,
        trailer: &Trailer,
        tips: Tips,
    ) -> Result<ReviewStatus> {
        let merged = self.merged(repo, target, published, trailer, &tips)?;
        let deleted = || {
            ReviewStatus::Rejected(format!(
                "its branch {} was deleted without being merged",
                published.branch
            ))
        };
        Ok(match (merged, &published.pull) {
            (Some(commit), _) => ReviewStatus::Merged(commit),
            (None, None) => tips.1.map_or_else(deleted, |_| ReviewStatus::Pending),
            (None, Some(url)) => match self.of_pull(repo, target, &published.branch, url) {
                // Its pull request is for its parent's branch, so only git can say when it has landed.
                Some(forge::State::Merged) if parents.len() == 1 => ReviewStatus::Pending,
                Some(forge::State::Merged) => ReviewStatus::Merged(tips.0),
                Some(forge::State::Closed) => ReviewStatus::Rejected(format!(
                    "its pull request {url} was closed without being merged"
                )),
                Some(forge::State::Open) | None => ReviewStatus::Pending,
            },
        })
    }

    fn merged(
        &mut self,
        repo: &Repo,
        target: &Target,
        published: &Published,
        trailer: &Trailer,
        tips: &Tips,
    ) -> Result<Option<Oid>> {
        let merged = match self.by_git.get(&published.commit) {
            Some((seen, merged)) if seen == tips => merged.clone(),
            // It fails if a commit has yet to be fetched.
            Some(_) | None
                if tips.0 != published.base
                    && tips.1.as_ref() == Some(&published.commit)
                    && self.untouched.as_mut().is_some_and(|it| {
                        it.is(&repo.git(), published, trailer, &tips.0).unwrap_or(false)
                    }) =>
            {
                return Ok(None);
            }
            Some(_) | None => merged(&repo.git(), target, published, trailer, tips)?,
        };
        self.by_git.insert(published.commit.clone(), (tips.clone(), merged.clone()));
        Ok(merged)
    }

    /// `None` if that is not known. One listing answers for all that are open.
    fn of_pull(
        &mut self,
        repo: &Repo,
        target: &Target,
        branch: &str,
        url: &str,
    ) -> Option<forge::State> {
        let forge = forge::of(repo, target);
        let ask = |earlier: Option<&Asked>| {
            let by_url = |pulls: Vec<Pull>| {
                pulls.into_iter().map(|pull| (pull.url, Ok(Some(pull.state)))).collect()
            };
            let answered_before = earlier.is_some_and(Asked::was_answered);
            Asked { at: Instant::now(), states: forge.open_pulls().map(by_url), answered_before }
        };
        let asked = match self.forges.remove(target) {
            Some(asked) if asked.at.elapsed() < FORGE_AGE => asked,
            earlier => ask(earlier.as_ref()),
        };
        let asked = self.forges.entry(target.clone()).or_insert(asked);
        let look_up = || {
            let pulls = forge.pulls_of(branch)?;
            Ok(pulls.into_iter().find(|pull| pull.url == url).map(|pull| pull.state))
        };
        let state = match &mut asked.states {
            Ok(states) => states.entry(url.to_owned()).or_insert_with(look_up).clone(),
            Err(error) => Err(error.clone()),
        };
        // A forge that answered a minute ago gets one more try before a person is told.
        if let (Err(error), false) = (&state, asked.answered_before) {
            self.problem = Some(error.clone());
        }
        state.unwrap_or(None)
    }

    /// Why the forge could not say what became of a pull request, since the last call.
    pub fn take_problem(&mut self) -> Option<Error> {
        let cost = "cannot see which are merged or closed, so all count towards max_review";
        Some(self.problem.take()?.reworded(|cause| format!("{cost}: {cause}")))
    }
}
