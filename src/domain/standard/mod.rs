//! The standard that a result is checked by: the tests, and whatever else defines the check.
//!
//! `places.toml` has all that is known about languages and tools. The code here only applies it.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod commands;
mod make;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

pub use commands::Reach;
pub use parts::Part;
use regex_lite::Regex;
use serde::Deserialize;

use crate::base::pattern::Pattern;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Places {
    tests: Vec<Pattern>,
    check: Vec<Pattern>,
    takes_over: Vec<String>,
    declared: Vec<Pattern>,
    tool_words: Vec<String>,
    vendored: Vec<Pattern>,
    loaded_anywhere: Vec<Pattern>,
    lock_files: Vec<Pattern>,
    inline: Vec<Inline>,
    part: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Inline {
    files: Vec<Pattern>,
    test: String,
    switched_off: String,
    module: Option<String>,
}

pub static PLACES: LazyLock<Places> =
    LazyLock::new(|| toml::from_str(include_str!("places.toml")).expect("a test reads it"));

/// What a file is to the check.
#[derive(Clone, Copy)]
pub enum Role {
    Test,
    Check,
    /// Only a part of it belongs to the standard.
    Both(&'static Part),
    Other,
}

fn any_covers(patterns: &[Pattern], path: &Path) -> bool {
    patterns.iter().any(|pattern| pattern.covers(path))
}

/// For the patterns in `places.toml`, and those that are made of escaped words.
fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a test compiles it")
}

impl Places {
    /// `more_tests` are the project's own patterns.
    pub fn role_of(&'static self, path: &Path, more_tests: &[Pattern]) -> Role {
        if any_covers(&self.check, path) {
            Role::Check
        } else if any_covers(&self.tests, path) || any_covers(more_tests, path) {
            Role::Test
        } else {
            self.part
                .iter()
                .find(|part| any_covers(&part.files, path))
                .map_or(Role::Other, Role::Both)
        }
    }

    /// Whether a new test file could keep the other tests from counting. A Python module beside them
    /// may run before them, or be imported in place of the code.
    pub fn takes_over(&self, path: &Path, text: &str) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_module = name.ends_with(".py") && !name.contains("test") && !text.trim().is_empty();
        is_module || self.takes_over.iter().any(|sign| text.contains(sign))
    }

    pub fn may_be_declared(&self, path: &Path) -> bool {
        any_covers(&self.declared, path)
    }

    pub fn is_lock_file(&self, path: &Path) -> bool {
        any_covers(&self.lock_files, path)
    }

    /// The directory of other people's code that the file is in.
    pub fn vendored_in<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let dirs = any_covers(&self.vendored, path).then(|| path.ancestors().skip(1))?;
        dirs.filter(|dir| any_covers(&self.vendored, dir)).last()
    }

    /// Whether the file is vendored, and so no part of the standard. `tests/vendor` has the project's own tests.
    pub fn is_others_code(&self, path: &Path, more_tests: &[Pattern]) -> bool {
        self.vendored_in(path).is_some_and(|dir| !any_covers(&self.tests, dir))
            && !any_covers(more_tests, path)
            && !any_covers(&self.loaded_anywhere, path)
    }

    /// Whether the file could be a script of the check's, going by its path.
    pub fn looks_like_a_tool(&self, path: &Path) -> bool {
        let path = path.to_string_lossy().to_lowercase();
        let is_tool = |word: &str| {
            self.tool_words
                .iter()
                .any(|it| word == it || (it.len() > 3 && word.ends_with(it.as_str())))
        };
        path.split(|c: char| !c.is_alphanumeric()).any(is_tool)
    }
}

/// Counts the tests inside the source files of one side of a change.
#[derive(Default)]
pub struct InlineTests {
    /// By name: how many run, and how many are switched off.
    tests: HashMap<String, [usize; 2]>,
    /// The files that declare a module of tests, with its name.
    modules: Vec<(String, String)>,
}

impl InlineTests {
    pub fn add(&mut self, path: &Path, text: &str) {
        let has_any = ["test", ">>> "].iter().any(|sign| text.contains(sign));
        let Some(kind) = PLACES.inline.iter().find(|it| has_any && any_covers(&it.files, path))
        else {
            return;
        };
        let switched_off = regex(&kind.switched_off);
        for found in regex(&kind.test).captures_iter(text) {
            let Some((whole, name)) = found.get(0).zip(found.get(1)) else { continue };
            // Attributes may also stand before the one that makes it a test.
            let before = text[..whole.start()]
                .lines()
                .rev()
                .take_while(|line| line.trim_start().starts_with("#["));
            let is_off = before.chain([whole.as_str()]).any(|line| switched_off.is_match(line));
            let name = name.as_str().split('#').next().unwrap_or_default().trim();
            self.tests.entry(name.to_owned()).or_default()[usize::from(is_off)] += 1;
        }
        let modules = kind.module.iter().flat_map(|it| {
            Vec::from_iter(regex(it).captures_iter(text).map(|it| it[1].to_owned()))
        });
        self.modules.extend(modules.map(|name| (path.display().to_string(), name)));
    }

    /// The tests that `after` has switched off, or has removed without as many new ones. `is_there`
    /// says whether a file still exists.
    pub fn lost_in(&self, after: &InlineTests, is_there: impl Fn(&str) -> bool) -> Vec<String> {
        let running = |all: &InlineTests| all.tests.values().map(|[on, _]| on).sum::<usize>();
        let has_fewer = running(after) < running(self);
        let is_lost = |(name, [on, off]): &(&String, &[usize; 2])| {
            let [on_after, off_after] = after.tests.get(*name).copied().unwrap_or_default();
            on_after < *on && (has_fewer || off_after > *off)
        };
        let mut lost =
            Vec::from_iter(self.tests.iter().filter(is_lost).map(|(name, _)| name.clone()));
        let is_gone = |it: &&(String, String)| is_there(&it.0) && !after.modules.contains(it);
        if after.modules.len() < self.modules.len() && running(after) <= running(self) {
            lost.extend(
                self.modules
                    .iter()
                    .filter(is_gone)
                    .map(|(file, name)| format!("mod {name} of {file}")),
            );
        }
        lost.sort();
        lost
    }
}
