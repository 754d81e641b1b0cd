//! Running git so that the user's hooks, aliases and environment do not change what it does.

pub mod address;
mod author;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod config;
mod diff;
pub mod index_lock;
mod maintenance;
mod merge;
mod oid;
pub mod patch;
pub mod private;
pub mod reach;
pub mod repo;
mod retry;
pub mod trailer;

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

pub use author::Author;
pub use config::GitConfig;
pub use diff::{ChangeSize, Difference, Entry};
pub use merge::Merged;
pub use oid::Oid;

use crate::base::error::{Context, Error, Result};
use crate::base::subprocess;

/// What a hook or a parent git leaves in the environment to name some other repository.
const LOCATION_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// Git must leave no background process. `maintenance` is the one place that tidies up.
const NO_UPKEEP: [&str; 2] = ["gc.auto=0", "maintenance.auto=false"];

/// The objects that a ref points at must survive a power cut. Git stores and copies a big file piece
/// by piece, and holds a smaller one in memory.
const SETTINGS: [&str; 5] = [
    "core.bigFileThreshold=32m",
    "core.fsmonitor=false",
    "core.fsync=committed,reference",
    "core.fsyncMethod=batch",
    "log.showSignature=false",
];

/// The first switches off the hooks in files. The others switch off those that git's configuration
/// defines, for each event that a command of Tenure's can cause. Git 2.54 has such hooks but no
/// switch by event, so pushes also say `--no-verify`.
const NO_HOOKS: [&str; 12] = [
    "core.hooksPath=/dev/null",
    "hook.reference-transaction.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.pre-push.enabled=false",
    "hook.post-checkout.enabled=false",
    "hook.pre-commit.enabled=false",
    "hook.prepare-commit-msg.enabled=false",
    "hook.commit-msg.enabled=false",
    "hook.post-commit.enabled=false",
    "hook.pre-merge-commit.enabled=false",
    "hook.post-merge.enabled=false",
    "hook.post-rewrite.enabled=false",
];

/// Puts git into a sandbox.
pub trait Confine: std::fmt::Debug + Send + Sync {
    fn confine(&self, command: Command) -> Result<Command>;
}

/// Git, in one directory.
#[derive(Debug, Clone)]
pub struct Git {
    dir: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<String>,
    confinement: Option<Arc<dyn Confine>>,
}

impl Git {
    pub fn at(dir: &Path) -> Git {
        Git { dir: dir.to_owned(), variables: Vec::new(), settings: Vec::new(), confinement: None }
    }

    #[must_use]
    pub fn confined(self, confinement: Arc<dyn Confine>) -> Git {
        Git { confinement: Some(confinement), ..self }
    }

    #[must_use]
    pub fn with(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Git {
        self.variables.push((variable, value.as_ref().to_owned()));
        self
    }

    /// Adds `-c key=value`, which overrides the configuration.
    #[must_use]
    pub fn configured(mut self, setting: &str) -> Git {
        self.settings.push(setting.to_owned());
        self
    }

    /// The same settings, in another directory.
    #[must_use]
    pub fn moved_to(&self, dir: &Path) -> Git {
        Git { dir: dir.to_owned(), ..self.clone() }
    }

    /// A directory that this git can write to, also if it is confined to its `GIT_DIR`.
    pub fn scratch_dir(&self) -> Result<tempfile::TempDir> {
        let own = self.variables.iter().rfind(|(name, _)| *name == "GIT_DIR");
        own.map_or_else(tempfile::tempdir, |(_, dir)| tempfile::tempdir_in(dir))
            .cannot("make a scratch directory")
    }

    pub fn call<'a>(&'a self, args: &'a [&'a str]) -> Call<'a> {
        Call { git: self, args, input: &[], hooks: false, upkeep: false, limit: None }
    }

    /// Runs git and returns its output, without the last line feed. Any exit code but 0 is an
    /// error.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.call(args).run()
    }

    pub fn oid(&self, args: &[&str]) -> Result<Oid> {
        self.call(args).oid()
    }

    /// Like `run`, for commands that answer "no" with exit code 1, which gives `None`.
    pub fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let call = self.call(args);
        let output = call.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(text(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(call.failure(&output)),
        }
    }

    /// The commit that a name stands for, if this repository has it.
    pub fn commit(&self, name: &str) -> Result<Option<Oid>> {
        let name = format!("{name}^{{commit}}");
        let found = self.ask(&["rev-parse", "-q", "--verify", "--end-of-options", &name])?;
        found.as_deref().map(Oid::parse).transpose()
    }

    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.oid(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    pub fn contains(&self, tip: &Oid, commit: &Oid) -> Result<bool> {
        let args = ["merge-base", "--is-ancestor", commit.as_str(), tip.as_str()];
        Ok(tip == commit || self.ask(&args)?.is_some())
    }

    pub fn commit_tree(&self, tree: &Oid, parent: &Oid, message: &str, sign: bool) -> Result<Oid> {
        let sign = if sign { "--gpg-sign" } else { "--no-gpg-sign" };
        let args = ["commit-tree", sign, "-p", parent.as_str(), tree.as_str()];
        self.call(&args).input(message.as_bytes()).oid()
    }
}

pub struct Call<'a> {
    git: &'a Git,
    args: &'a [&'a str],
    input: &'a [u8],
    hooks: bool,
    /// The user's settings for `git gc` and `git maintenance` apply.
    upkeep: bool,
    limit: Option<Duration>,
}

impl<'a> Call<'a> {
    #[must_use]
    pub fn input(self, input: &'a [u8]) -> Self {
        Call { input, ..self }
    }

    #[must_use]
    pub fn with_hooks(self) -> Self {
        Call { hooks: true, ..self }
    }

    /// Sets a time limit, for calls that cross a network.
    #[must_use]
    pub fn within(self, limit: Duration) -> Self {
        Call { limit: Some(limit), ..self }
    }

    fn confined_command(&self) -> Result<Command> {
        match &self.git.confinement {
            Some(confinement) => confinement.confine(self.command()),
            None => Ok(self.command()),
        }
    }

    /// It is not confined. That is left to the caller.
    pub fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.git.dir);
        let no_upkeep = NO_UPKEEP.iter().filter(|_| !self.upkeep);
        for setting in
            SETTINGS.iter().chain(no_upkeep).chain(NO_HOOKS.iter().filter(|_| !self.hooks))
        {
            command.args(["-c", setting]);
        }
        command.args(self.git.settings.iter().flat_map(|setting| ["-c", setting]));
        for variable in LOCATION_VARIABLES {
            command.env_remove(variable);
        }
        command.envs([("LC_ALL", "C"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0")]);
        command.envs(self.git.variables.iter().map(|(name, value)| (name, value))).args(self.args);
        command
    }

    pub fn output(&self) -> Result<Output> {
        let output = subprocess::output(&mut self.confined_command()?, self.input, self.limit);
        output.map_err(|cause| self.not_run(cause))
    }

    /// For a command that only reads. Returns at most `most` bytes of its output, and whether that is
    /// all of it.
    pub fn head(&self, most: usize) -> Result<(Vec<u8>, bool)> {
        let mut kept = Vec::new();
        let keep = |bytes: &[u8]| subprocess::keep_beyond(most, &mut kept, bytes);
        let output =
            subprocess::stream(&mut self.confined_command()?, self.input, self.limit, keep);
        let (output, is_whole) = (output.map_err(|cause| self.not_run(cause))?, kept.len() <= most);
        if is_whole && !output.status.success() {
            return Err(self.failure(&output));
        }
        kept.truncate(most);
        Ok((kept, is_whole))
    }

    /// Gives this command's output, of any size, to `reader`, and returns what that prints.
    pub fn pipe_into(&self, reader: &Call<'_>) -> Result<String> {
        let piped = subprocess::pipe(
            &mut self.confined_command()?,
            self.input,
            &mut reader.confined_command()?,
        );
        let [written, read] = piped.map_err(|cause| self.not_run(cause))?;
        match (written.status.success(), read.status.success()) {
            (true, true) => Ok(text(&read.stdout)),
            // If the reader fails first, the writer dies of SIGPIPE and has no exit code.
            (false, false) if written.status.code().is_none() => Err(reader.failure(&read)),
            (false, _) => Err(self.failure(&written)),
            (true, false) => Err(reader.failure(&read)),
        }
    }

    fn not_run(&self, cause: std::io::Error) -> Error {
        let error = if cause.kind() == ErrorKind::NotFound && !self.git.dir.exists() {
            Error::failed(format!("cannot run git in {}: it is gone", self.git.dir.display()))
        } else if cause.kind() == ErrorKind::NotFound {
            Error::failed("cannot run git: it is not on PATH").hint("install git 2.39 or newer")
        } else {
            Error::failed(format!("git {}: {cause}", self.verb()))
        };
        error.caused_by(cause)
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output)) }
    }

    pub fn run(&self) -> Result<String> {
        Ok(text(&self.bytes()?))
    }

    pub fn oid(&self) -> Result<Oid> {
        Oid::parse(&self.run()?)
    }

    pub fn failure(&self, output: &Output) -> Error {
        let said = text(&output.stderr);
        let cause = if said.is_empty() { output.status.to_string() } else { said };
        Error::failed(format!("git {} failed in {}: {cause}", self.verb(), self.git.dir.display()))
    }

    fn verb(&self) -> &str {
        self.args.first().unwrap_or(&"")
    }
}

/// Where Git LFS keeps the repository's files.
pub fn large_files_dir(repo: &repo::Repo) -> Result<PathBuf> {
    let storage = repo.git().ask(&["config", "lfs.storage"])?.filter(|dir| !dir.is_empty());
    Ok(repo.git_dir.join(storage.as_deref().unwrap_or("lfs")))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)).into_owned()
}
