//! Probes of what `run` reads in a repository, and of where its results go.

use std::time::Duration;

use super::finding::{Passed, doubtful, good};
use super::race::or_hint;
use crate::backlog::{self, Settings, Status};
use crate::base::error::{Error, Result};
use crate::base::text::count;
use crate::domain::config::{self, Config};
use crate::domain::target::Target;
use crate::git::repo::Repo;
use crate::git::{Author, Oid};
use crate::work::land::forge;

const NO_PROMPT: &str = "`git fetch` and `git push` have to work here without a prompt";

pub fn config(repo: &Repo) -> Result<(Config, String)> {
    let text = match repo.project_dir().join(config::FILE).exists() {
        true => "tenure.toml is valid",
        false => "there is no tenure.toml, so the defaults hold; `tenure init` writes one",
    };
    Ok((Config::of(repo)?, text.into()))
}

pub fn backlog(repo: &Repo, config: &Config) -> Result<Passed> {
    if config.backlog == Settings::default() && backlog::find(&repo.project_dir()).is_empty() {
        let hint =
            "write items like `- [ ] Fix the login page` in todo.md, or set `path` under [backlog]";
        return doubtful("none was found, so only `dispatch` and timers can work", hint);
    }
    let read = backlog::read(&repo.project_dir(), &config.backlog)?;
    let open = read.items.iter().filter(|item| item.status == Status::Open).count();
    let text = format!("{}, {open} open", count(read.items.len(), "item"));
    match read.notices.is_empty() {
        true => good(text),
        false => doubtful(
            format!("{text}\n{}", read.notices.join("\n")),
            "see with `tenure items` whether it is read as you mean it",
        ),
    }
}

pub fn target_of(repo: &Repo, config: &Config) -> Result<Target> {
    let branch = config.work.target.clone().or(repo.branch()?).ok_or_else(|| {
        Error::failed("no branch is checked out, so there is no target")
            .hint("check one out, or set `target` under [work] in tenure.toml")
    })?;
    Ok(Target { branch, remote: config.work.remote.clone() })
}

pub fn target(repo: &Repo, config: &Config) -> Result<Passed> {
    let target = target_of(repo, config)?;
    target.check_usable(&repo.git(), config.work.land).map_err(or_hint(NO_PROMPT))?;
    good(format!("attempts start from {target}"))
}

/// A dry run logs in for writing and sends nothing, so it starts no build and leaves no branch.
pub fn push(repo: &Repo, remote: &str) -> Result<Passed> {
    let refspec = format!("{}:refs/tenure/doctor", scratch_commit(repo)?);
    let args = [
        "push",
        "--dry-run",
        "--no-follow-tags",
        "--recurse-submodules=no",
        "--",
        remote,
        &refspec,
    ];
    repo.git().call(&args).within(Duration::from_secs(60)).run().map_err(or_hint(NO_PROMPT))?;
    good("the remote accepts a login for pushing; its branch rules were not tried")
}

pub fn forge(repo: &Repo, config: &Config) -> Result<Passed> {
    let open = forge::of(repo, &target_of(repo, config)?).open_pulls()?;
    good(format!("it lists {}", count(open.len(), "open pull request")))
}

/// A commit with no files and no parents, so that pushing it publishes nothing of the user's.
pub fn scratch_commit(repo: &Repo) -> Result<Oid> {
    let git = Author::fallback().applied_to(repo.git());
    let empty = git.oid(&["mktree"])?;
    git.oid(&["commit-tree", "--no-gpg-sign", "-m", "A probe by tenure doctor", empty.as_str()])
}
