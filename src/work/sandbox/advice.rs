//! Telling from a failed step's output which setting would have let it pass.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};

const READ_ONLY: [&str; 3] = ["read-only file system", "erofs", "readonly database"];
const NO_NETWORK: [&str; 7] = [
    "failed to connect to",
    "could not resolve host",
    "network is unreachable",
    "failure in name resolution",
    "eai_again",
    "connection refused",
    "econnrefused",
];
const MOST_PATHS: usize = 3;

/// `state` is Tenure's state directory, which no setting should open.
pub fn for_output(
    output: &str,
    mounts: &Mounts,
    state: &Path,
    has_own_network: bool,
) -> Vec<String> {
    let has = |text: &str, signs: &[&str]| signs.iter().any(|it| text.to_lowercase().contains(it));
    let (mut written, mut read) = (BTreeSet::new(), BTreeSet::new());
    for line in output.lines() {
        for path in paths_in(line).filter(|path| !path.starts_with(state)) {
            match mounts.access(path) {
                Access::None if path.exists() && path.parent() != Some(Path::new("/")) => {
                    read.insert((shown(path), ""))
                }
                Access::None | Access::Read if has(line, &READ_ONLY) => {
                    let place = directory_for(path);
                    // Tenure would make it a directory.
                    let is_new_file =
                        !place.exists() && place == path && !has(line, &["directory", "mkdir"]);
                    written.insert((
                        shown(place),
                        if is_new_file { "create that file, and " } else { "" },
                    ))
                }
                _ => false,
            };
        }
    }
    let line = |verb: &str, key: &str, (path, first): &(String, &str)| {
        format!(
            "the sandbox does not let a step {verb} {path}; to allow it, {first}add {path:?} to `{key}` under [sandbox] in tenure.toml"
        )
    };
    let writes = written.iter().take(MOST_PATHS).map(|path| line("write to", "writable", path));
    let reads = read.iter().take(MOST_PATHS).map(|path| line("read", "readable", path));
    let mut advice = Vec::from_iter(writes.chain(reads));
    if advice.is_empty() && has(output, &READ_ONLY) {
        advice.push("in the sandbox a step can write only to its tree and to what `writable` under [sandbox] in tenure.toml lists".into());
    }
    if has_own_network && has(output, &NO_NETWORK) {
        advice.push("with `network` under [sandbox] in tenure.toml, a step reaches other hosts only through HTTPS_PROXY, and a server on this host only if it is listed, as in \"localhost:5432\"".into());
    }
    advice
}

fn paths_in(line: &str) -> impl Iterator<Item = &Path> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’():,;=".contains(c));
    let is_path = |word: &&str| word.len() > 1 && word.starts_with('/') && !word.starts_with("//");
    // A shell starts its messages with its own path.
    words.filter(is_path).filter(move |word| !line.starts_with(word)).map(Path::new)
}

/// The directory to make writable: the first that is missing, or else the one that holds the file. That
/// is never the home directory itself.
fn directory_for(path: &Path) -> &Path {
    let parent = path.parent().filter(|dir| Some(*dir) != std::env::home_dir().as_deref());
    let missing = path.ancestors().skip(1).take_while(|dir| !dir.exists()).last();
    missing.or(parent.filter(|_| !path.is_dir())).unwrap_or(path)
}

fn shown(path: &Path) -> String {
    let in_home = std::env::home_dir()
        .and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
    in_home.unwrap_or(PathBuf::from(path)).display().to_string()
}
