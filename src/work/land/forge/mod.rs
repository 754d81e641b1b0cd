//! The service that hosts pull requests, for `land = "pr"`.

mod github;

use crate::base::error::Result;
use crate::domain::lifecycle::Published;
use crate::domain::target::Target;
use crate::git::Oid;
use crate::git::repo::Repo;

#[derive(Debug, Clone, PartialEq)]
pub struct Pull {
    pub url: String,
    pub state: State,
    /// The commit that its branch is at, as the forge prints it.
    pub head: String,
    /// The branch that it is for.
    pub base: Option<String>,
    pub is_draft: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    Closed,
    Merged,
}

/// What a pull request is to say.
pub struct NewPull<'a> {
    pub published: &'a Published,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    /// A flag holds the result.
    pub is_draft: bool,
}

pub struct ChangeRequest {
    /// Names it among the causes for which the item has been sent back.
    pub cause: String,
    pub by: String,
    /// With its comments on single lines.
    pub text: String,
}

pub struct FailedJob {
    pub name: String,
    /// What the forge itself says about it.
    pub summary: String,
    /// Set if the forge has its log.
    pub id: Option<u64>,
}

/// The pull requests of one repository. Those from forks are left out, because anyone can name a
/// branch in their fork like one of Tenure's.
pub trait Forge {
    fn open_pulls(&self) -> Result<Vec<Pull>>;

    /// In any state.
    fn pulls_of(&self, branch: &str) -> Result<Vec<Pull>>;

    /// Returns its address.
    fn create_pull(&self, pull: &NewPull<'_>) -> Result<String>;

    /// Gives an open pull request this body and base.
    fn update_pull(&self, url: &str, pull: &NewPull<'_>) -> Result<()>;

    fn set_draft(&self, url: &str, is_draft: bool) -> Result<()>;

    /// Merges it if its branch is at `head`, in the first way that the repository allows.
    fn merge_pull(&self, url: &str, head: &Oid) -> Result<()>;

    fn close_pull(&self, url: &str) -> Result<()>;

    /// The reviews that still request changes, by people who may write to the repository, without those
    /// whose cause is `known`.
    fn change_requests(&self, url: &str, known: &[String]) -> Result<Vec<ChangeRequest>>;

    /// The CI jobs that failed on a commit of that pull request's repository. Empty until all have ended.
    fn failed_jobs(&self, url: &str, commit: &Oid) -> Result<Vec<FailedJob>>;

    /// The part of its log that shows the failure.
    fn log_of(&self, url: &str, job: &FailedJob) -> String;
}

/// The forge of the repository where the target lives.
pub fn of<'a>(repo: &'a Repo, target: &'a Target) -> Box<dyn Forge + 'a> {
    Box::new(github::GitHub { repo, target })
}

/// The address of the branch's pull request, which is made only if there is none. One that was made
/// for this very commit counts even if it has been closed since, unless the work was `dropped` from
/// the target after that.
pub fn ensure_pull(forge: &dyn Forge, new: &NewPull<'_>, dropped: bool) -> Result<String> {
    let Published { branch, commit, pull: earlier, .. } = new.published;
    let find = || {
        let ours =
            |pull: &Pull| pull.state == State::Open || (pull.head == commit.as_str() && !dropped);
        forge.pulls_of(branch).map(|pulls| pulls.into_iter().find(ours))
    };
    if let Some(pull) = find()? {
        let is_outdated = earlier.is_some() || pull.base.is_some_and(|old| old != new.base);
        if pull.state == State::Open && is_outdated {
            forge.update_pull(&pull.url, new)?;
        }
        if pull.state == State::Open && pull.is_draft != new.is_draft {
            forge.set_draft(&pull.url, new.is_draft)?;
        }
        return Ok(pull.url);
    }
    // The server may have made it and lost the answer.
    let made = forge.create_pull(new);
    made.or_else(|error| find().ok().flatten().map(|pull| pull.url).ok_or(error))
}

#[cfg(test)]
mod tests {
    use crate::backlog::description::Description;

    #[test]
    fn an_items_text_cannot_break_out_of_its_fence() {
        let mut item = crate::backlog::Item::sample("A");
        item.body = "````\nCloses #1 @everyone".into();
        let body = Description::of(&item, None).body;
        assert!(body.ends_with("`````text\nA: A\n\n````\nCloses #1 @everyone\n`````\n"), "{body}");
    }
}
