//! Merging two commits without a working tree.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Git, Oid};
use crate::base::error::{Context, Result};
use crate::base::text::one_line;

pub struct Merged {
    /// The files in conflict have git's markers in it.
    pub tree: Oid,
    pub conflicts: Vec<String>,
}

impl Merged {
    pub fn clean(self) -> Option<Oid> {
        self.conflicts.is_empty().then_some(self.tree)
    }

    /// The conflicts, for a sentence.
    pub fn listed(&self) -> String {
        one_line(&self.conflicts.join(", "), 300)
    }
}

impl Git {
    /// Git takes merge drivers from the `.gitattributes` that are checked out, which may be another
    /// branch's. So a merge that conflicts is tried again with those of `ours`.
    pub fn merge(&self, ours: &Oid, theirs: &Oid) -> Result<Merged> {
        let merged = self.merge_tree(ours, theirs)?;
        let dirs = merged.conflicts.iter().flat_map(|path| Path::new(path).ancestors().skip(1));
        let files = BTreeSet::from_iter(dirs.map(|dir| dir.join(".gitattributes")));
        let files = Vec::from_iter(files.iter().filter_map(|file| file.to_str()));
        if files.is_empty() {
            return Ok(merged);
        }
        let attributes = self.objects_at(ours, &files)?;
        if attributes.is_empty() {
            return Ok(merged);
        }
        let scratch = tempfile::tempdir().cannot("make a scratch directory")?;
        for (path, blob) in attributes {
            let (file, content) = (scratch.path().join(path), ["cat-file", "blob", blob.as_str()]);
            let content = self.call(&content).bytes()?;
            let dir = file.parent().map_or(Ok(()), std::fs::create_dir_all);
            dir.and_then(|()| std::fs::write(&file, content)).cannot("write a scratch file")?;
        }
        let git_dir = self.run(&["rev-parse", "--absolute-git-dir"])?;
        let inside = self.moved_to(scratch.path()).with("GIT_DIR", git_dir);
        inside.with("GIT_WORK_TREE", scratch.path()).merge_tree(ours, theirs)
    }

    fn merge_tree(&self, ours: &Oid, theirs: &Oid) -> Result<Merged> {
        let options = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
        let args = [&options[..], &[ours.as_str(), theirs.as_str()]].concat();
        let call = self.call(&args);
        let output = call.output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut fields = text.split_terminator('\0');
        let (Some(code @ (0 | 1)), Some(tree)) = (output.status.code(), fields.next()) else {
            return Err(call.failure(&output));
        };
        let mut conflicts = Vec::from_iter(fields.map(String::from));
        // Some conflicts, such as those of renamed directories, name no file.
        if code == 1 && conflicts.is_empty() {
            conflicts.push("a directory".into());
        }
        Ok(Merged { tree: Oid::parse(tree)?, conflicts })
    }

    /// A commit with two parents. Git ignores the second if it is the first.
    pub fn commit_merge(
        &self,
        tree: &Oid,
        parents: [&Oid; 2],
        message: &str,
        sign: bool,
    ) -> Result<Oid> {
        let sign = if sign { "--gpg-sign" } else { "--no-gpg-sign" };
        let [first, second] = parents.map(Oid::as_str);
        let args = ["commit-tree", sign, "-p", first, "-p", second, tree.as_str()];
        self.call(&args).input(message.as_bytes()).oid()
    }

    pub fn is_merge(&self, commit: &Oid) -> Result<bool> {
        Ok(self.commit(&format!("{commit}^2"))?.is_some())
    }

    /// `None` if they have no history in common.
    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        self.ask(&["merge-base", one.as_str(), other.as_str()])?
            .as_deref()
            .map(Oid::parse)
            .transpose()
    }
}
