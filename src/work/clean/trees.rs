//! Removing the trees under the state directory that no worker needs, after saving their work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Finding;
use crate::base::error::{Context, Error, Result};
use crate::base::{fault, files, random, sys};
use crate::domain::worker::{Worker, WorkerId};
use crate::git::repo::Repo;
use crate::git::{Author, Git};
use crate::store::ledger::Ledger;
use crate::store::saved;
use crate::store::slots::{InUse, SlotTree};
use crate::work::tree::{BEING_REMOVED, Tree};

/// Slots' trees are moved into a directory whose name begins so, and removed from there.
const FREED: &str = "freed-";

pub fn trees(ledger: &Ledger, dry_run: bool) -> Result<Vec<Finding>> {
    // Rows hold resolved paths, so the directory is resolved too. Links inside it are not followed.
    let dir = files::unless_missing(ledger.home().state().join("trees").canonicalize());
    let Some(dir) = dir.cannot("resolve the state directory")? else { return Ok(Vec::new()) };
    let root = |path: PathBuf| SlotTree::at(&path).map_or(path, |slot| slot.root);
    let paths: BTreeSet<PathBuf> = files::entries(&dir)?.into_iter().map(root).collect();
    let finding = |path: PathBuf| {
        let slot = SlotTree::at(&path);
        let bytes = size(&path) + slot.as_ref().map_or(0, |slot| size(&slot.state_dir()));
        let (removed, reason) = match (Cleaner { ledger, dry_run }).remove(&path, slot) {
            Ok(reason) => (true, reason),
            Err(error) => (false, error.message),
        };
        Finding { path, removed, reason, bytes }
    };
    Ok(paths.into_iter().map(finding).collect())
}

/// Its functions return why a tree could be removed, or fail with why it has to stay.
#[derive(Clone, Copy)]
struct Cleaner<'a> {
    ledger: &'a Ledger,
    dry_run: bool,
}

impl Cleaner<'_> {
    fn remove(self, path: &Path, slot: Option<SlotTree>) -> Result<String> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let release_1 = name.rsplit_once('-').and_then(|(id, _)| id.parse::<WorkerId>().ok());
        let half_removed = path.extension().is_some_and(|it| it == BEING_REMOVED);
        match (slot, release_1) {
            _ if path.is_symlink() => Err(Error::failed("it is no worker's tree")),
            (Some(slot), _) => self.remove_slot(&slot),
            (None, Some(id)) => self.remove_linked(path, id, half_removed),
            (None, None) if half_removed && name.starts_with(FREED) => {
                (!self.dry_run).then(|| files::remove(path)).transpose()?;
                Ok("its work was saved, and its removal was cut short".into())
            }
            (None, None) => Err(Error::failed("it is no worker's tree")),
        }
    }

    fn remove_slot(self, slot: &SlotTree) -> Result<String> {
        let user_of = |ledger: &Ledger| {
            let uses = |own: SlotTree| [own.for_check(), own.for_reading(), own].contains(slot);
            Result::<_>::Ok(
                ledger.live()?.into_iter().find(|row| SlotTree::of(row).is_some_and(uses)),
            )
        };
        // The rows are read after this file, so the worker that wrote it is sure to be known.
        let in_use = slot.in_use()?;
        self.refuse_if_used(&slot.root, user_of(self.ledger)?.as_ref())?;
        let reason = match &in_use {
            Some(in_use) => self.save(slot, in_use)?,
            None if slot.has_lost_its_state() => {
                return Err(Error::failed(
                    "its git directory was deleted, so nothing in it can be saved; remove it yourself",
                ));
            }
            None if slot.is_warm() => {
                "it is a free slot with a cache, which is made again when needed".into()
            }
            None => "its work was saved, and its removal was cut short".into(),
        };
        if self.dry_run {
            return Ok(reason);
        }
        // The broker gives slots out under the same lock.
        let freed = slot.root.with_file_name(format!("{FREED}{}.{BEING_REMOVED}", random::name()?));
        self.ledger.lock(|locked| {
            let worker = |in_use: &Option<InUse>| in_use.as_ref().map(|it| it.worker);
            if user_of(locked)?.is_some() || worker(&slot.in_use()?) != worker(&in_use) {
                return Err(Error::busy("a worker took it just now"));
            }
            slot.give_back(None)?;
            let move_away = || {
                std::fs::create_dir(&freed)?;
                files::unless_missing(std::fs::rename(&slot.root, freed.join("tree")))?;
                files::unless_missing(std::fs::rename(slot.state_dir(), freed.join("state")))
            };
            move_away().cannot(format_args!("remove {}", slot.root.display()))
        })?;
        files::remove(&freed).map(|()| reason)
    }

    fn save(self, slot: &SlotTree, InUse { repo, worker, item, start }: &InUse) -> Result<String> {
        let tree = open(&slot.root, repo)?;
        let row = self.ledger.worker(*worker)?.filter(|row| row.tree == slot.root);
        let had_agent = slot.is_for_work() && row.as_ref().is_none_or(|row| row.progress.launched);
        if self.dry_run {
            had_agent.then(|| tree.refuse_nested_work(start, start)).transpose()?;
            return Ok(format!("{worker} left it behind; any work in it would be saved first"));
        }
        let saved = match row.filter(|row| row.progress.saved.is_none()) {
            _ if !had_agent => None,
            Some(row) => tree.save_work_of(self.ledger, &row)?.and_then(|row| row.progress.saved),
            None => tree.save_all(item.as_ref(), *worker, start)?,
        };
        tree.release_base()?;
        Ok(match saved {
            Some(saved) => format!("{worker} left it behind; saved as {}", saved.name),
            None => format!("{worker} left it behind, with no work in it"),
        })
    }

    /// For a tree of release 1, which is a linked worktree that is named after its worker.
    fn remove_linked(self, path: &Path, id: WorkerId, half_removed: bool) -> Result<String> {
        let root = if half_removed { path.with_extension("") } else { path.to_owned() };
        let row = self.ledger.worker(id)?.filter(|row| row.tree == root);
        self.refuse_if_used(path, row.as_ref().filter(|row| row.state.is_live()))?;
        let found = Repo::find(Some(path)).ok().filter(|repo| repo.root == path);
        let repo = row.as_ref().map(|row| row.repo.clone()).or(found);
        if half_removed {
            if !self.dry_run {
                repo.map_or_else(|| files::remove(path), |repo| open(&root, &repo)?.remove())?;
            }
            return Ok("its work was saved, and its removal was cut short".into());
        }
        let repo = repo.ok_or_else(|| {
            Error::failed("it belongs to no repository, so nothing in it can be saved")
        })?;
        let tree = open(path, &repo)?;
        let head = tree.git.oid(&["rev-parse", "HEAD"])?;
        let status =
            ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
        let dirty = !tree.git.run(&status)?.is_empty();
        let reachable =
            !tree.git.run(&["for-each-ref", "--count=1", "--contains", head.as_str()])?.is_empty();
        let base = row.as_ref().and_then(|row| row.base.clone()).unwrap_or_else(|| head.clone());
        let reason = match (dirty, reachable) {
            (true, _) => "it has changes that are not committed",
            (false, false) => "it has commits that no ref reaches",
            (false, true) => "all that it holds is reachable from a ref",
        };
        if self.dry_run {
            tree.refuse_nested_work(&base, &head)?;
            let saving = if dirty || !reachable { "; they would be saved first" } else { "" };
            return Ok(format!("{reason}{saving}"));
        }
        let item = row.as_ref().and_then(Worker::item);
        let saved = match tree.save_all(item, id, &base)? {
            None if !reachable => Some(saved::save(&tree.git, item, id, &base, &head)?),
            saved => saved,
        };
        fault::point("rescued");
        tree.remove()?;
        Ok(format!(
            "{reason}{}",
            saved.map(|it| format!("; saved as {}", it.name)).unwrap_or_default()
        ))
    }

    fn refuse_if_used(self, path: &Path, live: Option<&Worker>) -> Result<()> {
        match live {
            // A real run recovers dead workers first, which ends their processes.
            Some(row) if self.dry_run && row.is_orphaned() => return Ok(()),
            Some(row) => {
                return Err(Error::busy(format!(
                    "worker {} is at work on {}",
                    row.id,
                    row.subject()
                )));
            }
            None => {}
        }
        let inside =
            |pid: &u32| sys::working_directory(*pid).is_some_and(|dir| dir.starts_with(path));
        match sys::pids().cannot("list processes")?.into_iter().find(inside) {
            Some(pid) => Err(Error::busy(format!("process {pid} is in it"))),
            None => Ok(()),
        }
    }
}

/// Git runs in the git directory, since the user's tree may be gone.
fn open(root: &Path, repo: &Repo) -> Result<Tree> {
    let git = Git::at(&repo.git_dir);
    Ok(Tree::at(root, repo, &Author::of(&git.config()?).applied_to(git)))
}

fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(file) if file.is_dir() => {
            path.read_dir().into_iter().flatten().flatten().map(|entry| size(&entry.path())).sum()
        }
        Ok(file) => file.len(),
        Err(_) => 0,
    }
}
