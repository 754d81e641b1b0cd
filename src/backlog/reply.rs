//! Distinguishes a tracker's error reply from a backlog. Many clients print an error and still exit
//! 0.

use super::layout;
use super::meaning::Meaning;
use super::tree::{Entry, Node, Value, fold};
use crate::base::text::one_line;

/// The line and the words of the first error that the documents report, outside any item.
pub fn failure(documents: &[Node]) -> Option<(usize, String)> {
    let entry = documents.iter().find_map(|document| within(&document.value))?;
    let value = serde_json::to_string(&entry.node.value).unwrap_or_default();
    let words = format!("`{}` is {}", one_line(&entry.key, 40), one_line(&value, 200));
    Some((entry.key_at.line(), words))
}

fn within(map: &Value) -> Option<&Entry> {
    let entries = map.entries();
    if let Some(entry) = entries.iter().find(|entry| reports_failure(entry)) {
        // A bug report may well have an `error` field.
        let is_item = layout::has(map, &[Meaning::Id]) && layout::has_text(map);
        return (!is_item).then_some(entry);
    }
    let wrappers = entries.iter().map(|entry| &entry.node.value);
    let mut wrappers =
        wrappers.filter(|inner| !inner.entries().is_empty() && !layout::has_text(inner));
    wrappers.find_map(within).filter(|_| !layout::has_text(map))
}

fn reports_failure(Entry { key, node, .. }: &Entry) -> bool {
    let value = &node.value;
    match fold(key).as_str() {
        "ok" | "success" => value.as_bool() == Some(false),
        "err" | "error" | "errors" | "errorcode" | "errormsg" | "errormessage"
        | "errormessages" | "errordescription" => {
            !value.is_blank() && value.as_bool() != Some(false)
        }
        _ => false,
    }
}
