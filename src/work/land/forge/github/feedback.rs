//! Reads the reviews and the CI results of a pull request, through GitHub's REST API.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Address, GitHub};
use crate::base::error::{Context, Result};
use crate::git::Oid;
use crate::work::land::forge::{ChangeRequest, FailedJob};

#[derive(Deserialize)]
struct Review {
    id: u64,
    /// Unset if the account was deleted.
    user: Option<User>,
    state: String,
    body: Option<String>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Comment {
    path: String,
    original_line: Option<u32>,
    body: String,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    /// Unset until it has ended.
    conclusion: Option<String>,
    output: Output,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
}

/// `gh` prints one JSON value for each page.
fn pages<T: DeserializeOwned>(
    github: &GitHub<'_>,
    pull: &Address<'_>,
    path: &str,
) -> Result<Vec<T>> {
    let printed = github.get(pull, path)?;
    let pages = serde_json::Deserializer::from_slice(&printed).into_iter();
    pages.collect::<Result<_, _>>().cannot(format_args!("read GitHub's answer about {path}"))
}

pub fn change_requests(
    github: &GitHub<'_>,
    pull: &Address<'_>,
    known: &[String],
) -> Result<Vec<ChangeRequest>> {
    let reviews = format!("pulls/{}/reviews", pull.number);
    // They come oldest first, and a mere comment does not change where its author stands.
    let all = pages::<Vec<Review>>(github, pull, &reviews)?.into_iter().flatten();
    let decisive = all.filter(|review| !matches!(&*review.state, "COMMENTED" | "PENDING"));
    let latest: IndexMap<String, Review> =
        decisive.filter_map(|mut review| Some((review.user.take()?.login, review))).collect();
    let mut requests = Vec::new();
    for (by, Review { id, state, body, .. }) in latest {
        let cause = format!("review {id}");
        if state != "CHANGES_REQUESTED" || known.contains(&cause) || !may_write(github, pull, &by)?
        {
            continue;
        }
        let comments = pages::<Vec<Comment>>(github, pull, &format!("{reviews}/{id}/comments"))?;
        let comment = |Comment { path, original_line, body }| {
            let line: Option<String> = original_line.map(|line| format!(":{line}"));
            format!("{path}{}: {body}", line.unwrap_or_default())
        };
        let parts = body.into_iter().chain(comments.into_iter().flatten().map(comment));
        requests.push(ChangeRequest { cause, by, text: Vec::from_iter(parts).join("\n\n") });
    }
    Ok(requests)
}

/// A review's own `author_association` also says "member" of those who may only read.
fn may_write(github: &GitHub<'_>, pull: &Address<'_>, login: &str) -> Result<bool> {
    match pages::<Permission>(github, pull, &format!("collaborators/{login}/permission")) {
        Err(error) if error.message.contains("HTTP 404") => Ok(false),
        answer => Ok(answer?.iter().any(|it| matches!(&*it.permission, "admin" | "write"))),
    }
}

pub fn failed_jobs(
    github: &GitHub<'_>,
    pull: &Address<'_>,
    commit: &Oid,
) -> Result<Vec<FailedJob>> {
    let runs = pages::<CheckRuns>(github, pull, &format!("commits/{commit}/check-runs"))?;
    let runs = Vec::from_iter(runs.into_iter().flat_map(|page| page.check_runs));
    let statuses = pages::<Statuses>(github, pull, &format!("commits/{commit}/status"))?;
    let statuses = Vec::from_iter(statuses.into_iter().flat_map(|page| page.statuses));
    if runs.iter().any(|it| it.conclusion.is_none())
        || statuses.iter().any(|it| it.state == "pending")
    {
        return Ok(Vec::new());
    }
    let runs = runs
        .into_iter()
        .filter(|it| matches!(it.conclusion.as_deref(), Some("failure" | "timed_out")));
    let runs = runs.map(|CheckRun { id, name, output, .. }| {
        let summary = Vec::from_iter(output.title.into_iter().chain(output.summary)).join("\n");
        FailedJob { name, summary, id: Some(id) }
    });
    let statuses = statuses.into_iter().filter(|status| status.state == "failure");
    let job = |it: Status| FailedJob {
        name: it.context,
        summary: it.description.unwrap_or_default(),
        id: None,
    };
    Ok(runs.chain(statuses.map(job)).collect())
}
