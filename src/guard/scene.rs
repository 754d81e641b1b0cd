//! What an agent may do to a path or a branch, under given rules.

use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};

use super::denial::{Rule, Verdict};
use super::hidden::Hidden;
use super::policy::Policy;
use super::{ProtectedFiles, Rules};
use crate::git::private;
use crate::git::repo::Repo;
use crate::presets::footprint;

/// The most protected paths that the expression of a `find` is tried on.
const MOST_PROTECTED_PATHS: usize = 10_000;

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
    rules: &'a Rules,
    pub tree: PathBuf,
    /// The operator's tree and repository.
    pub repo: &'a Repo,
    pub policy: &'a Policy,
    protected_paths: OnceCell<Vec<PathBuf>>,
    hidden: OnceCell<Hidden>,
}

impl<'a> Scene<'a> {
    pub fn of(rules: &'a Rules) -> Scene<'a> {
        let Rules { tree, repo, policy, .. } = rules;
        let (protected_paths, hidden) = Default::default();
        Scene { rules, tree: tree.clone(), repo, policy, protected_paths, hidden }
    }

    pub fn protected(&self) -> Verdict<&ProtectedFiles> {
        Ok(&self.rules.protection()?.in_tree)
    }

    /// Where the protected files are in the tree now. Some of the paths may not exist.
    pub fn protected_paths(&self) -> Verdict<&[PathBuf]> {
        let protected = self.protected()?;
        Ok(self.protected_paths.get_or_init(|| {
            let named = protected.paths_in(&self.tree).into_iter();
            let mut files = Vec::from_iter(named.map(|path| self.tree.join(path)));
            let entries = files.iter().flat_map(|dir| dir.read_dir()).flatten().flatten();
            let entries: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
            files.extend(entries);
            files.truncate(MOST_PROTECTED_PATHS);
            files
        }))
    }

    /// The pid of the worker, if there is one.
    pub fn supervisor(&self) -> Option<u32> {
        self.rules.worker_pid
    }

    pub fn key(&self) -> PathBuf {
        resolve(&self.rules.home.state().join("run/control.key"), true)
    }

    pub fn read(&self, path: &Path) -> Verdict {
        let path = resolve(path, true);
        let is_key = path.ends_with("control.key") && path == self.key();
        Rule::Key.denies_if(is_key, "the daemon's control key is not for workers")?;
        let is_hidden = self.may_be_hidden(&path) && self.hidden().covers(&path);
        Rule::Hidden.denies_if(is_hidden, format_args!("{} is hidden from agents", path.display()))
    }

    /// For a program that reads all below a directory.
    pub fn read_all(&self, dir: &Path) -> Verdict {
        let dir = resolve(dir, true);
        let below = self.may_be_hidden(&dir).then(|| self.hidden().below(&dir)).flatten();
        match below.filter(|it| !it.starts_with(&self.tree)) {
            Some(file) => Rule::Hidden.denies(format_args!(
                "{} holds {}, which is hidden from agents",
                dir.display(),
                file.display()
            )),
            None => Ok(()),
        }
    }

    /// Most words name something in the tree, and need no list of what is hidden.
    fn may_be_hidden(&self, path: &Path) -> bool {
        let holds_home = || std::env::home_dir().is_some_and(|home| home.starts_with(&self.tree));
        !path.starts_with(&self.tree) || !self.policy.hidden.is_empty() || holds_home()
    }

    fn hidden(&self) -> &Hidden {
        self.hidden.get_or_init(|| Hidden::of(self.policy))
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
                    .denies(format_args!("{inside} is a protected file (`{rule}`)"));
            }
            let state = resolve(self.rules.home.state(), true);
            if !state.starts_with(&self.tree) || !path.starts_with(state) {
                return Ok(());
            }
        }
        let protected =
            self.protected_outside()?.any(|file| path.starts_with(resolve(&file, true)));
        Rule::Protected.denies_if(
            protected,
            format_args!("{shown} is Tenure's own, or a setting that binds you"),
        )?;
        let harmless = how == Touch::Create && !path.starts_with(&self.repo.root);
        let tree = self.tree.display();
        Rule::Outside.denies_if(
            !harmless && !self.is_scratch(path),
            format_args!("{shown} is outside your tree, {tree}"),
        )
    }

    fn protected_outside(&self) -> Verdict<impl Iterator<Item = PathBuf>> {
        let (home, user) = (&self.rules.home, std::env::home_dir().unwrap_or_default());
        let mut protected = vec![home.state().to_owned()];
        protected.extend(home.config_file().parent().map(PathBuf::from));
        protected.extend(std::env::current_exe());
        protected.extend([".gitconfig", ".config/git"].map(|file| user.join(file)));
        protected.extend(footprint::all().flat_map(|cli| cli.user_settings));
        protected.extend(
            [crate::domain::config::FILE, super::protected::POLICY_FILE]
                .map(|f| self.repo.project_dir().join(f)),
        );
        protected.extend_from_slice(&self.rules.protection()?.programs);
        Ok(protected.into_iter().filter(|file| file.is_absolute()))
    }

    /// Whether the agent may change a resolved path although it is outside the tree.
    pub fn is_scratch(&self, path: &Path) -> bool {
        let user = std::env::home_dir().map(|dir| resolve(&dir, true));
        let state = resolve(self.rules.home.state(), true);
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

    /// Whether git, at this resolved path, works in the private git directory of the agent's tree.
    pub fn is_in_private_git_dir(&self, path: &Path) -> bool {
        let git_dir = |path| Repo::holding(path).map(|repo| repo.git_dir);
        let own = git_dir(&self.tree).filter(|own| private::owner(own).is_some());
        own.is_some() && own == git_dir(path)
    }

    /// Whether `name` is the branch that the tree is on, the one that the worker was started on, or
    /// one that it has pushed.
    pub fn owns_branch(&self, name: &str) -> bool {
        let current = || Repo::holding(&self.tree)?.branch().ok()?;
        self.rules.own_branches.iter().any(|own| own == name) || current().as_deref() == Some(name)
    }
}

/// Resolves `..` and links, as far as the path exists. If the last name is a link, it is followed
/// only with `follow_last`.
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
