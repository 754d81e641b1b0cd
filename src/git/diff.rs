//! Comparing trees and the index, and editing trees without a working tree.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Git, Oid};
use crate::base::error::{Error, Result};
use crate::base::units::show_size;

/// Git needs several times a file's size to compare it, so an excerpt only names larger files.
const LARGEST_COMPARED: u64 = 1_000_000;
const FILES_IN_EXCERPT: usize = 200;

/// A mode and an object id, as `diff-tree` prints them. Both are zeros for an absent path.
pub type Entry = (String, String);

/// In files and lines.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct ChangeSize {
    pub files: usize,
    pub added: u64,
    pub removed: u64,
}

pub struct Difference {
    pub path: PathBuf,
    pub old: Entry,
    pub new: Entry,
}

impl Difference {
    pub fn is_addition(&self) -> bool {
        is_absent(&self.old)
    }

    pub fn is_removal(&self) -> bool {
        is_absent(&self.new)
    }
}

fn is_absent((mode, _): &Entry) -> bool {
    mode.bytes().all(|digit| digit == b'0')
}

impl Git {
    /// Each path that differs. A rename is a removal and an addition.
    pub fn differences(&self, from: &Oid, to: &Oid) -> Result<Vec<Difference>> {
        self.raw_diff("diff-tree", &["-r", from.as_str(), to.as_str()])
    }

    /// Each path whose entry in the index, `new`, differs from the commit's.
    pub fn staged_changes(&self, commit: &Oid) -> Result<Vec<Difference>> {
        self.raw_diff("diff-index", &["--cached", commit.as_str()])
    }

    /// Each path whose file differs from the index, or was touched since that was refreshed.
    pub fn unstaged_changes(&self) -> Result<Vec<Difference>> {
        self.raw_diff("diff-files", &[])
    }

    /// Gives these paths the entries that they have in `commit`. The files stay as they are.
    pub fn reset_entries<'a>(
        &self,
        commit: &Oid,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<()> {
        let pathspec = |path: &Path| [b":(literal)", path.as_os_str().as_bytes(), b"\0"].concat();
        let pathspecs: Vec<u8> = paths.into_iter().flat_map(pathspec).collect();
        // With no path, git would reset the branch.
        if !pathspecs.is_empty() {
            let args =
                ["reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", commit.as_str()];
            self.call(&args).input(&pathspecs).run()?;
        }
        Ok(())
    }

    fn raw_diff(&self, command: &str, rest: &[&str]) -> Result<Vec<Difference>> {
        let args = [&[command, "-z", "--no-renames", "--ignore-submodules=none"], rest].concat();
        parse(&self.call(&args).bytes()?)
            .ok_or_else(|| Error::failed(format!("git {command} printed something unexpected")))
    }

    /// The start of a diff, of about `most` bytes, for someone to read. Empty if nothing differs.
    pub fn diff_excerpt(&self, from: &Oid, to: &Oid, most: usize) -> Result<String> {
        let all = self.differences(from, to)?;
        let first = &all[..all.len().min(FILES_IN_EXCERPT)];
        let objects = |it: &Difference| [&it.old.1, &it.new.1].map(|id| Oid::new(id));
        // An absent path or a submodule has no size.
        let sizes = self.sizes(&Vec::from_iter(first.iter().flat_map(objects)))?;
        let (mut excerpt, mut compared) = (String::new(), Vec::new());
        for difference @ Difference { path, .. } in first {
            match objects(difference)
                .iter()
                .filter_map(|id| sizes.get(id).copied())
                .fold(0, u64::max)
            {
                ..=LARGEST_COMPARED => compared.push(path.to_string_lossy()),
                size => {
                    excerpt += &format!("[not shown: {}, {}]\n", path.display(), show_size(size))
                }
            }
        }
        let mut is_whole = first.len() == all.len();
        if !compared.is_empty() {
            let mut args = vec!["diff-tree", "-p", from.as_str(), to.as_str(), "--"];
            args.extend(compared.iter().map(|path| &**path));
            let git = self.clone().with("GIT_LITERAL_PATHSPECS", "1");
            let (diff, fits) = git.call(&args).head(most)?;
            excerpt += &crate::base::secrets::hide(&super::text(&diff));
            is_whole &= fits;
        }
        Ok(if is_whole { excerpt } else { excerpt + "\n[the rest is cut]" })
    }

    /// The patch id and commit id of each commit in `from..to`. A patch id depends only on the
    /// commit's changes.
    pub fn patch_ids(&self, from: &Oid, to: &Oid) -> Result<Vec<(String, Oid)>> {
        let commits = self.call(&["rev-list", "--no-merges", &format!("{from}..{to}")]).bytes()?;
        let patches = self.call(&["diff-tree", "-p", "-U0", "--full-index", "--stdin"]);
        let ids = patches.input(&commits).pipe_into(&self.call(&["patch-id", "--stable"]))?;
        let pairs = ids.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(id, commit)| Ok((id.to_owned(), Oid::parse(commit)?))).collect()
    }

    /// The same for all the changes between two commits. Unlike a patch id's usual form, it counts spaces.
    pub fn change_id(&self, from: &Oid, to: &Oid) -> Result<String> {
        let args = ["diff-tree", "-p", "-U0", "--binary", from.as_str(), to.as_str()];
        self.call(&args).pipe_into(&self.call(&["patch-id", "--verbatim"]))
    }

    pub fn change_size(&self, from: &Oid, to: &Oid) -> Result<ChangeSize> {
        let listing =
            self.run(&["diff-tree", "-r", "-M", "--numstat", from.as_str(), to.as_str()])?;
        // A binary file has dashes.
        let sum = |column| {
            listing
                .lines()
                .filter_map(|line| line.split('\t').nth(column)?.parse::<u64>().ok())
                .sum()
        };
        Ok(ChangeSize { files: listing.lines().count(), added: sum(0), removed: sum(1) })
    }

    /// A tree object like `tree`, but with these entries.
    pub fn edit_tree<'a>(
        &self,
        tree: &Oid,
        entries: impl IntoIterator<Item = (&'a Path, &'a Entry)>,
    ) -> Result<Oid> {
        let mut edits = Vec::new();
        for (path, (mode, oid)) in entries {
            edits.extend(
                [format!("{mode} {oid}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat(),
            );
        }
        let scratch = self.scratch_dir()?;
        let git = self.clone().with("GIT_INDEX_FILE", scratch.path().join("index"));
        git.run(&["read-tree", "--no-sparse-checkout", tree.as_str()])?;
        git.call(&["update-index", "-z", "--index-info"]).input(&edits).run()?;
        git.oid(&["write-tree"])
    }
}

/// What `diff-tree -z` prints: `:MODE MODE ID ID STATUS` and a path, each ended by NUL.
pub fn parse(listing: &[u8]) -> Option<Vec<Difference>> {
    let fields: Vec<&[u8]> = listing.split(|byte| *byte == 0).collect();
    let difference = |pair: &[&[u8]]| {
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
    fields.chunks_exact(2).map(difference).collect()
}
