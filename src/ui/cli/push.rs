//! `tenure push`.

use super::options::RepoFormat;
use crate::base::error::{Error, Exit, Result};
use crate::base::family::Mark;
use crate::work::channel::OwnWorker;

pub fn run(options: RepoFormat) -> Result<Exit> {
    let mark = Mark::of_this_process().ok_or_else(|| {
        Error::usage("`tenure push` is for agents that Tenure started")
            .hint("as a person, use `git push`")
    })?;
    let pushed = OwnWorker::of(mark)?.push(options.repo.find()?)?;
    options.format.print(&pushed, || pushed.to_string()).map(|()| Exit::Done)
}
