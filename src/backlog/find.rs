//! Looks for a backlog where people keep one.

use std::fs;
use std::path::{Path, PathBuf};

const FOLDERS: [&str; 5] = ["", "docs", "doc", "_data", ".github"];
const NAMES: [&str; 4] = ["backlog", "todo", "tasks", "roadmap"];
const EXTENSIONS: [&str; 9] = ["yml", "yaml", "md", "json", "jsonl", "csv", "tsv", "txt", ""];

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
    ranked.into_iter().map(|(_, path)| path).collect()
}
