//! `tenure push`.

use super::options::RepoFormat;
use crate::base::error::{Error, Exit, Result};
use crate::base::family::Mark;
use crate::base::home::Home;
use crate::store::ledger::{Event, Kind, Ledger};

pub fn run(options: RepoFormat) -> Result<Exit> {
    let outside = || {
        Error::usage("`tenure push` is for agents that Tenure started")
            .hint("as a person, use `git push`")
    };
    let mark = Mark::of_this_process().ok_or_else(outside)?;
    let ledger = Ledger::open(&Home::find()?)?;
    let row = ledger.live()?.into_iter().find(|row| row.mark == mark);
    let row = row.ok_or_else(|| {
        Error::failed("not pushed: the worker that started this process holds no tree")
    })?;
    let pushed =
        crate::work::land::push(&ledger, &row, &options.repo.find()?).inspect_err(|error| {
            let _ = ledger
                .lock(|locked| locked.record(&Event::new(Kind::Push, &error.message).of(&row)));
        })?;
    let text = format!("pushed {} to {}", pushed.commit.short(), pushed.branch);
    ledger.lock(|locked| locked.record(&Event::new(Kind::Push, &text).of(&row)))?;
    options.format.print(&pushed, || text).map(|()| Exit::Done)
}
