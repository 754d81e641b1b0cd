//! GitHub as a forge, through the `gh` command.

mod feedback;

use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ChangeRequest, FailedJob, Forge, NewPull, Pull, State};
use crate::base::error::{Error, Result};
use crate::base::excerpt::Excerpt;
use crate::base::subprocess;
use crate::domain::target::Target;
use crate::git::Oid;
use crate::git::repo::Repo;

const DEADLINE: Duration = Duration::from_secs(60);

/// A pull request as `gh pr list` prints it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    url: String,
    #[serde(default)]
    state: ListedState,
    #[serde(default)]
    head_ref_oid: String,
    base_ref_name: Option<String>,
    #[serde(default)]
    is_draft: bool,
    #[serde(default)]
    is_cross_repository: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum ListedState {
    #[default]
    Open,
    Closed,
    Merged,
}

impl From<Listed> for Pull {
    fn from(listed: Listed) -> Pull {
        let state = match listed.state {
            ListedState::Open => State::Open,
            ListedState::Closed => State::Closed,
            ListedState::Merged => State::Merged,
        };
        Pull {
            url: listed.url,
            state,
            head: listed.head_ref_oid,
            base: listed.base_ref_name,
            is_draft: listed.is_draft,
        }
    }
}

pub struct GitHub<'a> {
    pub repo: &'a Repo,
    pub target: &'a Target,
}

impl Forge for GitHub<'_> {
    fn open_pulls(&self) -> Result<Vec<Pull>> {
        self.list(&["--state", "open", "--limit", "1000"])
    }

    fn pulls_of(&self, branch: &str) -> Result<Vec<Pull>> {
        self.list(&["--head", branch, "--state", "all", "--limit", "100"])
    }

    fn create_pull(
        &self,
        NewPull { published, base, title, body, is_draft }: &NewPull<'_>,
    ) -> Result<String> {
        let head = &published.branch;
        let create =
            ["pr", "create", "--head", head, "--base", base, "--title", title, "--body-file", "-"];
        let printed =
            self.gh(&[&create[..], is_draft.then_some("--draft").as_slice()].concat(), body)?;
        Ok(String::from_utf8_lossy(&printed).trim().lines().last().unwrap_or_default().to_owned())
    }

    fn update_pull(&self, url: &str, pull: &NewPull<'_>) -> Result<()> {
        self.change(url, "PATCH", "", &json!({ "base": pull.base, "body": pull.body }))
    }

    fn set_draft(&self, url: &str, is_draft: bool) -> Result<()> {
        self.gh(&[&["pr", "ready", url], is_draft.then_some("--undo").as_slice()].concat(), "")
            .map(drop)
    }

    fn merge_pull(&self, url: &str, head: &Oid) -> Result<()> {
        let merge = |method| {
            self.change(url, "PUT", "/merge", &json!({ "sha": head, "merge_method": method }))
        };
        // A merge commit leaves the results that are stacked on this one as they are.
        let is_forbidden = |error: &Error| error.message.contains("not allowed");
        ["squash", "rebase"].into_iter().fold(merge("merge"), |merged, method| match merged {
            Err(error) if is_forbidden(&error) => merge(method),
            merged => merged,
        })
    }

    fn close_pull(&self, url: &str) -> Result<()> {
        self.change(url, "PATCH", "", &json!({ "state": "closed" }))
    }

    fn change_requests(&self, url: &str, known: &[String]) -> Result<Vec<ChangeRequest>> {
        feedback::change_requests(self, &Address::of(url)?, known)
    }

    fn failed_jobs(&self, url: &str, commit: &Oid) -> Result<Vec<FailedJob>> {
        feedback::failed_jobs(self, &Address::of(url)?, commit)
    }

    fn log_of(&self, url: &str, job: &FailedJob) -> String {
        let log = |id| self.get(&Address::of(url).ok()?, &format!("actions/jobs/{id}/logs")).ok();
        job.id.and_then(log).map_or(job.summary.clone(), |log| Excerpt::of(&log))
    }
}

/// The parts of `https://HOST/OWNER/NAME/pull/NUMBER`.
struct Address<'a> {
    host: &'a str,
    /// `repos/OWNER/NAME`.
    repo: String,
    number: &'a str,
}

impl Address<'_> {
    fn of(url: &str) -> Result<Address<'_>> {
        match url.split('/').collect::<Vec<_>>()[..] {
            [_, "", host, owner, name, "pull", number] => {
                Ok(Address { host, repo: format!("repos/{owner}/{name}"), number })
            }
            _ => Err(Error::failed(format!("{url} is not the address of a pull request"))),
        }
    }
}

impl GitHub<'_> {
    /// Changes the pull request, or what `part` names below it. `gh pr edit` would also ask for the
    /// repository's projects, which fails with many tokens.
    fn change(&self, url: &str, method: &str, part: &str, body: &Value) -> Result<()> {
        let pull = Address::of(url)?;
        let path = format!("{}/pulls/{}{part}", pull.repo, pull.number);
        let args = ["api", &path, "--hostname", pull.host, "--method", method, "--input", "-"];
        self.gh(&args, &body.to_string()).map(drop)
    }

    /// Every page of a path below the pull request's repository.
    fn get(&self, pull: &Address<'_>, path: &str) -> Result<Vec<u8>> {
        self.gh(
            &["api", &format!("{}/{path}", pull.repo), "--hostname", pull.host, "--paginate"],
            "",
        )
    }

    fn list(&self, which: &[&str]) -> Result<Vec<Pull>> {
        let fields = ["--json", "url,state,headRefOid,baseRefName,isDraft,isCrossRepository"];
        let listing = self.gh(&[&["pr", "list"], which, &fields].concat(), "")?;
        let pulls: Vec<Listed> = serde_json::from_slice(&listing).map_err(|cause| {
            Error::failed(format!("gh pr list printed something unexpected: {cause}"))
                .caused_by(cause)
        })?;
        Ok(pulls.into_iter().filter(|pull| !pull.is_cross_repository).map(Pull::from).collect())
    }

    fn gh(&self, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut command = Command::new("gh");
        command.args(args).current_dir(&self.repo.root);
        command.envs([
            ("GH_PROMPT_DISABLED", "1"),
            ("GH_NO_UPDATE_NOTIFIER", "1"),
            ("NO_COLOR", "1"),
        ]);
        for variable in ["CLICOLOR_FORCE", "GH_FORCE_TTY", "GIT_DIR"] {
            command.env_remove(variable);
        }
        if std::env::var_os("GH_REPO").is_none() {
            command.envs(
                self.address()?
                    .filter(|url| url.contains(':'))
                    .map(|url| ("GH_REPO", without_alias(url))),
            );
        }
        let failed = |cause: &str| {
            Error::failed(format!("gh {} failed: {}", args[..2].join(" "), cause.trim()))
        };
        match subprocess::output(&mut command, input.as_bytes(), Some(DEADLINE)) {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => {
                Err(failed(&String::from_utf8_lossy(&output.stderr)).hint("check `gh auth status`"))
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(failed("`gh` is not on PATH")
                .hint("install the GitHub CLI, and run `gh auth login`")),
            Err(cause) => Err(failed(&cause.to_string()).caused_by(cause)),
        }
    }

    /// With one remote `gh` finds the repository itself, through ssh aliases too. With several it
    /// prefers `upstream`, which need not be where the branch went.
    fn address(&self) -> Result<Option<String>> {
        let remotes = self.repo.git().config()?.remotes();
        let name = self.target.remote.as_deref().unwrap_or_default();
        Ok(match remotes.iter().find(|remote| remote.name == name) {
            Some(_) if remotes.len() == 1 => None,
            Some(remote) => remote.urls.first().cloned(),
            None => Some(name.to_owned()),
        })
    }
}

/// `gh` looks up the ssh alias in a remote's address, but not in one that it is given.
fn without_alias(url: String) -> String {
    let parts = match url.split_once("://") {
        Some(("ssh" | "git+ssh", rest)) => rest.split_once('/'),
        Some(_) => None,
        None => url.split_once(':'),
    };
    let Some((place, path)) = parts else { return url };
    let alias = place.rsplit('@').next().and_then(|it| it.split(':').next()).unwrap_or(place);
    let settings =
        subprocess::output(Command::new("ssh").args(["-G", "--", alias]), &[], Some(DEADLINE));
    let settings =
        settings.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    let host = settings.lines().find_map(|line| line.strip_prefix("hostname ")).unwrap_or(alias);
    // GitHub serves ssh on port 443 under this name.
    let host = if host == "ssh.github.com" { "github.com" } else { host };
    format!("git@{host}:{}", path.trim_start_matches('/'))
}
