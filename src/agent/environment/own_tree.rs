//! Making a step use the code in its own tree, where the user's variables lead to their checkout.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::allowed::Variables;
use super::checkout::{self, Checkout};
use super::{Lookup, installs};
use crate::base::error::{Context, Error, Result};
use crate::base::{files, quote};
use crate::git::repo;

/// The system's own programs are not links into a checkout, and there are thousands of them.
const SYSTEM_DIRS: [&str; 5] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/nix"];
const OWN_VIRTUALENV: &str = "give each tree a virtualenv of its own, as with \
    `setup = \"python3 -m venv .venv && .venv/bin/pip install -e .\"`";

/// The environment of a step in one of Tenure's trees.
pub struct OwnTree<'a> {
    checkout: &'a Checkout,
    tree: PathBuf,
    /// Where the step runs.
    dir: &'a Path,
    pub variables: Variables,
    path: Vec<PathBuf>,
    /// The user's `PATH` entries that are not in `path`.
    removed: Vec<PathBuf>,
    /// What the step lacks as a result, for whoever reads its failure.
    pub notes: Vec<String>,
}

impl<'a> OwnTree<'a> {
    /// `None` if `dir` is not in one of Tenure's trees.
    pub fn at(dir: &'a Path, checkout: &'a Checkout, users: &Variables) -> Option<OwnTree<'a>> {
        let (tree, variables) = (checkout.tree_of(dir)?, users.clone());
        let (path, removed, notes) = Default::default();
        let mut own = OwnTree { checkout, tree, dir, variables, path, removed, notes };
        own.move_variables();
        users
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths)
            .for_each(|it| own.add_to_path(it));
        own.remove_linked_node_paths();
        Some(own)
    }

    fn move_variables(&mut self) {
        for (name, value) in &mut self.variables {
            let is_tenures = name.starts_with("TENURE_") || name.starts_with("GIT_CONFIG_");
            if let Some(text) = value.to_str().filter(|it| it.contains('/'))
                && !(is_tenures || name == "PATH" || checkout::stays(name))
            {
                *value = self.checkout.moved_text(text, &self.tree).into();
            }
        }
    }

    fn add_to_path(&mut self, entry: PathBuf) {
        let moved = self.checkout.moved(&entry, &self.tree);
        self.path.extend(moved.clone());
        let environment =
            entry.parent().filter(|it| it.is_absolute() && installs::is_python_environment(it));
        match (environment.map(|prefix| (prefix, self.installed_source(prefix))), moved) {
            (Some((prefix, Some(source))), _) => self.switch_off(prefix, &source),
            // An environment with only other people's packages serves any tree.
            (Some((_, None)), _) | (None, None) => return self.path.push(entry),
            (None, Some(moved)) if entry.exists() && !moved.exists() => self.notes.push(format!(
                "{} is not on PATH here, because it is in your checkout; have `setup` make it",
                entry.display()
            )),
            (None, Some(_)) => {}
        }
        self.removed.push(entry);
    }

    /// The code that a Python outside this tree got from the checkout or from a tree. Even this
    /// tree's code counts, because the next `setup` of any worker replaces it.
    fn installed_source(&self, prefix: &Path) -> Option<PathBuf> {
        let is_shared = self.checkout.tree_of(prefix).as_ref() != Some(&self.tree);
        installs::python_sources(prefix).into_iter().find(|source| {
            self.checkout.contains(source) || is_shared && self.checkout.tree_of(source).is_some()
        })
    }

    fn switch_off(&mut self, prefix: &Path, source: &Path) {
        self.variables.retain(|name, value| name == "HOME" || Path::new(value) != prefix);
        // Otherwise a `pip install` that was meant for it would change the system's Python.
        self.variables.insert("PIP_REQUIRE_VIRTUALENV".into(), "1".into());
        self.path.push(self.dir.join(".venv/bin"));
        if !self.has_virtualenv() {
            let (prefix, source) = (prefix.display(), source.display());
            self.notes.push(format!(
                "{prefix} is not on PATH here, because it imports the code in {source}; {OWN_VIRTUALENV}"
            ));
        }
    }

    fn has_virtualenv(&self) -> bool {
        let prefixes = self.path.iter().filter_map(|entry| entry.parent());
        let mut own = prefixes.filter(|it| self.checkout.tree_of(it).as_ref() == Some(&self.tree));
        own.any(installs::is_python_environment)
    }

    fn remove_linked_node_paths(&mut self) {
        let Some(value) = self.variables.remove("NODE_PATH") else { return };
        let (linked, kept): (Vec<_>, Vec<_>) =
            std::env::split_paths(&value).partition(|dir| self.linked_package(dir).is_some());
        self.notes.extend(linked.iter().map(|dir| {
            format!("{} is not in NODE_PATH here, because it links to your checkout", dir.display())
        }));
        self.variables.insert("NODE_PATH".into(), std::env::join_paths(kept).unwrap_or_default());
    }

    fn linked_package(&self, node_modules: &Path) -> Option<(PathBuf, PathBuf)> {
        let links = node_modules.is_absolute().then(|| installs::linked_packages(node_modules))?;
        links.into_iter().find(|(_, target)| self.checkout.contains(target))
    }

    /// A Python that cannot be taken off `PATH`, such as the system's, and has the checkout's code.
    fn shared_install(&self) -> Option<(PathBuf, PathBuf)> {
        let home = Path::new(self.variables.get("HOME")?);
        let prefixes = self.path.iter().filter_map(|entry| entry.parent().map(Path::to_owned));
        let prefixes = prefixes
            .chain([self
                .variables
                .get("PYTHONUSERBASE")
                .map_or(home.join(".local"), PathBuf::from)])
            .chain(installs::matching(home, "Library/Python/*"));
        self.first_install(
            prefixes.filter(|it| it.is_absolute() && !installs::is_python_environment(it)),
        )
    }

    fn first_install(
        &self,
        mut prefixes: impl Iterator<Item = PathBuf>,
    ) -> Option<(PathBuf, PathBuf)> {
        prefixes.find_map(|prefix| self.installed_source(&prefix).map(|source| (prefix, source)))
    }

    /// Fails if this command, run now, could still import the code in the checkout.
    pub fn verify(mut self, script: &str) -> Result<()> {
        let home = self.variables.get("HOME").map(|it| it.to_string_lossy()).unwrap_or_default();
        let script = ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .fold(script.to_owned(), |script, word| script.replace(word, &format!("{home}/")));
        let words = shlex::split(&script).unwrap_or_default();
        let named =
            words.iter().filter_map(|word| Some(self.dir.join(word.rsplit_once("/bin/")?.0)));
        // These may have been copied from the checkout.
        self.path.push(self.dir.join(".venv/bin"));
        let own = self.path.iter().filter(|it| self.checkout.tree_of(it).is_some());
        let own = own.filter_map(|entry| entry.parent().map(Path::to_owned));
        let python = self.first_install(named.chain(own));
        let python = python.or_else(|| self.shared_install().filter(|_| !self.has_virtualenv()));
        let node = || {
            [self.dir, &self.tree]
                .iter()
                .find_map(|it| self.linked_package(&it.join("node_modules")))
        };
        let ((place, source), advice) = match python {
            Some(found) => (found, OWN_VIRTUALENV),
            None => match node() {
                Some(found) => {
                    (found, "have `setup` install that package, and do not link or copy it")
                }
                None => return Ok(()),
            },
        };
        Err(Error::usage(format!(
            "the check could test {} and not its own tree, because {} is installed from there; {advice}",
            source.display(),
            place.display()
        )))
    }

    /// Sets the step's `PATH`.
    pub fn finish_path(&mut self, lookup: Lookup) -> Result<()> {
        let strict = lookup == Lookup::OutsideCheckout;
        let own = self.dir.join(".venv/bin");
        let is_wanted = !self.path.contains(&own) && self.shared_install().is_some();
        let first = self.write_stand_ins(strict)?.into_iter().chain(is_wanted.then_some(own));
        let last = self.removed.iter().filter(|_| !strict);
        let path = std::env::join_paths(first.chain(self.path.iter().chain(last).cloned()));
        if let Some(value) = self.variables.get_mut("PATH") {
            *value = path.cannot("put the tree's directories on PATH")?;
        }
        Ok(())
    }

    /// A program on `PATH` may be a link to the checkout, as after `npm link` or `pipx install -e`.
    /// Each gets a script with its name, in a directory that goes first.
    fn write_stand_ins(&self, strict: bool) -> Result<Option<PathBuf>> {
        let dirs = self.path.iter().filter(|dir| {
            dir.is_absolute() && !SYSTEM_DIRS.iter().any(|system| dir.starts_with(system))
        });
        let mut scripts = BTreeMap::new();
        for (link, target) in dirs.flat_map(|dir| installs::links(dir)) {
            let Some((name, script)) = link.file_name().zip(self.stand_in(&link, &target, strict))
            else {
                continue;
            };
            let first = self.path.iter().map(|dir| dir.join(name)).find(|it| it.exists());
            if first.as_ref() == Some(&link) {
                scripts.insert(name.to_owned(), script);
            }
        }
        let Some((_, git_dir)) =
            repo::tree_of(&self.tree).filter(|(root, _)| *root == self.tree && !scripts.is_empty())
        else {
            return Ok(None);
        };
        let dir = git_dir.join("tenure-bin");
        files::remove(&dir)?;
        let write = |(name, script): (_, String)| {
            std::fs::create_dir_all(&dir)?;
            let mut options = std::fs::File::options();
            let mut file = options.write(true).create_new(true).mode(0o755).open(dir.join(name))?;
            writeln!(file, "#!/bin/sh\n{script}")
        };
        scripts.into_iter().try_for_each(write).cannot(format_args!("write {}", dir.display()))?;
        Ok(Some(dir))
    }

    fn stand_in(&self, link: &Path, target: &Path, strict: bool) -> Option<String> {
        let is_package = target.iter().any(|part| part == "node_modules");
        if let Some(moved) = self.checkout.moved(target, &self.tree) {
            let run = format!("exec {} \"$@\"", quote::word(&moved.to_string_lossy()));
            return (strict && !is_package || moved.exists()).then_some(run);
        }
        let prefix =
            target.ancestors().nth(2).filter(|it| strict && it.join("pyvenv.cfg").exists())?;
        let source = self.installed_source(prefix)?;
        let why = format!(
            "{} would run the code in {}; {OWN_VIRTUALENV}",
            link.display(),
            source.display()
        );
        Some(format!("echo {} >&2; exit 127", quote::word(&why)))
    }
}
