//! Which commit stands for a landed item's work, and what its lease records about it.

use super::files::changed_file;
use crate::base::error::Result;
use crate::domain::lifecycle::{Delivered, Sample};
use crate::domain::outcome::Saved;
use crate::domain::target::Target;
use crate::git::trailer::Trailer;
use crate::git::{Git, Oid};

/// How many files a lease names. Every survey reads every lease, so they have to stay small.
const MOST_RECORDED: usize = 5;

/// For an item that the target has as of `landing`.
pub fn delivered(
    git: &Git,
    (target, landing): (&Target, &Oid),
    trailer: &Trailer,
    result: Option<Saved>,
    marks_done: bool,
) -> Result<Delivered> {
    let mut files = None;
    // Other clones see only what is on a remote.
    if target.remote.is_some() {
        let here = git.existing(result.iter().map(|it| &it.commit).chain([landing]))?;
        let result = result.as_ref().filter(|it| here.contains(&it.commit));
        let work = copy(git, here.get(landing), trailer, result, marks_done)?;
        files = work.map(|work| sample(git, &work, MOST_RECORDED)).transpose()?;
    }
    Ok(Delivered { target: target.clone(), result, sample: files, branch: None, dropped: false })
}

/// The commit that landed, if it is the item's own: a person may have reworked the `result` before
/// they merged it. With `marks_done` that commit also changes the backlog, so the result is better.
pub(super) fn copy(
    git: &Git,
    landing: Option<&Oid>,
    trailer: &Trailer,
    result: Option<&Saved>,
    marks_done: bool,
) -> Result<Option<Saved>> {
    let Some(landing) = landing.filter(|_| !marks_done || result.is_none()) else {
        return Ok(result.cloned());
    };
    let shown = git.run(&["log", "-1", "--format=%P%n%B", landing.as_str(), "--"])?;
    let (parents, message) = shown.split_once('\n').unwrap_or_default();
    // A commit with no parent, or with two, is no change of one item.
    let base = Oid::parse(parents).ok().filter(|_| trailer.is_alone_in(message));
    Ok(base.map(|base| Saved::new(landing.to_string(), landing.clone(), base)).or(result.cloned()))
}

/// At most `most` of the files whose content the work changes, spread evenly over all of them.
pub(super) fn sample(git: &Git, work: &Saved, most: usize) -> Result<Sample> {
    let changes = git.differences(&work.base, &work.commit)?;
    let files = Vec::from_iter(changes.into_iter().filter_map(changed_file));
    let step = files.len().div_ceil(most).max(1);
    Ok(Sample { base: work.base.clone(), files: files.into_iter().step_by(step).collect() })
}
