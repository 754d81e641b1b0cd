//! Tells a file's format from its name and content, and hands it to that reader.

use std::path::Path;

use super::item::Item;
use super::source::Source;
use super::{checklist, json, layout, record, text, yaml};
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Checklist,
}

impl Format {
    pub fn of(path: &Path, text: &str) -> Format {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match extension.as_str() {
            "yml" | "yaml" => Format::Yaml,
            "json" | "jsonl" | "ndjson" => Format::Json,
            "md" | "markdown" | "mdx" => Format::Checklist,
            _ if text.lines().any(|line| checklist::split_box(line).is_some()) => Format::Checklist,
            _ => Format::Yaml,
        }
    }
}

pub fn parse(format: Format, text: &str, source: &mut Source) -> Result<Vec<Item>> {
    text::check_whole(text, source)?;
    let documents = match format {
        Format::Checklist => return Ok(checklist::parse(text, source)?.0),
        Format::Yaml => yaml::parse(text, source)?,
        Format::Json => json::parse(text, source)?,
    };
    record::items(layout::records(documents, source)?, source)
}
