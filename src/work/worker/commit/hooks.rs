//! Finding and running the hooks of a commit.
//!
//! Each is run by itself, with `git hook run`. Unlike `git commit`, that tells which one failed, and
//! lets several messages be tried after one run of `pre-commit`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Committer, Failure};
use crate::base::error::{Context, Result};
use crate::base::files::{read_at_most, read_plain, unless_missing};
use crate::base::subprocess::Stream;
use crate::domain::message;
use crate::domain::outcome::Ending;
use crate::git::Author;
use crate::git::repo::Repo;
use crate::git::trailer::Trailer;
use crate::store::log::Log;
use crate::work::sandbox::Scope;
use crate::work::worker::setup::Steps;
use crate::work::worker::supervisor::Observer;

/// For a commit message that a hook has edited, and for the tree's git configuration.
const LARGEST_FILE: u64 = 16_000_000;

/// The files by which a project configures a hook manager, and the command that installs its hooks.
const MANAGERS: [(&str, &str); 6] = [
    (".pre-commit-config.yaml", "pre-commit install"),
    (".husky", "npx husky"),
    ("lefthook.yml", "lefthook install"),
    ("lefthook.yaml", "lefthook install"),
    (".lefthook.yml", "lefthook install"),
    ("lefthook.toml", "lefthook install"),
];

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Hook {
    PreCommit,
    PrepareCommitMsg,
    CommitMsg,
    PostCommit,
}

impl Hook {
    pub const ALL: [Hook; 4] =
        [Hook::PreCommit, Hook::PrepareCommitMsg, Hook::CommitMsg, Hook::PostCommit];
}

/// The scripts of a commit's hooks, as a directory had them at one moment.
#[derive(Default)]
pub struct HookScripts(Vec<(Hook, Vec<u8>)>);

impl HookScripts {
    /// One that cannot be read cannot run either.
    pub fn read(dir: &Path) -> HookScripts {
        let script = |hook: Hook| {
            let file = Some(dir.join(hook.to_string())).filter(|file| is_executable(file))?;
            Some((hook, read_at_most(&file, LARGEST_FILE).ok()?))
        };
        HookScripts(Hook::ALL.into_iter().filter_map(script).collect())
    }
}

/// The hooks of one tree.
pub struct Hooks {
    git_dir: PathBuf,
    dir: PathBuf,
    /// The events for which git's configuration defines a hook.
    configured: Vec<String>,
    /// The last hook did not end in time.
    pub timed_out: bool,
}

impl Hooks {
    pub fn find(git_dir: PathBuf, dir: PathBuf, author: &Author) -> Result<Hooks> {
        // `setup` may have defined some in the tree's own configuration.
        let config = unless_missing(read_plain(&git_dir.join("config"), LARGEST_FILE));
        let config = config.cannot("read the tree's git configuration")?.unwrap_or_default();
        let config = String::from_utf8_lossy(&config);
        let events = config.lines().filter_map(|line| line.trim().strip_prefix("event = "));
        let configured = events.map(String::from).chain(author.hook_events.clone()).collect();
        Ok(Hooks { git_dir, dir, configured, timed_out: false })
    }

    pub fn has(&self, hook: Hook) -> bool {
        let name = hook.to_string();
        is_executable(&self.dir.join(&name)) || self.configured.contains(&name)
    }

    /// A sentence for each hook that the project seems to expect, and that git would pass over.
    pub fn skipped(&self, root: &Path, repo: &Repo) -> Vec<String> {
        let shown = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
        // Only those of the user's hooks that can run are installed in a tree's git directory.
        let source = if self.dir.starts_with(&self.git_dir) {
            &repo.git_dir.join("hooks")
        } else {
            &self.dir
        };
        let unusable = |hook: &Hook| {
            let file = source.join(hook.to_string());
            (!self.has(*hook) && file.symlink_metadata().is_ok() && !is_executable(&file)).then(
                || {
                    format!(
                        "the {hook} hook did not run, because {} is not an executable file",
                        shown(&file)
                    )
                },
            )
        };
        let (mut warnings, dir) =
            (Vec::from_iter(Hook::ALL.iter().filter_map(unusable)), shown(&self.dir));
        let has_any = fs::read_dir(&self.dir).is_ok_and(|mut it| it.next().is_some());
        if !has_any && self.configured.is_empty() {
            let manager = MANAGERS.iter().find(|(file, _)| root.join(file).exists());
            if let Some((file, install)) = manager {
                warnings.push(format!(
                    "the hooks in {file} did not run, because they are not installed; run `{install}`, or add that to `setup`"
                ));
            } else if self.dir.starts_with(root) && !self.dir.exists() {
                warnings.push(format!(
                    "no hook ran, because core.hooksPath names {dir}, which does not exist; have `setup` make it"
                ));
            }
        }
        warnings
    }
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// Watches for lefthook's script, which exits with 0 if lefthook itself is missing.
#[derive(Default)]
struct Output {
    lacks_lefthook: bool,
}

impl Observer for Output {
    fn hear(&mut self, _: Stream, bytes: &[u8], log: &mut Log) {
        self.lacks_lefthook |=
            String::from_utf8_lossy(bytes).contains("Can't find lefthook in PATH");
        log.write(bytes);
    }
}

impl Committer<'_> {
    /// Fails if git would no longer run a hook that the tree had `before` its agent ran, as after
    /// `git clean -x` or a new `core.hooksPath`. A new tree has them all again.
    pub fn require_hooks(&self, before: &HookScripts) -> Result<(), Failure> {
        let now = HookScripts::read(&self.hooks.dir);
        let Some((hook, _)) = before.0.iter().find(|script| !now.0.contains(script)) else {
            return Ok(());
        };
        let cause = format!(
            "the agent removed or changed the {hook} hook, so its work is committed in a new tree"
        );
        Err(Failure::Other(Ending::Interrupted.because(cause)))
    }

    /// Passes a message through the hooks, and returns it as it is to be published.
    pub(super) fn offer(
        &mut self,
        candidate: &str,
        trailer: &Trailer,
        is_new: bool,
    ) -> Result<String, Failure> {
        let mut message = trailer.append_to(candidate);
        if is_new {
            message = self.edit(Hook::PrepareCommitMsg, &message, trailer)?;
        }
        let edited = self.edit(Hook::CommitMsg, &message, trailer)?;
        if edited != message {
            // Tenure has moved its trailer to the end, so the hook has not seen this very text.
            self.edit(Hook::CommitMsg, &edited, trailer)?;
        }
        Ok(edited)
    }

    /// The message as the hook leaves it, with Tenure's trailer last and nothing added twice.
    fn edit(&mut self, hook: Hook, message: &str, trailer: &Trailer) -> Result<String, Failure> {
        if !self.hooks.has(hook) {
            return Ok(message.to_owned());
        }
        let file = self.hooks.git_dir.join("COMMIT_EDITMSG");
        crate::base::files::remove(&file)?;
        fs::write(&file, message).cannot("write the commit message")?;
        let subject = message.lines().next().unwrap_or_default();
        self.steps.supervisor.log.note(format_args!("{hook}: {subject}"));
        let name = file.to_string_lossy();
        let source = (hook == Hook::PrepareCommitMsg).then_some("message");
        self.run(hook, &Vec::from_iter([&*name].into_iter().chain(source)))?;
        let edited = read_plain(&file, LARGEST_FILE).cannot("read the commit message")?;
        let edited = Trailer::strip(&String::from_utf8_lossy(&edited));
        Ok(trailer.append_to(&message::without_repeats(message, &edited)))
    }

    pub(super) fn run(&mut self, hook: Hook, args: &[&str]) -> Result<(), Failure> {
        let (name, root) = (hook.to_string(), &self.tree.root);
        let args = [&["hook", "run", "--ignore-missing", &name, "--"], args].concat();
        let mut command = self.tree.git.call(&args).with_hooks().command();
        // Hooks are the project's own tools, and expect the environment of `git commit`.
        command.env_remove("LC_ALL").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        command.env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root));
        command.env("GIT_INDEX_FILE", self.hooks.git_dir.join("index")).env("GIT_EDITOR", ":");
        let Steps { supervisor, lease, .. } = &mut self.steps;
        supervisor.go_on(lease.as_deref_mut()).map_err(Failure::Other)?;
        let (step, mut output) =
            (supervisor.start(command, &[], Scope::of(root))?, Output::default());
        let mut finished = supervisor.finish(step, lease.as_deref_mut(), &mut output)?;
        finished.add_advice(&mut supervisor.log);
        if output.lacks_lefthook {
            self.warn(format!(
                "the {hook} hook did not run, because it cannot find lefthook; have `setup` install it"
            ));
        }
        self.hooks.timed_out = finished.timed_out();
        let failure = if finished.halted() { Failure::Other } else { Failure::Hook };
        let what = format!("the {hook} hook");
        finished.verdict(&what, Ending::CommitFailed, Ending::CommitFailed).map_err(failure)
    }
}
