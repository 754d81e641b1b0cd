//! The shape of the source: which group may use which, and what only some groups may do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Each group may use those before it.
const GROUPS: [&str; 13] = [
    "base", "presets", "git", "backlog", "domain", "store", "guard", "agent", "admit", "work",
    "fleet", "ops", "ui",
];
/// Beside the groups, `src` has only its two roots and what tests and fuzzers alone compile.
const OTHER_ENTRIES: [&str; 4] = ["lib.rs", "main.rs", "checks.rs", "model"];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each source file under `src/path` with its code, without tests and comments.
fn code_in(path: &str) -> Vec<(String, String)> {
    let file = src().join(path);
    if file.file_stem().is_some_and(|name| name == "tests" || name == "checks") {
        return Vec::new();
    }
    if file.is_dir() {
        let inner = |entry: std::fs::DirEntry| format!("{path}/{}", entry.file_name().display());
        return file.read_dir().unwrap().flat_map(|it| code_in(&inner(it.unwrap()))).collect();
    }
    let source = std::fs::read_to_string(file).unwrap();
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    vec![(path.into(), source.lines().filter(|line| !line.trim().starts_with("//")).collect())]
}

/// The first word of each path that follows `prefix`, also inside braces.
fn named_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let first_word = |path: &str| {
        path.trim().chars().take_while(|c| c.is_ascii_lowercase() || *c == '_').collect()
    };
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    };
    code.split(prefix).skip(1).flat_map(names).collect()
}

/// The files under `paths` whose code has one of `words`.
fn files_with(words: &[&str], paths: &[&str]) -> Vec<String> {
    let files = paths.iter().flat_map(|path| code_in(path));
    let found = files.filter(|(_, code)| words.iter().any(|word| code.contains(word)));
    found.map(|(file, _)| file).collect()
}

#[test]
fn all_source_is_in_a_group() {
    let entries = src().read_dir().unwrap();
    let found: BTreeSet<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(found, GROUPS.iter().chain(&OTHER_ENTRIES).map(|it| it.to_string()).collect());
}

#[test]
fn a_group_uses_only_the_groups_before_it() {
    assert!(named_after("crate::", &code_in("fleet/dispatcher/mod.rs")[0].1).contains("admit"));
    for (at, group) in GROUPS.iter().enumerate() {
        for (file, code) in code_in(group) {
            let used = named_after("crate::", &code);
            let later: Vec<_> = GROUPS[at + 1..].iter().filter(|it| used.contains(**it)).collect();
            assert!(later.is_empty(), "{file} uses {later:?}");
            // `super::super` could leave the group without naming the other.
            assert!(!code.contains("super::super::"), "{file} should name its path from `crate`");
        }
    }
}

#[test]
fn no_module_depends_on_one_that_depends_on_it() {
    for group in ["base", "domain", "store", "admit", "work", "fleet", "ops", "ui"] {
        let mut uses = std::collections::BTreeMap::<String, BTreeSet<String>>::new();
        for (file, code) in code_in(group) {
            let module = file.split(['/', '.']).nth(1).unwrap();
            let mut used = named_after(&format!("crate::{group}::"), &code);
            if file.matches('/').count() == 1 || file == format!("{group}/{module}/mod.rs") {
                used.extend(named_after("super::", &code));
            }
            uses.entry(module.into()).or_default().extend(used);
        }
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
        assert!(uses.is_empty(), "these form a cycle in {group}: {uses:#?}");
    }
}

#[test]
fn a_preset_is_named_only_in_its_own_module_and_in_the_list_of_presets() {
    for name in ["claude", "codex"] {
        let spellings = [name.into(), name.to_uppercase(), name[..1].to_uppercase() + &name[1..]];
        let mut files = files_with(&spellings.each_ref().map(String::as_str), &GROUPS);
        files.sort();
        assert_eq!(files, [format!("presets/{name}.rs"), "presets/mod.rs".into()]);
    }
}

#[test]
fn only_ui_prints_or_uses_the_terminal_libraries() {
    let words = ["print!(", "println!(", "dbg!(", "clap::", "indicatif::", "ratatui::"];
    let (below, ui) = GROUPS.split_at(GROUPS.len() - 1);
    assert!(!files_with(&words, ui).is_empty());

    assert_eq!(files_with(&words, below), [""; 0]);
}

#[test]
fn ops_reads_neither_the_current_directory_nor_the_terminal() {
    let words = ["current_dir()", "Repo::find(None)", "path::absolute", "is_terminal"];
    let streams = ["io::stdin", "io::stdout", "io::stderr"];
    assert_eq!(files_with(&[&words[..], &streams].concat(), &["ops"]), [""; 0]);
}
