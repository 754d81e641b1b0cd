//! Bringing along the user's tree when the target is checked out in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use tenure_lock::Guard;

use super::{Landing, Site};
use crate::admit::broker::occupants;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::worker::Checkout;
use crate::git::{Difference, Entry, Git, Oid};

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
    if let Some(refusal) =
        crate::domain::admission::occupant(&site.ledger().counting()?, &tree, Timestamp::now())
    {
        return Err(blocked(&refusal.message));
    }
    // A worker that is admitted from here on waits for this lock before it starts its agent.
    let lock = occupants::tree_lock(site.ledger().home(), &tree)?;
    let guard =
        site.wait_for(&lock, LOCK_WAIT)?.ok_or_else(|| blocked("an agent is working there"))?;
    if let Some(refusal) = occupants::find(&tree)? {
        return Err(blocked(&refusal.message));
    }
    let git = Git::at(&tree);
    if git.commit("HEAD")?.as_ref() != Some(from) {
        // The target has moved on, so the swap will fail and nothing has to follow.
        return Ok(None);
    }
    if let Some(path) = untracked_in_the_way(&git, &tree, from, to)? {
        return Err(blocked(&format!(
            "your untracked {} is in the way; move it or commit it",
            path.display()
        )));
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

/// Git would remove an ignored file without a word: where a file is added, where a directory is
/// needed, and inside a directory that a file replaces.
fn untracked_in_the_way(git: &Git, tree: &Path, from: &Oid, to: &Oid) -> Result<Option<PathBuf>> {
    let changes = git.differences(from, to)?;
    let absent = |(mode, _): &Entry| mode.bytes().all(|digit| digit == b'0');
    let tracked =
        |path: &Path| changes.iter().any(|change| change.path == path && !absent(&change.old));
    for added in changes.iter().filter(|change| absent(&change.old)).map(|change| &*change.path) {
        for path in added.ancestors() {
            let in_the_way = match tree.join(path).symlink_metadata() {
                Ok(file) if !file.is_dir() => !tracked(path),
                Ok(_) if path == added => {
                    let inside = format!(":(literal){}", path.display());
                    !git.run(&["ls-files", "--others", "--", &inside])?.is_empty()
                }
                Ok(_) | Err(_) => false,
            };
            if in_the_way {
                return Ok(Some(path.to_owned()));
            }
        }
    }
    Ok(None)
}

/// Updates the files and the index if the branch did move. Doing it twice is harmless.
pub fn complete(checkout: &Checkout) -> Result<()> {
    let git = Git::at(&checkout.tree).with("GIT_LITERAL_PATHSPECS", "1");
    let Some(head) = git.commit("HEAD")? else { return Ok(()) };
    if !git.contains(&head, &checkout.to)?
        || (head == checkout.to && read_tree(checkout, &[]).is_ok())
    {
        return Ok(());
    }
    mend(&git, checkout, &head).map_err(|error| {
        Error::failed(format!(
            "it has landed, but {} was not brought along: {}",
            checkout.tree.display(),
            error.message
        ))
        .hint("commit nothing there until the next run has done so")
    })
}

/// Completes the checkouts that earlier workers of this item began. Until then it is not done.
pub fn catch_up(landing: &Landing<'_>, site: &mut dyn Site) -> Result<(), Outcome> {
    let item = site.lease().record().item.clone();
    let earlier = site.ledger().attempts(&item, Some(landing.repo))?;
    for checkout in
        earlier.into_iter().filter_map(|row| row.checkout).filter(|checkout| checkout.tree.exists())
    {
        let lock = occupants::tree_lock(site.ledger().home(), &checkout.tree)?;
        let occupied = || {
            Ending::Blocked.because(format!("an agent is working in {}", checkout.tree.display()))
        };
        let _tree = site.wait_for(&lock, LOCK_WAIT)?.ok_or_else(occupied)?;
        complete(&checkout).map_err(|error| Ending::Undelivered.because(error))?;
    }
    Ok(())
}

/// Goes path by path, after a checkout that was cut short or that a person got ahead of. A file
/// that holds anything but the old content, or a beginning of the new, is theirs and stays.
fn mend(git: &Git, checkout: &Checkout, head: &Oid) -> Result<()> {
    let landed = git.differences(&checkout.from, &checkout.to)?;
    let index = Oid::new(&git.call(&["write-tree"]).run_retrying()?);
    for Difference { path, old, new } in git.differences(&index, head)? {
        if !landed.iter().any(|change| change.path == path && change.old == old) {
            continue;
        }
        let blob = |oid: &str| git.call(&["cat-file", "blob", oid]).bytes().ok();
        let ours = match std::fs::read(checkout.tree.join(&path)) {
            Ok(file) => {
                blob(&new.1).is_some_and(|new| new.starts_with(&file)) || blob(&old.1) == Some(file)
            }
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        };
        let places: &[&str] = if ours { &["--staged", "--worktree"] } else { &["--staged"] };
        let args = [
            &["restore", "--source=HEAD", "--pathspec-from-file=-", "--pathspec-file-nul"],
            places,
        ]
        .concat();
        git.call(&args).input(path.as_os_str().as_encoded_bytes()).run_retrying()?;
    }
    Ok(())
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
    git.call(&args).run_retrying().map(drop)
}
