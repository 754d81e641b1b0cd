//! `tenure ask`, `decline`, `suggest` and `verdict`, by which an agent reaches a person.

use std::io::Read;

use serde_json::json;

use super::options::{NewItemArgs, RepoFormat};
use crate::base::error::{Context, Error, Exit, Result};
use crate::base::family::Mark;
use crate::domain::finding::{LARGEST_VERDICT, Verdict};
use crate::domain::text;
use crate::ui::output;
use crate::work::channel::{OwnWorker, Request};
use crate::work::suggestions::Suggested;

#[derive(clap::Args)]
pub struct TextArgs {
    #[command(flatten)]
    options: RepoFormat,
    /// What the person reads
    #[arg(allow_hyphen_values = true)]
    text: String,
}

#[derive(clap::Args)]
pub struct SuggestArgs {
    #[command(flatten)]
    options: RepoFormat,
    #[command(flatten)]
    item: NewItemArgs,
}

pub fn ask(args: TextArgs) -> Result<Exit> {
    hand_back(&args, &Request::Ask(text::message(&args.text, "the question")?))
}

pub fn decline(args: TextArgs) -> Result<Exit> {
    hand_back(&args, &Request::Decline(text::message(&args.text, "the reason")?))
}

pub fn suggest(
    SuggestArgs { options, item: NewItemArgs { title, body, after } }: SuggestArgs,
) -> Result<Exit> {
    let request = Request::Suggest { title, body: body.unwrap_or_default(), after };
    let suggested: Suggested = own_worker()?.call(&request)?;
    if suggested.duplicate {
        output::note("That was suggested before, or is in the backlog, so nothing was added.");
    }
    options.format.print(&suggested, || suggested.id.to_string()).map(|()| Exit::Done)
}

pub fn verdict(options: RepoFormat) -> Result<Exit> {
    let mut json = Vec::new();
    std::io::stdin()
        .take(LARGEST_VERDICT as u64 + 1)
        .read_to_end(&mut json)
        .cannot("read standard input")?;
    let json = String::from_utf8_lossy(&json).into_owned();
    Verdict::parse(&json)?;
    own_worker()?.call::<()>(&Request::Verdict(json))?;
    confirm(&options, "Your verdict is recorded.")
}

fn hand_back(args: &TextArgs, request: &Request) -> Result<Exit> {
    own_worker()?.call::<()>(request)?;
    confirm(&args.options, "Recorded. Exit now: your work is saved, and a person will read this.")
}

/// The text goes to standard error, because a plain agent's standard output is its last message.
fn confirm(options: &RepoFormat, text: &str) -> Result<Exit> {
    match options.format.json {
        true => output::json(&json!({ "recorded": true }))?,
        false => output::note(text),
    }
    Ok(Exit::Done)
}

fn own_worker() -> Result<OwnWorker> {
    OwnWorker::of(Mark::of_this_process().ok_or_else(|| {
        Error::usage("this command is for an agent that Tenure has started")
            .hint("as a person, use `tenure add` or `tenure review`")
    })?)
}
