//! From what an agent left in its tree to refs: its work as it was, and the one commit to land.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tenure_lease::ItemId;

use super::tree::Tree;
use crate::error::{Error, Result};
use crate::git::{Git, Oid};
use crate::ledger::Worker;
use crate::outcome::Saved;

const GITLINK: &str = "160000";

/// A mode and an object id, as `diff-tree` prints them. Both are zeros for an absent path.
type Entry = (String, String);

pub struct Difference {
    pub path: PathBuf,
    old: Entry,
    new: Entry,
}

pub fn differences(git: &Git, from: &Oid, to: &Oid) -> Result<Vec<Difference>> {
    let args = [
        "diff-tree",
        "-r",
        "-z",
        "--no-renames",
        "--ignore-submodules=none",
        from.as_str(),
        to.as_str(),
    ];
    let listing = git.call(&args).bytes()?;
    let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let parse = |pair: &[&[u8]]| {
        let words: Vec<&str> =
            str::from_utf8(pair[0]).ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old, new, _] = words[..] else { return None };
        let path = OsStr::from_bytes(pair[1]).into();
        Some(Difference {
            path,
            old: (old_mode.into(), old.into()),
            new: (new_mode.into(), new.into()),
        })
    };
    let parsed: Option<Vec<_>> = fields.chunks_exact(2).map(parse).collect();
    parsed.ok_or_else(|| Error::failed("git diff-tree printed something unexpected"))
}

/// What is in a tree but is not the agent's result.
#[derive(Default)]
pub struct LeftOut {
    /// Files and directories, whatever was done to them.
    pub backlog: Vec<PathBuf>,
    /// What setup made, as long as the agent did not change it further.
    pub by_setup: Vec<Difference>,
}

/// The tree object with the agent's own changes alone, or `None` if there are none.
pub fn own_changes(tree: &Tree, base: &Oid, all: &Oid, left_out: &LeftOut) -> Result<Option<Oid>> {
    let by_setup: HashMap<&Path, &Entry> =
        left_out.by_setup.iter().map(|d| (&*d.path, &d.new)).collect();
    let (dropped, kept): (Vec<_>, Vec<_>) =
        differences(&tree.git, base, all)?.into_iter().partition(|d| {
            left_out.backlog.iter().any(|path| d.path.starts_with(path))
                || by_setup.get(&*d.path) == Some(&&d.new)
        });
    if kept.is_empty() || dropped.is_empty() {
        return Ok((!kept.is_empty()).then(|| all.clone()));
    }
    let mut restore = Vec::new();
    for Difference { path, old: (mode, oid), .. } in &dropped {
        restore.extend(
            [format!("{mode} {oid}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat(),
        );
    }
    let git = tree.with_scratch_index();
    git.run(&["read-tree", all.as_str()])?;
    git.call(&["update-index", "-z", "--index-info"]).input(&restore).run()?;
    git.oid(&["write-tree"]).map(Some)
}

/// Fails if the tree holds work inside a submodule or another nested repository. A commit here
/// records only a pointer to that, so removing the tree would lose it.
pub fn refuse_nested_work(tree: &Tree, base: &Oid, all: &Oid) -> Result<()> {
    let moved = differences(&tree.git, base, all)?.into_iter().filter(|d| d.new.0 == GITLINK);
    let unpublished = |path: &PathBuf| {
        let dir = tree.root.join(path);
        let unpushed = ["rev-list", "-1", "HEAD", "--not", "--remotes"];
        dir.join(".git").exists()
            && !Git::at(&dir).run(&unpushed).is_ok_and(|found| found.is_empty())
    };
    let mut nested: Vec<String> =
        moved.map(|d| d.path).filter(unpublished).map(|p| p.display().to_string()).collect();
    if tree.root.join(".gitmodules").exists() {
        let dirty = tree.git.run(&["diff-files", "--name-only", "--ignore-submodules=none"])?;
        nested.extend(dirty.lines().map(String::from));
    }
    match nested.first() {
        None => Ok(()),
        Some(path) => Err(Error::failed(format!(
            "{path} is a repository of its own, and the work inside it is in no commit that others can fetch"
        ))),
    }
}

/// Makes commits reachable, under `refs/tenure/attempts/<item>/`. A name holds part of the commit's
/// id, so saving twice is harmless and no name is ever taken from other work.
pub fn save(git: &Git, item: &ItemId, row: &Worker, base: &Oid, commit: &Oid) -> Result<Saved> {
    let name = format!("refs/tenure/attempts/{}/{}-{}", item.encoded(), row.id, commit.short());
    git.run(&["update-ref", &name, commit.as_str()])?;
    Ok(Saved { name, commit: commit.clone(), base: base.clone() })
}

/// Saves a tree as it is, with no hooks to refuse it. `None` if the agent changed nothing.
/// After an error the tree must be kept.
pub fn salvage(tree: &Tree, row: &Worker) -> Result<Option<Saved>> {
    let (Some(item), Some(base), true) =
        (row.item(), &row.base, row.progress.launched && tree.exists())
    else {
        return Ok(None);
    };
    let all = tree.snapshot()?;
    let head = tree.git.commit("HEAD")?.unwrap_or_else(|| base.clone());
    let commit = match tree.git.tree_of(&head)? == all {
        true => head,
        false => {
            tree.git.commit_tree(&all, &head, &format!("Unfinished work of {}\n", row.id), false)?
        }
    };
    let saved = (commit != *base).then(|| save(&tree.git, item, row, base, &commit)).transpose()?;
    refuse_nested_work(tree, base, &all)?;
    Ok(saved)
}

/// The agent's words if it made one commit, else the item's title above whatever it wrote.
pub fn message(subject: &str, agents: &[String]) -> String {
    match agents {
        [only] => only.clone(),
        _ => agents.iter().fold(subject.to_owned(), |text, next| format!("{text}\n\n* {next}")),
    }
}
