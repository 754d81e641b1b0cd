//! Getting all work in a tree into the user's repository, under a ref.

use std::path::PathBuf;

use tenure_lease::ItemId;

use super::Tree;
use super::deleted::is_gone;
use super::submodules::GITLINK;
use crate::base::error::{Error, Result};
use crate::domain::outcome::Saved;
use crate::domain::worker::{Worker, WorkerId};
use crate::git::{Git, Oid, private};
use crate::store::ledger::Ledger;
use crate::store::saved;

impl Tree {
    /// `false` only if the tree surely holds no work. An error must not read as "nothing to save".
    pub fn may_hold_work(&self) -> bool {
        match &self.slot {
            Some(slot) if !slot.is_for_work() => false,
            Some(slot) => slot.has_lost_its_state() || !matches!(slot.in_use(), Ok(None)),
            None => !is_gone(&self.root) || !is_gone(&self.git_dir.join("gitdir")),
        }
    }

    /// Saves what this worker has not, and returns its changed row if there was such work. An agent's
    /// finished work becomes its result.
    pub fn save_work_of(&self, ledger: &Ledger, row: &Worker) -> Result<Option<Worker>> {
        let is_unsaved =
            row.progress.launched && row.progress.saved.is_none() && self.may_hold_work();
        let Some(start) = row.base.as_ref().filter(|_| is_unsaved) else { return Ok(None) };
        let finished = self.is_finished_by(row.id);
        let Some(saved) = self.save_all(row.item(), row.id, start)? else { return Ok(None) };
        crate::base::fault::point("salvaging");
        let record = |row: &mut Worker| {
            row.progress.result = finished.then(|| Saved { uncommitted: true, ..saved.clone() });
            row.progress.saved = Some(saved);
        };
        ledger.lock(|locked| locked.amend(row.id, record)).map(Some)
    }

    /// Saves the tree as it is, with every commit that was made in it. `None` if it holds nothing
    /// beyond `start`. After an error the tree must be kept.
    pub fn save_all(
        &self,
        item: Option<&ItemId>,
        worker: WorkerId,
        start: &Oid,
    ) -> Result<Option<Saved>> {
        let was_whole = !self.is_deleted().unwrap_or(false);
        match self.save_as_it_is(item, worker, start) {
            Err(_) if was_whole && self.is_deleted()? => self.save_as_it_is(item, worker, start),
            saved => saved,
        }
    }

    fn save_as_it_is(
        &self,
        item: Option<&ItemId>,
        worker: WorkerId,
        start: &Oid,
    ) -> Result<Option<Saved>> {
        self.make_root()?;
        self.replace_lost_git_dir(item, worker, start)?;
        // If the files cannot be read, the commits are still saved.
        let all = match self.snapshot() {
            // The files that a deleted tree lacks are not taken for files that the agent removed.
            Err(_) if self.is_deleted()? => self.stage("--ignore-removal"),
            all => all,
        };
        let head = self.git.commit("HEAD")?.unwrap_or_else(|| start.clone());
        let commit = match &all {
            Ok(all) if *all != self.git.tree_of(&head)? => self.git.commit_tree(
                all,
                &head,
                &format!("Unfinished work of {worker}\n"),
                false,
            )?,
            Ok(_) | Err(_) => head.clone(),
        };
        let commit = self.also_reaching(&commit, &self.other_commits(&head)?)?;
        let save = || {
            self.export(&[&commit], start)?;
            saved::save(&self.repository, item, worker, start, &commit)
        };
        let saved = (commit != *start).then(save).transpose()?;
        self.refuse_nested_work(start, &all?).map(|()| saved)
    }

    /// Copies commits and tree objects into the user's repository, which has `base`.
    pub fn export(&self, objects: &[&Oid], base: &Oid) -> Result<()> {
        if self.slot.is_none() {
            return Ok(());
        }
        let confined = self.is_sandboxed().then(|| self.confine(self.repository.clone()));
        private::export(&self.git_dir, (&self.repository, confined.as_ref()), objects, base)?;
        confined.map_or(Ok(()), |_| self.export_large_files())
    }

    /// Stages all that is not ignored, and returns it as a tree object. Call it only while no step
    /// runs: it removes the lock files of a git that was killed here. Fails if the tree was deleted.
    pub fn snapshot(&self) -> Result<Oid> {
        self.refuse_if_deleted()?;
        let had_link = !is_gone(&self.root.join(".git"));
        let all = self.stage("--all");
        if had_link && is_gone(&self.root.join(".git")) {
            // A deletion that was under way may have been staged as if it were the agent's change.
            self.make_root()?;
            self.unstage_removals()?;
            return Err(self.gone());
        }
        all
    }

    fn unstage_removals(&self) -> Result<()> {
        let head = self.git.oid(&["rev-parse", "HEAD"])?;
        let staged = self.git.staged_changes(&head)?;
        self.git
            .reset_entries(&head, staged.iter().filter(|it| it.is_removal()).map(|it| &*it.path))
    }

    fn stage(&self, removals: &str) -> Result<Oid> {
        self.remove_lock_files()?;
        // Release 1 kept the list of copied files here.
        let ignored = Some(self.git_dir.join("tenure-ignore")).filter(|file| file.exists());
        let ignoring = ignored.map(|file| format!("core.excludesFile={}", file.display()));
        let git = ignoring.iter().fold(self.git.clone(), |git, setting| git.configured(setting));
        let args = ["add", removals, "--sparse", "."];
        let add = git.call(&args);
        if !add.output().is_ok_and(|added| added.status.success() && added.stderr.is_empty()) {
            self.make_readable()?;
            add.run()?;
        }
        git.oid(&["write-tree"])
    }

    fn remove_lock_files(&self) -> Result<()> {
        let locks = ["index.lock", "HEAD.lock", "ORIG_HEAD.lock", "reftable/tables.list.lock"];
        locks.iter().try_for_each(|lock| crate::base::files::remove_within(&self.git_dir, lock))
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
            // If git cannot tell, there may be work.
            let finds_nothing = |args: &[&str]| {
                let output = self.confine(Git::at(&dir)).call(args).output();
                output.is_ok_and(|it| {
                    it.status.success() && it.stdout.is_empty() && it.stderr.is_empty()
                })
            };
            if is_gone(&dir.join(".git")) {
                // A submodule's commits are in the tree's git directory, and outlast its files.
                return !is_gone(&self.git_dir.join("modules").join(path));
            }
            !(finds_nothing(&unpushed) && finds_nothing(&["status", "--porcelain"]))
        };
        let mut nested: Vec<String> =
            moved.map(|d| d.path).filter(unpublished).map(|p| p.display().to_string()).collect();
        if self.root.join(".gitmodules").exists() {
            let dirty = [
                "submodule",
                "foreach",
                "-q",
                r#"found=$(git status --porcelain 2>&1) && test -z "$found" || echo "$sm_path""#,
            ];
            nested.extend(
                self.confine(self.repository.moved_to(&self.root))
                    .run(&dirty)?
                    .lines()
                    .map(String::from),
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
