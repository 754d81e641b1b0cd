//! Which repository a command acts on.

use std::path::{Path, PathBuf};

use crate::git::repo::Repo;
use crate::guard::denial::{Rule, Verdict};
use crate::guard::rules::args::Args;
use crate::guard::scene::resolve;
use crate::guard::walk::Walk;

impl Walk<'_> {
    /// Whether the command acts on the shared repository, and not on a scratch one. `changes_tree`
    /// says whether the command changes a working tree.
    pub(super) fn git_is_shared(&self, global: &Args<'_>, changes_tree: bool) -> Verdict<bool> {
        let mut ours = false;
        for dir in self.git_dirs(global) {
            let Some(dir) = dir else { return Ok(true) };
            if self.scene.is_scratch(&dir) {
                ours |= Repo::find(Some(&dir))
                    .is_ok_and(|repo| repo.git_dir == self.scene.repo.git_dir);
                continue;
            }
            let outside = changes_tree && !dir.starts_with(&self.scene.tree);
            Rule::Outside.denies_if(
                outside,
                format_args!("git would change {}, which is outside your tree", dir.display()),
            )?;
            ours |= !self.is_nested_repository(&dir);
        }
        Ok(ours)
    }

    /// Whether the command is sure to act on an attempt's private git directory alone.
    pub(super) fn git_is_private(&self, global: &Args<'_>) -> bool {
        let is_private = |dir: &PathBuf| self.scene.is_in_private_git_dir(dir);
        !self.shell.variables.contains_key("GIT_COMMON_DIR")
            && self.git_dirs(global).iter().all(|dir| dir.as_ref().is_some_and(is_private))
    }

    /// The resolved directories that choose the repository. `None` for one that only running could tell.
    fn git_dirs(&self, global: &Args<'_>) -> Vec<Option<PathBuf>> {
        let set = ["GIT_DIR", "GIT_WORK_TREE"]
            .map(|name| self.shell.variables.get(name).map(String::as_str));
        let named =
            global.values("--git-dir --work-tree").into_iter().chain(set.into_iter().flatten());
        named.chain(["."]).map(|dir| Some(resolve(&self.path(dir)?, true))).collect()
    }

    /// Whether a directory belongs to a repository of its own inside the tree. A submodule does not.
    fn is_nested_repository(&self, dir: &Path) -> bool {
        let inside = |root: &Path| root.starts_with(&self.scene.tree) && root != self.scene.tree;
        match Repo::holding(dir) {
            Some(repo) if inside(&repo.root) => {
                inside(&repo.git_dir) && !repo.git_dir.starts_with(&self.scene.repo.git_dir)
            }
            _ => self.made.iter().any(|made| inside(made) && dir.starts_with(made)),
        }
    }
}
