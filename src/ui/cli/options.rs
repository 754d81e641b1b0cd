//! Options that several commands share.

use std::path::PathBuf;

use crate::agent::TypedCommand;
use crate::base::error::{Context, Result};

use crate::fleet::project::Overrides;
use crate::git::repo::Repo;
use crate::ops::BacklogRef;
use crate::ui::output;

/// The agent that was typed after `--`, if any.
pub fn typed_agent(words: Vec<String>) -> Result<Option<TypedCommand>> {
    let here = (!words.is_empty())
        .then(std::env::current_dir)
        .transpose()
        .cannot("find the current directory")?;
    Ok(here.and_then(|here| TypedCommand::new(words, here)))
}

pub fn note_if_nested(repo: &Repo) {
    repo.nesting_notice().into_iter().for_each(output::note);
}

#[derive(clap::Args)]
pub struct RepoArg {
    /// The repository [default: the one you are in]
    #[arg(long, value_name = "PATH")]
    repo: Option<PathBuf>,
}

impl RepoArg {
    pub fn find(&self) -> Result<Repo> {
        Repo::find(self.repo.as_deref()).inspect(note_if_nested)
    }

    /// For commands that also work outside any repository.
    pub fn find_if_any(&self) -> Result<Option<Repo>> {
        if self.repo.is_some() { self.find().map(Some) } else { Ok(self.find().ok()) }
    }
}

#[derive(clap::Args)]
pub struct BacklogArgs {
    #[command(flatten)]
    repo: RepoArg,
    /// The backlog [default: from tenure.toml, or found]
    #[arg(long, value_name = "PATH")]
    backlog: Option<PathBuf>,
}

impl BacklogArgs {
    /// The directory from which the repository is looked for.
    pub fn start(&self) -> &std::path::Path {
        self.repo.repo.as_deref().unwrap_or(".".as_ref())
    }

    pub fn names_any(&self) -> bool {
        self.repo.repo.is_some() || self.backlog.is_some()
    }

    pub fn find(&self) -> Result<BacklogRef> {
        let repo = self.repo.find()?;
        // A relative path starts at the current directory. If nothing is there and --repo is given,
        // it starts at the project.
        let resolve = |path: &PathBuf| match self.repo.repo.is_some() && !path.exists() {
            true => Ok(repo.project_dir().join(path)),
            false => std::path::absolute(path).cannot("resolve --backlog"),
        };
        let path = self.backlog.as_ref().map(resolve).transpose()?;
        Ok(BacklogRef { repo, path })
    }
}

#[derive(clap::Args)]
pub struct RepoFormat {
    #[command(flatten)]
    pub repo: RepoArg,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct NewItemArgs {
    /// One line
    pub title: String,
    /// The details
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub body: Option<String>,
    /// What has to be done first; repeat it for several
    #[arg(long, value_name = "ID")]
    pub after: Vec<tenure_lease::ItemId>,
}

#[derive(clap::Args)]
pub struct JobsArg {
    /// How many agents to run at once [default: from tenure.toml, or 4]
    #[arg(short, long, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
}

impl JobsArg {
    pub fn overrides(&self) -> Overrides {
        Overrides { jobs: self.jobs.map(usize::from), ..Overrides::default() }
    }
}

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn print(
        &self,
        value: &impl serde::Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        if self.json { output::json(value) } else { output::say(text()) }
    }
}
