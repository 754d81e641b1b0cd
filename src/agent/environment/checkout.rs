//! Recognising paths in the user's checkout, and finding the same place in one of Tenure's trees.

use std::path::{Path, PathBuf};

use super::allowed::Variables;
use super::names::{self, is_in};

#[derive(Debug, Clone)]
pub struct Checkout {
    root: PathBuf,
    /// The directory that holds Tenure's trees.
    trees: PathBuf,
    /// Directories inside the checkout that hold tools, such as a `JAVA_HOME`.
    tools: Vec<PathBuf>,
}

impl Checkout {
    pub fn new(root: &Path, trees: &Path, variables: &Variables) -> Checkout {
        let tools = variables.iter().filter(|(name, _)| stays(name));
        let tools = tools.map(|(name, value)| (name, resolved(Path::new(value))));
        // If the checkout is the home directory, the user's own programs are all inside it.
        let tools =
            tools.filter(|(name, dir)| dir.starts_with(root) && (dir != root || *name == "HOME"));
        let tools = tools.map(|(_, dir)| dir).collect();
        Checkout { root: root.to_owned(), trees: resolved(trees), tools }
    }

    /// The tree of Tenure's that `dir` lies in.
    pub fn tree_of(&self, dir: &Path) -> Option<PathBuf> {
        Some(self.trees.join(resolved(dir).strip_prefix(&self.trees).ok()?.iter().next()?))
    }

    /// The same place in `tree`, if `path` leads into the checkout.
    pub fn moved(&self, path: &Path, tree: &Path) -> Option<PathBuf> {
        let path = path.is_absolute().then(|| resolved(path))?;
        let inner = path.strip_prefix(&self.root).ok()?;
        let stays = self.tools.iter().chain([&self.trees]).any(|dir| path.starts_with(dir));
        (!stays).then(|| tree.join(inner).components().collect())
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.moved(path, &self.trees).is_some()
    }

    /// Moves each path in a list such as `PYTHONPATH`, or in options such as `-I/path`.
    pub fn moved_text(&self, value: &str, tree: &Path) -> String {
        let entry = |entry: &str| {
            let path = Some(Path::new(entry)).filter(|_| !entry.starts_with("//"));
            match path.and_then(|path| Some((path, self.moved(path, tree)?))) {
                Some((path, moved)) if self.is_local_data(path, &moved) => entry.to_owned(),
                Some((_, moved)) => self.replace_root(&moved.to_string_lossy(), tree),
                None => self.replace_root(entry, tree),
            }
        };
        Vec::from_iter(value.split(':').map(entry)).join(":")
    }

    /// A file such as a key, which git does not track and no tree has.
    fn is_local_data(&self, path: &Path, moved: &Path) -> bool {
        let tracked = || {
            let git = crate::git::Git::at(&self.root).with("GIT_LITERAL_PATHSPECS", "1");
            git.run(&["ls-files", "--", &resolved(path).to_string_lossy()])
                .is_ok_and(|it| !it.is_empty())
        };
        path.is_file() && !crate::agent::is_program(path) && !moved.exists() && !tracked()
    }

    fn replace_root(&self, text: &str, tree: &Path) -> String {
        let ends_word = |it: char| it.is_whitespace() || ",;=\"'".contains(it);
        let root = self.root.to_string_lossy();
        let (mut result, mut copied) = (String::new(), 0);
        for (at, _) in text.match_indices(&*root) {
            let before = text[..at].rsplit(ends_word).next().unwrap_or_default();
            let after = text[at + root.len()..].split(ends_word).next().unwrap_or_default();
            let is_whole = !before.trim_end_matches('/').contains('/');
            if is_whole && self.contains(Path::new(&format!("{root}{after}"))) {
                result.extend([&text[copied..at], &tree.to_string_lossy()]);
                copied = at + root.len();
            }
        }
        result + &text[copied..]
    }
}

/// Whether a variable keeps its value even if it points into the checkout.
pub fn stays(name: &str) -> bool {
    name != "PATH" && is_in(names::BASIC, name) || is_in(names::TOOLS, &name.to_ascii_uppercase())
}

/// Follows the links in as much of the path as exists.
fn resolved(path: &Path) -> PathBuf {
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    let found = path.ancestors().filter(|start| start.is_absolute()).find_map(resolve);
    found.map_or_else(|| path.to_owned(), |path| path.components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_in_the_checkout_move() {
        let variables = Variables::from([("JAVA_HOME".into(), "/my app/jdk".into())]);
        let checkout = Checkout::new("/my app".as_ref(), "/my app/trees".as_ref(), &variables);
        for (value, expected) in [
            ("/my app:/my app/src::lib:/my apps", "/t:/t/src::lib:/my apps"),
            ("-I/my app/a --require=/my app/b,/x/my app", "-I/t/a --require=/t/b,/x/my app"),
            ("sqlite:////my app/dev.db", "sqlite:////t/dev.db"),
            ("/my app/jdk/bin:/my app/trees/x", "/my app/jdk/bin:/my app/trees/x"),
        ] {
            assert_eq!(checkout.moved_text(value, "/t".as_ref()), expected);
        }
    }
}
