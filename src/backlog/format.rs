//! Detects a file's format from its name and content, and calls that format's reader.

use std::path::Path;

use super::item::Item;
use super::reading::Reading;
use super::tree::Node;
use super::{
    beads, checklist, json, layout, limits, record, reply, table, task_master, text, yaml,
};
use crate::base::error::Result;
use crate::base::units::show_size;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Yaml,
    /// Also JSON Lines, Beads and Task Master.
    Json,
    Table,
    Checklist,
}

impl Format {
    pub fn of(path: &Path, text: &str) -> Format {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();

        match extension.as_str() {
            "yml" | "yaml" => Format::Yaml,
            "json" | "jsonl" | "ndjson" => Format::Json,
            "csv" | "tsv" => Format::Table,
            "md" | "markdown" | "mdx" => Format::Checklist,
            _ if text.trim_start().starts_with(['{', '[']) => Format::Json,
            _ if table::header(text).is_some_and(|header| header.known_columns > 1) => {
                Format::Table
            }
            _ if looks_like_checklist(text) => Format::Checklist,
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
    if matches!(format, Format::Yaml | Format::Checklist)
        && text.len() as u64 > limits::MARKUP_BYTES
    {
        let limit = show_size(limits::MARKUP_BYTES);
        return Err(reading.too_much(0, format_args!("{limit} for YAML and Markdown")));
    }
    text::check_whole(text, reading)?;
    match format {
        Format::Checklist => Ok(checklist::parse(text, reading)?.0),
        Format::Table => record::items(table::parse(text, reading)?, reading),
        Format::Yaml => {
            let records = layout::records(yaml::parse(text, reading)?, reading)?;
            yaml::check_last_item(text, &records, reading)?;
            record::items_with_subtasks(records, reading)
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
    let parse = if format == Format::Json { json::parse } else { yaml::parse };
    layout::records(parse(text, reading)?, reading)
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
    let records = layout::records(documents, reading)?;
    let read = if records.iter().any(beads::is_own_format) {
        beads::items
    } else {
        record::items_with_subtasks
    };
    read(records, reading)
}
