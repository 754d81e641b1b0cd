//! The service that hosts pull requests, for `land = "pr"`.

mod github;

use crate::backlog::description::Description;
use crate::base::error::Result;
use crate::domain::lifecycle::Published;
use crate::domain::target::Target;
use crate::git::repo::Repo;

#[derive(Debug, Clone, PartialEq)]
pub struct Pull {
    pub url: String,
    pub state: State,
    /// The commit that its branch is at, as the forge prints it.
    pub head: String,
    /// The branch that it is for.
    pub base: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    Closed,
    Merged,
}

/// The pull requests of one repository. Those from forks are left out, because anyone can name a
/// branch in their fork like one of Tenure's.
pub trait Forge {
    fn open_pulls(&self) -> Result<Vec<Pull>>;

    /// In any state.
    fn pulls_of(&self, branch: &str) -> Result<Vec<Pull>>;

    /// Makes a pull request into `base`, and returns its address.
    fn create_pull(&self, branch: &str, base: &str, description: &Description) -> Result<String>;

    fn retarget(&self, url: &str, base: &str) -> Result<()>;
}

/// The forge of the repository where the target lives.
pub fn of<'a>(repo: &'a Repo, target: &'a Target) -> Box<dyn Forge + 'a> {
    Box::new(github::GitHub { repo, target })
}

/// The address of the branch's pull request, which is made only if there is none. One that was made
/// for this very commit counts even if it has been closed since, unless the work was `dropped` from
/// the target after that.
pub fn ensure_pull(
    forge: &dyn Forge,
    Published { branch, commit, .. }: &Published,
    base: &str,
    dropped: bool,
    description: &Description,
) -> Result<String> {
    let find = || {
        let ours =
            |pull: &Pull| pull.state == State::Open || (pull.head == commit.as_str() && !dropped);
        forge.pulls_of(branch).map(|pulls| pulls.into_iter().find(ours))
    };
    if let Some(pull) = find()? {
        if pull.state == State::Open && pull.base.is_some_and(|old| old != base) {
            forge.retarget(&pull.url, base)?;
        }
        return Ok(pull.url);
    }
    // The server may have made it and lost the answer.
    let made = forge.create_pull(branch, base, description);
    made.or_else(|error| find().ok().flatten().map(|pull| pull.url).ok_or(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_items_text_cannot_break_out_of_its_fence() {
        let mut item = crate::backlog::Item::sample("A");
        item.body = "````\nCloses #1 @everyone".into();
        let body = Description::of(&item, None).body;
        assert!(body.ends_with("`````text\nA: A\n\n````\nCloses #1 @everyone\n`````\n"), "{body}");
    }
}
