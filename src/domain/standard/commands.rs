//! Follows the check's command to the scripts and the targets of `make` that it runs.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::{PLACES, make, regex};
use crate::base::error::Result;
use crate::base::script;

/// How many scripts that call each other are followed.
const DEPTH: usize = 4;
/// Words that only run the rest of their command.
const WRAPPERS: &str = "exec time env command ! if then else do uv poetry pipenv bundle run npx xvfb-run \
                        timeout nice ionice nohup setsid stdbuf taskset sudo cross-env dotenv";
/// A directory that the shell works out, as in `"$(dirname "$0")/unit.sh"`.
const COMPUTED_DIR: &str = r#"\$(?:\([^()]*\)|\{[^}]*\}|\w+)"?/"#;
/// In the order in which `make` looks for them.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];

/// What the check runs, going by the target's files. Paths start at the root.
#[derive(Debug, Default)]
pub struct Reach {
    pub scripts: BTreeSet<PathBuf>,
    /// Empty text stands for the first target.
    pub targets: BTreeSet<String>,
}

impl Reach {
    /// Only what the commands themselves name. `dir` is where each of them starts.
    pub fn of_commands(commands: &[&str], dir: &Path) -> Reach {
        let mut reach = Reach::default();
        commands.iter().for_each(|command| _ = reach.add(command, dir, None));
        reach
    }

    /// `read` gives a file of the target, which is empty if there is none.
    pub fn of(
        commands: &[&str],
        dir: &Path,
        read: impl Fn(&Path) -> Result<String>,
    ) -> Result<Reach> {
        let (mut reach, mut calls_package) = (Reach::default(), false);
        commands.iter().for_each(|command| calls_package |= reach.add(command, dir, None));
        for _ in 0..DEPTH {
            let before = (reach.scripts.len(), reach.targets.len(), calls_package);
            let script =
                |path: &PathBuf| Ok((read(path)?, path.parent().unwrap_or(dir).to_owned()));
            let mut texts: Vec<_> = reach.scripts.iter().map(script).collect::<Result<_>>()?;
            if !reach.targets.is_empty() {
                let texts_found = MAKEFILES.iter().map(|name| read(&dir.join(name)));
                let mut found =
                    texts_found.filter(|text| !text.as_ref().is_ok_and(String::is_empty));
                let mut makefile = found.next().transpose()?.unwrap_or_default();
                for name in make::included(&makefile) {
                    makefile = makefile + "\n" + &read(&joined(dir, &name))?;
                }
                reach.targets.extend(make::with_steps(&makefile, &reach.targets));
                texts.push((make::recipes(&makefile, &reach.targets), dir.to_owned()));
            }
            if calls_package {
                let package: serde_json::Value =
                    serde_json::from_str(&read(&dir.join("package.json"))?).unwrap_or_default();
                let scripts = package["scripts"].as_object().into_iter().flat_map(|it| it.values());
                texts.extend(
                    scripts.filter_map(|it| it.as_str()).map(|it| (it.into(), dir.to_owned())),
                );
            }
            texts.iter().for_each(|(text, own)| calls_package |= reach.add(text, dir, Some(own)));
            if before == (reach.scripts.len(), reach.targets.len(), calls_package) {
                break;
            }
        }
        Ok(reach)
    }

    /// Returns whether it calls a package manager. This need not be exact: a file too many costs a
    /// second check. `own_dir` is where the text is kept, unless it is the check itself.
    fn add(&mut self, shell: &str, start: &Path, own_dir: Option<&Path>) -> bool {
        let mut shell = shell
            .replace("$(MAKE)", "make")
            .replace("${MAKE}", "make")
            .replace("sh -c ", "\n")
            .replace("sh -ec ", "\n");
        if shell.contains('$') {
            shell = regex(COMPUTED_DIR).replace_all(&shell, "./").into_owned();
        }
        let (mut dir, mut calls_package) = (start.to_owned(), false);
        for command in shell.split(['\n', ';', '&', '|', '(', ')', '`']) {
            let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '@']));
            let is_lead = |word: &&str| {
                let is_wrapper = WRAPPERS.split(' ').any(|it| it == *word);
                is_wrapper
                    || word.contains('=')
                    || word.chars().next().is_none_or(|it| it == '-' || it.is_ascii_digit())
            };
            let words = Vec::from_iter(words.skip_while(is_lead).map(String::from));
            let Some((program, rest)) = words.split_first() else { continue };
            let script = match script::file_name(program).as_str() {
                "cd" => {
                    dir = rest.first().map_or(start.to_owned(), |inner| joined(&dir, inner));
                    None
                }
                "make" | "gmake" => {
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
            let paths = script.into_iter().flat_map(|word| {
                [&dir, start, own_dir.unwrap_or(start)].map(|dir| joined(dir, word))
            });
            let is_tool = |path: &PathBuf| {
                own_dir.is_none()
                    || PLACES.looks_like_a_tool(path.strip_prefix(start).unwrap_or(path))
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
