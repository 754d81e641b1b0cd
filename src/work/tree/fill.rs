//! Filling a slot's tree with a commit, and leaving it for the next worker with its cache.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Tree, submodules};
use crate::base::error::{Context, Error, Result};
use crate::base::home::stable_hash;
use crate::base::pattern::Pattern;
use crate::base::{fault, files};
use crate::domain::config::WorkConfig;
use crate::domain::target::{RESULTS, result_branch};
use crate::domain::worker::Worker;
use crate::git::Oid;
use crate::git::private::{self, Hooks};
use crate::store::slots::{InUse, SlotTree, Warm};
use crate::work::sandbox::Sandbox;

/// Lists, as in `.gitignore`, the ignored files that each new tree gets a copy of.
const WORKTREE_INCLUDE: &str = ".worktreeinclude";
/// The index as it was right after the checkout. The one in the git directory is within an agent's
/// reach, and could hide changed files from the next checkout.
const CLEAN_INDEX: &str = "index";
/// How many of the paths that `setup` made are looked for before its next run is skipped.
const CACHED_PATHS: usize = 5_000;

/// A tree that has just been filled.
pub struct Filled {
    /// The cache is what `setup` made from the same inputs, so `setup` need not run.
    pub is_set_up: bool,
    /// What was copied in from the user's tree. It is never part of a result.
    pub copied: Vec<PathBuf>,
    hooks: Hooks,
    /// What the next worker may rely on, once `setup` has passed.
    warm: Warm,
}

impl Filled {
    /// After a failure that the cache may have caused, the slot's next worker runs `setup` again.
    pub fn distrust_cache(&mut self) {
        self.warm.setup = None;
    }
}

impl Tree {
    /// Makes the tree hold this commit, the copied files and its cache, and nothing else.
    pub fn fill(
        &self,
        row: &Worker,
        commit: &Oid,
        work: &WorkConfig,
        sandbox: Option<&Sandbox>,
    ) -> Result<Filled> {
        let slot = self.slot()?;
        let (repo, item) = (self.repo.clone(), row.item().cloned());
        let warm = slot.take(&InUse { repo, worker: row.id, item, start: commit.clone() })?;
        self.store_sandbox(sandbox)?;
        self.repository.call(&["update-ref", &self.base_ref(), commit.as_str()]).run_retrying()?;
        let branch = row.item().map_or(format!("{RESULTS}base"), result_branch);

        // Whatever keeps a used tree from being reset, such as a read-only directory, costs its cache.
        let reuse = |warm| Some((warm, self.check_out(&branch, commit, &work.cache).ok()?));
        let (left, hooks) = match warm.filter(|_| !work.cache.is_empty()).and_then(reuse) {
            Some(reused) => reused,
            None => {
                files::remove(&self.root)?;
                files::remove(&slot.file(CLEAN_INDEX))?;
                (Warm::default(), self.check_out(&branch, commit, &work.cache)?)
            }
        };
        let git = self.confine(self.repository.moved_to(&self.root));
        submodules::update(&git, &self.root, &self.repo.root, sandbox.is_some())?;
        let named = work.copy.iter().map(|path| self.repo.subdir.join(path));
        let copied: Vec<PathBuf> = named.chain(self.included_files()?).collect();
        for path in &copied {
            files::entry_within(&self.root, path)
                .and_then(|to| files::copy_missing(&self.repo.root.join(path), &to))
                .cannot(format_args!("copy {} into the tree", path.display()))?;
        }
        self.ignore(
            copied.iter().map(|path| literal(path)).chain(work.cache.iter().map(ignore_line)),
        )?;

        let setup = self.setup_key(work)?;
        let is_whole =
            left.cached.iter().all(|path| self.root.join(path).symlink_metadata().is_ok());
        let is_set_up = setup.is_some() && setup == left.setup && is_whole;
        Ok(Filled { is_set_up, copied, hooks, warm: Warm { setup, cached: left.cached } })
    }

    /// Call it once `setup` has passed, or was not needed.
    pub fn finish_setup(&self, filled: &mut Filled, work: &WorkConfig) -> Result<()> {
        if let Some(path) = filled.hooks.install(&self.repo, &self.root, &self.git_dir)? {
            self.ignore([literal(&path)].into_iter())?;
            filled.copied.push(path);
        }
        if filled.warm.setup.is_some() && !filled.is_set_up {
            let ignored = ["ls-files", "-zoi", "--exclude-standard", "--directory"];
            let is_cached = |path: &PathBuf| work.cache.iter().any(|it| it.covers(path));
            let cached = paths(&self.git.call(&ignored).bytes()?).filter(is_cached).collect();
            filled.warm.cached = self.with_contents(cached);
        }
        Ok(())
    }

    pub fn hooks_dir(&self, filled: &Filled) -> PathBuf {
        filled.hooks.dir(&self.root, &self.git_dir)
    }

    /// Adds what these directories hold, level by level, so that Tenure notices when an agent has
    /// removed a package from one. What cannot be listed or named in JSON is not looked for.
    fn with_contents(&self, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut next = 0;
        while next < paths.len() && paths.len() < CACHED_PATHS {
            // Without git's trailing slash, which would make a link count as its directory.
            let dir: PathBuf = paths[next].components().collect();
            if !self.root.join(&dir).is_symlink() {
                let entries = self.root.join(&dir).read_dir().into_iter().flatten().flatten();
                let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
                paths.extend(names.take(CACHED_PATHS - paths.len()).map(|name| dir.join(name)));
            }
            next += 1;
        }
        paths
    }

    /// Leaves the tree for the slot's next worker, or removes it if nothing is cached. Its work has to
    /// be saved, and its steps must have ended by themselves.
    pub fn leave(&self, Filled { mut warm, .. }: Filled, work: &WorkConfig) -> Result<()> {
        if work.cache.is_empty() {
            return self.remove();
        }
        // An agent that changed the dependencies has probably installed them too.
        if self.slot()?.is_for_work() && warm.setup != self.setup_key(work)? {
            warm.setup = None;
        }
        // Their git directories are inside the one that goes.
        submodules::paths(&self.git, &self.root)?
            .iter()
            .try_for_each(|path| files::remove_within(&self.root, path))?;
        self.release_base()?;
        self.slot()?.give_back(Some(&warm))?;

        files::remove(&self.root.join(".git"))?;
        files::remove(&self.git_dir)
    }

    pub(super) fn slot(&self) -> Result<&SlotTree> {
        self.slot
            .as_ref()
            .ok_or_else(|| Error::failed(format!("{} is in no slot", self.root.display())))
    }

    /// Makes a new git directory, and brings the files that are there, if any, to the commit.
    fn check_out(&self, branch: &str, commit: &Oid, cache: &[Pattern]) -> Result<Hooks> {
        files::remove(&self.git_dir)?;
        files::remove(&self.root.join(".git"))?;
        let hooks = self.create_git_dir(branch, commit)?;
        fault::point("filled");
        let (index, clean_index) = (self.git_dir.join("index"), self.slot()?.file(CLEAN_INDEX));
        let is_used = files::unless_missing(fs::rename(&clean_index, &index))
            .cannot("reuse the tree's index")?;
        // A partial clone fetches the files that it lacks. This way it does so only once.
        let git = self.git.clone().with("GIT_OBJECT_DIRECTORY", self.repo.git_dir.join("objects"));
        let read = || git.run(&["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"]);
        match read() {
            Err(_) if self.is_sandboxed() => self.fetch_content(commit).and_then(|()| read()),
            read => read,
        }?;
        if is_used.is_some() {
            let kept: Vec<String> =
                cache.iter().map(|it| format!("--exclude={}", ignore_line(it))).collect();
            self.git.run(&Vec::from_iter(
                ["clean", "-qffdx"].into_iter().chain(kept.iter().map(String::as_str)),
            ))?;
        }
        if !cache.is_empty() {
            files::copy_with_time(&index, &clean_index).cannot("keep the tree's index")?;
        }
        Ok(hooks)
    }

    pub(super) fn create_git_dir(&self, branch: &str, commit: &Oid) -> Result<Hooks> {
        let large_files = self.own_large_files();
        let places = private::Places { dir: &self.git_dir, tree: &self.root, large_files };
        private::create(&places, &self.repo, &self.repository, branch, commit)
    }

    /// The user's files that `.worktreeinclude` names and git ignores.
    fn included_files(&self) -> Result<Vec<PathBuf>> {
        if !self.repo.root.join(WORKTREE_INCLUDE).is_file() {
            return Ok(Vec::new());
        }
        let named = self
            .repository
            .call(&["ls-files", "-zoi", "--exclude-from", WORKTREE_INCLUDE])
            .bytes()?;
        let ignored = self.repository.call(&["check-ignore", "-z", "--stdin"]).input(&named);
        let output = ignored.output()?;
        match output.status.code() {
            Some(0 | 1) => Ok(paths(&output.stdout)
                .filter(|path| self.repo.root.join(path).exists())
                .collect()),
            _ => Err(ignored.failure(&output)),
        }
    }

    fn ignore(&self, lines: impl Iterator<Item = String>) -> Result<()> {
        let text: String = lines.map(|line| format!("\n{line}\n")).collect();
        files::within(&self.git_dir, "info/exclude")
            .and_then(|file| {
                files::open_plain(&file, fs::File::options().create(true).append(true))
            })
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .cannot("write the tree's ignore file")
    }

    /// A hash of `setup` and of its inputs as the index has them. `None` if `setup` always runs.
    fn setup_key(&self, work: &WorkConfig) -> Result<Option<u64>> {
        if work.setup.is_none() || work.cache.is_empty() || work.setup_inputs.is_empty() {
            return Ok(None);
        }
        let specs: Vec<String> = work.setup_inputs.iter().flat_map(Pattern::pathspecs).collect();
        let args = Vec::from_iter(
            ["ls-files", "-zs", "--"].into_iter().chain(specs.iter().map(String::as_str)),
        );
        let inputs = self.git.clone().with("GIT_LITERAL_PATHSPECS", "0").run(&args)?;
        Ok(Some(stable_hash(
            serde_json::json!([work.setup, work.cache, inputs]).to_string().as_bytes(),
        )))
    }
}

fn paths(listing: &[u8]) -> impl Iterator<Item = PathBuf> {
    let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| std::ffi::OsStr::from_bytes(name).into())
}

/// A line of an ignore file for exactly this path.
fn literal(path: &Path) -> String {
    let escape =
        |c: char| if c.is_alphanumeric() || c == '/' { c.to_string() } else { format!("\\{c}") };
    format!("/{}", path.to_string_lossy().chars().map(escape).collect::<String>())
}

fn ignore_line(pattern: &Pattern) -> String {
    pattern.as_str().strip_prefix("./").map_or(pattern.as_str().into(), |path| format!("/{path}"))
}
