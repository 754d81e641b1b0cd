//! Reads backlogs as people keep them. `docs/backlogs.md` describes the formats.
//!
//! A backlog is read whole or not at all: whatever is ambiguous, damaged or unavailable is an
//! error, never a shorter list, because a missing item reads as a removed one.
//!
//! ```text
//! file ─ text ─ format ┬ yaml, json, table ─ tree ─ layout ─ record ┬ item ─ graph
//!                      └ checklist ─────────────────────────────────┘
//! ```

mod backlog_md;
mod beads;
mod checklist;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod command;
pub mod description;
mod filter;
mod find;
mod fingerprint;
mod flow;
mod format;
mod github;
mod graph;
mod ids;
mod item;
mod json;
mod layout;
mod limits;
mod mark;
mod meaning;
mod record;
mod reply;
mod settings;
mod source;
mod state;
mod table;
mod task_master;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod yaml;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use filter::Filter;
pub use find::find;
pub use fingerprint::Fingerprint;
use format::Format;
pub use item::{Item, Status};
pub use mark::mark_done;
pub use settings::Settings;
use source::Source;

use crate::base::error::{Error, Result};

const MOST_NOTICES: usize = 20;

#[derive(Debug, Clone, Default)]
pub struct Backlog {
    /// In working order: priority, then position.
    pub items: Vec<Item>,
    /// The absolute files and directories that it was read from.
    pub paths: Vec<PathBuf>,
    /// Warnings for the user.
    pub notices: Vec<String>,
    /// When to read it again, if it can change although no file does.
    pub refresh: Option<Duration>,
}

/// Reads every source that the settings name or, if they name none, the best that is found.
pub fn read(root: &Path, settings: &Settings) -> Result<Backlog> {
    let mut backlog = Backlog::default();
    let mut paths: Vec<PathBuf> =
        settings.path.iter().map(|path| root.join(path).components().collect()).collect();
    if settings.names_nothing() {
        paths.push(backlog.discover(root)?);
    }
    for path in paths {
        backlog.add_path(root, &path, settings)?;
    }
    if !settings.command.0.is_empty() {
        backlog.add("the backlog command's output", settings, |source| {
            source.expires_in(settings.refresh());
            command::items(root, settings, source)
        })?;
    }
    if let Some(github) = &settings.github {
        backlog.add("GitHub issues", settings, |source| {
            source.expires_in(settings.refresh());
            github::items(root, github, settings.timeout(), source)
        })?;
    }
    backlog.skip(&settings.skip);
    graph::check(&backlog.items)?;
    backlog.items.sort_by_cached_key(|item| item.priority);
    if backlog.notices.len() > MOST_NOTICES {
        let more = backlog.notices.drain(MOST_NOTICES..).count();
        backlog.notices.push(format!("and {more} more about the backlog"));
    }
    Ok(backlog)
}

impl Backlog {
    fn discover(&mut self, root: &Path) -> Result<PathBuf> {
        let mut found = find(root).into_iter();
        let best = found.next().ok_or_else(|| {
            Error::usage(format!("no backlog found in {}", root.display())).hint(
                "write items like `- [ ] Fix the login page` in todo.md, or name your backlog \
                 with --backlog, or with `path` under [backlog] in tenure.toml",
            )
        })?;
        let others: Vec<String> = found.map(|path| shown(root, &path)).collect();
        if !others.is_empty() {
            self.notices.push(format!(
                "reading {} and not {}; choose with `path` under [backlog] in tenure.toml",
                shown(root, &best),
                others.join(", ")
            ));
        }
        Ok(best)
    }

    fn add_path(&mut self, root: &Path, path: &Path, settings: &Settings) -> Result<()> {
        if let Some(home) = backlog_md::home(path) {
            return self.add(shown(root, home), settings, |source| backlog_md::items(home, source));
        }
        let path = if path.is_dir() { &file_in(root, path)? } else { path };
        self.add(shown(root, path), settings, |source| {
            source.paths.push(path.to_owned());
            let text = text::read(path, source)?;
            format::parse(Format::of(path, &text), path, &text, source)
        })
    }

    fn add(
        &mut self,
        name: impl Display,
        settings: &Settings,
        read: impl FnOnce(&mut Source) -> Result<Vec<Item>>,
    ) -> Result<()> {
        let mut source = Source::new(name);
        source.statuses = settings.statuses();
        let items = read(&mut source)?;
        source.admit_items(0, self.items.len() + items.len())?;
        if self.items.is_empty() {
            self.items = items;
        } else {
            self.items.extend(items);
        }
        self.notices.extend(source.notices);
        self.paths.extend(source.paths);
        self.refresh = self.refresh.into_iter().chain(source.expiry).min();
        Ok(())
    }

    fn skip(&mut self, filter: &Filter) {
        for key in filter.unknown_keys(&self.items) {
            self.notices.push(format!("`skip` names the field `{key}`, which no item has"));
        }
        for item in self.items.iter_mut().filter(|item| item.status != Status::Done) {
            if let Some((key, word)) = filter.first_match(item) {
                item.status = Status::Skipped(format!("`skip` matches its {key} `{word}`"));
            }
        }
    }
}

fn file_in(root: &Path, dir: &Path) -> Result<PathBuf> {
    find::tracker_file_in(dir).ok_or_else(|| {
        let hint = match find(dir).first() {
            Some(file) => format!("name a file, such as {}", shown(root, file)),
            None => "name a file, or the directory of Backlog.md, Beads or Task Master".to_owned(),
        };
        Error::usage(format!("{} is a directory, not a backlog", shown(root, dir))).hint(hint)
    })
}

/// A path as the user would type it at the root.
fn shown(root: &Path, path: &Path) -> String {
    let inside = path.strip_prefix(root).ok().filter(|rest| !rest.as_os_str().is_empty());
    inside.unwrap_or(path).display().to_string()
}
