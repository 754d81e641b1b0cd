//! The sandbox: the system's bubblewrap around each step, and around git in a tree that a step had.
//!
//! [`Sandbox::mounts`] says what a process sees. A step also gets [`caches`], perhaps [`cli_state`]
//! and a [`proxy`], and is started through the [`launcher`]. docs/sandbox.md has the design.

mod advice;
mod bwrap;
mod caches;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod cli_state;
pub mod launcher;
mod mounts;
mod proxy;
mod step;
mod users_tree;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
pub use step::{Confined, Scope};
pub use users_tree::remove_placeholders;

use self::mounts::Mounts;
use crate::agent::Environment;
use crate::base::error::{Context, Result};
use crate::base::home::{Home, stable_hash};
use crate::base::subprocess;
use crate::domain::config::{Config, SandboxConfig};
use crate::domain::credentials;
use crate::git::repo::Repo;
use crate::presets::footprint;
use crate::store::slots::SlotTree;

/// In the state directory: the fleet's caches, and its agents' sessions.
pub const KEPT: &str = "sandbox";

/// One project's sandbox. It is stored with each tree, so that recovery confines git in the same way.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sandbox {
    settings: SandboxConfig,
    pass_env: Vec<String>,
    home: Home,
    repo: Repo,
}

impl Sandbox {
    /// `None` if it is switched off.
    pub fn of(config: &Config, home: &Home, repo: &Repo) -> Option<Sandbox> {
        config.sandbox.enabled.then(|| Sandbox {
            settings: config.sandbox.clone(),
            pass_env: config.agent.pass_env.clone(),
            home: home.clone(),
            repo: repo.clone(),
        })
    }

    /// For one of Tenure's own git commands in a slot's tree. It can run what the tree configures, so
    /// it gets a step's variables and no network.
    pub fn confine_git(&self, slot: &SlotTree, mut git: Command) -> Result<Command> {
        Environment::allowed(&self.pass_env).apply(&mut git);
        let mut mounts = self.mounts(&git);
        allow_slot(&mut mounts, slot);
        bwrap::helper(&mounts, &git)
    }

    /// What every process in the sandbox sees, before its tree is added.
    fn mounts(&self, command: &Command) -> Mounts {
        let Sandbox { settings, home, repo, .. } = self;
        let mut mounts = Mounts::new();
        mounts.keep_what_variables_name(command);
        let alternates = std::fs::read_to_string(repo.git_dir.join("objects/info/alternates"));
        let alternates = alternates.iter().flat_map(|text| text.lines()).map(Path::new);
        for path in alternates.chain([&*repo.root, &repo.git_dir]) {
            mounts.keep(path);
        }
        let homes = [Some(home.clone()), Home::usual().ok()].into_iter().flatten();
        let own = homes.flat_map(|it| [it.state().into(), it.config_file().with_file_name("")]);
        let of_clis = footprint::all()
            .flat_map(|cli| cli.state.into_iter().map(|dir| dir.path).chain(cli.other_logins));
        for path in own.chain(credentials::places()).chain(of_clis) {
            mounts.hide(&path);
        }
        // These stay read-only inside a directory that `writable` names.
        [&repo.root, &repo.git_dir].into_iter().for_each(|dir| mounts.read(dir));
        for path in &settings.writable {
            // One that cannot be made is left out, and a step that needs it is told so.
            let _ = std::fs::create_dir_all(&path.0);
            mounts.write(&path.0);
        }
        settings.readable.iter().for_each(|path| mounts.read(&path.0));
        settings.hidden_paths(&repo.project_dir()).for_each(|path| mounts.hide(&path));
        mounts
    }

    /// A directory for what this project's steps keep from one run to the next.
    fn kept_dir(&self, name: &str) -> Result<PathBuf> {
        self.home.dir(&kept_name(&self.repo, name))
    }
}

fn kept_name(repo: &Repo, name: &str) -> String {
    let project = stable_hash(repo.project_dir().as_os_str().as_encoded_bytes());
    format!("{KEPT}/{project:016x}/{name}")
}

/// It has a directory for each item and agent CLI.
pub fn sessions_dir(home: &Home, repo: &Repo) -> std::path::PathBuf {
    home.state().join(kept_name(repo, "sessions"))
}

/// Fails, with the remedy for this system, if the sandbox is on and no process can start in it.
pub fn verify(config: &Config, home: &Home, repo: &Repo) -> Result<()> {
    let Some(sandbox) = Sandbox::of(config, home, repo) else { return Ok(()) };
    let mut trial = Command::new("/bin/sh");
    trial.args(["-c", ":"]);
    let mut command = bwrap::helper(&sandbox.mounts(&trial), &trial)?;
    let output = subprocess::output(&mut command, &[], None).cannot("run bubblewrap")?;
    if output.status.success() { Ok(()) } else { Err(bwrap::failure(&output.stderr)) }
}

/// A sentence for each entry of `hidden` that hides nothing.
pub fn warnings(config: &Config, repo: &Repo) -> Result<Vec<String>> {
    let (dir, mut warnings) = (repo.project_dir(), Vec::new());
    for (text, _) in config.sandbox.hidden_entries(&dir).filter(|(_, paths)| !paths[0].exists()) {
        warnings.push(format!("`hidden` under [sandbox] names {text}, which does not exist"));
    }
    let tracked = hidden_but_tracked(config, repo)?;
    warnings.extend(tracked.map(|file| {
        format!(
            "`hidden` under [sandbox] covers {file}, but git tracks it, so every tree has a copy"
        )
    }));
    Ok(warnings)
}

/// The first such file. In the user's tree, an agent would commit it as removed.
pub fn hidden_but_tracked(config: &Config, repo: &Repo) -> Result<Option<String>> {
    let dir = repo.project_dir();
    let inside = |path: PathBuf| {
        Some(path.canonicalize().ok()?.strip_prefix(&repo.root).ok()?.to_str()?.to_owned())
    };
    let inside = Vec::from_iter(
        config.sandbox.hidden_paths(&dir).filter_map(inside).map(|it| format!("./{it}")),
    );
    if inside.is_empty() {
        return Ok(None);
    }
    let args = Vec::from_iter(
        ["ls-files", "-z", "--"].into_iter().chain(inside.iter().map(String::as_str)),
    );
    let listing = repo.git().with("GIT_LITERAL_PATHSPECS", "1").run(&args)?;
    Ok(listing.split_terminator('\0').next().map(String::from))
}

fn allow_slot(mounts: &mut Mounts, slot: &SlotTree) {
    mounts.write(&slot.root);
    mounts.write(&slot.git_dir());
    mounts.read(&slot.root.join(".git"));
}
