//! Bringing along the user's tree when the target is checked out in it.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Guard;

use super::{Landing, Site};
use crate::broker::{self, stranger};
use crate::error::{Error, Result};
use crate::git::{Git, Oid};
use crate::ledger::Checkout;
use crate::outcome::{Ending, Outcome};
use crate::output::one_line;

/// Another landing holds a tree's lock for a moment only.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// What has to follow the target, with the lock that keeps agents out of it until it has. Fails
/// with [`Ending::Blocked`] if that would disturb a person or an agent.
pub fn prepare(
    landing: &Landing<'_>,
    site: &mut dyn Site,
    from: &Oid,
    to: &Oid,
) -> Result<Option<(Checkout, Guard)>, Outcome> {
    let target = landing.target;
    let on_target = || landing.repo.tree_on(&target.branch);
    let Some(tree) = target.remote.is_none().then(on_target).transpose()?.flatten() else {
        return Ok(None);
    };
    let blocked = |why: &str| {
        Ending::Blocked.because(format!(
            "{target} is checked out in {}, and {}",
            tree.display(),
            one_line(why, 400)
        ))
    };
    if let Some(refusal) = broker::occupant(&site.ledger().counting()?, &tree, Timestamp::now()) {
        return Err(blocked(&refusal.message));
    }
    // A worker that is admitted from here on waits for this lock before it starts its agent.
    let lock = stranger::tree_lock(site.ledger().home(), &tree)?;
    let guard =
        site.wait_for(&lock, LOCK_WAIT)?.ok_or_else(|| blocked("an agent is working there"))?;
    if let Some(refusal) = stranger::find(&tree)? {
        return Err(blocked(&refusal.message));
    }
    let git = Git::at(&tree);
    if git.commit("HEAD")?.as_ref() != Some(from) {
        // The target has moved on, so the swap will fail and nothing has to follow.
        return Ok(None);
    }
    // Git would overwrite an ignored file without a word.
    let added = git.run(&[
        "diff-tree",
        "-r",
        "-z",
        "--name-only",
        "--no-renames",
        "--diff-filter=A",
        from.as_str(),
        to.as_str(),
    ])?;
    let in_the_way =
        |path: &&str| tree.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir());
    if let Some(path) = added.split_terminator('\0').find(in_the_way) {
        return Err(blocked(&format!("your untracked {path} is in the way; move it or commit it")));
    }
    let checkout = Checkout { tree: tree.clone(), from: from.clone(), to: to.clone() };
    match read_tree(&checkout, &["--dry-run"]) {
        Ok(()) => Ok(Some((checkout, guard))),
        Err(error) => Err(blocked(&format!(
            "your changes are in the way; commit or stash them ({})",
            error.message
        ))),
    }
}

/// Updates the files and the index if the branch did move. Doing it twice is harmless.
pub fn complete(checkout: &Checkout) -> Result<()> {
    let git = Git::at(&checkout.tree);
    if !git.commit("HEAD")?.map_or(Ok(false), |head| git.contains(&head, &checkout.to))? {
        return Ok(());
    }
    read_tree(checkout, &[]).map_err(|error| {
        let Checkout { tree, from, to } = checkout;
        Error::failed(format!("{} was not brought along ({})", tree.display(), error.message))
            .hint(format!("before you commit there, run `git read-tree -m -u {from} {to}`"))
    })
}

/// The two-way merge that a fast-forward is made of. It refuses to touch a changed file.
fn read_tree(checkout: &Checkout, options: &[&str]) -> Result<()> {
    let git = Git::at(&checkout.tree);
    let args = [
        &["read-tree", "-m", "-u", "--no-recurse-submodules"],
        options,
        &[checkout.from.as_str(), checkout.to.as_str()],
    ]
    .concat();
    if git.run(&args).is_ok() {
        return Ok(());
    }
    // A file that was only touched looks changed until the index is refreshed.
    git.call(&["update-index", "-q", "--refresh"]).output()?;
    git.call(&args).despite_rivals().map(drop)
}
