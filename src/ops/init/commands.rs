//! Guessing a project's setup and test commands from the files at its root.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::cache::{Caching, Tool};
use crate::base::error::Result;
use crate::git::repo::Repo;

/// A project's root. Only tracked files count, because an attempt's tree has no others.
pub struct Files {
    pub root: PathBuf,
    /// At any depth, relative to `root`.
    pub tracked: HashSet<String>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Commands {
    pub setup: Option<String>,
    pub check: Option<String>,
    /// The file that they were guessed from.
    pub from: Option<&'static str>,
    #[serde(flatten)]
    pub caching: Caching,
}

/// Tools that fetch a project's dependencies in a step of their own, if it has locked them.
const FETCHING: [(&str, &str, &str, Tool); 2] = [
    ("Cargo.toml", "Cargo.lock", "cargo fetch", Tool::Cargo),
    ("go.mod", "go.sum", "go mod download", Tool::Go),
];

/// Tools that need no setup, because their test command fetches the dependencies.
const WITHOUT_SETUP: [(&str, &str); 10] = [
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("gradlew", "./gradlew test"),
    ("mvnw", "./mvnw -B test"),
    ("pom.xml", "mvn -B test"),
    ("build.gradle.kts", "gradle test"),
    ("build.gradle", "gradle test"),
    ("Package.swift", "swift test"),
    ("build.zig", "zig build test"),
    ("stack.yaml", "stack test"),
];

const TASK_FILES: [(&str, &str); 6] = [
    ("justfile", "just"),
    ("Justfile", "just"),
    (".justfile", "just"),
    ("GNUmakefile", "make"),
    ("makefile", "make"),
    ("Makefile", "make"),
];

impl Files {
    pub fn of(repo: &Repo) -> Result<Files> {
        let root = repo.project_dir();
        let listing = repo.git().moved_to(&root).run(&["ls-files", "-z"])?;
        Ok(Files { root, tracked: listing.split_terminator('\0').map(String::from).collect() })
    }

    #[cfg(test)]
    pub fn sample(files: &[(&str, &str)]) -> (tempfile::TempDir, Files) {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().to_owned();
        for (name, text) in files {
            std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            std::fs::write(root.join(name), text).unwrap();
        }
        (dir, Files { root, tracked: files.iter().map(|(name, _)| name.to_string()).collect() })
    }

    pub fn commands(&self) -> Commands {
        let guesses = [self.node(), self.python(), self.ruby(), self.elixir(), self.compiled()];
        let mut guesses: Vec<Commands> = guesses.into_iter().flatten().collect();
        // A package.json with no tests is often there for a formatter, beside the real project.
        guesses.sort_by_key(|guess| guess.check.is_none());
        let guess = guesses.into_iter().next().unwrap_or_default();
        // A `test` or `check` task of the project's own is better evidence than its language.
        match self.task() {
            Some((from, check)) => Commands { check: Some(check), from: Some(from), ..guess },
            None => guess,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.tracked.contains(name)
    }

    fn text(&self, name: &str) -> Option<String> {
        let bytes = self.has(name).then(|| std::fs::read(self.root.join(name)).ok())??;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// The contents of the files with this name, in any directory.
    pub fn texts_named(&self, name: &str) -> impl Iterator<Item = String> {
        let named = self.tracked.iter().filter(move |path| Path::new(path).ends_with(name));
        named.filter_map(|path| self.text(path))
    }

    fn cached(&self, tool: Option<Tool>, commands: Commands) -> Commands {
        let mut caching = tool.map(|tool| tool.caching(self)).unwrap_or_default();
        if commands.setup.is_none() {
            caching.setup_inputs.clear();
        }
        Commands { caching, ..commands }
    }

    fn task(&self) -> Option<(&'static str, String)> {
        TASK_FILES.into_iter().find_map(|(file, program)| {
            let text = self.text(file)?;
            let defines = |task: &&str| text.lines().any(|line| defines(line, task));
            Some((file, format!("{program} {}", ["test", "check"].into_iter().find(defines)?)))
        })
    }

    fn node(&self) -> Option<Commands> {
        let package: serde_json::Value = serde_json::from_str(&self.text("package.json")?).ok()?;
        let (setup, check, tool) = if self.has("pnpm-lock.yaml") {
            ("pnpm install --frozen-lockfile", "pnpm test", Some(Tool::Pnpm))
        } else if self.has("bun.lock") || self.has("bun.lockb") {
            // `bun test` is its own runner, and not the package's script.
            ("bun install --frozen-lockfile", "bun run test", None)
        } else if let Some(lock) = self.text("yarn.lock") {
            match lock.contains("__metadata:") {
                true => ("yarn install --immutable", "yarn test", Some(Tool::Yarn)),
                false => ("yarn install --frozen-lockfile", "yarn test", Some(Tool::YarnClassic)),
            }
        } else if self.has("package-lock.json") || self.has("npm-shrinkwrap.json") {
            ("npm ci", "npm test", Some(Tool::Npm))
        } else {
            ("npm install --no-package-lock", "npm test", Some(Tool::Npm))
        };
        // The test script that `npm init` writes always fails.
        let script = package["scripts"]["test"].as_str();
        let tests = script.is_some_and(|script| !script.contains("no test specified"));
        let needs = ["dependencies", "devDependencies", "workspaces"];
        let installs = needs.iter().any(|key| package.get(key).is_some());
        let commands = guess("package.json", installs.then_some(setup), tests.then_some(check));
        Some(self.cached(tool.filter(|_| installs), commands))
    }

    fn python(&self) -> Option<Commands> {
        let signs = ["pyproject.toml", "setup.cfg", "setup.py", "pytest.ini", "tox.ini"];
        let from = signs.into_iter().chain(["requirements.txt"]).find(|file| self.has(file))?;
        let mentions = |file: &&str| self.text(file).is_some_and(|text| text.contains("pytest"));
        let lists = ["requirements.txt", "requirements-dev.txt"];
        let pytest = signs.iter().chain(&lists).any(mentions) || self.has("conftest.py");
        let (setup, check) = if self.has("uv.lock") {
            (Some("uv sync --locked"), "uv run pytest")
        } else if self.has("poetry.lock") {
            (Some("poetry install"), "poetry run pytest")
        } else {
            // With `-m` the tree's own code comes before a copy that is installed.
            (None, "python3 -m pytest")
        };
        let tool = self.has("uv.lock").then_some(Tool::Uv);
        Some(self.cached(tool, guess(from, setup, pytest.then_some(check))))
    }

    fn ruby(&self) -> Option<Commands> {
        let rake = self.text("Rakefile").is_some_and(|text| text.contains("TestTask"));
        let check = match self.text("Gemfile")?.contains("rspec") || self.has(".rspec") {
            true => Some("bundle exec rspec"),
            false => rake.then_some("bundle exec rake test"),
        };
        Some(guess("Gemfile", Some("bundle install"), check))
    }

    fn elixir(&self) -> Option<Commands> {
        self.has("mix.exs").then(|| guess("mix.exs", Some("mix deps.get"), Some("mix test")))
    }

    fn compiled(&self) -> Option<Commands> {
        let (from, check) = WITHOUT_SETUP.into_iter().find(|(file, _)| self.has(file))?;
        let Some((_, lock, fetch, tool)) = FETCHING.into_iter().find(|it| it.0 == from) else {
            return Some(guess(from, None, Some(check)));
        };
        let is_needed = self.has(lock) && !self.has("vendor/modules.txt");
        Some(self.cached(Some(tool), guess(from, is_needed.then_some(fetch), Some(check))))
    }
}

fn guess(from: &'static str, setup: Option<&str>, check: Option<&str>) -> Commands {
    let (setup, check) = (setup.map(Into::into), check.map(Into::into));
    Commands { setup, check, from: Some(from), caching: Caching::default() }
}

/// Whether a line of a Makefile or a justfile starts this task. `test := x` sets a variable.
pub fn defines(line: &str, task: &str) -> bool {
    let Some((head, rest)) = line.split_once(':') else { return false };
    let mut words = head.trim_start_matches('@').split(' ');
    words.next() == Some(task)
        && !rest.trim_start_matches(':').starts_with('=')
        && words.find(|word| !word.is_empty()).is_none_or(|word| !word.ends_with('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTED: &str = r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}}"#;
    const UNTESTED: &str = r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#;

    #[track_caller]
    fn assert_guess(files: &[(&str, &str)], setup: &str, check: &str) {
        let (_dir, files) = Files::sample(files);
        let found = files.commands();
        let found = (found.setup.unwrap_or_default(), found.check.unwrap_or_default());
        assert_eq!(found, (setup.to_owned(), check.to_owned()));
    }

    #[test]
    fn the_lock_file_chooses_the_package_manager() {
        for (lock, text, setup, check) in [
            ("package-lock.json", "", "npm ci", "npm test"),
            ("README", "", "npm install --no-package-lock", "npm test"),
            ("pnpm-lock.yaml", "", "pnpm install --frozen-lockfile", "pnpm test"),
            ("yarn.lock", "# yarn lockfile v1", "yarn install --frozen-lockfile", "yarn test"),
            ("yarn.lock", "__metadata:\n", "yarn install --immutable", "yarn test"),
            ("bun.lock", "", "bun install --frozen-lockfile", "bun run test"),
        ] {
            assert_guess(&[("package.json", TESTED), (lock, text)], setup, check);
        }
        let pytest = ("pyproject.toml", "[tool.pytest.ini_options]");
        assert_guess(&[pytest, ("uv.lock", "")], "uv sync --locked", "uv run pytest");
        assert_guess(&[pytest], "", "python3 -m pytest");
        assert_guess(&[("Gemfile", "gem 'rspec'")], "bundle install", "bundle exec rspec");
    }

    #[test]
    fn a_command_that_could_only_fail_is_not_guessed() {
        assert_guess(&[("package.json", UNTESTED)], "", "");
        assert_guess(&[("package.json", "{")], "", "");
        assert_guess(&[("pyproject.toml", "[project]")], "", "");
        assert_guess(&[("Makefile", "test := 1\ntest = a:b\ntests:\n\ttest: x\n")], "", "");
        assert_guess(&[("package.json", UNTESTED), ("go.mod", "")], "", "go test ./...");
    }

    #[test]
    fn a_projects_own_task_comes_before_its_languages_usual_command() {
        assert_guess(&[("Cargo.toml", ""), ("Makefile", "all:\n")], "", "cargo test");
        assert_guess(&[("Cargo.toml", ""), ("justfile", "test *args:\r\n")], "", "just test");
        let node = [("package.json", TESTED), ("package-lock.json", ""), ("Makefile", "check: a")];
        assert_guess(&node, "npm ci", "make check");
    }
}
