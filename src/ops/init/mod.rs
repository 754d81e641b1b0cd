//! Writing a first `tenure.toml` from what is found in a repository and on PATH. Nothing found is run,
//! unless a rehearsal is asked for.

mod cache;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod commands;
mod file;
mod local_files;
mod place;

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::commands::Commands;
use self::commands::Files;
use self::local_files::LocalFiles;
pub use self::place::project_at;
use super::doctor::{self, Diagnosis, Progress};
use super::{BacklogRef, Person};
use crate::agent::Agent;
use crate::backlog::{self, Settings, Status};
use crate::base::error::{Context, Error, Result};
use crate::base::home::Home;
use crate::base::pattern::Pattern;
use crate::domain::config::{self, Config, WorkConfig};
use crate::domain::rehearsal::{Rehearsal, Step};
use crate::git::repo::Repo;
use crate::presets::Preset;
use crate::work::sandbox;

#[derive(Debug, Default, Serialize)]
pub struct Found {
    /// Relative to the project's directory, if it lies below it.
    pub backlog: Option<PathBuf>,
    /// Unset if the backlog cannot be read.
    pub open_items: Option<usize>,
    pub agent: Option<Preset>,
    /// Another vendor's CLI, which could review the first one's results.
    pub reviewer: Option<Preset>,
    #[serde(flatten)]
    pub commands: Commands,
    #[serde(flatten)]
    pub local_files: LocalFiles,
    /// Whether a rehearsal passed in the sandbox.
    pub sandbox: bool,
    /// Why it did not, if there was one.
    pub sandbox_obstacle: Option<String>,
    /// The keys that a rehearsal did not see working, each with the reason.
    pub left_out: BTreeMap<&'static str, String>,
    /// Without one there is nothing to rehearse on.
    #[serde(skip)]
    pub has_commit: bool,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Initialized {
    pub file: PathBuf,
    pub found: Found,
    pub rehearsal: Option<Diagnosis>,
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
pub fn init(
    _: Person,
    file: PathBuf,
    found: Found,
    rehearsal: Option<Diagnosis>,
) -> Result<Initialized> {
    write_new(&file, &found.config())?;
    Ok(Initialized { file, next: found.next_steps(), found, rehearsal })
}

impl Found {
    /// Changes nothing.
    pub fn detect(BacklogRef { repo, path }: &BacklogRef) -> Result<Found> {
        // The path goes into the file, so `..` and links on the way to the repository are resolved.
        let named = path.clone().map(|path| path.canonicalize().unwrap_or(path));
        let dir = repo.project_dir();
        let installed = |preset: &Preset| Agent::is_installed(*preset, &dir);
        let mut found = Found {
            agent: Preset::ALL.into_iter().find(installed),
            reviewer: Preset::ALL.into_iter().filter(installed).nth(1),
            commands: Files::of(repo)?.commands(),
            local_files: LocalFiles::find(repo)?,
            has_commit: repo.git().commit("HEAD")?.is_some(),
            ..Found::default()
        };
        found.choose_backlog(&dir, named)?;
        if !found.has_commit {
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

    /// Tries the settings in an attempt with no agent, and leaves out those that were not seen to work.
    pub fn rehearse(
        &mut self,
        person: Person,
        home: &Home,
        repo: &Repo,
        on_progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Diagnosis> {
        let Commands { setup, check, caching, .. } = &self.commands;
        let from_root = |patterns: &[Pattern]| {
            let moved =
                patterns.iter().map(|it| it.starting_at(&repo.subdir).map_err(Error::usage));
            moved.collect::<Result<Vec<_>>>()
        };
        let work = WorkConfig {
            copy: self.local_files.copy.clone(),
            setup: setup.clone(),
            cache: from_root(&caching.cache)?,
            setup_inputs: from_root(&caching.setup_inputs)?,
            check: check.clone(),
            ..WorkConfig::default()
        };
        let backlog =
            self.backlog.clone().map(|path| Settings::default().only(path)).unwrap_or_default();
        let mut config = Config { backlog, work, ..Config::default() };
        let rehearse = |config: &Config, on_progress: &mut dyn FnMut(Progress<'_>)| {
            doctor::rehearse(person, home, repo, config, on_progress)
                .map_err(|error| error.reworded(|cause| format!("nothing was written: {cause}")))
        };
        config.sandbox.enabled = true;
        let obstacle = match sandbox::verify(&config, home, repo) {
            Err(error) => error.to_string(),
            Ok(()) => {
                // What fails here is shown only if it also fails without the sandbox.
                let mut quietly = |progress: Progress<'_>| match progress {
                    Progress::Rehearsing(_) => on_progress(progress),
                    Progress::Found(_) => {}
                };
                let (seen, diagnosis) = rehearse(&config, &mut quietly)?;
                let Some(failure) = seen.first_failure() else {
                    diagnosis.findings.iter().map(Progress::Found).for_each(on_progress);
                    self.sandbox = true;
                    return Ok(diagnosis);
                };
                let advice = failure
                    .output
                    .lines()
                    .rev()
                    .find_map(|it| it.strip_prefix("tenure: the sandbox "));
                format!(
                    "in it, {}{}",
                    failure.cause,
                    advice.map(|it| format!("; it {it}")).unwrap_or_default()
                )
            }
        };
        config.sandbox.enabled = false;
        let (seen, diagnosis) = rehearse(&config, on_progress)?;
        self.left_out = not_seen_working(&seen, &config.work);
        self.sandbox_obstacle = Some(obstacle);
        Ok(diagnosis)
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

/// The keys of the settings that failed, or that could not be tried, each with the reason.
fn not_seen_working(seen: &Rehearsal, work: &WorkConfig) -> BTreeMap<&'static str, String> {
    let is_cached = !work.cache.is_empty();
    // Each setting with the step that tries it, and the others that must pass for it to be proven.
    let settings: [(&str, bool, Step, &[Step]); 5] = [
        ("copy", !work.copy.is_empty(), Step::Tree, &[]),
        ("setup", work.setup.is_some(), Step::Setup, &[Step::Tree]),
        ("check", work.check.is_some(), Step::Check, &[Step::Tree, Step::Setup]),
        ("cache", is_cached, Step::Cache, &[Step::Tree, Step::Setup, Step::Check]),
        (
            "setup_inputs",
            !work.setup_inputs.is_empty(),
            Step::Cache,
            &[Step::Tree, Step::Setup, Step::Commit, Step::Check],
        ),
    ];
    let reason = |own: Step, others: &[Step]| match seen.failure(own) {
        Some(failure) => Some(format!("failed in the rehearsal: {}", failure.cause)),
        None => others
            .iter()
            .find_map(|step| seen.failure(*step))
            .map(|failure| format!("not seen to work, because {}", failure.cause)),
    };
    let set = settings.into_iter().filter(|(_, is_set, ..)| *is_set);
    set.filter_map(|(key, _, own, others)| Some((key, reason(own, others)?))).collect()
}

/// The file that `init` would write. Fails if there is one.
pub fn new_file(repo: &Repo) -> Result<PathBuf> {
    let file = repo.project_dir().join(config::FILE);
    match file.symlink_metadata() {
        Ok(_) => Err(already_exists(&file)),
        Err(_) => Ok(file),
    }
}

fn already_exists(file: &Path) -> Error {
    Error::usage(format!("{} already exists, and was left as it is", file.display()))
        .hint("`tenure doctor` checks it, and `tenure init --print` shows a fresh one")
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
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Err(already_exists(file)),
        written => written.cannot(format_args!("write {}", file.display())),
    }
}
