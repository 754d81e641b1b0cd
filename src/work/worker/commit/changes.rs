//! Telling the changes that an agent meant from the others in its tree.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::error::{Context, Result};
use crate::base::files::{copy_missing, within};
use crate::domain::outcome::{LeftOut, LeftOutReason};
use crate::git::{Difference, Entry, Oid};
use crate::work::tree::Tree;

const LINK: &str = "120000";
const SUBMODULE: &str = "160000";
const ABSENT: &str = "000000";

/// What is in a tree but is not the agent's result.
#[derive(Default)]
pub struct Excluded<'a> {
    /// Files and directories, whatever was done to them.
    pub backlog: &'a [PathBuf],
    /// Likewise.
    pub copied: &'a [PathBuf],
    /// What setup made, as long as the agent did not change it further.
    pub by_setup: &'a [(PathBuf, Entry)],
}

/// The content of a commit.
pub struct Changes<'a> {
    pub base: Oid,
    /// The tree object: `base` with these changes alone.
    pub tree: Oid,
    /// Where it differs from `base`.
    pub paths: Vec<PathBuf>,
    pub left_out: Vec<LeftOut>,
    pub(super) excluded: &'a Excluded<'a>,
}

impl<'a> Changes<'a> {
    /// `all` is a tree object of the files that are in the tree now.
    pub(super) fn between(
        tree: &Tree,
        base: &Oid,
        all: &Oid,
        excluded: &'a Excluded<'a>,
    ) -> Result<Changes<'a>> {
        let differences = tree.git.differences(base, all)?;
        if differences.iter().any(|it| it.new.0 == SUBMODULE)
            || tree.root.join(".gitmodules").exists()
        {
            tree.refuse_nested_work(base, all)?;
        }
        let by_setup: HashMap<&Path, &Entry> =
            excluded.by_setup.iter().map(|(path, entry)| (&**path, entry)).collect();
        let (converted, links) =
            (only_converted(tree, &differences)?, ignored_links(tree, &differences)?);
        let reason = |Difference { path, new, .. }: &Difference| {
            let is_under = |paths: &[PathBuf]| paths.iter().any(|it| path.starts_with(it));
            let reasons = [
                (is_under(excluded.backlog), LeftOutReason::Backlog),
                (is_under(excluded.copied), LeftOutReason::Copied),
                (converted.contains(path), LeftOutReason::Converted),
                (by_setup.get(&**path) == Some(&new), LeftOutReason::Setup),
                (links.contains(path), LeftOutReason::IgnoredLink),
            ];
            reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
        };
        let (mut paths, mut left_out, mut undone) = (Vec::new(), Vec::new(), Vec::new());
        for difference in &differences {
            let Some(reason) = reason(difference) else {
                paths.push(difference.path.clone());
                continue;
            };
            left_out.push(LeftOut { path: difference.path.display().to_string(), reason });
            undone.push((&*difference.path, &difference.old));
        }
        let own = if undone.is_empty() { all.clone() } else { tree.git.edit_tree(all, undone)? };
        Ok(Changes { base: base.clone(), tree: own, paths, left_out, excluded })
    }

    /// Takes in what a hook did, which made the tree object `all`. Returns whether that is anything.
    pub(super) fn follow(&mut self, tree: &Tree, all: &Oid) -> Result<bool> {
        let mut now = Changes::between(tree, &self.base, all, self.excluded)?;
        let is_different = now.tree != self.tree;
        // What was left out before is no longer staged, so `all` may not show it.
        let known: HashSet<String> = now.left_out.iter().map(|it| it.path.clone()).collect();
        let still_out = |it: &LeftOut| {
            !known.contains(&it.path) && !now.paths.iter().any(|path| path == Path::new(&it.path))
        };
        now.left_out.extend(self.left_out.drain(..).filter(still_out));
        *self = now;
        Ok(is_different)
    }
}

/// The files that are still as a checkout writes them, and differ only because git converts them on
/// the way back, as it does a CRLF file that is older than its `text` attribute.
fn only_converted(tree: &Tree, differences: &[Difference]) -> Result<HashSet<PathBuf>> {
    // An agent that changes the rules means the conversion.
    let changes_rules = differences.iter().any(|it| it.path.ends_with(".gitattributes"));
    let is_edited_file = |it: &&Difference| {
        let name = it.path.as_os_str().as_bytes();
        it.old.0 == it.new.0
            && it.old.0.starts_with("100")
            && !name.iter().any(|byte| b"\r\n".contains(byte))
            && tree.root.join(&it.path).is_file()
    };
    let edited = Vec::from_iter(differences.iter().filter(is_edited_file));
    let mut converted = HashSet::new();
    if changes_rules || edited.is_empty() {
        return Ok(converted);
    }
    let names = listing(edited.iter().map(|it| &*it.path), b"\n");
    let raw =
        tree.git.call(&["hash-object", "--no-filters", "--stdin-paths"]).input(&names).run()?;
    for (Difference { path, old, new }, raw) in edited.into_iter().zip(raw.lines()) {
        // A checkout may have changed the line endings too, if they were mixed.
        let is_as_checked_out = || {
            let (name, file) = (format!("--path={}", path.display()), tree.root.join(path));
            if !is_text_with_crlf(&file).cannot(format_args!("read {}", file.display()))? {
                return Ok(false);
            }
            let hash = tree.git.call(&["hash-object", "--no-filters", "--stdin"]);
            let written = tree.git.call(&["cat-file", "--filters", &name, &old.1]).pipe_into(&hash);
            written.map(|written| written == raw)
        };
        if raw == old.1 || (raw != new.1 && is_as_checked_out()?) {
            converted.insert(path.clone());
        }
    }
    Ok(converted)
}

fn is_text_with_crlf(file: &Path) -> io::Result<bool> {
    let (mut reader, mut last, mut has_crlf) = (BufReader::new(fs::File::open(file)?), 0, false);
    loop {
        let piece = reader.fill_buf()?;
        let Some(&end) = piece.last() else { return Ok(has_crlf) };
        if piece.contains(&0) {
            return Ok(false);
        }
        has_crlf |= [last, piece[0]] == *b"\r\n" || piece.windows(2).any(|it| it == b"\r\n");
        let length = piece.len();
        reader.consume(length);
        last = end;
    }
}

/// The new links that git would ignore if they were directories. To git, a pattern such as
/// `node_modules/` does not match a link.
fn ignored_links(tree: &Tree, differences: &[Difference]) -> Result<HashSet<PathBuf>> {
    let new_links = differences.iter().filter(|it| it.new.0 == LINK && it.old.0 == ABSENT);
    let links =
        Vec::from_iter(new_links.map(|it| &*it.path).filter(|it| !tree.root.join(it).is_file()));
    if links.is_empty() {
        return Ok(HashSet::new());
    }
    // Git is asked in a scratch tree that has the same ignore files, and a directory for each link.
    let scratch = tree.git.scratch_dir()?;
    let imitate = |link: &&Path| {
        fs::create_dir_all(within(scratch.path(), link)?)?;
        let files = link.ancestors().skip(1).map(|dir| dir.join(".gitignore"));
        // Git follows no link to an ignore file either.
        let is_plain = |file: &PathBuf| {
            within(&tree.root, file).is_ok_and(|it| it.is_file() && !it.is_symlink())
        };
        files
            .filter(is_plain)
            .try_for_each(|file| copy_missing(&tree.root.join(&file), &scratch.path().join(&file)))
    };
    links.iter().try_for_each(imitate).cannot("copy the ignore files")?;
    let git = tree.git.moved_to(scratch.path()).with("GIT_WORK_TREE", scratch.path());
    let names = listing(links.into_iter(), b"\0");
    let call = git.call(&["check-ignore", "--no-index", "-z", "--stdin"]).input(&names);
    let output = call.output()?;
    if !matches!(output.status.code(), Some(0 | 1)) {
        return Err(call.failure(&output));
    }
    let ignored = output.stdout.split(|byte| *byte == 0).filter_map(|it| it.strip_prefix(b"./"));
    Ok(ignored.map(|name| OsStr::from_bytes(name).into()).collect())
}

/// With `./` in front, git reads no name as quoted or as a special pattern.
fn listing<'a>(paths: impl Iterator<Item = &'a Path>, end: &[u8]) -> Vec<u8> {
    paths.flat_map(|path| [b"./", path.as_os_str().as_bytes(), end].concat()).collect()
}
