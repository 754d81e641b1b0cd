//! A worker's own worktree, under the state directory.
//!
//! It has no branch, so making it writes no configuration and leaves no branch behind.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::base::error::{Context, Error, Result};
use crate::domain::worker::{Worker, WorkerId};
use crate::git::repo::Repo;
use crate::git::{Git, Oid};

const GITLINK: &str = "160000";
/// The extension of a tree that is being removed.
const BEING_REMOVED: &str = "removed";

pub struct Tree {
    pub root: PathBuf,
    /// It names the tree's git directory explicitly. An agent that removed `.git` would otherwise send
    /// git up to whatever repository encloses the state directory.
    pub git: Git,
    own_dir: PathBuf,
    repository: Git,
}

impl Tree {
    /// The tree that belongs to a row. It need not exist yet. `git` is the repository's.
    pub fn of(row: &Worker, git: &Git) -> Tree {
        Tree::at(&row.tree, &row.repo, git)
    }

    pub fn at(root: &Path, repo: &Repo, git: &Git) -> Tree {
        let own_dir = repo.git_dir.join("worktrees").join(root.file_name().unwrap_or_default());
        // The user's sparse checkout would be copied to the new tree, and hide most of it.
        let repository = git.clone().configured("core.sparseCheckout=false");
        let inside =
            repository.moved_to(root).with("GIT_DIR", &own_dir).with("GIT_WORK_TREE", root);
        Tree { root: root.to_owned(), git: inside, own_dir, repository }
    }

    /// An error must not read as "nothing to save", so this is `false` only if the tree is surely absent.
    pub fn exists(&self) -> bool {
        self.root.try_exists().unwrap_or(true)
    }

    /// Makes the tree hold this commit and nothing else, ignored files included.
    pub fn reset_to(&self, commit: &Oid) -> Result<()> {
        let used = self.exists();
        if used {
            self.unlock();
            self.git.run(&[
                "checkout",
                "-q",
                "-f",
                "--detach",
                "--no-recurse-submodules",
                commit.as_str(),
            ])?;
            self.git.run(&["clean", "-qffdx"])?;
        } else {
            let root = self.root.to_string_lossy();
            let add =
                ["worktree", "add", "-q", "--detach", "--no-checkout", &root, commit.as_str()];
            self.repository.call(&add).run_retrying()?;
            crate::base::fault::point("planted");
            self.git.run(&["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"])?;
        }
        if self.root.join(".gitmodules").exists() {
            let git = self.repository.moved_to(&self.root);
            let update = ["submodule", "update", "-q", "--init", "--recursive", "--force"];
            git.call(&update).within(crate::domain::target::NETWORK).run_retrying()?;
            if used {
                git.run(&["submodule", "foreach", "-q", "--recursive", "git clean -qffdx"])?;
            }
        }
        Ok(())
    }

    /// Copies untracked files from the operator's tree. Returns an ignore file that keeps them out
    /// of commits, in addition to what the user's own does.
    pub fn copy_in(&self, from: &Path, paths: &[PathBuf]) -> Result<Option<PathBuf>> {
        if paths.is_empty() {
            return Ok(None);
        }
        let users = self
            .repository
            .ask(&["config", "--type=path", "core.excludesFile"])?
            .map(PathBuf::from);
        let usual = || {
            Some(
                etcetera::BaseStrategy::config_dir(&etcetera::base_strategy::Xdg::new().ok()?)
                    .join("git/ignore"),
            )
        };
        let mut ignored =
            users.or_else(usual).and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        for path in paths {
            let literal = |c: char| {
                if c.is_alphanumeric() || c == '/' { c.to_string() } else { format!("\\{c}") }
            };
            ignored += &format!(
                "\n/{}\n",
                path.to_string_lossy().chars().map(literal).collect::<String>()
            );
        }
        fs::write(self.ignore_file(), ignored).cannot("write the tree's ignore file")?;
        for path in paths {
            copy(&from.join(path), &self.root.join(path))
                .cannot(format_args!("copy {} into the tree", path.display()))?;
        }
        Ok(Some(self.ignore_file()))
    }

    fn ignore_file(&self) -> PathBuf {
        self.own_dir.join("tenure-ignore")
    }

    /// Removes the lock files of a git that was killed here. Only after draining: then no process
    /// can own them.
    fn unlock(&self) {
        for lock in ["index.lock", "HEAD.lock", "ORIG_HEAD.lock", "reftable/tables.list.lock"] {
            let _ = fs::remove_file(self.own_dir.join(lock));
        }
    }

    /// Stages all that is not ignored, and returns it as a tree object.
    pub fn snapshot(&self) -> Result<Oid> {
        self.unlock();
        let ignoring = format!("core.excludesFile={}", self.ignore_file().display());
        let git = if self.ignore_file().exists() {
            self.git.clone().configured(&ignoring)
        } else {
            self.git.clone()
        };
        git.run(&["add", "-A", "--sparse"])?;
        git.oid(&["write-tree"])
    }

    /// The tree as it is, as a commit on `head` that no hook can refuse, and its tree object.
    pub fn commit_all(&self, head: &Oid, worker: WorkerId) -> Result<(Oid, Oid)> {
        let all = self.snapshot()?;
        let commit = match self.git.tree_of(head)? == all {
            true => head.clone(),
            false => self.git.commit_tree(
                &all,
                head,
                &format!("Unfinished work of {worker}\n"),
                false,
            )?,
        };
        Ok((self.also_reaching(&commit, &self.abandoned_commits(head)?)?, all))
    }

    /// Commits that were made here and that neither `head` nor any ref reaches: the agent went back,
    /// or was halfway through a rebase. Only the tree's reflog knows them, and that goes with it.
    pub fn abandoned_commits(&self, head: &Oid) -> Result<Vec<Oid>> {
        let walk = || self.git.run(&["rev-list", "--walk-reflogs", "HEAD", "--"]);
        let visited = match walk() {
            // Git walks no reflog from a branch that has no commit yet.
            Err(_) if self.git.commit("HEAD")?.is_none() => {
                self.git.run(&["update-ref", "--no-deref", "HEAD", head.as_str()])?;
                walk()?
            }
            visited => visited?,
        };
        let others: String = visited
            .lines()
            .filter(|oid| *oid != head.as_str())
            .map(|oid| format!("{oid}\n"))
            .collect();
        if others.is_empty() {
            return Ok(Vec::new());
        }
        let unreached =
            ["rev-list", "--parents", "--stdin", "--not", head.as_str(), "--glob=refs/*"];
        let lost = self.git.call(&unreached).input(others.as_bytes()).run()?;
        let parents: Vec<&str> = lost.lines().flat_map(|line| line.split(' ').skip(1)).collect();
        let tips = lost
            .lines()
            .filter_map(|line| line.split(' ').next())
            .filter(|oid| !parents.contains(oid));
        Ok(tips.map(Oid::new).collect())
    }

    /// A commit with the content of `commit`, from which the others can be reached too.
    pub fn also_reaching(&self, commit: &Oid, others: &[Oid]) -> Result<Oid> {
        if others.is_empty() {
            return Ok(commit.clone());
        }
        let tree = format!("{commit}^{{tree}}");
        let mut args = vec![
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "The work as it was left, and the commits that it had moved away from",
            &tree,
        ];
        args.extend([commit].into_iter().chain(others).flat_map(|parent| ["-p", parent.as_str()]));
        self.git.oid(&args)
    }

    /// Fails if the tree holds work inside a submodule or another nested repository. A commit here
    /// records only a pointer to that, so removing the tree would lose it.
    pub fn refuse_nested_work(&self, base: &Oid, all: &Oid) -> Result<()> {
        let moved = self.git.differences(base, all)?.into_iter().filter(|d| d.new.0 == GITLINK);
        let unpublished = |path: &PathBuf| {
            let dir = self.root.join(path);
            let unpushed = ["rev-list", "-1", "HEAD", "--not", "--remotes"];
            dir.join(".git").exists()
                && !Git::at(&dir).run(&unpushed).is_ok_and(|found| found.is_empty())
        };
        let mut nested: Vec<String> =
            moved.map(|d| d.path).filter(unpublished).map(|p| p.display().to_string()).collect();
        if self.root.join(".gitmodules").exists() {
            let dirty = [
                "submodule",
                "foreach",
                "-q",
                r#"test -z "$(git status --porcelain)" || echo "$sm_path""#,
            ];
            nested.extend(
                self.repository.moved_to(&self.root).run(&dirty)?.lines().map(String::from),
            );
        }
        match nested.first() {
            None => Ok(()),
            Some(path) => Err(Error::failed(format!(
                "{path} is a repository of its own, and the work inside it is in no commit that others can fetch"
            ))),
        }
    }

    /// The caller has made sure that all work in it is reachable from a ref. It is renamed first,
    /// so that a half-removed tree is never mistaken for an agent's work after a crash.
    pub fn remove(&self) -> Result<()> {
        if fs::rename(&self.root, self.root.with_extension(BEING_REMOVED)).is_err() {
            // It is gone already, or the disk is too full even for that.
            remove_all(&self.root)?;
        }
        crate::base::fault::point("removing");
        self.remove_rest()
    }

    fn remove_rest(&self) -> Result<()> {
        // Without this file other git commands pass over the entry while the rest of it goes.
        let _ = fs::remove_file(self.own_dir.join("gitdir"));
        remove_all(&self.own_dir)?;
        remove_all(&self.root.with_extension(BEING_REMOVED))
    }

    /// The root of the tree that was being removed, if `path` is what is left of one.
    pub fn root_of_remains(path: &Path) -> Option<PathBuf> {
        path.extension().is_some_and(|it| it == BEING_REMOVED).then(|| path.with_extension(""))
    }

    /// Completes the removal of the tree at `root`.
    pub fn remove_remains(root: &Path) -> Result<()> {
        let remains = root.with_extension(BEING_REMOVED);
        match Repo::find(Some(&remains)).ok().filter(|repo| repo.root == remains) {
            Some(repo) => Tree::at(root, &repo, &repo.git()).remove_rest(),
            None => remove_all(&remains),
        }
    }
}

/// A file that the commit has is not replaced.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.metadata()?.is_dir() {
        return from.read_dir()?.try_for_each(|entry| {
            let entry = entry?;
            let to = to.join(entry.file_name());
            match fs::read_link(entry.path()) {
                Ok(link) if to.symlink_metadata().is_err() => {
                    fs::create_dir_all(to.parent().unwrap_or(&to))
                        .and_then(|()| std::os::unix::fs::symlink(link, to))
                }
                Ok(_) => Ok(()),
                Err(_) => copy(&entry.path(), &to),
            }
        });
    }
    if to.symlink_metadata().is_err() {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        fs::copy(from, to)?;
    }
    Ok(())
}

fn remove_all(dir: &Path) -> Result<()> {
    let remove = || match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    };
    // Some tools, such as Go's module cache, make directories read-only.
    let forced = |_| {
        make_writable(dir);
        remove()
    };
    remove().or_else(forced).cannot(format_args!("remove {}", dir.display()))
}

fn make_writable(dir: &Path) {
    let _ = fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o700));
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}
