//! Probes of the programs that Tenure runs: git, the agent, the check and the guard.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::finding::{Passed, doubtful, good};
use super::race::or_hint;
use crate::agent::{self, Agent, Environment, TypedCommand};
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::subprocess;
use crate::base::text::one_line;
use crate::domain::config::{AgentConfig, Config, HostConfig};
use crate::git::repo::Repo;
use crate::guard;

const OLDEST_GIT: [u32; 2] = [2, 39];
const TIMEOUT: Duration = Duration::from_secs(30);

fn version(command: &mut Command) -> Result<Vec<u32>> {
    let asked = format!("`{} --version`", command.get_program().display());
    let output = subprocess::output(command.arg("--version"), &[], Some(TIMEOUT))
        .cannot(format_args!("run {asked}"))?;
    let said = String::from_utf8_lossy(&output.stdout);
    numbers(&said).filter(|_| output.status.success()).ok_or_else(|| {
        let said = one_line(&(said + String::from_utf8_lossy(&output.stderr)), 300);
        Error::failed(format!("{asked} gave no version ({}): {said}", output.status))
    })
}

/// The first dotted number, as in `git version 2.39.5 (Apple Git-154)`.
pub fn numbers(text: &str) -> Option<Vec<u32>> {
    let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    let parts = |word: &str| Vec::from_iter(word.split('.').map_while(|part| part.parse().ok()));
    words.map(parts).find(|parts| parts.len() > 1)
}

pub fn dotted(version: &[u32]) -> String {
    Vec::from_iter(version.iter().map(u32::to_string)).join(".")
}

pub fn git() -> Result<Passed> {
    let hint = or_hint("install git 2.39 or newer, and put it first on PATH");
    let found = version(&mut Command::new("git")).map_err(&hint)?;
    if found[..] < OLDEST_GIT[..] {
        return Err(hint(Error::failed(format!("git {} is too old", dotted(&found)))));
    }
    good(format!("version {}", dotted(&found)))
}

pub fn agent(
    repo: &Repo,
    config: &Config,
    typed: Option<&TypedCommand>,
    host: Option<&HostConfig>,
) -> Result<Passed> {
    if typed.is_none() && config.agent == AgentConfig::default() {
        let hint = "set `use` or `command` under [agent] in tenure.toml; `tenure init` writes one";
        return doubtful("none is set, so `run` needs one after `--`, and `up` cannot work", hint);
    }
    let mut texts = Vec::new();
    for (name, _) in config.all_agents() {
        match installed(&Agent::resolve(config, Some(name), typed, &repo.project_dir())?, host)? {
            Passed::Good(text) => texts.push(text),
            doubt => return Ok(doubt),
        }
    }
    good(texts.join(". "))
}

fn installed(agent: &Agent, host: Option<&HostConfig>) -> Result<Passed> {
    let config = &agent.settings;
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    // Any other program might take `--version` for a prompt, and start to work.
    let mut text = format!("{} is installed; it is no preset, so it gets no hook", agent.name);
    if let Some(preset) = agent.preset {
        let (tested, key) = (preset.profile().tested_version, preset.profile().api_key_variable);
        let mut command = Command::new(&agent.program);
        Environment::allowed(&config.pass_env).apply(&mut command);
        let found = version(&mut command)
            .map_err(or_hint("install it again, or name what it needs in `pass_env`"))?;
        text = format!("{} {}", agent.name, dotted(&found));
        if found[..] < tested[..] {
            let text = format!("{text} is older than {}, which is tested", dotted(&tested));
            return doubtful(text, "upgrade it, or it may ignore the guard's hook");
        }
        if let Some(host) = host.filter(|_| found[..] > tested[..]) {
            text += &format!(", which is newer than {}", dotted(&tested));
            let hint = format!(
                "run `npm install -g {}@{}`",
                preset.profile().npm_package,
                dotted(&tested)
            );
            let rehearsed = super::newer_cli::rehearse(preset, &agent.program, host);
            if let Some(cause) = rehearsed
                .map_err(|it| it.reworded(|cause| format!("{text}: {cause}")).hint(&hint))?
            {
                return doubtful(format!("{text}: {cause}"), hint);
            }
            text += ", obeys the hook in a rehearsal, and";
        }
        if is_set(key) && !agent::passes(&config.pass_env, key) {
            let hint = "to be billed by that key and not by your login, name it in `pass_env`";
            return doubtful(format!("{text} will not get the {key} that is set here"), hint);
        }
        text += " answers; its login was not tried";
    }
    match agent::unset_warnings(&config.pass_env).into_iter().next() {
        Some(warning) => {
            doubtful(warning, "export it before you start Tenure, or take it off the list")
        }
        None => good(text),
    }
}

/// Only parses setup and check. The rehearsal runs them.
pub fn check(repo: &Repo, config: &Config) -> Result<Passed> {
    let work = &config.work;
    if let Some(path) = work.copy.iter().find(|path| !repo.project_dir().join(path).exists()) {
        return Err(Error::failed(format!(
            "`copy` names {}, which does not exist",
            path.display()
        ))
        .hint("create it, or take it off the list in tenure.toml"));
    }
    for (key, line) in [("setup", &work.setup), ("check", &work.check)] {
        let Some(line) = line else { continue };
        if let Some(cause) = shell(&repo.project_dir(), &["-n", "-c", line])? {
            return Err(Error::failed(format!("/bin/sh cannot read `{key}`: {cause}"))
                .hint("correct it in tenure.toml"));
        }
        let is_name = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if let Some(program) = line.split_whitespace().next().filter(is_name)
            && shell(&repo.project_dir(), &["-c", "command -v \"$0\"", program])?.is_some()
        {
            let text = format!("`{key}` starts with `{program}`, which is not on PATH");
            return doubtful(text, "install it, or correct tenure.toml");
        }
    }
    match &work.check {
        Some(line) => good(format!("`{}` is set, and the shell can read it", one_line(line, 60))),
        None => doubtful(
            "none is set, so any change counts as a result",
            "set `check` under [work] in tenure.toml to the command that runs your tests",
        ),
    }
}

/// The shell's error output, if it failed.
fn shell(dir: &Path, args: &[&str]) -> Result<Option<String>> {
    let mut command = Command::new("/bin/sh");
    let output = subprocess::output(command.args(args).current_dir(dir), &[], Some(TIMEOUT));
    let output = output.cannot("run /bin/sh")?;
    Ok((!output.status.success()).then(|| one_line(&String::from_utf8_lossy(&output.stderr), 200)))
}

pub fn guard(host: &HostConfig, home: &Home, repo: &Repo) -> Result<Passed> {
    guard::preflight(host, home, repo)?;
    good("the hook denies a forced push and a write to tenure.toml, and allows `git status`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_their_programs_print_them() {
        for (said, version) in [
            ("git version 2.39.5 (Apple Git-154)", "2.39.5"),
            ("git version 2.48.0.rc1\n", "2.48.0"),
            ("2.1.358 (Claude Code)", "2.1.358"),
            ("codex-cli 0.177.3-alpha.1", "0.177.3"),
        ] {
            assert_eq!(dotted(&numbers(said).unwrap()), version);
        }
        assert_eq!(numbers("Error 404. Try again."), None);
    }
}
