//! Getting all work in a tree into the user's repository, under a ref.

use std::path::PathBuf;

use tenure_lease::ItemId;

use super::Tree;
use super::submodules::GITLINK;
use crate::base::error::{Context, Error, Result};
use crate::domain::outcome::Saved;
use crate::domain::worker::WorkerId;
use crate::git::{Git, Oid, private};
use crate::store::saved;

impl Tree {
    /// `false` only if the tree surely holds no work. An error must not read as "nothing to save".
    pub fn may_hold_work(&self) -> bool {
        match &self.slot {
            Some(slot) => !slot.is_for_check() && !matches!(slot.in_use(), Ok(None)),
            None => self.root.try_exists().unwrap_or(true),
        }
    }

    /// Saves the tree as it is, with every commit that was made in it. `None` if it holds nothing
    /// beyond `start`. After an error the tree must be kept.
    pub fn save_all(
        &self,
        item: Option<&ItemId>,
        worker: WorkerId,
        start: &Oid,
    ) -> Result<Option<Saved>> {
        // Someone may have deleted the files. The commits are in the git directory all the same.
        let has_files = self.root.try_exists().unwrap_or(true);
        std::fs::create_dir_all(&self.root).cannot("make the tree's directory")?;
        let head = self.git.commit("HEAD")?.unwrap_or_else(|| start.clone());
        let committed = self.git.tree_of(&head)?;
        let all = if has_files { self.snapshot()? } else { committed.clone() };
        let commit = match all == committed {
            true => head.clone(),
            false => self.git.commit_tree(
                &all,
                &head,
                &format!("Unfinished work of {worker}\n"),
                false,
            )?,
        };
        let commit = self.also_reaching(&commit, &self.other_commits(&head)?)?;
        let save = || {
            self.export(&[&commit], start)?;
            saved::save(&self.repository, item, worker, start, &commit)
        };
        let saved = (commit != *start).then(save).transpose()?;
        self.refuse_nested_work(start, &all).map(|()| saved)
    }

    /// Copies commits and tree objects into the user's repository, which has `base`.
    pub fn export(&self, objects: &[&Oid], base: &Oid) -> Result<()> {
        match self.slot {
            Some(_) => private::export(&self.git_dir, &self.repository, objects, base),
            None => Ok(()),
        }
    }

    /// Stages all that is not ignored, and returns it as a tree object. Call it only while no step
    /// runs: it removes the lock files of a git that was killed here.
    pub fn snapshot(&self) -> Result<Oid> {
        for lock in ["index.lock", "HEAD.lock", "ORIG_HEAD.lock", "reftable/tables.list.lock"] {
            crate::base::files::remove(&self.git_dir.join(lock))?;
        }
        // Release 1 kept the list of copied files here.
        let ignored = Some(self.git_dir.join("tenure-ignore")).filter(|file| file.exists());
        let ignoring = ignored.map(|file| format!("core.excludesFile={}", file.display()));
        let git = ignoring.iter().fold(self.git.clone(), |git, setting| git.configured(setting));
        git.run(&["add", "-A", "--sparse"])?;
        git.oid(&["write-tree"])
    }

    /// The newest commits that were made here and that `head` does not reach: those on the agent's
    /// other branches and in its stash, and those that only a reflog knows.
    pub fn other_commits(&self, head: &Oid) -> Result<Vec<Oid>> {
        let (revisions, input): (&[&str], _) = match self.slot {
            Some(_) => {
                (&["--all", "--reflog", "--not", "--remotes"], private::copied_tips(&self.git_dir)?)
            }
            None => (&["--not", "--glob=refs/*"], self.visited(head)?.into_bytes()),
        };
        let args = [
            &["rev-list", "--parents", "--ignore-missing", "--stdin"],
            revisions,
            &[head.as_str()],
        ]
        .concat();
        let lost = self.git.call(&args).input(&input).run()?;
        let parents: Vec<&str> = lost.lines().flat_map(|line| line.split(' ').skip(1)).collect();
        let commits = lost.lines().filter_map(|line| line.split(' ').next());
        commits.filter(|oid| !parents.contains(oid)).map(Oid::parse).collect()
    }

    /// The commits that a linked worktree's HEAD has been at. It shares every other ref.
    fn visited(&self, head: &Oid) -> Result<String> {
        // Git walks no reflog from a branch that has no commit yet.
        if self.git.commit("HEAD")?.is_none() {
            self.git.run(&["update-ref", "--no-deref", "HEAD", head.as_str()])?;
        }
        self.git.run(&["rev-list", "--walk-reflogs", "HEAD", "--"])
    }

    /// A commit with the content of `commit`, from which the others can be reached too. Its message
    /// names the branches that they were on.
    pub fn also_reaching(&self, commit: &Oid, others: &[Oid]) -> Result<Oid> {
        if others.is_empty() {
            return Ok(commit.clone());
        }
        let refs = self.git.run(&["for-each-ref", "--format=%(objectname) %(refname)"])?;
        let is_other = |line: &&str| others.iter().any(|other| line.starts_with(other.as_str()));
        let names: String = refs.lines().filter(is_other).map(|line| format!("{line}\n")).collect();
        let message =
            format!("The work as it was left, and the other commits that were made\n\n{names}");
        let tree = format!("{commit}^{{tree}}");
        let mut args = vec!["commit-tree", "--no-gpg-sign", &tree];
        args.extend([commit].into_iter().chain(others).flat_map(|parent| ["-p", parent.as_str()]));
        self.git.call(&args).input(message.as_bytes()).oid()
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
}
