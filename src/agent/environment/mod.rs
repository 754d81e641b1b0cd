//! The environment of an agent, and of setups, hooks and checks, which run the agent's code.

mod allowed;
mod names;

use std::ffi::{OsStr, OsString};
use std::process::Command;

use allowed::Variables;
pub use allowed::{Withheld, passes, unset_warnings};

#[derive(Debug, Clone)]
pub struct Environment(Variables);

impl Environment {
    /// The part of this process's environment that is allowed.
    pub fn allowed(pass_env: &[String]) -> Environment {
        let mut variables = allowed::inherited();
        variables.retain(|name, value| allowed::is_allowed(pass_env, name, value));
        Environment(variables)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.insert(name.into(), value.as_ref().to_owned());
    }

    /// Adds a setting for every git that runs in it.
    pub fn configure_git(&mut self, key: &str, value: impl AsRef<OsStr>) {
        let count = self.0.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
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
