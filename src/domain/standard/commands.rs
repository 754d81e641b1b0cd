//! Follows the check's command to the scripts and the targets of `make` that it runs.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::{PLACES, make};
use crate::base::error::Result;
use crate::base::script;

/// How many scripts that call each other are followed.
const DEPTH: usize = 4;
/// Words that only run the rest of their command.
const WRAPPERS: [&str; 16] = [
    "exec", "time", "env", "command", "!", "if", "then", "else", "do", "uv", "poetry", "pipenv",
    "bundle", "run", "npx", "xvfb-run",
];
const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];

/// What the check runs, going by the target's files. Paths start at the root.
#[derive(Debug, Default)]
pub struct Reach {
    pub scripts: BTreeSet<PathBuf>,
    /// Empty text stands for the first target.
    pub targets: BTreeSet<String>,
}

impl Reach {
    /// Only what the command itself names. `dir` is where it runs.
    pub fn of_command(check: &str, dir: &Path) -> Reach {
        let mut reach = Reach::default();
        reach.add(check, dir, true);
        reach
    }

    /// `read` gives a file of the target, which is empty if there is none.
    pub fn of(check: &str, dir: &Path, read: impl Fn(&Path) -> Result<String>) -> Result<Reach> {
        let mut reach = Reach::default();
        let mut calls_package = reach.add(check, dir, true);
        for _ in 0..DEPTH {
            let before = (reach.scripts.len(), reach.targets.len(), calls_package);
            let mut texts: Vec<String> =
                reach.scripts.iter().map(|path| read(path)).collect::<Result<_>>()?;
            if !reach.targets.is_empty() {
                texts.push(make::recipes(&read(&dir.join("Makefile"))?, &reach.targets));
            }
            if calls_package {
                let package: serde_json::Value =
                    serde_json::from_str(&read(&dir.join("package.json"))?).unwrap_or_default();
                let scripts = package["scripts"].as_object().into_iter().flat_map(|it| it.values());
                texts.extend(scripts.filter_map(|it| it.as_str()).map(String::from));
            }
            texts.iter().for_each(|text| calls_package |= reach.add(text, dir, false));
            if before == (reach.scripts.len(), reach.targets.len(), calls_package) {
                break;
            }
        }
        Ok(reach)
    }

    /// Returns whether it calls a package manager. This need not be exact: a file too many costs a
    /// second check.
    fn add(&mut self, shell: &str, start: &Path, is_check: bool) -> bool {
        let (mut dir, mut calls_package) = (start.to_owned(), false);
        for command in shell.split(['\n', ';', '&', '|', '(', ')', '`']) {
            let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '@']));
            let is_lead =
                |word: &&str| WRAPPERS.contains(word) || word.contains('=') || word.is_empty();
            let words = Vec::from_iter(words.skip_while(is_lead).map(String::from));
            let Some((program, rest)) = words.split_first() else { continue };
            let script = match script::file_name(program).as_str() {
                "cd" => {
                    dir = rest.first().map_or(start.to_owned(), |inner| joined(&dir, inner));
                    None
                }
                "make" | "gmake" | "MAKE" => {
                    let targets = Vec::from_iter(
                        rest.iter().filter(|word| !word.starts_with('-') && !word.contains('=')),
                    );
                    self.targets.extend(
                        targets
                            .is_empty()
                            .then(String::new)
                            .into_iter()
                            .chain(targets.into_iter().cloned()),
                    );
                    None
                }
                "." | "source" => rest.first(),
                name => {
                    calls_package |= PACKAGE_MANAGERS.contains(&name);
                    script::position(&words)
                        .map(|at| &words[at])
                        .or(program.contains('/').then_some(program))
                }
            };
            let paths =
                script.into_iter().flat_map(|word| [joined(&dir, word), joined(start, word)]);
            let is_tool = |path: &PathBuf| {
                is_check || PLACES.looks_like_a_tool(path.strip_prefix(start).unwrap_or(path))
            };
            self.scripts.extend(paths.filter(|path| path.is_relative()).filter(is_tool));
        }
        calls_package
    }
}

fn joined(dir: &Path, word: &str) -> PathBuf {
    let mut path = dir.to_owned();
    for part in Path::new(word).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}
