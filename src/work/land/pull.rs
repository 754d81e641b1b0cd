//! `land = "pr"`: one pull request for an item's branch, through the `gh` command.

use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;

use crate::backlog::description::Description;
use crate::base::error::{Error, Result};
use crate::base::subprocess;
use crate::domain::target::Target;
use crate::git::Oid;
use crate::git::repo::Repo;

const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pull {
    pub url: String,
    #[serde(default)]
    pub state: State,
    #[serde(default)]
    head_ref_oid: String,
    /// Anyone can name a branch in their fork like one of ours.
    #[serde(default)]
    is_cross_repository: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum State {
    #[default]
    Open,
    Closed,
    Merged,
}

/// The pull requests of the repository where a target lives.
pub struct Forge<'a> {
    repo: &'a Repo,
    target: &'a Target,
}

impl<'a> Forge<'a> {
    pub fn new(repo: &'a Repo, target: &'a Target) -> Forge<'a> {
        Forge { repo, target }
    }

    /// The address of the branch's pull request, which is made only if there is none. One that was
    /// made for this very commit counts even if it has been closed since.
    pub fn ensure(&self, branch: &str, commit: &Oid, description: &Description) -> Result<String> {
        let find = || {
            let ours =
                |pull: &Pull| pull.state == State::Open || pull.head_ref_oid == commit.as_str();
            self.of_branch(branch).map(|pulls| pulls.into_iter().find(ours).map(|pull| pull.url))
        };
        if let Some(url) = find()? {
            return Ok(url);
        }
        let (base, title) = (&self.target.branch, &description.title);
        let create =
            ["create", "--head", branch, "--base", base, "--title", title, "--body-file", "-"];
        match self.gh(&create, &description.body) {
            Ok(said) => Ok(String::from_utf8_lossy(&said)
                .trim()
                .lines()
                .last()
                .unwrap_or_default()
                .to_owned()),
            // The server may have made it and lost the answer.
            Err(error) => find().ok().flatten().ok_or(error),
        }
    }

    pub fn open(&self) -> Result<Vec<Pull>> {
        self.list(&["--state", "open", "--limit", "1000"])
    }

    pub fn of_branch(&self, branch: &str) -> Result<Vec<Pull>> {
        self.list(&["--head", branch, "--state", "all", "--limit", "100"])
    }

    fn list(&self, which: &[&str]) -> Result<Vec<Pull>> {
        let fields = ["--json", "url,state,headRefOid,isCrossRepository"];
        let listing = self.gh(&[&["list"], which, &fields].concat(), "")?;
        let pulls: Vec<Pull> = serde_json::from_slice(&listing).map_err(|cause| {
            Error::failed(format!("gh pr list printed something unexpected: {cause}"))
        })?;
        Ok(pulls.into_iter().filter(|pull| !pull.is_cross_repository).collect())
    }

    fn gh(&self, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut command = Command::new("gh");
        command.arg("pr").args(args).current_dir(&self.repo.root);
        command.envs([
            ("GH_PROMPT_DISABLED", "1"),
            ("GH_NO_UPDATE_NOTIFIER", "1"),
            ("NO_COLOR", "1"),
        ]);
        for variable in ["CLICOLOR_FORCE", "GH_FORCE_TTY", "GIT_DIR"] {
            command.env_remove(variable);
        }
        if std::env::var_os("GH_REPO").is_none() {
            command
                .envs(self.address()?.filter(|url| url.contains(':')).map(|url| ("GH_REPO", url)));
        }
        let failed =
            |cause: &str| Error::failed(format!("gh pr {} failed: {}", args[0], cause.trim()));
        match subprocess::output(&mut command, input.as_bytes(), Some(DEADLINE)) {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => {
                Err(failed(&String::from_utf8_lossy(&output.stderr)).hint("check `gh auth status`"))
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(failed("`gh` is not on PATH")
                .hint("install the GitHub CLI, and run `gh auth login`")),
            Err(cause) => Err(failed(&cause.to_string())),
        }
    }

    /// With one remote `gh` finds the repository itself, through ssh aliases too. With several it
    /// prefers `upstream`, which need not be where the branch went.
    fn address(&self) -> Result<Option<String>> {
        let remotes = crate::git::remotes(&self.repo.git())?;
        let name = self.target.remote.as_deref().unwrap_or_default();
        Ok(match remotes.iter().find(|remote| remote.name == name) {
            Some(_) if remotes.len() == 1 => None,
            Some(remote) => remote.urls.first().cloned(),
            None => Some(name.to_owned()),
        })
    }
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
