//! The check on everything that Tenure or `tenure push` publishes: no commit may touch a protected
//! file.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use crate::base::error::Result;
use crate::git::{Difference, Git, Oid};
use crate::guard::ProtectedFiles;

const SYMLINK: &str = "120000";

pub struct Touch {
    pub commit: Oid,
    pub path: PathBuf,
    pub rule: String,
}

impl fmt::Display for Touch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "commit {} touches {}, a protected file ({})",
            self.commit.short(),
            self.path.display(),
            self.rule
        )
    }
}

/// The first protected file among a commit's changes. A rename counts as a removal and an addition,
/// and a new mode as a change. A new symlink to a protected file counts as well.
pub fn among(
    git: &Git,
    protected: &ProtectedFiles,
    commit: &Oid,
    changes: &[Difference],
) -> Result<Option<Touch>> {
    for Difference { path, new: (mode, blob), .. } in changes {
        let mut rule = protected.rule_for(path);
        if rule.is_none() && mode == SYMLINK {
            let destination = followed(path, Path::new(&git.run(&["cat-file", "blob", blob])?));
            rule = destination.and_then(|destination| protected.rule_for(&destination));
        }
        if let Some(rule) = rule {
            return Ok(Some(Touch {
                commit: commit.clone(),
                rule: rule.to_owned(),
                path: path.clone(),
            }));
        }
    }
    Ok(None)
}

/// The first protected file that is touched by a commit which `tip` has and `published` lacks.
pub fn in_range(
    git: &Git,
    protected: &ProtectedFiles,
    tip: &Oid,
    published: &[Oid],
) -> Result<Option<Touch>> {
    for line in unpublished(git, &["rev-list", "--parents"], tip, published)?.lines() {
        let commits: Vec<Oid> = line.split(' ').map(Oid::new).collect();
        // A merge is compared with what git would merge by itself, so choosing a side is a change.
        let before = match &commits[1..] {
            [] => git.call(&["mktree"]).oid()?,
            [ours, theirs] => {
                let merge = [
                    "merge-tree",
                    "--write-tree",
                    "--allow-unrelated-histories",
                    ours.as_str(),
                    theirs.as_str(),
                ];
                let call = git.call(&merge);
                let output = call.output()?;
                let printed = String::from_utf8_lossy(&output.stdout);
                match (output.status.code(), printed.lines().next()) {
                    (Some(0 | 1), Some(tree)) => Oid::parse(tree)?,
                    _ => return Err(call.failure(&output)),
                }
            }
            [first, ..] => first.clone(),
        };
        let changes = git.differences(&before, &commits[0])?;
        if let Some(touch) = among(git, protected, &commits[0], &changes)? {
            return Ok(Some(touch));
        }
    }
    Ok(None)
}

/// Runs `rev-list` or `log` on the commits that `tip` has and `published` lacks. Published commits
/// that this clone does not have are ignored.
pub fn unpublished(git: &Git, command: &[&str], tip: &Oid, published: &[Oid]) -> Result<String> {
    let revisions: String = published.iter().map(|commit| format!("^{commit}\n")).collect();
    let args = [command, &["--ignore-missing", tip.as_str(), "--stdin"]].concat();
    git.call(&args).input(revisions.as_bytes()).run()
}

/// Where a link leads, relative to the root. `None` if that is outside the tree, or the root itself.
fn followed(link: &Path, destination: &Path) -> Option<PathBuf> {
    if destination.is_absolute() {
        let (root, _) = crate::git::repo::tree_of(destination)?;
        return followed(Path::new("link"), destination.strip_prefix(root).ok()?);
    }
    let mut path = link.parent()?.to_owned();
    for component in destination.components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir => path.pop().then_some(())?,
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    (!path.as_os_str().is_empty()).then_some(path)
}
