//! A private git directory: a repository of its own that borrows the objects of the user's.
//!
//! It starts with copies of the user's refs and configuration, so git behaves in it as it does for
//! the user, and whatever git changes in it stays there. The files are written directly, by
//! gitrepository-layout(5), because `git clone` would take longer than all the rest of an item.

mod config;
mod hooks;

use std::fs;
use std::path::{Path, PathBuf};

pub use hooks::Hooks;

use super::repo::Repo;
use super::{Git, Oid};
use crate::base::error::{Context, Result};
use crate::base::files::{copy_missing, read_plain, unless_missing};

/// Names the user's repository, for Tenure's own commands that are typed in the tree.
const OWNER: &str = "tenure-repository";
/// The commits that the copied refs pointed at, each on a line with a `^`.
const COPIED_TIPS: &str = "tenure-copied-tips";
const LARGEST_FILE: u64 = 256_000_000;
const COPIED_REFS: [&str; 5] =
    ["refs/heads", "refs/notes", "refs/remotes", "refs/replace", "refs/tags"];
/// What git, git-crypt and transcrypt look for in the git directory.
const COPIED_FILES: [&str; 6] =
    ["shallow", "info/grafts", "info/attributes", "info/exclude", "git-crypt", "crypt"];

pub struct Places<'a> {
    pub dir: &'a Path,
    pub tree: &'a Path,
    /// Git LFS's store. Unset: the user's.
    pub large_files: Option<PathBuf>,
}

/// Makes `dir` the git directory of `tree`, with `branch` at `commit` and no index. `git` runs in
/// the user's repository. Returns the user's hooks, which are not installed yet.
pub fn create(
    places: &Places<'_>,
    repo: &Repo,
    git: &Git,
    branch: &str,
    commit: &Oid,
) -> Result<Hooks> {
    let (Places { dir, tree, .. }, config) = (places, git.config()?);
    let format = "--format=%(objectname) %(refname) %(symref)";
    let refs = git.call(&[&["for-each-ref", format][..], &COPIED_REFS].concat()).bytes()?;
    let branch = format!("refs/heads/{branch}");
    let hooks = Hooks::of(repo, config.saved_value("core.hookspath"));
    // pre-commit and lefthook refuse to install while this is set, so it only replaces the user's.
    let hooks_path = config.saved_value("core.hookspath").and(hooks.private_dir(dir));
    let write = |name: &str, content: &[u8]| {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        fs::write(path, content)
    };
    let path = |path: &Path| [path.as_os_str().as_encoded_bytes(), b"\n"].concat();
    let make = || {
        write("objects/info/alternates", &path(&repo.git_dir.join("objects")))?;
        write("config", config.for_private_dir(repo, places, hooks_path.as_deref()).as_bytes())?;
        let (mut packed, mut tips) = (String::from("# pack-refs with: sorted \n"), String::new());
        // A ref whose name is not UTF-8 is left out.
        for line in refs.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok()) {
            match line.split(' ').collect::<Vec<_>>()[..] {
                // Git cannot have a branch `a` beside `a/b`.
                [_, name, _] if branch.starts_with(&format!("{name}/")) => {}
                [oid, name, ""] => {
                    packed += &format!("{oid} {name}\n");
                    tips += &format!("^{oid}\n");
                }
                [_, name, target] => write(name, format!("ref: {target}\n").as_bytes())?,
                _ => {}
            }
        }
        write("packed-refs", packed.as_bytes())?;
        write(COPIED_TIPS, tips.as_bytes())?;
        write(&branch, format!("{commit}\n").as_bytes())?;
        write("HEAD", format!("ref: {branch}\n").as_bytes())?;
        write(OWNER, &serde_json::to_vec(repo)?)?;
        for name in COPIED_FILES {
            unless_missing(copy_missing(&repo.git_dir.join(name), &dir.join(name)))?;
        }
        ["hooks", "info", "objects/pack"]
            .iter()
            .try_for_each(|name| fs::create_dir_all(dir.join(name)))?;
        fs::create_dir_all(tree)?;
        fs::write(tree.join(".git"), [&b"gitdir: "[..], &path(dir)].concat())
    };
    make().cannot(format_args!("make the git directory {}", dir.display())).map(|()| hooks)
}

/// The user's repository, if `dir` is a private git directory.
pub fn owner(dir: &Path) -> Option<Repo> {
    serde_json::from_slice(&fs::read(dir.join(OWNER)).ok()?).ok()
}

/// Input for `git rev-list --stdin` that excludes all that the user had when `dir` was made.
pub fn copied_tips(dir: &Path) -> Result<Vec<u8>> {
    let path = dir.join(COPIED_TIPS);
    read_plain(&path, LARGEST_FILE).cannot(format_args!("read {}", path.display()))
}

/// Copies these commits and tree objects, with all that they reach beyond `base`, from `dir` into the
/// user's repository. Both programs run there, so nothing that was configured in `dir` has a say.
/// With a `confined` git to read them, the objects are not trusted, and are checked as in a fetch.
pub fn export(
    dir: &Path,
    (git, confined): (&Git, Option<&Git>),
    objects: &[&Oid],
    base: &Oid,
) -> Result<()> {
    let wanted: String = objects.iter().map(|object| format!("{object}\n")).collect();
    let wanted = format!("{wanted}^{base}\n^{base}^{{tree}}\n");
    let reader = confined.unwrap_or(git).clone();
    let reader = reader.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(dir.join("objects")));
    let pack = reader.call(&["pack-objects", "-q", "--revs", "--window=0", "--stdout"]);
    let unpack =
        Vec::from_iter(["unpack-objects", "-q"].into_iter().chain(confined.map(|_| "--strict")));
    pack.input(wanted.as_bytes()).pipe_into(&git.call(&unpack)).map(drop)
}

/// As git reads a list of directories, in which a bare `:` would separate two.
fn quoted(path: PathBuf) -> String {
    format!("\"{}\"", config::escaped(&path.to_string_lossy()))
}
