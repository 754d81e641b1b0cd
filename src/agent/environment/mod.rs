//! The environment of an agent, and of setups, hooks and checks, which run the agent's code.

mod allowed;
mod checkout;
mod daemons;
mod installs;
mod names;
mod own_tree;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use allowed::Variables;
pub use allowed::{Withheld, passes, unset_warnings};
use checkout::Checkout;
use own_tree::OwnTree;

use crate::base::error::Result;
use crate::base::home::{Home, stable_hash};
use crate::domain::base_check::BaseKey;
use crate::domain::config::Config;
use crate::domain::worker::Worker;
use crate::git::repo::Repo;

/// With a tenth of the slot's first port added, this is a port below those of all slots.
const DAEMON_PORTS: u64 = 10_000;

#[derive(Debug, Clone)]
pub struct Environment {
    variables: Variables,
    /// Set for a worker that has trees of its own, with the directory where its agent runs.
    checkout: Option<(Checkout, PathBuf)>,
}

impl Environment {
    /// The part of this process's environment that is allowed.
    pub fn allowed(pass_env: &[String]) -> Environment {
        let mut variables = allowed::inherited();
        variables.retain(|name, value| allowed::is_allowed(pass_env, name, value));
        Environment { variables, checkout: None }
    }

    /// Adds what depends on the worker. `TENURE_PORT` must be set already.
    pub fn prepare_for(&mut self, row: &Worker, home: &Home, pass_env: &[String]) {
        let name = format!("daemons/{:016x}", stable_hash(row.tree.as_os_str().as_encoded_bytes()));
        let port = self.number("TENURE_PORT").map(|first| DAEMON_PORTS + first / 10);
        daemons::keep_private(&mut self.variables, &home.state().join(name), port);
        let Some(trees) = row.tree.parent().filter(|_| !row.task.in_users_tree()) else { return };
        if let Some(dir) = beads_dir(&row.repo) {
            self.variables.entry("BEADS_DIR".into()).or_insert(dir.into());
        }
        let checkout = Checkout::new(&row.repo.root, trees, &self.variables);
        self.variables.retain(|name, value| {
            let dir = Path::new(value);
            let is_shared = || dir.is_absolute() && !checkout.contains(dir);
            !(names::is_in(names::BUILD_DIRS, name) && is_shared()) || passes(pass_env, name)
        });
        self.checkout = Some((checkout, row.repo.project_dir_in(&row.tree)));
    }

    /// Adds the variables that one agent alone gets, and takes out the logins of the default agent.
    pub fn pass(&mut self, pass_env: &[String]) {
        self.variables.retain(|name, _| !super::login::is_for_one_agent(name));
        for (name, value) in
            allowed::inherited().into_iter().filter(|(name, _)| passes(pass_env, name))
        {
            self.variables.entry(name).or_insert(value);
        }
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().to_owned());
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(name).map(OsString::as_os_str)
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.variables.get(name)?.to_str()?.parse().ok()
    }

    /// Adds a setting for every git that runs in it.
    pub fn configure_git(&mut self, key: &str, value: impl AsRef<OsStr>) {
        let next = self.number("GIT_CONFIG_COUNT").unwrap_or(0);
        self.set(&format!("GIT_CONFIG_KEY_{next}"), key);
        self.set(&format!("GIT_CONFIG_VALUE_{next}"), value);
        self.set("GIT_CONFIG_COUNT", (next + 1).to_string());
    }

    /// Replaces what the command would inherit. What was set on the command itself stays.
    pub fn apply(&self, command: &mut Command) {
        replace(command, &self.variables);
    }

    /// Like [`Environment::apply`], but paths into the user's checkout lead to the command's own
    /// tree. Returns notes about what the step lacks as a result.
    pub fn apply_to_step(&self, command: &mut Command, lookup: Lookup) -> Result<Vec<String>> {
        let dir = command.get_current_dir().map(Path::to_owned);
        let Some(mut own) = self.own_tree(dir.as_deref()) else {
            self.apply(command);
            return Ok(Vec::new());
        };
        own.finish_path(lookup)?;
        replace(command, &own.variables);
        Ok(own.notes)
    }

    /// Fails if a check in `dir` could test the user's checkout. Call it after `setup`.
    pub fn verify_check(&self, script: &str, dir: &Path) -> Result<()> {
        self.own_tree(Some(dir)).map_or(Ok(()), |own| own.verify(script))
    }

    fn own_tree<'a>(&'a self, dir: Option<&'a Path>) -> Option<OwnTree<'a>> {
        let (checkout, agents) = self.checkout.as_ref()?;
        OwnTree::at(dir.unwrap_or(agents), checkout, &self.variables)
    }
}

/// The key of the checks that this process's workers would run.
pub fn base_key(config: &Config) -> BaseKey {
    let variables = Environment::allowed(&config.agent.pass_env).variables;
    let variables = format!("{variables:?}{:?}", config.sandbox);
    BaseKey::of(&config.work, stable_hash(variables.as_bytes()))
}

/// Where a step looks for a program that its own tree lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// For setup and check, which must not run the code in the user's checkout.
    OutsideCheckout,
    /// For agents and hooks, whose own programs may be installed in the checkout.
    Anywhere,
}

fn replace(command: &mut Command, variables: &Variables) {
    let own = |(name, value): (&OsStr, Option<&OsStr>)| Some((name.into(), value?.into()));
    let own: Vec<(OsString, OsString)> = command.get_envs().filter_map(own).collect();
    command.env_clear().envs(variables).envs(own);
}

/// Beads asks git for the main tree, and a private git directory does not lead there.
fn beads_dir(repo: &Repo) -> Option<PathBuf> {
    let project = repo.project_dir();
    let inner = project.ancestors().take_while(|dir| *dir != repo.root);
    let main = repo.git_dir.parent().filter(|_| repo.git_dir.ends_with(".git"));
    inner.chain(main).chain([&*repo.root]).map(|dir| dir.join(".beads")).find(|dir| dir.is_dir())
}
