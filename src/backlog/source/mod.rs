//! The places that items come from, and the choice among them.
//!
//! A new kind of source implements [`Source`] and is added in [`choose`]. A new format of a single
//! file needs no source of its own: it goes in `format`.

pub mod backlog_md;
pub mod beads;
pub mod command;
mod file;
pub mod github;
pub mod program;

use std::path::{Path, PathBuf};

use tenure_lease::ItemId;

use self::backlog_md::BacklogMd;
use self::beads::Beads;
use self::command::BacklogCommand;
use self::file::BacklogFile;
use self::github::GitHubIssues;
use super::add::{self, NewItem};
use super::find::{find, tracker_file_in};
use super::item::Item;
use super::plans;
use super::reading::Reading;
use super::settings::Settings;
use crate::base::error::{Error, Result};

pub trait Source {
    /// The file or directory that holds the items. A source with none is a program. Its changes
    /// cannot be watched, so it is read again after each `refresh` period.
    fn path(&self) -> Option<&Path>;

    /// What messages call the source.
    fn name(&self) -> String;

    /// Every item, or an error: never a shorter list. Warnings, and the files to watch for changes,
    /// go into `reading`.
    fn read(&self, reading: &mut Reading) -> Result<Vec<Item>>;

    /// Returns the new item's id, which is `id` unless the source gives out its own.
    fn add(&self, _id: ItemId, _new: &NewItem, _settings: &Settings) -> Result<ItemId> {
        Err(add::by_hand(&self.name(), "add it with that tracker's own command"))
    }
}

/// The sources that the settings name or, if they name none, the best file that is found. A warning
/// about other candidates goes into `notices`.
pub fn choose<'a>(
    root: &'a Path,
    settings: &'a Settings,
    notices: &mut Vec<String>,
) -> Result<Vec<Box<dyn Source + 'a>>> {
    let mut paths: Vec<PathBuf> =
        settings.path.iter().map(|path| root.join(path).components().collect()).collect();
    if settings.names_nothing() {
        paths.push(discover(root, notices)?);
    }
    let mut sources: Vec<Box<dyn Source>> = Vec::new();
    for path in paths {
        let features = plans::files_in(&path);
        if let Some(home) = backlog_md::home(&path) {
            sources.push(Box::new(BacklogMd { root, home }));
        } else if let Some(beads) = Beads::at(root, &path, settings) {
            sources.push(Box::new(beads));
        } else if !features.is_empty() {
            features
                .into_iter()
                .for_each(|path| sources.push(Box::new(BacklogFile { root, path })));
        } else {
            let path = if path.is_dir() { file_in(root, &path)? } else { path };
            sources.push(Box::new(BacklogFile { root, path }));
        }
    }
    let timeout = settings.timeout();
    if let [program, arguments @ ..] = &settings.command.0[..] {
        sources.push(Box::new(BacklogCommand { root, program, arguments, timeout }));
    }
    if let Some(settings) = &settings.github {
        sources.push(Box::new(GitHubIssues { root, settings, timeout }));
    }
    Ok(sources)
}

/// Whether one of a backlog's paths is a tracker's settings, which are read but hold no items.
pub fn is_settings_file(path: &Path) -> bool {
    path.is_file() && (backlog_md::home(path).is_some() || super::task_master::is_state_file(path))
}

fn discover(root: &Path, notices: &mut Vec<String>) -> Result<PathBuf> {
    let mut found = find(root).into_iter();
    let best = found.next().ok_or_else(|| {
        Error::usage(format!("no backlog found in {}", root.display())).hint(
            "write items like `- [ ] Fix the login page` in todo.md, or name your backlog \
                 with --backlog, or with `path` under [backlog] in tenure.toml",
        )
    })?;
    let others: Vec<String> = found.map(|path| shown(root, &path)).collect();
    if !others.is_empty() {
        notices.push(format!(
            "reading {} and not {}; choose with `path` under [backlog] in tenure.toml",
            shown(root, &best),
            others.join(", ")
        ));
    }
    Ok(best)
}

fn file_in(root: &Path, dir: &Path) -> Result<PathBuf> {
    tracker_file_in(dir).ok_or_else(|| {
        let hint = match find(dir).first() {
            Some(file) => format!("name a file, such as {}", shown(root, file)),
            None => {
                "name a file, or the directory of Backlog.md, Beads, Task Master, spec-kit or Kiro"
                    .to_owned()
            }
        };
        Error::usage(format!("{} is a directory, not a backlog", shown(root, dir))).hint(hint)
    })
}

/// A path as the user would type it at the root.
fn shown(root: &Path, path: &Path) -> String {
    let inside = path.strip_prefix(root).ok().filter(|rest| !rest.as_os_str().is_empty());
    inside.unwrap_or(path).display().to_string()
}
