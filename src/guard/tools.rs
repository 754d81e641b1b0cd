//! Tool calls that name files. The tool need not be known: the verb in its name shows what it does.

use serde_json::{Map, Value};

use super::denial::Verdict;
use super::scene::Touch;
use super::walk::Walk;

const READS: &str = "read get list ls view show search find grep glob lsp fetch stat open comment";
const WRITES: &str = "write edit create update replace append insert patch put save set copy";
const REMOVES: &str = "delete remove rm move rename";
/// A tool that has one of these keys and no known verb is assumed to write that file.
const FILES: [&str; 3] = ["file_path", "notebook_path", "absolute_path"];
const PATHS: [&str; 7] =
    ["path", "paths", "dir_path", "filePath", "relative_path", "source", "destination"];

pub fn judge(walk: &Walk<'_>, tool: &str, input: &Map<String, Value>) -> Verdict {
    let words = words(tool.rsplit("__").next().unwrap_or(tool));
    let is = |word: &str, list: &str| list.split(' ').any(|verb| verb == word);
    let has = |list: &str| words.iter().any(|word| is(word, list));
    // The first verb decides, as in `get_edit_history`, but `find_and_replace` does both.
    let first =
        words.iter().find(|word| [READS, WRITES, REMOVES].iter().any(|list| is(word, list)));
    let reads = has("comment") || first.is_some_and(|verb| is(verb, READS)) && !has("and");
    let changes = !reads && (has(WRITES) || has(REMOVES));
    for key in FILES.into_iter().chain(PATHS) {
        let values = match input.get(key) {
            Some(Value::Array(values)) => values.as_slice(),
            Some(value) => std::slice::from_ref(value),
            None => continue,
        };
        for word in values.iter().filter_map(Value::as_str).map(|word| walk.with_home(word)) {
            let Some(path) = walk.path(&word) else { continue };
            // `/users/7` may as well be a path on a server.
            let is_local = has("file files directory") || path.exists() || !word.starts_with('/');
            let how = match key {
                _ if FILES.contains(&key) && reads => None,
                _ if !(FILES.contains(&key) || changes && is_local) => None,
                "destination" => Some(Touch::Write),
                _ if has(REMOVES) => Some(Touch::Remove),
                "source" => None,
                _ => Some(Touch::Write),
            };
            how.map_or_else(|| walk.scene.read(&path), |how| walk.touch(&word, how))?;
            if has("grep") {
                walk.scene.read_all(&path)?;
            }
        }
    }
    Ok(())
}

/// The words of a name such as `write_file`, `write-file` or `writeFile`, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(c.to_ascii_lowercase());
        previous = c;
    }
    spaced.split(|c: char| !c.is_alphanumeric()).map(String::from).collect()
}
