//! The shape of the source: arrows between its modules point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The top-level modules that the files under `path` name, apart from their tests.
fn named_in(path: &Path) -> BTreeSet<String> {
    // The entry point is `unsafe`, which is why it is in `sys` and not above `cli`.
    if path.file_stem().is_some_and(|name| name == "tests" || name == "checks")
        || path.ends_with("sys/entry.rs")
    {
        return BTreeSet::new();
    }
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|it| named_in(&it.unwrap().path())).collect();
    }
    let source = std::fs::read_to_string(path).unwrap();
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = source.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let first_word = |path: &str| {
        path.trim().chars().take_while(|c| c.is_ascii_lowercase() || *c == '_').collect()
    };
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    };
    code.split("crate::").skip(1).flat_map(names).collect()
}

#[test]
fn no_module_depends_on_one_that_depends_on_it() {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap();
    let mut uses: BTreeMap<String, BTreeSet<String>> = entries
        .map(|entry| entry.unwrap().path())
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), named_in(&path)))
        .collect();
    assert!(uses["dispatcher"].contains("broker"), "the arrows are seen");
    // A module that uses none of those left, or that none of them uses, is on no cycle.
    loop {
        let left = uses.clone();
        uses.retain(|name, used| {
            used.retain(|other| other != name && left.contains_key(other));
            !used.is_empty() && left.iter().any(|(by, used)| by != name && used.contains(name))
        });
        if uses == left {
            break;
        }
    }
    assert!(uses.is_empty(), "these form a cycle: {uses:#?}");
}
