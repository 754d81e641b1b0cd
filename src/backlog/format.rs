//! Detects a file's format from its name and content, and calls that format's reader.

use std::path::Path;

use super::item::Item;
use super::layout::Layout;
use super::reading::Reading;
use super::tree::Node;
use super::{
    beads, checklist, groups, json, layout, limits, org, plans, ralph, record, reply, table,
    task_master, text, todo_txt, yaml,
};
use crate::base::error::Result;
use crate::base::units::show_size;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Yaml,
    /// Also JSON Lines, Beads, Task Master and Ralph.
    Json,
    Table,
    /// Also the plans of spec-kit and Kiro.
    Checklist,
    Org,
    TodoTxt,
}

impl Format {
    pub fn of(path: &Path, text: &str) -> Format {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match extension.as_str() {
            "yml" | "yaml" => Format::Yaml,
            "json" | "jsonl" | "ndjson" => Format::Json,
            "csv" | "tsv" => Format::Table,
            "md" | "markdown" | "mdx" => Format::Checklist,
            "org" if org::has_items(text) || !looks_like_checklist(text) => Format::Org,
            _ if text.trim_start().starts_with(['{', '[']) => Format::Json,
            _ if table::header(text).is_some_and(|header| header.known_columns > 1) => {
                Format::Table
            }
            _ if looks_like_checklist(text) => Format::Checklist,
            _ if name.ends_with("todo.txt") && todo_txt::looks_like(text) => Format::TodoTxt,
            _ => Format::Yaml,
        }
    }
}

/// An indented box may also be a step in the body of a YAML item.
fn looks_like_checklist(text: &str) -> bool {
    let has_box = |line: &str| checklist::split_box(line).is_some();
    let has_key = |line: &str| {
        let line = line.trim_start_matches([' ', '-']);
        line.starts_with("id:") || line.starts_with("title:")
    };
    text.lines().any(has_box)
        || (text.lines().map(str::trim_start).any(has_box) && !text.lines().any(has_key))
}

pub fn parse(format: Format, path: &Path, text: &str, reading: &mut Reading) -> Result<Vec<Item>> {
    if !matches!(format, Format::Json | Format::Table) && text.len() as u64 > limits::MARKUP_BYTES {
        let limit = show_size(limits::MARKUP_BYTES);
        return Err(reading.too_much(0, format_args!("{limit} for YAML and Markdown")));
    }
    text::check_whole(text, reading)?;
    match format {
        Format::Checklist => plans::items(path, text, checklist::parse(text, reading)?, reading),
        Format::Org => org::parse(text, reading),
        Format::TodoTxt => todo_txt::parse(text, reading),
        Format::Table => record::items(table::parse(text, reading)?, reading),
        Format::Yaml => {
            let layout = layout::of(yaml::parse(text, reading)?, reading)?;
            yaml::check_last_item(text, &layout.records, reading)?;
            grouped_items(layout, reading)
        }
        Format::Json => {
            let documents = json::parse(text, reading)?;
            if let Some((line, words)) = reply::failure(&documents) {
                let cause = format!("this is an error reply, not a backlog: {words}");
                return Err(reading.refuse(line, cause, "export the backlog again"));
            }
            json_items(path, documents, reading)
        }
    }
}

/// A node for each item of a YAML or JSON file, with its place in the text.
pub fn records(format: Format, text: &str, reading: &mut Reading) -> Result<Vec<Node>> {
    Ok(layout::of(documents(format, text, reading)?, reading)?.records)
}

pub fn documents(format: Format, text: &str, reading: &mut Reading) -> Result<Vec<Node>> {
    if format == Format::Json { json::parse(text, reading) } else { yaml::parse(text, reading) }
}

fn grouped_items(Layout { records, groups }: Layout, reading: &mut Reading) -> Result<Vec<Item>> {
    let mut items = record::items_with_subtasks(records, reading)?;
    groups::apply(groups, &mut items, reading)?;
    Ok(items)
}

pub fn json_items(
    path: &Path,
    mut documents: Vec<Node>,
    reading: &mut Reading,
) -> Result<Vec<Item>> {
    let alone = documents.len() == 1;
    let is_task_master = |document: &mut Node| {
        alone && (task_master::home(path).is_some() || task_master::is_own_format(document))
    };
    if let Some(document) = documents.pop_if(is_task_master) {
        return task_master::items(path, document, reading);
    }
    if path.parent().is_some_and(|dir| dir.ends_with(".beads"))
        || documents.iter().any(beads::is_own_format)
    {
        return beads::items(documents, reading);
    }
    if let Some(document) = documents.pop_if(|it| alone && ralph::is_own_format(it)) {
        return ralph::items(document, reading);
    }
    let layout = layout::of(documents, reading)?;
    match layout.records.iter().any(beads::is_own_format) {
        true => beads::items(layout.records, reading),
        false => grouped_items(layout, reading),
    }
}
