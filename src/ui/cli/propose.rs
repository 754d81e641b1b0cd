//! `tenure pack propose`.

use std::io::{self, IsTerminal};

use super::options::RepoFormat;
use crate::base::error::Result;
use crate::base::family::Mark;
use crate::base::home::Home;
use crate::ops;
use crate::ops::packs::PackSummary;
use crate::store::pack;
use crate::work::channel::{OwnWorker, Proposal};

pub fn run(why: String, halt: bool, options: &RepoFormat) -> Result<()> {
    let proposal = Proposal { repo: options.repo.find()?, why, halt };
    let patch = match io::stdin().is_terminal() {
        true => pack::read_patch(io::empty())?,
        false => pack::read_patch(io::stdin())?,
    };
    let pack = match Mark::of_this_process() {
        Some(mark) => OwnWorker::of(mark)?.propose(proposal, &patch)?,
        None => ops::propose::propose(&Home::find()?, proposal, &patch)?,
    };
    options.format.print(&PackSummary::from(&pack), || pack.id.to_string())
}
