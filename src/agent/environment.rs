//! The environment of an agent, and of setups, hooks and checks, which run the agent's code.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;

/// The variables that every program expects, and those through which git finds the user's name.
/// None of them holds a secret.
const NAMES: [&str; 12] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TZ",
    "LANG",
    "LANGUAGE",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];
const PREFIXES: [&str; 4] = ["LC_", "XDG_", "GIT_AUTHOR_", "GIT_COMMITTER_"];
/// These are allowed in either letter case.
const PROXIES: [&str; 5] = ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];

#[derive(Debug, Clone)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// The part of this process's environment that is allowed. A worker's environment is a copy of
    /// its dispatcher's.
    pub fn allowed(pass_env: &[String]) -> Environment {
        let allows = |name: &str| {
            NAMES.contains(&name)
                || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || PROXIES.contains(&name.to_ascii_lowercase().as_str())
                || pass_env.iter().any(|passed| passed == name)
        };
        let variables = std::env::vars_os();
        Environment(variables.filter(|(name, _)| name.to_str().is_some_and(allows)).collect())
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.insert(name.into(), value.as_ref().to_owned());
    }

    /// Adds a setting for every git that runs in it.
    pub fn configure_git(&mut self, key: &str, value: impl AsRef<OsStr>) {
        let count = self
            .0
            .get(OsStr::new("GIT_CONFIG_COUNT"))
            .and_then(|count| count.to_str()?.parse().ok());
        let next: usize = count.unwrap_or(0);
        self.set(&format!("GIT_CONFIG_KEY_{next}"), key);
        self.set(&format!("GIT_CONFIG_VALUE_{next}"), value);
        self.set("GIT_CONFIG_COUNT", (next + 1).to_string());
    }

    /// Replaces what the command would inherit. What was set on the command itself stays.
    pub fn apply(&self, command: &mut Command) {
        let own = |(name, value): (&OsStr, Option<&OsStr>)| Some((name.into(), value?.into()));
        let own: Vec<(OsString, OsString)> = command.get_envs().filter_map(own).collect();
        command.env_clear().envs(&self.0).envs(own);
    }
}
