//! How agent CLIs show on a machine: their processes and their files. This covers the presets, and
//! other well-known CLIs that a person or a `command` agent may run.

use std::path::{Path, PathBuf};

use super::Preset;

const OTHER_PROGRAMS: [&str; 7] =
    ["aider", "cursor-agent", "goose", "amp", "copilot", "qwen", "crush"];
const OTHER_LOGINS: [&str; 7] = [
    ".aider/oauth-keys.env",
    ".config/cursor/auth.json",
    ".config/goose/secrets.yaml",
    ".local/share/amp/secrets.json",
    ".config/github-copilot",
    ".copilot/config.json",
    ".qwen/oauth_creds.json",
];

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
    /// The directories that it has to write to.
    pub state: Vec<StateDir>,
    /// Logins that are not in `state`.
    pub other_logins: Vec<PathBuf>,
}

/// A directory of a CLI's. In the sandbox each run gets a new one, with only these parts of it.
#[derive(Default)]
pub struct StateDir {
    pub path: PathBuf,
    /// Patterns, between spaces, for the entries that a run reads and must not change.
    pub settings: &'static str,
    /// The JSON file that the CLI rewrites when it renews its login.
    pub login: Option<&'static str>,
    /// The directory that a later run needs, to resume a session.
    pub sessions: Option<&'static str>,
}

impl Footprint {
    pub fn logins(self) -> impl Iterator<Item = PathBuf> {
        let in_state = self.state.into_iter().filter_map(|dir| Some(dir.path.join(dir.login?)));
        in_state.chain(self.other_logins)
    }
}

pub fn all() -> impl Iterator<Item = Footprint> {
    let others = Footprint {
        instructions: &["QWEN.md", ".cursorrules", ".github/copilot-instructions.md"],
        other_logins: OTHER_LOGINS.iter().filter_map(in_home).collect(),
        ..Footprint::default()
    };
    Preset::ALL.into_iter().map(Preset::footprint).chain([others])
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

/// The directory that a variable names, if it is set.
pub(super) fn chosen(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute())
}
