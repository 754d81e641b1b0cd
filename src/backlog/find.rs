//! Looks for a backlog where people keep one.

use std::fs;
use std::path::{Path, PathBuf};

use super::plans;
use super::source::{backlog_md, beads};

/// The files of Beads and Task Master, relative to the root.
const TRACKERS: [&str; 2] = [".beads/issues.jsonl", ".taskmaster/tasks/tasks.json"];
const FOLDERS: [&str; 5] = ["", "docs", "doc", "_data", ".github"];
const NAMES: [&str; 4] = ["backlog", "todo", "tasks", "roadmap"];
const EXTENSIONS: [&str; 10] =
    ["yml", "yaml", "md", "json", "jsonl", "csv", "tsv", "txt", "", "org"];
const RALPH: [&str; 3] = ["prd.json", "scripts/ralph/prd.json", "ralph/prd.json"];

/// The candidates, as absolute paths, best first.
pub fn find(root: &Path) -> Vec<PathBuf> {
    let mut ranked = Vec::new();
    for (depth, folder) in FOLDERS.iter().enumerate() {
        for entry in fs::read_dir(root.join(folder)).into_iter().flatten().flatten() {
            let file = entry.file_name().to_string_lossy().to_lowercase();
            let (stem, extension) = file.split_once('.').unwrap_or((&file, ""));
            if let Some(name) = NAMES.iter().position(|name| *name == stem)
                && let Some(extension) = EXTENSIONS.iter().position(|known| *known == extension)
                && entry.path().is_file()
            {
                ranked.push(((depth, name, extension), entry.path()));
            }
        }
    }
    ranked.sort();
    // A tracker goes before a to-do file, which may be a leftover. Only a file at the root that is
    // named `backlog` goes before a tracker.
    let (named, others): (Vec<_>, Vec<_>) =
        ranked.into_iter().partition(|(rank, _)| *rank < (0, 1, 0));
    let folders = backlog_md::usual_homes(root).filter(|dir| backlog_md::home(dir).is_some());
    let paths = |ranked: Vec<(_, PathBuf)>| ranked.into_iter().map(|(_, path)| path);
    // Release 1 found none of these, so they come last, and what it chose is still chosen.
    let ralph = RALPH.iter().map(|it| root.join(it)).filter(|it| it.is_file());
    let plans =
        plans::HOMES.iter().map(|it| root.join(it)).filter(|it| !plans::files_in(it).is_empty());
    let known = paths(named).chain(folders).chain(tracker_files(root)).chain(paths(others));
    known.chain(ralph).chain(plans).collect()
}

/// The file that is meant by a tracker's directory, such as `.beads`.
pub fn tracker_file_in(dir: &Path) -> Option<PathBuf> {
    dir.ancestors().skip(1).take(2).flat_map(tracker_files).find(|file| file.starts_with(dir))
}

fn tracker_files(root: &Path) -> impl Iterator<Item = PathBuf> {
    TRACKERS
        .iter()
        .map(|path| root.join(path))
        .filter(|path| path.is_file() || path.parent().is_some_and(beads::is_home))
}
