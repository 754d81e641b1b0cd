//! Where an agent is at work, and what it may do to a path from there.

use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};

use super::ProtectedFiles;
use super::denial::{Rule, Verdict};
use super::policy::Policy;
use crate::base::error::{Error, Result};
use crate::base::family::{self, Mark};
use crate::base::home::Home;
use crate::domain::config::{Config, HostConfig};
use crate::domain::worker::Worker;
use crate::git::Git;
use crate::git::repo::{self, Repo};
use crate::presets::footprint;
use crate::store::ledger::Ledger;

/// Of those that `protect` covers, as many as a `find` is tried on.
const MOST_PROTECTED_PATHS: usize = 10_000;

/// Who asks.
pub struct Caller {
    pub home: Home,
    pub worker: Option<Worker>,
    /// The one that lists the worker, kept open for recording a denial.
    pub ledger: Option<Ledger>,
}

impl Caller {
    /// A worker's family is known by its mark, which no change of the environment removes. The
    /// environment only suggests the ledger to look in, and failing that an ancestor's does.
    pub fn find() -> Result<Caller> {
        let Some(mark) = Mark::current() else {
            return Ok(Caller { home: Home::find()?, worker: None, ledger: None });
        };
        for home in Home::find()
            .ok()
            .into_iter()
            .chain(std::iter::once_with(family::ancestral_homes).flatten())
        {
            let ledger = Ledger::look(&home)?;
            if let Some(row) = ledger.marked(mark)? {
                return Ok(Caller { home, worker: Some(row), ledger: Some(ledger) });
            }
        }
        Err(Error::failed("this process runs under a worker that no ledger in reach lists as live"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Touch {
    /// Adds an entry and harms nothing that is there, as `mkdir` does.
    Create,
    /// Changes the file, or what it links to.
    Write,
    /// Removes or replaces the entry, and all beneath it.
    Remove,
}

pub struct Scene<'a> {
    caller: &'a Caller,
    pub tree: PathBuf,
    /// The operator's.
    pub repo: Repo,
    pub policy: Policy,
    config: Config,
    protected: OnceCell<Result<ProtectedFiles>>,
    protected_paths: OnceCell<Vec<PathBuf>>,
}

impl<'a> Scene<'a> {
    pub fn of(caller: &'a Caller, cwd: &Path) -> Result<Scene<'a>> {
        let (tree, repo) = match &caller.worker {
            Some(row) => (row.tree.clone(), row.repo.clone()),
            None => {
                let root = resolve(cwd, true);
                let repo = Repo::find(root.ancestors().find(|dir| dir.exists()));
                let repo = repo.unwrap_or_else(|_| Repo { git_dir: root.join(".git"), root });
                (repo.root.clone(), repo)
            }
        };
        let (policy, config) = (Policy::read(&caller.home, &repo.root)?, Config::read(&repo.root)?);
        Ok(Scene {
            caller,
            tree,
            repo,
            policy,
            config,
            protected: OnceCell::new(),
            protected_paths: OnceCell::new(),
        })
    }

    pub fn protected(&self) -> Verdict<&ProtectedFiles> {
        let script = self.caller.worker.as_ref().map(|row| row.scripts.as_slice());
        let find = || ProtectedFiles::of(&self.repo, &self.config, script.unwrap_or_default());
        self.protected.get_or_init(find).as_ref().map_err(|error| error.clone().into())
    }

    /// Where judges lie in the tree now. Some of the paths may not exist.
    pub fn protected_paths(&self) -> Verdict<&[PathBuf]> {
        let protected = self.protected()?;
        Ok(self.protected_paths.get_or_init(|| {
            let mut files: Vec<PathBuf> = protected
                .names()
                .map(|name| self.tree.join(name.trim_start_matches('/')))
                .collect();
            let entries = files.iter().flat_map(|dir| dir.read_dir()).flatten().flatten();
            let entries: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
            files.extend(entries);
            let protect = &self.config.guard.protect;
            let specs: Vec<String> =
                protect.iter().flat_map(crate::base::pattern::Pattern::pathspecs).collect();
            if !specs.is_empty() {
                let mut args = vec!["ls-files", "-zco", "--exclude-standard", "--"];
                args.extend(specs.iter().map(String::as_str));
                let git = Git::at(&self.tree).with("GIT_LITERAL_PATHSPECS", "0");
                let listing = git.run(&args).unwrap_or_default();
                files.extend(listing.split_terminator('\0').map(|name| self.tree.join(name)));
            }
            files.truncate(MOST_PROTECTED_PATHS);
            files
        }))
    }

    /// The worker's process.
    pub fn supervisor(&self) -> Option<u32> {
        Some(self.caller.worker.as_ref()?.process.as_ref()?.pid())
    }

    pub fn key(&self) -> PathBuf {
        resolve(&self.caller.home.state().join("run/control.key"), true)
    }

    pub fn read(&self, path: &Path) -> Verdict {
        let is_key = resolve(path, true) == self.key();
        Rule::Key.denies_if(is_key, "the daemon's control key is not for workers")
    }

    /// `path` is absolute.
    pub fn touch(&self, path: &Path, how: Touch) -> Verdict {
        let text = path.to_string_lossy();
        let streams = ["null", "zero", "full", "stdout", "stderr", "tty", "fd/", "tcp/", "udp/"];
        let device = text.strip_prefix("/dev/").filter(|name| !name.contains(".."));
        if how == Touch::Write && device.is_some_and(|n| streams.iter().any(|s| n.starts_with(s))) {
            return Ok(());
        }
        let entry = resolve(path, text.ends_with('/') || text.ends_with("/."));
        self.touch_resolved(&entry, how)?;
        match how == Touch::Write && entry.is_symlink() {
            true => self.touch_resolved(&resolve(path, true), how),
            false => Ok(()),
        }
    }

    fn touch_resolved(&self, path: &Path, how: Touch) -> Verdict {
        let shown = path.display();
        if let Ok(git) = path.strip_prefix(&self.repo.git_dir) {
            let lease = git.starts_with("refs/lease") || git == "packed-refs";
            Rule::Lease.denies_if(lease, format_args!("{shown} holds leases"))?;
            return Rule::Protected.denies(format_args!("{shown} is git's own"));
        }
        if let Ok(inside) = path.strip_prefix(&self.tree) {
            let whole = how == Touch::Remove && inside == "";
            Rule::Outside.denies_if(whole, "that takes in the whole tree, with its `.git`")?;
            let protected = self.protected()?;
            let rule = match how {
                Touch::Create => protected.covering(inside),
                Touch::Write if path.is_dir() => protected.covering(inside),
                Touch::Write | Touch::Remove => protected.rule_for(inside),
            };
            if let Some(rule) = rule {
                let inside = inside.display();
                return Rule::Protected
                    .denies(format_args!("{inside} judges your work (`{rule}`)"));
            }
            let state = resolve(self.caller.home.state(), true);
            if !state.starts_with(&self.tree) || !path.starts_with(state) {
                return Ok(());
            }
        }
        let judge = self.protected_outside().any(|judge| path.starts_with(resolve(&judge, true)));
        Rule::Protected.denies_if(
            judge,
            format_args!("{shown} is Tenure's own, or a setting that binds you"),
        )?;
        let harmless = how == Touch::Create && !path.starts_with(&self.repo.root);
        let tree = self.tree.display();
        Rule::Outside.denies_if(
            !harmless && !self.is_scratch(path),
            format_args!("{shown} is outside your tree, {tree}"),
        )
    }

    fn protected_outside(&self) -> impl Iterator<Item = PathBuf> {
        let (home, user) = (&self.caller.home, std::env::home_dir().unwrap_or_default());
        let mut protected = vec![home.state().to_owned()];
        protected.extend(home.config_file().parent().map(PathBuf::from));
        protected.extend(std::env::current_exe());
        protected.extend([".gitconfig", ".config/git"].map(|file| user.join(file)));
        protected.extend(footprint::all().flat_map(|cli| cli.user_settings));
        protected.extend(
            [crate::domain::config::FILE, super::protected::POLICY_FILE]
                .map(|f| self.repo.root.join(f)),
        );
        protected.extend(self.caller.worker.iter().flat_map(|row| row.scripts.clone()));
        let hook = HostConfig::read(home).map(|host| host.guard).unwrap_or_default();
        let words = hook.into_iter().chain(self.config.agent.command.clone()).map(PathBuf::from);
        protected.extend(words.filter(|word| word.is_file()));
        protected.into_iter().filter(|judge| judge.is_absolute())
    }

    /// Whether a resolved path is the agent's to use though it is outside the tree.
    pub fn is_scratch(&self, path: &Path) -> bool {
        let user = std::env::home_dir().map(|dir| resolve(&dir, true));
        let state = resolve(self.caller.home.state(), true);
        let kept = [&self.tree, &self.repo.root, &self.repo.git_dir, &state];
        if kept.iter().any(|kept| kept.starts_with(path) || path.starts_with(kept)) {
            return false;
        }
        let notes = footprint::all().flat_map(|cli| cli.notes);
        let mut listed = self.policy.writable.iter().map(|dir| dir.0.clone()).chain(notes);
        if listed.any(|dir| path.starts_with(resolve(&dir, true))) {
            return true;
        }
        // A temporary directory is shared. An entry of it that holds the tree or a home is not scratch.
        let temporary = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
        temporary.iter().map(|dir| resolve(dir, true)).any(|dir| {
            let entry = path.strip_prefix(&dir).ok().and_then(|rest| rest.iter().next());
            let entry = entry.filter(|name| *name != "*").map(|name| dir.join(name));
            entry.is_some_and(|entry| !kept.into_iter().chain(&user).any(|k| k.starts_with(&entry)))
        })
    }

    /// The branch that the tree is on, the one that the worker was started on, or one that it has
    /// pushed. An attempt starts on none.
    pub fn owns_branch(&self, name: &str) -> bool {
        let rules = self.caller.worker.as_ref().and_then(|row| row.push.as_ref());
        let current = || {
            let (root, git_dir) = repo::tree_of(&self.tree)?;
            Repo { root, git_dir }.branch().ok()?
        };
        rules.is_some_and(|rules| rules.own.iter().any(|own| own == name))
            || current().as_deref() == Some(name)
    }
}

/// Without `..` and links, as far as the path exists. The last name is followed only if asked.
pub fn resolve(path: &Path, follow_last: bool) -> PathBuf {
    let (mut resolved, mut links) = (PathBuf::from("/"), 0);
    let names = |path: &Path| path.components().rev().map(|part| PathBuf::from(&part)).collect();
    let mut left: Vec<PathBuf> = names(path);
    while let Some(name) = left.pop() {
        match name.components().next() {
            Some(Component::ParentDir) => _ = resolved.pop(),
            Some(Component::CurDir) | None => {}
            Some(_) => {
                resolved.push(name);
                if (follow_last || !left.is_empty())
                    && links < 40
                    && let Ok(target) = resolved.read_link()
                {
                    links += 1;
                    resolved.pop();
                    left.extend(names(&target));
                }
            }
        }
    }
    resolved
}
