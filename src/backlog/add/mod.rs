//! Adds an item to a backlog. A file is edited as text, so that comments, layout and encoding stay.

mod edits;
#[cfg(test)]
mod tests;

use std::path::Path;

use tenure_lease::ItemId;

use super::format::{self, Format};
use super::item::{Item, Status};
use super::reading::Reading;
use super::settings::Settings;
use super::text::Decoded;
use super::{ids, source};
use crate::base::error::{Context, Error, Result};

#[derive(Debug, Clone)]
pub struct NewItem {
    /// Unset: one in the style of the others.
    pub id: Option<ItemId>,
    pub title: String,
    pub body: String,
    pub after: Vec<ItemId>,
}

/// Adds it to the first source. `is_taken` says whether an id has been used, though no item has it now.
pub fn add(
    root: &Path,
    settings: &Settings,
    new: &NewItem,
    is_taken: &dyn Fn(&ItemId) -> bool,
) -> Result<ItemId> {
    let items = super::read(root, settings)?.items;
    let has = |id: &ItemId| items.iter().any(|item| item.id == *id);
    if let Some(id) = new.after.iter().find(|id| !has(id)) {
        return Err(Error::not_found(format!("--after names {id}, which is not in the backlog"))
            .hint("`tenure items` lists the ids"));
    }
    if let Some(id) = new.id.as_ref().filter(|id| has(id)) {
        return Err(
            Error::usage(format!("the backlog has an item {id} already")).hint("choose another id")
        );
    }
    let id = match &new.id {
        Some(id) => id.clone(),
        None => fresh_id(&items, &new.title, |id| has(id) || is_taken(id))?,
    };
    source::choose(root, settings, &mut Vec::new())?[0].add(id, new, settings)
}

/// The next number, if the items are numbered, as in `DOC-020`. Otherwise one from the title.
fn fresh_id(items: &[Item], title: &str, is_taken: impl Fn(&ItemId) -> bool) -> Result<ItemId> {
    let numbered = |item: &Item| {
        let id = item.id.as_str();
        let (prefix, digits) = id.split_at(id.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let is_made = id.starts_with(&ids::from_title(&item.title));
        Some((digits.parse::<u64>().ok().filter(|_| !is_made)?, prefix.to_owned(), digits.len()))
    };
    let (highest, slug) = (items.iter().filter_map(numbered).max(), ids::from_title(title));
    let candidate = |n: u64| match &highest {
        Some((number, prefix, width)) => format!("{prefix}{:0width$}", number.saturating_add(n)),
        None if n == 1 => slug.clone(),
        None => format!("{slug}-{n}"),
    };
    let free = (1..100_000).filter_map(|n| candidate(n).parse().ok()).find(|id| !is_taken(id));
    free.ok_or_else(|| Error::failed("no id for the item is free").hint("give one with --id"))
}

pub(super) fn by_hand(source: &str, how: &str) -> Error {
    Error::usage(format!("Tenure cannot add an item to {source}")).hint(how)
}

pub(super) fn to_file(path: &Path, id: &ItemId, new: &NewItem, settings: &Settings) -> Result<()> {
    let cannot = || format!("write {}", path.display());
    let real = path.canonicalize().cannot(cannot())?;
    let content = std::fs::read(&real).cannot(cannot())?;
    let edited = with_item(path, &content, id, new, settings)?;
    let replace = || {
        let mut draft = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        std::io::Write::write_all(&mut draft, &edited)?;
        draft.as_file().set_permissions(real.metadata()?.permissions())?;
        if std::fs::read(&real)? != content {
            return Err(std::io::Error::other("it changed just now"));
        }
        draft.persist(&real).map(drop).map_err(|failure| failure.error)
    };
    replace().cannot(cannot())
}

/// The formats have too many forms to be sure of an edit, so each is proved by reading the result.
fn with_item(
    path: &Path,
    content: &[u8],
    id: &ItemId,
    new: &NewItem,
    settings: &Settings,
) -> Result<Vec<u8>> {
    let (name, reading) = (path.display().to_string(), &mut Reading::new(path.display()));
    let decoded = Decoded::new(content, reading)?;
    let (text, clean) = (&*decoded.text, decoded.clean());
    let before = super::parse_file(path, content, id, settings)?;
    let draft = edits::Draft { text, id, new, before: &before };
    let candidates = match Format::of(path, &clean) {
        _ if path.iter().any(|part| part == ".beads") => {
            return Err(by_hand(&name, "use `bd create`"));
        }
        _ if path.iter().any(|part| part == ".taskmaster") => {
            return Err(by_hand(&name, "use `task-master add-task`"));
        }
        Format::Table => return Err(by_hand(&name, "add a row to that table")),
        Format::Checklist => draft.in_checklist(),
        Format::Org => draft.in_org(),
        Format::TodoTxt => draft.in_todo_txt(),
        format @ (Format::Yaml | Format::Json) => {
            draft.in_list(format, &format::records(format, &clean, reading)?)
        }
    };
    let is_right = |edited: &Vec<u8>| {
        super::parse_file(path, edited, id, settings)
            .is_ok_and(|after| only_adds(&before, &after, id, new))
    };
    let edited = candidates.iter().map(|text| decoded.encode(text)).find(is_right);
    edited.ok_or_else(|| {
        by_hand(&name, "its layout is one that Tenure only reads; add the item by hand")
    })
}

fn only_adds(before: &[Item], after: &[Item], id: &ItemId, new: &NewItem) -> bool {
    let Some((added, rest)) = after.split_last() else { return false };
    let seen = |item: &Item| (serde_json::to_value(item).ok(), item.status.clone());
    rest.iter().map(seen).eq(before.iter().map(seen))
        && (&added.id, &added.title, &added.status) == (id, &new.title, &Status::Open)
        && new.after.iter().all(|id| added.depends_on.contains(id))
        && new.body.lines().all(|line| added.text().contains(line.trim()))
}
