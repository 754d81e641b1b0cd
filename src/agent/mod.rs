//! The agent: which program it is, what environment it gets, and what it is told.

mod environment;
mod login;
mod prompt;
mod review_prompt;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use environment::{Environment, Lookup, Withheld, base_key, passes, unset_warnings};
pub use prompt::{EarlierWork, draft_prompt, feedback_text, prompt};
pub use review_prompt::{Reviewed, audit_prompt, review_prompt};
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::script::{self, file_name};
use crate::base::usage::Cap;
use crate::domain::admission::Identity;
use crate::domain::config::{self, AgentConfig, Config, DEFAULT_AGENT, HostConfig};
use crate::domain::worker::Worker;
use crate::git::repo;
use crate::presets::{Launch, Preset};

/// A command that was found to be installed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// For people: the program's or the script's file name.
    pub name: String,
    pub program: PathBuf,
    /// For a preset, only those that the operator added.
    pub args: Vec<String>,
    pub preset: Option<Preset>,
    /// Its table in `tenure.toml`.
    #[serde(default)]
    pub settings: AgentConfig,
}

/// An agent's command as a person typed it after `--`.
#[derive(Debug, Clone)]
pub struct TypedCommand {
    words: Vec<String>,
    /// Where it was typed. Its relative paths start here.
    dir: PathBuf,
}

impl TypedCommand {
    /// `None` if there are no words.
    pub fn new(words: Vec<String>, dir: PathBuf) -> Option<TypedCommand> {
        (!words.is_empty()).then_some(TypedCommand { words, dir })
    }
}

impl Agent {
    /// The command typed after `--`, else the one of this name, else the default. Its program and script
    /// are fixed to where the operator keeps them, so that no copy in an attempt's tree is ever run.
    pub fn resolve(
        config: &Config,
        name: Option<&str>,
        typed: Option<&TypedCommand>,
        root: &Path,
    ) -> Result<Agent> {
        let name = name.filter(|_| typed.is_none()).unwrap_or(DEFAULT_AGENT);
        let settings = config.agent_named(name)?.clone();
        let found = Agent::find(&settings, typed, root).and_then(|agent| {
            agent.preset.map_or(Ok(()), |preset| login::check(config, name, preset)).map(|()| agent)
        });
        match name {
            DEFAULT_AGENT => Ok(Agent { settings, ..found? }),
            _ => {
                let in_table = |it: Error| it.reworded(|cause| format!("[agents.{name}]: {cause}"));
                Ok(Agent { name: name.to_owned(), settings, ..found.map_err(in_table)? })
            }
        }
    }

    pub fn is_installed(preset: Preset, root: &Path) -> bool {
        find_program(preset.name(), root).is_some()
    }

    fn find(config: &AgentConfig, typed: Option<&TypedCommand>, root: &Path) -> Result<Agent> {
        if let Some(TypedCommand { words, dir }) = typed {
            return Agent::of(words, dir, "the command after `--`");
        }
        let file = root.join(config::FILE);
        if let Some(preset) = config.preset {
            return Agent::of_preset(preset, config, root);
        }
        if config.model.is_some() || !config.args.is_empty() {
            let message = format!("`model` and `args` in {} need `use`", file.display());
            return Err(Error::usage(message).hint("set `use`, or make them part of `command`"));
        }
        if config.command.is_empty() {
            return Err(Error::usage("no agent is set").hint(format!(
                "set `use` or `command` under [agent] in {}; `run` and `dispatch` also take a command after `--`",
                file.display()
            )));
        }
        Agent::of(&config.command, root, &format!("`command` in {}", file.display()))
    }

    fn of_preset(preset: Preset, config: &AgentConfig, root: &Path) -> Result<Agent> {
        let (name, file) = (preset.name(), root.join(config::FILE));
        let file = file.display();
        if !config.command.is_empty() {
            return Err(Error::usage(format!("{file} sets both `use` and `command`"))
                .hint("keep one of them; a preset takes extra arguments in `args`"));
        }
        if let Some((word, harm)) = preset.harmful(&config.args) {
            return Err(Error::usage(format!("`{word}` among `args` in {file} {harm}"))
                .hint(format!("remove it, or run {name} through `command`, without the hook")));
        }
        let program = find_program(name, root).ok_or_else(|| {
            Error::usage(format!("the agent is not installed: `{name}` is not on PATH")).hint(
                format!(
                    "run `npm install -g {}`, or correct `use` in {file}",
                    preset.profile().npm_package
                ),
            )
        })?;
        if let Some((cause, remedy)) = preset.obstacle(&config.args) {
            return Err(Error::usage(format!("{name} cannot work here: {cause}")).hint(remedy));
        }
        let model = config.model.iter().flat_map(|model| ["--model".to_owned(), model.clone()]);
        let args = model.chain(config.args.iter().cloned()).collect();
        Ok(Agent {
            name: name.to_owned(),
            program,
            args,
            preset: Some(preset),
            settings: AgentConfig::default(),
        })
    }

    pub fn identity(&self) -> Identity {
        // A preset is the same agent wherever a caller's PATH finds it.
        let place = match self.preset {
            Some(preset) => std::env::var_os(preset.profile().home_variable).unwrap_or_default(),
            None => self.program.clone().into(),
        };
        let words = [place.to_string_lossy().into_owned()];
        let words = [&words[..], &self.args, &self.settings.pass_env].concat().join("\0");
        let key =
            format!("{}-{:016x}", self.name, crate::base::home::stable_hash(words.as_bytes()));
        Identity { name: self.name.clone(), key, reports_usage: self.preset.is_some() }
    }

    /// The command for a worker's run. A preset gets the guard and its login here, so setups
    /// and checks never see that login, and no file is written for either.
    pub fn command(
        &self,
        (host, home, config): (&HostConfig, &Home, &Config),
        row: &Worker,
        tree: &Path,
        session: Option<String>,
        cap: Cap,
    ) -> Result<Command> {
        let (repo, dir) = (&row.repo, row.repo.project_dir_in(tree));
        let mut command = Command::new(&self.program);
        command.current_dir(&dir);
        let Some(preset) = self.preset else {
            command.args(&self.args);
            return Ok(command);
        };
        // Codex's sandbox keeps a tree's own git directory read-only unless it is named too.
        let own = repo::tree_of(tree).map(|(_, own)| own).filter(|own| *own != repo.git_dir);
        // An attempt writes to the user's git directory only where Git LFS keeps its files.
        let users = match row.task.in_users_tree() {
            true => repo.git_dir.clone(),
            false => crate::git::large_files_dir(repo)?,
        };
        let shared = [users, row.mark.calls_dir(home)];
        let writable = shared.into_iter().filter(|dir| dir.exists()).chain(own).collect();
        let hook = crate::base::quote::line(&crate::guard::hook_command(host)?);
        let (only_reads, price) = (tree != row.tree, self.settings.price());
        let own_dir = row.mark.cli_dir(home);
        let launch = Launch {
            hook,
            writable,
            own_dir,
            dir,
            session,
            only_reads,
            is_sandboxed: config.sandbox.enabled,
            scripted_model: None,
            cap,
            price,
        };
        command.args(preset.arguments(&launch, &self.args));
        command.envs(login::variables(preset, &self.settings.pass_env));
        crate::base::files::remove(&launch.own_dir)?;
        command.envs(
            preset.install(&launch).cannot(format_args!("install the hook for {}", self.name))?,
        );
        Ok(command)
    }

    /// The agent's program and script. Both are protected files.
    pub fn files(&self) -> Vec<PathBuf> {
        let words = [&[self.program.to_string_lossy().into_owned()], &self.args[..]].concat();
        [Some(0), script::position(&words)]
            .into_iter()
            .flatten()
            .map(|at| words[at].clone().into())
            .collect()
    }

    fn of(words: &[String], dir: &Path, place: &str) -> Result<Agent> {
        let missing = |what: String| {
            let advice = match words {
                [program, ..] if program.starts_with('~') => {
                    "write its whole path, since `~` is not expanded"
                }
                [line] if line.contains(' ') => "split it into words",
                _ => "install it",
            };
            Error::usage(format!("the agent is not installed: {what}"))
                .hint(format!("{advice}, or correct {place}"))
        };
        let program = find_program(&words[0], dir).ok_or_else(|| match words[0].contains('/') {
            true => missing(format!("{} is no executable file", dir.join(&words[0]).display())),
            false => missing(format!("`{}` is not on PATH", words[0])),
        })?;
        let wrapped = words[1..]
            .iter()
            .find(|word| !word.contains('='))
            .filter(|_| file_name(&words[0]) == "env");
        if let Some(name) = wrapped.filter(|name| !name.starts_with('-') && !name.contains('/'))
            && !words.iter().any(|word| word.starts_with("PATH="))
            && find_program(name, dir).is_none()
        {
            return Err(missing(format!("`{name}` is not on PATH")));
        }
        let mut agent = Agent {
            name: file_name(&words[0]),
            program,
            args: words[1..].to_vec(),
            preset: None,
            settings: AgentConfig::default(),
        };
        if let Some(at) = script::position(words) {
            let script: PathBuf = dir.join(&words[at]).components().collect();
            if !script.exists() {
                return Err(missing(format!("its script {} does not exist", script.display())));
            }
            agent.name = file_name(&words[at]);
            agent.args[at - 1] = script.to_string_lossy().into_owned();
        }
        Ok(agent)
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn find_program(name: &str, dir: &Path) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(PathBuf::from_iter(dir.join(name).components())).filter(|it| is_program(it));
    }
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&path).map(|entry| dir.join(entry).join(name)).find(|it| is_program(it))
}
