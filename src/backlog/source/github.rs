//! GitHub issues, through `gh`. Anyone can write an issue, so only one with the configured label is
//! an item.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use tenure_lease::ItemId;

use super::Source;
use super::program::{self, Failure};
use crate::backlog::add::NewItem;
use crate::backlog::ids;
use crate::backlog::item::{Item, Priority, Status};
use crate::backlog::reading::Reading;
use crate::backlog::settings::{GitHub, Settings};
use crate::backlog::tree::Value;
use crate::base::error::{Error, Result};

const FIELDS: &str = "number,title,body,state,labels,assignees,url";
/// `gh` filters by label through GitHub's search, which never yields more.
const SEARCH_LIMIT: usize = 1000;
const HINT: &str =
    "check that `gh` is installed, and that `gh issue list` works in this repository";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issue {
    number: u64,
    title: String,
    body: Option<String>,
    state: String,
    labels: Vec<Named>,
    #[serde(default)]
    assignees: Vec<User>,
    #[serde(default)]
    url: String,
    blocked_by: Option<Blockers>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Blockers {
    nodes: Option<Vec<Blocker>>,
    #[serde(default)]
    total_count: usize,
}

#[derive(Deserialize)]
struct Blocker {
    number: u64,
    #[serde(default)]
    state: String,
    #[serde(default)]
    url: String,
}

pub struct GitHubIssues<'a> {
    pub root: &'a Path,
    pub settings: &'a GitHub,
    pub timeout: Duration,
}

impl Source for GitHubIssues<'_> {
    fn path(&self) -> Option<&Path> {
        None
    }

    fn name(&self) -> String {
        "GitHub issues".into()
    }

    fn read(&self, reading: &mut Reading) -> Result<Vec<Item>> {
        let (label, limit) = (&self.settings.label, self.limit());
        if label.trim().is_empty() {
            let hint = "name the label with which maintainers hand an issue to agents";
            return Err(Error::usage("`label` under [backlog.github] is empty").hint(hint));
        }
        // Open and closed issues are listed separately, so that old ones never crowd out work.
        let open = match self.list("open", &format!("{FIELDS},blockedBy")) {
            Err(Failure::Ended { stderr, .. }) if lacks_blocked_by(&stderr) => {
                let notice =
                    "this `gh` cannot list what blocks an issue, so none waits for another";
                reading.notice(0, notice);
                self.list("open", FIELDS)
            }
            answer => answer,
        };
        let (open, closed) = (parse(open)?, parse(self.list("closed", FIELDS))?);
        for (state, issues) in [("open", &open), ("closed", &closed)] {
            if issues.len() >= limit {
                let notice =
                    format!("the limit of {limit} {state} issues was reached; more may exist");
                reading.notice(0, notice);
            }
        }
        // An issue that was closed between the two answers is in both, and the later one counts.
        let issues: BTreeMap<u64, Issue> =
            open.into_iter().chain(closed).map(|i| (i.number, i)).collect();
        issues.into_values().map(|issue| item(issue, label, reading)).collect()
    }

    fn add(&self, _: ItemId, new: &NewItem, _: &Settings) -> Result<ItemId> {
        if new.id.is_some() {
            return Err(Error::usage("GitHub numbers its issues itself").hint("leave out --id"));
        }
        let mut gh = self.gh(&["issue", "create", "--title", &new.title, "--body", &new.body]);
        for id in &new.after {
            gh.args(["--blocked-by", id.as_str().trim_start_matches("gh-")]);
        }
        let hint = "check `gh auth status`; --after needs a `gh` that has --blocked-by";
        let printed = program::output(&mut gh, self.timeout)
            .map_err(|it| it.error("`gh issue create`", hint))?;
        let url = String::from_utf8_lossy(&printed);
        let number = url.trim().rsplit_once("/issues/").and_then(|(_, it)| it.parse::<u64>().ok());
        number.and_then(|number| format!("gh-{number}").parse().ok()).ok_or_else(|| {
            Error::failed(format!("`gh issue create` printed no issue's address: {url}"))
                .hint("look whether the issue was made before you try again")
        })
    }
}

impl GitHubIssues<'_> {
    fn limit(&self) -> usize {
        self.settings.limit.map_or(SEARCH_LIMIT, |limit| limit.get().min(SEARCH_LIMIT))
    }

    fn list(&self, state: &str, fields: &str) -> Result<Vec<u8>, Failure> {
        let mut gh = self.gh(&["issue", "list", "--state", state, "--json", fields]);
        program::output(gh.args(["--limit", &self.limit().to_string()]), self.timeout)
    }

    /// With the label and the repository.
    fn gh(&self, args: &[&str]) -> Command {
        let GitHub { label, repo, .. } = self.settings;
        let mut gh = gh(self.root, args);
        // `gh` reads the value as CSV.
        let label = match label.contains([',', '"']) {
            true => &format!("\"{}\"", label.replace('"', "\"\"")),
            false => label,
        };
        gh.args(["--label", label]);
        gh.args(repo.iter().flat_map(|repo| ["--repo", repo]));
        gh
    }
}

/// A call of `gh` that asks nothing and prints no colour.
pub fn gh(root: &Path, args: &[&str]) -> Command {
    let mut gh = Command::new("gh");
    gh.args(args)
        .current_dir(root)
        .env("GH_PROMPT_DISABLED", "1")
        .env("GH_NO_UPDATE_NOTIFIER", "1");
    for variable in ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"] {
        gh.env_remove(variable);
    }
    gh
}

/// Whether an older `gh`, or an older server, refused the field. Any other error may hold the same
/// word in a label or a repository's name, and must not make blocked issues look ready.
fn lacks_blocked_by(stderr: &str) -> bool {
    ["Unknown JSON field: \"blockedBy\"", "GraphQL: Field 'blockedBy' doesn't exist"]
        .iter()
        .any(|start| stderr.starts_with(start))
}

pub fn parse(answer: Result<Vec<u8>, Failure>) -> Result<Vec<Issue>> {
    let printed = answer.map_err(|failure| failure.error("`gh issue list`", HINT))?;
    serde_json::from_slice(&printed).map_err(|cause| {
        Error::failed(format!("`gh issue list` printed no list of issues: {cause}")).hint(HINT)
    })
}

pub fn item(issue: Issue, label: &str, reading: &Reading) -> Result<Item> {
    let place = reading.place(0);
    let id = |number: u64| -> Result<ItemId> { ids::parse(&format!("gh-{number}"), &place) };
    let mut item = Item::new(id(issue.number)?, issue.title, place.clone());
    item.issue_number = Some(issue.number);
    item.body = issue.body.unwrap_or_default();
    item.labels = issue.labels.into_iter().map(|label| label.name).collect();
    item.priority = item.labels.iter().filter_map(|l| priority(l)).min().unwrap_or(Priority::Unset);
    item.status = Status::named(&issue.state);

    let Blockers { nodes, total_count } =
        issue.blocked_by.unwrap_or(Blockers { nodes: None, total_count: 0 });
    let blockers = nodes.unwrap_or_default();
    let mut external_blocker =
        (total_count > blockers.len()).then_some("issues that `gh` does not list");
    let repository =
        |url: &'_ str| url.rsplit_once('/').map(|(repository, _)| repository.to_owned());
    for blocker in blockers.iter().filter(|blocker| Status::named(&blocker.state) != Status::Done) {
        if blocker.url.is_empty() || repository(&blocker.url) == repository(&issue.url) {
            item.depends_on.push(id(blocker.number)?);
        } else {
            external_blocker = Some(&blocker.url);
        }
    }
    if item.status == Status::Open {
        // The label is checked again, because the search index lags behind a label's removal.
        if !item.labels.iter().any(|name| name.to_lowercase() == label.to_lowercase()) {
            item.status = Status::Skipped(format!("it lacks the label `{label}`"));
        } else if let Some(blocker) = external_blocker {
            item.status = Status::Waiting(format!("it is blocked by {blocker}"));
        }
    }
    item.fields = vec![
        ("number".into(), Value::Bare(issue.number.to_string())),
        ("status".into(), Value::Text(issue.state.to_lowercase())),
        ("url".into(), Value::Text(issue.url)),
        ("assignees".into(), Value::texts(issue.assignees.into_iter().map(|user| user.login))),
    ];
    Ok(item)
}

/// `P1`, `priority: high` or `priority/2`. A label such as `2025` or `minor` is not a priority.
fn priority(label: &str) -> Option<Priority> {
    let label = label.to_lowercase();
    match label.strip_prefix("priority") {
        Some(rest) => Priority::named(rest.trim_start_matches([':', '/', '-', ' '])),
        None => Priority::named(&label).filter(|_| label.starts_with('p')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_of_the_field_drops_the_blockers() {
        assert!(lacks_blocked_by("GraphQL: Field 'blockedBy' doesn't exist on type 'Issue'"));
        assert!(!lacks_blocked_by("HTTP 502 (https://example.invalid/o/blockedBy)"));
    }
}
