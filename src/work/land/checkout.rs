//! Updating a tree of the user's when the branch that it has checked out moves.

use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::domain::worker::Checkout;
use crate::git::{Difference, Entry, Git, Oid};

/// Why the tree cannot be updated without touching the person's work, if it cannot.
pub fn obstacle(checkout: &Checkout) -> Result<Option<String>> {
    let Checkout { tree, from, to } = checkout;
    if let Some(path) = untracked_in_the_way(&Git::at(tree), tree, from, to)? {
        let path = path.display();
        return Ok(Some(format!("your untracked {path} is in the way; move it or commit it")));
    }
    let Err(refusal) = read_tree(checkout, &["--dry-run"]) else { return Ok(None) };
    let lock = crate::git::repo::tree_of(tree).map(|(_, own)| own.join("index.lock"));
    Ok(Some(match lock.filter(|lock| lock.exists()) {
        Some(lock) => format!(
            "{} is in the way; if no git command is running there, remove that file",
            lock.display()
        ),
        None => format!("your changes are in the way; commit or stash them ({})", refusal.message),
    }))
}

/// Git would silently remove an ignored file: where a file is added, where a directory is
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
    update_each_path(&git, checkout, &head).map_err(|error| {
        let tree = checkout.tree.display();
        error
            .reworded(|cause| format!("it has landed, but {tree} was not brought along: {cause}"))
            .hint("commit nothing there until the next run has done so")
    })
}

/// For an update that was cut short, or after which a person has committed. A file that holds
/// anything but the old content, or the start of the new, has the person's changes and stays.
fn update_each_path(git: &Git, checkout: &Checkout, head: &Oid) -> Result<()> {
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
