//! Choosing `cache` and `setup_inputs` for a package manager.
//!
//! With `setup_inputs`, a used tree keeps only its `cache`, and `setup` is skipped. So they are
//! proposed only if the cache holds all that `setup` makes, and the inputs are all that it reads.

use std::path::Path;

use serde::Serialize;

use super::commands::Files;
use crate::base::pattern::Pattern;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tool {
    Npm,
    Pnpm,
    /// Yarn 1.
    YarnClassic,
    Yarn,
    Uv,
    Cargo,
    Go,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Caching {
    pub cache: Vec<Pattern>,
    pub setup_inputs: Vec<Pattern>,
}

/// The scripts of a `package.json` that an install runs.
const INSTALL_SCRIPTS: [&str; 8] = [
    "preinstall",
    "install",
    "postinstall",
    "prepublish",
    "preprepare",
    "prepare",
    "postprepare",
    "pnpm:devPreinstall",
];
/// Commands in those scripts that change only `node_modules` or the git hooks.
const HARMLESS_COMMANDS: [&str; 7] =
    ["husky", "lefthook", "simple-git-hooks", "patch-package", "only-allow", "is-ci", "true"];
/// Words in a `pyproject.toml` whose build compiles or generates files.
const PYTHON_BUILD_STEPS: [&str; 10] = [
    "maturin",
    "scikit",
    "mesonpy",
    "cython",
    "ext-modules",
    "setuptools-rust",
    "setuptools-scm",
    "setuptools_scm",
    "hatch.build.hooks",
    ".hooks.",
];

impl Tool {
    /// What it makes in the tree.
    fn outputs(self) -> &'static [&'static str] {
        match self {
            Tool::Npm | Tool::Pnpm | Tool::YarnClassic => &["node_modules"],
            Tool::Yarn => &[
                "node_modules",
                ".pnp.*",
                ".yarn/cache",
                ".yarn/unplugged",
                ".yarn/install-state.gz",
            ],
            Tool::Uv => &[".venv"],
            Tool::Cargo => &["/target"],
            // Go's own caches are in the home directory. Any entry keeps the tree, and its files'
            // times, which decide whether Go's cached test results hold.
            Tool::Go => &["/.cache"],
        }
    }

    /// What an install reads, where a project has it.
    fn inputs(self) -> Vec<&'static str> {
        let node = |own: &[&'static str]| {
            [&["package.json"], own, &[".npmrc", "patches", "*.prisma"]].concat()
        };
        let mut inputs = match self {
            Tool::Npm => node(&["package-lock.json", "npm-shrinkwrap.json"]),
            Tool::Pnpm => node(&["pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.*"]),
            Tool::YarnClassic | Tool::Yarn => node(&["yarn.lock", ".yarnrc*", ".yarn"]),
            Tool::Uv => vec!["pyproject.toml", "uv.lock", "uv.toml"],
            Tool::Cargo => return vec!["Cargo.toml", "Cargo.lock"],
            Tool::Go => return vec!["go.mod", "go.sum", "go.work"],
        };
        // What is installed fits one version of the interpreter.
        inputs.extend([".nvmrc", ".node-version", ".python-version", ".tool-versions"]);
        inputs.extend(["mise.toml", ".mise.toml"]);
        inputs
    }

    pub fn caching(self, files: &Files) -> Caching {
        let is_tracked = |it: &Pattern| files.tracked.iter().any(|file| it.covers(Path::new(file)));
        let (tracked, cache): (Vec<_>, Vec<_>) = patterns(self.outputs()).partition(is_tracked);
        let setup_inputs = patterns(&self.inputs()).filter(is_tracked).collect();
        match self {
            // With a cached environment uv would not build the project again, even if `setup` ran.
            Tool::Uv if builds_python(files) => Caching::default(),
            Tool::Npm | Tool::Pnpm | Tool::YarnClassic | Tool::Yarn
                if builds_node(files) || !tracked.is_empty() =>
            {
                Caching { cache, setup_inputs: Vec::new() }
            }
            _ if cache.is_empty() => Caching::default(),
            _ => Caching { cache, setup_inputs },
        }
    }
}

fn patterns(texts: &[&str]) -> impl Iterator<Item = Pattern> {
    texts.iter().filter_map(|text| Pattern::try_from(text.to_string()).ok())
}

/// Whether an install builds or copies something from the project's own sources.
fn builds_node(files: &Files) -> bool {
    let is_harmless = |command: &str| {
        let mut words = command.split_whitespace();
        let program = words.find(|word| !["npx", "pnpm", "yarn", "exec"].contains(word));
        program.is_none_or(|program| HARMLESS_COMMANDS.contains(&program))
    };
    let builds = |text: String| {
        let package: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let scripts = INSTALL_SCRIPTS.iter().filter_map(|name| package["scripts"][name].as_str());
        !scripts.flat_map(|script| script.split(['&', '|', ';'])).all(is_harmless)
            || ["\"file:", "\"injected\""].iter().any(|word| text.contains(word))
    };
    files.texts_named("package.json").any(builds)
        || files.texts_named("binding.gyp").next().is_some()
}

fn builds_python(files: &Files) -> bool {
    let builds = |text: String| {
        let text = text.to_lowercase().replace("scikit-learn", "");
        PYTHON_BUILD_STEPS.iter().any(|word| text.contains(word))
    };
    files.texts_named("pyproject.toml").any(builds)
        || files.texts_named("setup.py").next().is_some()
        // A local package that is copied into the environment, and not linked.
        || files.texts_named("uv.lock").any(|lock| lock.contains("{ directory = "))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// "cache | inputs".
    fn caching(files: &[(&str, &str)]) -> String {
        let (_dir, files) = Files::sample(files);
        let Caching { cache, setup_inputs } = files.commands().caching;
        let shown = |list: &[Pattern]| Vec::from_iter(list.iter().map(Pattern::as_str)).join(" ");
        format!("{} | {}", shown(&cache), shown(&setup_inputs))
    }

    fn package(prepare: &str) -> String {
        format!(r#"{{"scripts": {{"test": "x", "prepare": "{prepare}"}}, "dependencies": {{}}}}"#)
    }

    #[test]
    fn each_tool_caches_what_it_makes_and_lists_the_inputs_that_the_project_has() {
        let node = package("is-ci || husky");
        let (node, python) = (("package.json", &*node), ("pyproject.toml", "pytest scikit-learn"));
        let berry = "node_modules .pnp.* .yarn/cache .yarn/unplugged .yarn/install-state.gz";
        for (files, expected) in [
            ([node, ("package-lock.json", "")], "node_modules | package.json package-lock.json"),
            ([node, ("pnpm-lock.yaml", "")], "node_modules | package.json pnpm-lock.yaml"),
            ([node, ("yarn.lock", "")], "node_modules | package.json yarn.lock"),
            ([node, ("yarn.lock", "__metadata:")], &format!("{berry} | package.json yarn.lock")),
            ([node, ("patches/a.patch", "")], "node_modules | package.json patches"),
            ([python, ("uv.lock", "")], ".venv | pyproject.toml uv.lock"),
            ([("Cargo.toml", ""), ("Cargo.lock", "")], "/target | Cargo.toml Cargo.lock"),
            ([("Cargo.toml", ""), ("src/target/mod.rs", "")], "/target | "),
            ([("go.mod", ""), ("go.sum", "")], "/.cache | go.mod go.sum"),
        ] {
            assert_eq!(caching(&files), expected);
        }
    }

    #[test]
    fn a_setup_that_makes_more_than_the_cache_holds_is_never_skipped() {
        let (plain, builds) = (package("husky"), package("husky && tsc"));
        let (node, lock) = (("package.json", &*plain), ("uv.lock", ""));
        for (files, expected) in [
            ([("package.json", &*builds), ("yarn.lock", "")], "node_modules | "),
            ([node, ("packages/a/package.json", &builds)], "node_modules | "),
            ([node, ("binding.gyp", "")], "node_modules | "),
            ([node, ("test/node_modules/a.js", "")], " | "),
            ([("pyproject.toml", "pytest maturin"), lock], " | "),
            ([("setup.py", "pytest"), lock], " | "),
        ] {
            assert_eq!(caching(&files), expected, "{files:?}");
        }
    }
}
