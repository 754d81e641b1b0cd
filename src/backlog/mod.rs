//! Reads backlogs as people keep them. `docs/backlogs.md` describes the formats.
//!
//! A backlog is read whole or not at all: whatever is ambiguous, damaged or unavailable is an
//! error, never a shorter list, because a missing item reads as a removed one.
//!
//! `source` has the places that items come from. A file's bytes become items in these steps:
//!
//! ```text
//! file ─ text ─ format ┬ yaml, json, table ─ tree ─ layout ─ record ┬ item ─ stated ─ graph
//!                      ├ checklist ─ plans ─────────────────────────┤
//!                      └ org, todo_txt ─────────────────────────────┘
//! ```

mod add;
mod beads;
mod checklist;
#[cfg(any(test, fuzzing))]
pub mod checks;

pub mod description;
mod filter;
mod find;
mod fingerprint;
mod flow;
mod format;

mod graph;
mod groups;
mod ids;
mod item;
mod json;
mod layout;
mod limits;
mod mark;
mod meaning;
mod org;
mod other_fields;
mod plans;
mod ralph;
mod reading;
mod record;
mod reply;
mod sequence;
mod settings;
mod source;
mod state;
mod stated;
mod table;
mod task_master;
#[cfg(test)]
mod tests;
mod text;
mod todo_txt;
mod tree;
pub mod update;
mod yaml;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use add::{NewItem, add};
pub use filter::Filter;
pub use find::find;
pub use fingerprint::Fingerprint;

pub use item::{Item, Status};
pub use mark::{mark_done, mark_task_done};
use reading::Reading;
pub use settings::Settings;
use source::Source;
pub use source::backlog_md::{TaskFile, task_file};
pub use source::is_settings_file;
use tenure_lease::ItemId;

use crate::base::error::Result;

const MOST_NOTICES: usize = 20;

#[derive(Debug, Clone, Default)]
pub struct Backlog {
    /// In working order: priority, then position.
    pub items: Vec<Item>,
    /// The absolute files and directories that it was read from.
    pub paths: Vec<PathBuf>,
    /// Warnings for the user.
    pub notices: Vec<String>,
    /// How soon to read the backlog again, if it can change without any file changing.
    pub refresh: Option<Duration>,
}

/// Reads every source that the settings name or, if they name none, the best that is found.
pub fn read(root: &Path, settings: &Settings) -> Result<Backlog> {
    let mut backlog = Backlog::default();
    for source in source::choose(root, settings, &mut backlog.notices)? {
        backlog.add(&*source, settings)?;
    }
    backlog.skip(&settings.skip);
    stated::add(&mut backlog.items, &mut backlog.notices);
    graph::check(&backlog.items)?;
    backlog.items.sort_by_cached_key(|item| item.priority);
    if backlog.notices.len() > MOST_NOTICES {
        let more = backlog.notices.drain(MOST_NOTICES..).count();
        backlog.notices.push(format!("and {more} more about the backlog"));
    }
    Ok(backlog)
}

/// One item in a version of one of the backlog's files, such as a commit has it.
pub fn item_in_file(
    path: &Path,
    content: &[u8],
    id: &ItemId,
    settings: &Settings,
) -> Result<Option<Item>> {
    let items = parse_file(path, content, id, settings)?;
    Ok(items.into_iter().find(|item| item.id == *id))
}

/// Of a file with several lists, the one that `id` belongs in is read.
fn parse_file(path: &Path, content: &[u8], id: &ItemId, settings: &Settings) -> Result<Vec<Item>> {
    let mut reading = Reading::new(path.display()).looking_for(id);
    reading.statuses = settings.statuses();
    let text = text::decode(content, &mut reading)?;
    format::parse(format::Format::of(path, &text), path, &text, &mut reading)
}

impl Settings {
    /// Whether an agent can change the very backlog that Tenure reads. Of a file, it has its own copy.
    pub fn is_shared_with_agents(&self, root: &Path) -> bool {
        let is_beads = |path: &Path| path.parent().is_some_and(|dir| dir.ends_with(".beads"));
        let sources = source::choose(root, self, &mut Vec::new());
        sources.is_ok_and(|all| all.iter().any(|source| source.path().is_none_or(is_beads)))
    }

    /// Whether closed items may be missing from the backlog, as they are from `bd ready`.
    pub fn may_omit_closed_items(&self) -> bool {
        !self.command.0.is_empty()
    }
}

impl Backlog {
    fn add(&mut self, source: &dyn Source, settings: &Settings) -> Result<()> {
        let mut reading = Reading::new(source.name());
        if source.path().is_none() {
            reading.expires_in(settings.refresh());
        }
        reading.statuses = settings.statuses();
        let items = source.read(&mut reading)?;
        reading.check_item_count(0, self.items.len() + items.len())?;
        if self.items.is_empty() {
            self.items = items;
        } else {
            self.items.extend(items);
        }
        self.notices.extend(reading.notices);
        self.paths.extend(reading.paths);
        self.refresh = self.refresh.into_iter().chain(reading.expiry).min();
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
