//! The service that hosts pull requests, for `land = "pr"`.

mod github;

use crate::backlog::description::Description;
use crate::base::error::Result;
use crate::domain::target::Target;
use crate::git::Oid;
use crate::git::repo::Repo;

#[derive(Debug, Clone, PartialEq)]
pub struct Pull {
    pub url: String,
    pub state: State,
    /// The commit that its branch is at, as the forge prints it.
    pub head: String,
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

    /// Makes a pull request into the target, and returns its address.
    fn create_pull(&self, branch: &str, description: &Description) -> Result<String>;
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
    branch: &str,
    commit: &Oid,
    dropped: bool,
    description: &Description,
) -> Result<String> {
    let find = || {
        let ours =
            |pull: &Pull| pull.state == State::Open || (pull.head == commit.as_str() && !dropped);
        forge.pulls_of(branch).map(|pulls| pulls.into_iter().find(ours).map(|pull| pull.url))
    };
    if let Some(url) = find()? {
        return Ok(url);
    }
    // The server may have made it and lost the answer.
    forge.create_pull(branch, description).or_else(|error| find().ok().flatten().ok_or(error))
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
