//! Writing a first `tenure.toml` from what is found in a repository and on PATH. Nothing found is run.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod commands;

use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::commands::Commands;
use self::commands::Files;
use super::{BacklogRef, Person};
use crate::agent::Agent;
use crate::backlog::{self, Settings, Status};
use crate::base::error::{Context, Error, Result};
use crate::domain::config::{self, AgentConfig, WorkConfig};
use crate::presets::Preset;

#[derive(Debug, Default, Serialize)]
pub struct Found {
    /// Relative to the root, if it lies below it.
    pub backlog: Option<PathBuf>,
    /// Unset if the backlog cannot be read.
    pub open_items: Option<usize>,
    pub agent: Option<Preset>,
    #[serde(flatten)]
    pub commands: Commands,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Initialized {
    pub file: PathBuf,
    pub found: Found,
    pub next: Vec<NextStep>,
}

/// A command to type next.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct NextStep {
    pub command: &'static str,
    #[serde(skip)]
    pub purpose: &'static str,
}

/// Writes `tenure.toml`, unless there is one.
pub fn init(_: Person, backlog: &BacklogRef) -> Result<Initialized> {
    let (found, file) = (Found::detect(backlog)?, backlog.repo.root.join(config::FILE));
    write_new(&file, &found.config())?;
    Ok(Initialized { file, next: found.next_steps(), found })
}

impl Found {
    /// Changes nothing.
    pub fn detect(BacklogRef { repo, path }: &BacklogRef) -> Result<Found> {
        // The path goes into the file, so `..` and links on the way to the repository are resolved.
        let named = path.clone().map(|path| path.canonicalize().unwrap_or(path));
        let listing = repo.git().run(&["ls-files", "-z", "--", ":(glob)*"])?;
        let tracked = listing.split_terminator('\0').map(String::from).collect();
        let installed = |preset: &Preset| {
            let config = AgentConfig { preset: Some(*preset), ..AgentConfig::default() };
            Agent::resolve(&config, None, &repo.root).is_ok()
        };
        let mut found = Found {
            agent: Preset::ALL.into_iter().find(installed),
            commands: Files { root: repo.root.clone(), tracked }.commands(),
            ..Found::default()
        };
        found.choose_backlog(&repo.root, named)?;
        if repo.git().commit("HEAD")?.is_none() {
            let warning = "this repository has no commit yet, and every attempt starts from one";
            found.warnings.push(warning.into());
        }
        Ok(found)
    }

    fn choose_backlog(&mut self, root: &Path, named: Option<PathBuf>) -> Result<()> {
        let was_named = named.is_some();
        let candidates = named.map_or_else(|| backlog::find(root), |path| vec![path]);
        let inside = |path: &PathBuf| path.strip_prefix(root).unwrap_or(path).to_owned();
        let Some((best, others)) = candidates.split_first() else { return Ok(()) };
        match backlog::read(root, &Settings::default().only(best.clone())) {
            Ok(read) => {
                let open = read.items.iter().filter(|item| item.status == Status::Open);
                self.open_items = Some(open.count());
                self.warnings.extend(read.notices);
            }
            Err(error) if was_named => return Err(error),
            Err(error) => self.warnings.push(error.to_string()),
        }
        let passed_over = |other| {
            format!("{} may be a backlog too; `path` takes a list", inside(other).display())
        };
        self.warnings.extend(others.iter().map(passed_over));
        self.backlog = Some(inside(best));
        Ok(())
    }

    /// The text of `tenure.toml`. A setting that was not found appears as a commented-out example.
    pub fn config(&self) -> String {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let line = |setting: String, comment: &str| format!("{setting:<32} # {comment}");
        let guessed = |key: &str, value: Option<&str>, example: &str, comment: &str| match value {
            Some(value) => line(format!("{key} = {}", quoted(value)), comment),
            None => line(format!("# {key} = {}", quoted(example)), comment),
        };
        let path = self.backlog.as_ref().map(|path| path.to_string_lossy());
        let Commands { setup, check, .. } = &self.commands;
        let defaults = WorkConfig::default();
        let timeout = crate::base::units::show_duration(defaults.timeout);
        let lines = [
            "# How Tenure works this repository. Every key is optional.".into(),
            "# `tenure doctor` checks this file, and `tenure plan` shows what would start.".into(),
            "\n[backlog]".into(),
            guessed("path", path.as_deref(), "todo.md", "YAML, JSON, CSV or a checklist"),
            line("# skip = { kind = [\"ops\"] }".into(), "items that are left for people"),
            "\n[agent]".into(),
            guessed(
                "use",
                self.agent.map(Preset::name),
                Preset::ALL[0].name(),
                &Preset::ALL.map(|preset| format!("\"{}\"", preset.name())).join(" or "),
            ),
            line("# command = [\"my-agent\"]".into(), "instead: any that reads a prompt on stdin"),
            line("# pass_env = [\"MY_API_KEY\"]".into(), "no API key is passed unless it is named"),
            "\n[work]".into(),
            guessed("setup", setup.as_deref(), "npm ci", "prepares each fresh tree"),
            guessed("check", check.as_deref(), "make test", "a result counts only if this passes"),
            line(format!("jobs = {}", defaults.jobs), "agents at once"),
            line("land = \"branch\"".into(), "tenure/<id>, for review; or \"merge\", \"pr\""),
            line(format!("attempts = {}", defaults.attempts), "then an item is parked"),
            line(format!("timeout = {}", quoted(&timeout)), "for each attempt"),
            line(
                format!("max_review = {}", defaults.max_review),
                "nothing starts while so many await you",
            ),
        ];
        lines.join("\n") + "\n"
    }

    fn next_steps(&self) -> Vec<NextStep> {
        let first = ("echo '- [ ] Describe a first task' >> todo.md", "start a backlog");
        let start = match self.agent {
            Some(_) => vec![
                ("tenure doctor", "probe this set-up"),
                ("tenure plan", "see what would start"),
                ("tenure run", "start the agents"),
            ],
            None => vec![
                ("tenure plan", "see what would start"),
                ("tenure run -- my-agent", "any command that reads a prompt on standard input"),
            ],
        };
        let steps = self.backlog.is_none().then_some(first).into_iter().chain(start);
        steps.map(|(command, purpose)| NextStep { command, purpose }).collect()
    }
}

/// Creates the file atomically, and never replaces an existing one.
fn write_new(file: &Path, text: &str) -> Result<()> {
    let write = || {
        let usual = std::fs::Permissions::from_mode(0o666);
        let dir = file.parent().unwrap_or(Path::new("."));
        let mut draft = tempfile::Builder::new().permissions(usual).tempfile_in(dir)?;
        draft.write_all(text.as_bytes())?;
        draft.persist_noclobber(file).map(drop).map_err(|refused| refused.error)
    };
    match write() {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
            Err(Error::usage(format!("{} already exists, and was left as it is", file.display()))
                .hint("`tenure doctor` checks it, and `tenure init --print` shows a fresh one"))
        }
        written => written.cannot(format_args!("write {}", file.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::config::Config;

    #[test]
    fn with_nothing_found_the_file_holds_the_defaults_and_its_comments_are_valid_settings() {
        let text = Found::default().config();
        assert_eq!(Config::sample(&text), Config::default());
        let (_, settings) = text.split_once("\n\n").unwrap();
        let filled = Config::sample(&settings.replace("\n# ", "\n"));
        assert_eq!(filled.work.check.as_deref(), Some("make test"));
    }

    #[test]
    fn any_path_comes_back_as_it_was_found() {
        let path = PathBuf::from("docs/\"it's\" a\\b\n[work] # é.md");
        let text = Found { backlog: Some(path.clone()), ..Found::default() }.config();
        assert_eq!(Config::sample(&text).backlog.path, [path]);
    }
}
