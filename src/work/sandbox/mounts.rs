//! What a process in the sandbox sees of the file system, and bubblewrap's arguments for that.
//!
//! Everything is read-only unless a rule says otherwise. Of two rules, the one for the longer path
//! wins, and for the same path the later one.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::files;

pub const TEMPORARY: &str = "/tmp";
/// The system's and the desktop's sockets are here.
const RUNTIME: &str = "/run";

#[derive(Debug, Clone, PartialEq)]
enum Mount {
    Hidden,
    /// Empty, writable, and gone with the process.
    Temporary,
    /// The host's file or directory at this path.
    Read(PathBuf),
    Write(PathBuf),
    Link(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    None,
    Read,
    Write,
}

#[derive(Debug, Clone)]
pub struct Mounts(BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub fn new() -> Mounts {
        let mut mounts = Mounts(BTreeMap::from([(TEMPORARY.into(), Mount::Temporary)]));
        mounts.hide(Path::new(RUNTIME));
        if let Ok(file) = Path::new("/etc/resolv.conf").canonicalize() {
            mounts.keep(&file);
        }
        mounts
    }

    pub fn hide(&mut self, path: &Path) {
        self.add(path, |_| Mount::Hidden);
    }

    pub fn read(&mut self, path: &Path) {
        self.add(path, Mount::Read);
    }

    pub fn write(&mut self, path: &Path) {
        self.add(path, Mount::Write);
    }

    /// Puts the host's `from` at `path`, which has to be a resolved one.
    pub fn put(&mut self, from: &Path, path: &Path, access: Access) {
        let mount = if access == Access::Write { Mount::Write } else { Mount::Read };
        self.0.insert(path.to_owned(), mount(from.to_owned()));
    }

    /// Keeps a path that the private `/tmp` or the hidden `/run` would cover. Under `/tmp` the whole
    /// top directory is kept, since programs there find their files beside them.
    pub fn keep(&mut self, path: &Path) {
        if let Some(top) = path.strip_prefix(TEMPORARY).ok().and_then(|rest| rest.iter().next()) {
            let top = Path::new(TEMPORARY).join(top);
            if top.exists() && top.file_name().is_some() {
                let mount = top.read_link().map_or(Mount::Read(top.clone()), Mount::Link);
                self.0.entry(top).or_insert(mount);
            }
        } else if path.starts_with(RUNTIME) && path.exists() {
            self.0.entry(path.to_owned()).or_insert(Mount::Read(path.to_owned()));
        }
    }

    /// The home directory, the programs on `PATH`, and whatever else the command is pointed at.
    pub fn keep_what_variables_name(&mut self, command: &Command) {
        for (name, value) in command.get_envs().filter(|(name, _)| *name != "TMPDIR") {
            let paths = value.into_iter().flat_map(std::env::split_paths);
            let is_wanted = |path: &PathBuf| name == "PATH" || path.starts_with(TEMPORARY);
            paths.filter(is_wanted).for_each(|path| self.keep(&path));
        }
    }

    /// Lets a program or a script be run, wherever it is.
    pub fn allow_program(&mut self, file: &Path) {
        self.keep(file);
        if let Some(file) = self.resolve(file).filter(|file| file.is_file()) {
            self.keep(&file);
            if self.access(&file) != Access::Read {
                self.read(&file);
            }
        }
    }

    fn rule(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|it| self.0.get(it))
    }

    pub fn access(&self, path: &Path) -> Access {
        match self.rule(path) {
            Some(Mount::Hidden | Mount::Temporary) => Access::None,
            Some(Mount::Write(_)) => Access::Write,
            Some(Mount::Read(_) | Mount::Link(_)) | None => Access::Read,
        }
    }

    /// Whether a rule makes exactly this resolved path writable.
    pub fn is_writable_by_name(&self, path: &Path) -> bool {
        self.0.get(path) == Some(&Mount::Write(path.into()))
    }

    /// Does nothing if the path does not exist.
    fn add(&mut self, path: &Path, mount: impl FnOnce(PathBuf) -> Mount) {
        if let Some(path) = self.resolve(path) {
            self.0.insert(path.clone(), mount(path));
        }
    }

    /// `None` too for a link that leads out of a writable directory. An earlier step may have made it.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        if let Some(top) = path.ancestors().skip(1).find(|dir| self.is_writable_by_name(dir)) {
            files::within(top, path.strip_prefix(top).ok()?).ok()?;
        }
        path.canonicalize().ok()
    }

    /// A mask on a file falls off when the file is replaced from outside. So a hidden file's directory
    /// is hidden, and its other entries are put back, unless that directory has to stay writable.
    fn with_hidden_files_left_out(&self) -> Mounts {
        let mut mounts = self.clone();
        let files = self.0.iter().filter(|(path, it)| **it == Mount::Hidden && !path.is_dir());
        for (file, _) in files {
            let Some(dir) = file.parent().filter(|dir| dir.parent().is_some()) else { continue };
            let Some(entries) = dir.read_dir().ok().filter(|_| mounts.access(dir) == Access::Read)
            else {
                continue;
            };
            mounts.0.insert(dir.to_owned(), Mount::Hidden);
            for path in entries.flatten().map(|entry| entry.path()) {
                let mount = path.read_link().map_or(Mount::Read(path.clone()), Mount::Link);
                mounts.0.entry(path).or_insert(mount);
            }
        }
        mounts
    }

    pub fn arguments(&self) -> Vec<OsString> {
        let mounts = self.with_hidden_files_left_out();
        let (mut words, mut last) = (Vec::new(), Vec::new());
        let option = |name: &str, paths: &[&Path]| {
            Vec::from_iter([name.into()].into_iter().chain(paths.iter().map(OsString::from)))
        };
        words.extend(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"].map(Into::into));
        for (path, mount) in &mounts.0 {
            let around = path.parent().and_then(|dir| mounts.rule(dir));
            words.extend(match mount {
                Mount::Hidden if around == Some(&Mount::Hidden) => continue,
                Mount::Hidden if path.is_dir() => {
                    last.extend(option("--remount-ro", &[path]));
                    option("--tmpfs", &[path])
                }
                Mount::Hidden => option("--ro-bind", &[Path::new("/dev/null"), path]),
                Mount::Temporary => option("--tmpfs", &[path]),
                Mount::Read(from)
                    if from == path && matches!(around, None | Some(Mount::Read(_))) =>
                {
                    continue;
                }
                // The user may remove a file at any moment.
                Mount::Read(from) => option("--ro-bind-try", &[from, path]),
                Mount::Write(from) => option("--bind-try", &[from, path]),
                Mount::Link(target) => option("--symlink", &[target, path]),
            });
        }
        [words, last].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scratch() -> (tempfile::TempDir, PathBuf, Mounts) {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let mut mounts = Mounts::new();
        mounts.keep(&root);
        ["keys", "tree"].iter().for_each(|name| std::fs::create_dir(root.join(name)).unwrap());
        (dir, root, mounts)
    }

    #[test]
    fn a_link_that_a_step_left_widens_nothing() {
        let (_dir, root, mut mounts) = scratch();
        std::os::unix::fs::symlink(root.join("keys"), root.join("tree/link")).unwrap();
        mounts.hide(&root.join("keys"));
        mounts.write(&root.join("tree"));
        mounts.write(&root.join("tree/link"));
        mounts.read(&root.join("tree/link"));
        assert_eq!(mounts.access(&root.join("keys/id")), Access::None);
    }

    #[test]
    fn a_hidden_file_is_left_out_of_its_directory_and_not_masked() {
        let (_dir, root, mut mounts) = scratch();
        std::fs::write(root.join("token"), "").unwrap();
        mounts.hide(&root.join("token"));
        let words = mounts.arguments();
        let has = |name: &str| words.contains(&root.join(name).into());
        assert_eq!((has("token"), has("tree")), (false, true));
    }
}
