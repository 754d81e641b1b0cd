//! Finding the repository and the tree that a path lies in.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::git::Git;

/// The file that makes a directory a project.
pub const PROJECT_FILE: &str = "tenure.toml";

/// One project in one tree of a repository. Both paths are resolved, so they can be compared.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repo {
    /// The top of the tree.
    pub root: PathBuf,
    /// The git directory that all trees of the repository share. It identifies the repository.
    pub git_dir: PathBuf,
    /// The directory that has the project's `tenure.toml`, relative to `root`. Empty unless the
    /// project is one part of a monorepo.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub subdir: PathBuf,
}

fn is_empty(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

impl Repo {
    /// The innermost tree that holds `path`, or the current directory, and in it the nearest project
    /// at or above that path. Inside a tree that Tenure made, it is the user's project that this
    /// tree was made for.
    pub fn find(path: Option<&Path>) -> Result<Repo> {
        let typed = path.unwrap_or(Path::new("."));
        let next_step = "go to a git repository, or name one with `--repo PATH`";
        let start = typed.canonicalize().map_err(|cause| {
            Error::usage(format!("cannot open {}: {cause}", typed.display())).hint(next_step)
        })?;
        let Some((root, own)) = tree_of(&start) else {
            let message = format!("{} is not in a git repository's working tree", start.display());
            return Err(Error::usage(message).hint(next_step));
        };
        let git_dir = common_dir(&own);
        if let Some(repo) = super::private::owner(&git_dir) {
            return Ok(repo);
        }
        let project = Repo::at(root, git_dir).nearest_project(&start);
        let dir = project.project_dir();
        if dir.to_str().is_none() || project.git_dir.to_str().is_none() {
            let message = format!("the path of {} is not UTF-8", dir.display());
            return Err(Error::usage(message).hint("rename the directory"));
        }
        Ok(project)
    }

    /// The innermost tree that holds a resolved path, as git sees it, even if Tenure made it.
    pub fn holding(path: &Path) -> Option<Repo> {
        tree_of(path).map(|(root, own)| Repo::at(root, common_dir(&own)))
    }

    fn nearest_project(self, start: &Path) -> Repo {
        let mut dirs = start.strip_prefix(&self.root).into_iter().flat_map(Path::ancestors);
        let subdir = dirs.find(|dir| self.has_project_file(dir)).map(PathBuf::from);
        Repo { subdir: subdir.unwrap_or_default(), ..self }
    }

    /// A broken link counts, so that it is reported and not passed over.
    fn has_project_file(&self, subdir: &Path) -> bool {
        self.root.join(subdir).join(PROJECT_FILE).symlink_metadata().is_ok()
    }

    /// The projects in the directories above this one, nearest first.
    pub fn enclosing_projects(&self) -> impl Iterator<Item = Repo> {
        let dirs = self.subdir.ancestors().skip(1).filter(|dir| self.has_project_file(dir));
        dirs.map(|dir| Repo { subdir: dir.into(), ..self.clone() })
    }

    /// A `tenure.toml` below another one replaces its limits, so the user is told which one is used.
    pub fn nesting_notice(&self) -> Option<String> {
        let outer = self.enclosing_projects().next()?;
        let [own, outer] = [self, &outer].map(|it| it.project_dir().join(PROJECT_FILE));
        Some(format!("using {}, not {}", own.display(), outer.display()))
    }

    /// The project's directory and each one above it, up to the root.
    pub fn dirs_up_to_root(&self) -> impl Iterator<Item = PathBuf> {
        self.subdir.ancestors().map(|dir| self.root.join(dir).components().collect())
    }

    /// Whether both are one project, in whichever trees of its repository.
    pub fn is_same_project(&self, other: &Repo) -> bool {
        self.git_dir == other.git_dir && self.subdir == other.subdir
    }

    /// A project at the top of its tree.
    pub fn at(root: PathBuf, git_dir: PathBuf) -> Repo {
        Repo { root, git_dir, subdir: PathBuf::new() }
    }

    /// Where `tenure.toml` is. The paths in that file start here.
    pub fn project_dir(&self) -> PathBuf {
        self.project_dir_in(&self.root)
    }

    /// The same directory in another tree of the repository. Steps run there.
    pub fn project_dir_in(&self, tree: &Path) -> PathBuf {
        tree.join(&self.subdir).components().collect()
    }

    pub fn git(&self) -> Git {
        Git::at(&self.root)
    }

    /// The branch that is checked out here.
    pub fn branch(&self) -> Result<Option<String>> {
        // Git is asked only if the `HEAD` file does not name the branch, as with reftable.
        let file =
            own_git_dir(&self.root).and_then(|own| std::fs::read_to_string(own.join("HEAD")).ok());
        if let Some(branch) =
            file.as_ref().and_then(|head| head.trim_end().strip_prefix("ref: refs/heads/"))
            && branch != ".invalid"
        {
            return Ok(Some(branch.to_owned()));
        }
        let head = self.git().ask(&["symbolic-ref", "-q", "HEAD"])?;
        Ok(head.and_then(|head| head.strip_prefix("refs/heads/").map(String::from)))
    }

    /// The top of each tree of the repository that still exists.
    pub fn trees(&self) -> Result<Vec<PathBuf>> {
        let listing = self.list_trees()?;
        let roots = listing.split('\0').filter_map(|field| field.strip_prefix("worktree "));
        Ok(roots.filter_map(|root| Path::new(root).canonicalize().ok()).collect())
    }

    fn list_trees(&self) -> Result<String> {
        self.git().call(&["worktree", "list", "--porcelain", "-z"]).run_retrying()
    }

    /// The tree that has a branch checked out, or is rebasing it.
    pub fn tree_on(&self, branch: &str) -> Result<Option<PathBuf>> {
        let name = format!("refs/heads/{branch}");
        let listing = self.list_trees()?;
        let holds = |entry: &str| {
            let mut fields = entry.split('\0');
            let root = PathBuf::from(fields.next()?.strip_prefix("worktree ")?);
            let own = own_git_dir(&root)?;
            let rebases = ["rebase-merge/head-name", "rebase-apply/head-name"].iter().any(|file| {
                std::fs::read_to_string(own.join(file)).is_ok_and(|head| head.trim() == name)
            });
            let has = fields.any(|field| field.strip_prefix("branch ") == Some(&name));
            (has || rebases).then(|| root.canonicalize().ok())?
        };
        Ok(listing.split("\0\0").find_map(holds))
    }
}

/// The root and the own git directory of the tree that holds a resolved path. This reads the
/// layout of gitrepository-layout(5) itself, because starting git would double a dispatch's time.
pub fn tree_of(path: &Path) -> Option<(PathBuf, PathBuf)> {
    path.ancestors().find_map(|dir| Some((dir.to_owned(), own_git_dir(dir)?)))
}

/// The directory that all trees of a repository share, given one tree's own git directory.
pub(super) fn common_dir(own: &Path) -> PathBuf {
    pointed_at(own, "commondir", "").unwrap_or_else(|| own.to_owned())
}

fn own_git_dir(root: &Path) -> Option<PathBuf> {
    let dir =
        pointed_at(root, ".git", "gitdir: ").or_else(|| root.join(".git").canonicalize().ok());
    dir.filter(|dir| dir.join("HEAD").exists())
}

fn pointed_at(dir: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    let content = std::fs::read_to_string(dir.join(file)).ok()?;
    dir.join(content.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])).canonicalize().ok()
}

/// The git command that a tree was left in the middle of.
pub fn unfinished(root: &Path) -> Option<&'static str> {
    let own = own_git_dir(root)?;
    let traces = [
        ("MERGE_HEAD", "merge"),
        ("rebase-merge", "rebase"),
        ("rebase-apply/applying", "am"),
        ("rebase-apply", "rebase"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    traces.into_iter().find_map(|(trace, command)| own.join(trace).exists().then_some(command))
}
