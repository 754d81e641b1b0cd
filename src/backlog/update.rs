//! Tells a tracker of one change of an item's state: through the `update` command, and in a comment on a
//! GitHub issue. Both may be told the same change again.

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure_lease::ItemId;

use super::settings::{GitHub, Settings};
use super::source::command::BacklogCommand;
use super::source::github::gh;
use crate::base::error::{Context, Error, Result};
use crate::base::subprocess;
use crate::base::text::{fenced, one_line, plain_text};

/// Tenure's comment starts with it.
const MARKER: &str = "<!-- tenure -->";
const LONGEST_SUMMARY: usize = 20_000;

/// What the `update` command reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub id: ItemId,
    pub state: String,
    /// The agent's final message or question, or else why the item is in that state.
    pub summary: String,
    /// Of its pull request.
    pub url: Option<String>,
}

#[derive(Deserialize)]
struct Issue {
    comments: Vec<Comment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comment {
    body: String,
    url: String,
    viewer_did_author: bool,
}

impl Settings {
    pub fn wants_updates(&self) -> bool {
        !self.update.0.is_empty() || self.github.as_ref().is_some_and(|it| it.comment)
    }
}

pub fn send(root: &Path, settings: &Settings, update: &Update) -> Result<()> {
    let run = |name: &str, command: &mut Command, input: &str| {
        let cause = match subprocess::output(command, input.as_bytes(), Some(settings.timeout())) {
            Ok(output) if output.status.success() => return Ok(output.stdout),
            Ok(output) => format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)),
            Err(cause) => cause.to_string(),
        };
        Err(Error::failed(format!("{name} failed ({})", one_line(&cause, 300))))
    };
    let issue = update.id.as_str().strip_prefix("gh-").filter(|it| it.parse::<u64>().is_ok());
    if let Some((github, number)) = settings.github.as_ref().filter(|it| it.comment).zip(issue) {
        comment(root, github, number, update, &|command, input| run("`gh`", command, input))?;
    }
    if let [program, arguments @ ..] = &settings.update.0[..] {
        let mut command =
            BacklogCommand { root, program, arguments, timeout: settings.timeout() }.command();
        run("the `update` command", command.current_dir(root), &format!("{}\n", json!(update)))?;
    }
    Ok(())
}

/// Only a comment that the logged-in user wrote is changed, since anyone can copy the marker.
fn comment(
    root: &Path,
    github: &GitHub,
    number: &str,
    update: &Update,
    run: &dyn Fn(&mut Command, &str) -> Result<Vec<u8>>,
) -> Result<()> {
    let on_issue = |args: &[&str], input: &str| {
        run(gh(root, args).args(github.repo.iter().flat_map(|repo| ["--repo", repo])), input)
    };
    let issue = on_issue(&["issue", "view", number, "--json", "comments"], "")?;
    let Issue { comments } = serde_json::from_slice(&issue).cannot("read the issue's comments")?;
    let body = comment_text(update);
    match comments.into_iter().find(|it| it.viewer_did_author && it.body.starts_with(MARKER)) {
        Some(own) if own.body.trim() == body.trim() => Ok(()),
        Some(own) => {
            let (host, path) = api_address(&own.url).ok_or_else(|| {
                Error::failed(format!("{} is not the address of a comment", own.url))
            })?;
            let patch = ["api", "--hostname", host, "--method", "PATCH", &path, "--input", "-"];
            run(&mut gh(root, &patch), &json!({ "body": body }).to_string()).map(drop)
        }
        None if update.state == "running"
            || !update.summary.is_empty()
                && update.state != "waiting"
                && update.state != "skipped" =>
        {
            on_issue(&["issue", "comment", number, "--body-file", "-"], &body).map(drop)
        }
        // No agent has had the issue, so there is nothing to say.
        None => Ok(()),
    }
}

/// The summary is fenced, so that it can mention nobody.
fn comment_text(Update { state, summary, url, .. }: &Update) -> String {
    let state = match state.as_str() {
        "running" => "An agent is working on this issue.",
        "review" => "A result is ready for review.",
        "parked" => "This issue waits for a person. See `tenure review`.",
        "done" => "This issue is done.",
        "skipped" => "This issue is left out.",
        _ => "This issue waits for its next attempt.",
    };
    let summary = plain_text(&summary[..summary.floor_char_boundary(LONGEST_SUMMARY)]);
    let summary = Some(&*summary).filter(|it| !it.is_empty()).map(fenced);
    let parts = [Some(format!("{MARKER}\n**Tenure:** {state}")), url.clone(), summary];
    Vec::from_iter(parts.into_iter().flatten()).join("\n\n")
}

/// The host and the path in the API, for `https://HOST/OWNER/NAME/issues/7#issuecomment-12`.
fn api_address(url: &str) -> Option<(&str, String)> {
    let (host, rest) = url.split_once("://")?.1.split_once('/')?;
    let (repository, rest) = rest.rsplit_once("/issues/")?;
    let id: u64 = rest.rsplit_once("#issuecomment-")?.1.parse().ok()?;
    Some((host, format!("repos/{repository}/issues/comments/{id}")))
}
