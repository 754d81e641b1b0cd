//! Checklists that a tool generated from a specification. Their order is part of what they say.

mod kiro;
mod spec_kit;

use std::path::{Path, PathBuf};

use super::checklist::Checklist;
use super::item::Item;
use super::reading::Reading;
use crate::base::error::Result;

/// The directories that hold one directory for each feature, relative to the root.
pub const HOMES: [&str; 2] = ["specs", ".kiro/specs"];

/// The task lists of all features in `dir`, or of the one feature that it is.
pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    let features = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let lists = features.chain([dir.to_owned()]).map(|feature| feature.join("tasks.md"));
    let mut files = Vec::from_iter(lists.filter(|it| feature_of(it).is_some() && it.is_file()));
    files.sort();
    files
}

/// `login`, for `specs/login/tasks.md`.
fn feature_of(path: &Path) -> Option<&str> {
    let dir = path.parent().filter(|_| path.ends_with("tasks.md"))?;
    dir.file_name().filter(|_| dir.parent().is_some_and(|it| it.ends_with("specs")))?.to_str()
}

/// Any other checklist's items are returned as they are.
pub fn items(
    path: &Path,
    text: &str,
    mut list: Checklist,
    reading: &mut Reading,
) -> Result<Vec<Item>> {
    let feature = feature_of(path);
    let documents = if kiro::is_own_format(path, text, &list) {
        kiro::arrange(&mut list, text, feature, reading)?;
        "requirements.md and design.md"
    } else if spec_kit::is_own_format(&list, feature.is_some()) {
        spec_kit::arrange(&mut list, text, feature, reading)?;
        "spec.md and plan.md"
    } else {
        return Ok(list.into_items(reading));
    };
    let note = format!(
        "This is one task of the plan in {}. First read {documents} in that directory, and the \
         rest of the plan. Do only this task.",
        reading.place(0)
    );
    list.items.iter_mut().for_each(|item| item.add_section("Specification", &note));
    Ok(list.into_items(reading))
}
