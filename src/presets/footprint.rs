//! How agent CLIs show on a machine: their processes and their files. This covers the presets, and
//! other well-known CLIs that a person or a `command` agent may run.

use std::path::{Path, PathBuf};

use super::Preset;

const OTHER_PROGRAMS: [&str; 7] =
    ["aider", "cursor-agent", "goose", "amp", "copilot", "qwen", "crush"];

/// Where a CLI keeps its files. A path may name a file or a directory.
#[derive(Default)]
pub struct Footprint {
    /// Settings and hooks in a repository, relative to its root.
    pub project_settings: &'static [&'static str],
    /// The files in a project from which it reads instructions. People often keep theirs out of git.
    pub instructions: &'static [&'static str],
    /// The user's own settings and hooks.
    pub user_settings: Vec<PathBuf>,
    /// Where its agent writes plans and notes.
    pub notes: Vec<PathBuf>,
}

pub fn all() -> impl Iterator<Item = Footprint> {
    let others = Footprint {
        instructions: &["QWEN.md", ".cursorrules", ".github/copilot-instructions.md"],
        ..Footprint::default()
    };
    Preset::ALL.into_iter().map(|preset| preset.0.footprint()).chain([others])
}

pub fn is_program(name: &str) -> bool {
    Preset::named(name).is_some() || OTHER_PROGRAMS.contains(&name)
}

pub fn npm_packages() -> impl Iterator<Item = &'static str> {
    Preset::ALL.map(|preset| preset.profile().npm_package).into_iter()
}

pub(super) fn in_home(path: impl AsRef<Path>) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path))
}
