//! Git in a tree whose steps run in the sandbox.
//!
//! Such a tree's configuration, filters and nested repositories are its agent's, and git would run
//! them. The sandbox is stored beside the tree, so this holds for recovery and `clean` too, whatever
//! `tenure.toml` says by then.

use std::process::{Command, Stdio};

use super::Tree;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::home::Home;
use crate::domain::config::Config;
use crate::git::{self, Confine, Git, Oid};
use crate::store::slots::SlotTree;
use crate::store::target::NETWORK;
use crate::work::sandbox::Sandbox;

const FILE: &str = "sandbox";
/// Git LFS's store in the private git directory. It reads the user's through the alternates.
const LARGE_FILES: &str = "lfs";

#[derive(Debug)]
pub struct StoredSandbox(pub SlotTree);

impl Confine for StoredSandbox {
    fn confine(&self, command: Command) -> Result<Command> {
        match self.0.read::<Sandbox>(FILE)? {
            Some(sandbox) => sandbox.confine_git(&self.0, command),
            None => Ok(command),
        }
    }
}

impl Tree {
    pub(super) fn store_sandbox(&self, sandbox: Option<&Sandbox>) -> Result<()> {
        let slot = self.slot()?;
        sandbox.map_or_else(|| slot.remove(FILE), |sandbox| slot.write(FILE, sandbox))
    }

    /// If the stored one was deleted, the project's settings decide.
    pub(super) fn restore_sandbox(&self) -> Result<()> {
        if self.is_sandboxed() {
            return Ok(());
        }
        self.store_sandbox(
            Sandbox::of(&Config::of(&self.repo)?, &Home::find()?, &self.repo).as_ref(),
        )
    }

    pub(super) fn is_sandboxed(&self) -> bool {
        self.slot.as_ref().is_some_and(|slot| slot.file(FILE).try_exists().unwrap_or(true))
    }

    /// This git, with the confinement of the tree's own.
    pub(super) fn confine(&self, git: Git) -> Git {
        confine(git, self.slot.as_ref())
    }

    /// Where Git LFS writes, if that is not the user's store.
    pub(super) fn own_large_files(&self) -> Option<std::path::PathBuf> {
        self.is_sandboxed().then(|| self.git_dir.join(LARGE_FILES))
    }

    /// A confined git has no network, so what a partial clone or Git LFS lacks is fetched beforehand.
    /// Neither command runs a filter.
    pub(super) fn fetch_content(&self, commit: &Oid) -> Result<()> {
        let git = &self.repository;
        let nothing = git.oid(&["hash-object", "-t", "tree", "--stdin"])?;
        let read_all =
            ["diff-tree", "-r", "--shortstat", "--no-textconv", nothing.as_str(), commit.as_str()];
        git.call(&read_all).within(NETWORK).run()?;
        for remote in
            git.config()?.remotes().iter().filter(|_| self.repo.git_dir.join(LARGE_FILES).exists())
        {
            // One remote that has the files is enough, and the checkout says if none had.
            let _ =
                git.call(&["lfs", "fetch", &remote.name, commit.as_str()]).within(NETWORK).run();
        }
        Ok(())
    }

    /// Git LFS names each file by its content as it stores it, so none can replace one of the user's.
    pub(super) fn export_large_files(&self) -> Result<()> {
        let pattern = glob::Pattern::escape(&self.git_dir.to_string_lossy());
        let found = glob::glob(&format!("{pattern}/{LARGE_FILES}/objects/??/??/*"));
        let mut users = None;
        for file in found.into_iter().flatten().flatten() {
            let Ok(name) = file.strip_prefix(self.git_dir.join(LARGE_FILES)) else { continue };
            let users = match &users {
                Some(dir) => dir,
                None => &*users.insert(git::large_files_dir(&self.repo)?),
            };
            if users.join(name).exists() {
                continue;
            }
            let store = || {
                let file =
                    files::within(&self.git_dir, std::path::Path::new(LARGE_FILES).join(name))?;
                let content = files::open_plain(&file, std::fs::File::options().read(true))?;
                let mut clean = self.repository.call(&["lfs", "clean"]).command();
                clean.stdin(content).stdout(Stdio::null()).output()
            };
            let output = store().cannot("store a file of Git LFS")?;
            if !output.status.success() {
                let said = String::from_utf8_lossy(&output.stderr);
                return Err(Error::failed(format!("git lfs clean failed: {}", said.trim())));
            }
        }
        Ok(())
    }
}

pub(super) fn confine(git: Git, slot: Option<&SlotTree>) -> Git {
    match slot {
        Some(slot) => git.confined(std::sync::Arc::new(StoredSandbox(slot.clone()))),
        None => git,
    }
}
