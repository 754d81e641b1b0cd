//! Finds the items in parsed YAML or JSON: a bare list, a list under one key, or one item per
//! document.

use super::meaning::Meaning;
use super::reading::Reading;
use super::tree::{Entry, Node, Value, fold};
use crate::base::error::Result;

const LIST_KEYS: [&str; 10] =
    ["backlog", "items", "tasks", "issues", "todo", "todos", "tickets", "stories", "cards", "work"];
const SHAPE: &str = "write a list of items, such as `- {id: A-1, title: Fix the login page}`";

/// One node for each item.
pub fn records(mut documents: Vec<Node>, reading: &mut Reading) -> Result<Vec<Node>> {
    documents.retain(|document| !matches!(document.value, Value::Null));
    if documents.is_empty() {
        return Err(reading.refuse(0, "the backlog holds no list of items", SHAPE));
    }
    let mut records = Vec::new();
    let several = documents.len() > 1;
    for document in documents {
        if several && has(&document.value, &[Meaning::Id]) {
            records.push(document);
        } else {
            collect(document, &mut records, reading)?;
        }
    }
    reading.check_item_count(0, records.len())?;
    Ok(records)
}

fn collect(node: Node, records: &mut Vec<Node>, reading: &mut Reading) -> Result<()> {
    let line = node.at.line();
    match node.value {
        Value::List(nodes) => records.extend(nodes),
        Value::Map(_) if is_item(&node.value) => records.push(node),
        Value::Map(entries) => match list_among(&entries, reading)? {
            Some(index) => {
                let list = entries.into_iter().nth(index).map(|entry| entry.node);
                if let Some(list) = list.filter(|list| !list.value.is_blank()) {
                    collect(list, records, reading)?;
                }
            }
            None if !entries.is_empty() && entries.iter().all(|e| has_text(&e.node.value)) => {
                records.extend(entries.into_iter().map(keyed_by_id));
            }
            None => return Err(reading.refuse(line, "there is no list of items here", SHAPE)),
        },
        Value::Null | Value::Bare(_) | Value::Text(_) => {
            return Err(reading.refuse(line, "this is text, not a list of items", SHAPE));
        }
    }
    Ok(())
}

pub fn has(map: &Value, meanings: &[Meaning]) -> bool {
    let means = |entry: &Entry| meanings.contains(&Meaning::of(&entry.key).0);
    map.entries().iter().any(|entry| entry.node.value.text().is_some() && means(entry))
}

pub fn has_text(map: &Value) -> bool {
    has(map, &[Meaning::Title, Meaning::Body])
}

/// Whether the map is one item. A map with a title may instead be a whole backlog that holds a list
/// of items.
fn is_item(map: &Value) -> bool {
    let has_id = has(map, &[Meaning::Id]);
    let is_list = |entry: &Entry| is_list_key(entry) || (!has_id && holds_items(entry));
    (has_id || has(map, &[Meaning::Title])) && !map.entries().iter().any(is_list)
}

pub fn is_error_key(key: &str) -> bool {
    fold(key).starts_with("error")
}

fn is_list_key(entry: &Entry) -> bool {
    entry.node.value.text().is_none() && LIST_KEYS.contains(&fold(&entry.key).as_str())
}

fn holds_items(entry: &Entry) -> bool {
    Meaning::of(&entry.key).0 == Meaning::Other
        && entry
            .node
            .value
            .list()
            .iter()
            .any(|node| has(&node.value, &[Meaning::Id, Meaning::Title]))
}

/// Which entry holds the items. It is an error if two entries could.
fn list_among(entries: &[Entry], reading: &mut Reading) -> Result<Option<usize>> {
    let those = |test: fn(&Entry) -> bool| -> Vec<usize> {
        let fits = |entry: &Entry| test(entry) && !is_error_key(&entry.key);
        (0..entries.len()).filter(|&index| fits(&entries[index])).collect()
    };
    let lists = those(|entry| matches!(entry.node.value, Value::List(_)));
    let choices = [those(is_list_key), those(holds_items), lists.clone()];
    match choices.iter().find(|choice| !choice.is_empty()).map(Vec::as_slice) {
        Some(&[first, second, ..]) => {
            let (first, second) = (&entries[first], &entries[second]);
            let cause = format!("both `{}` and `{}` could hold the items", first.key, second.key);
            let hint = "keep all items in one list, under `items`";
            Err(reading.refuse(second.key_at.line(), cause, hint))
        }
        Some(&[chosen]) => {
            for other in lists.into_iter().filter(|&index| index != chosen).map(|i| &entries[i]) {
                if holds_items(other) {
                    let (other_key, key) = (&other.key, &entries[chosen].key);
                    let text = format!("`{other_key}` is not read; the items are under `{key}`");
                    reading.notice(other.key_at.line(), text);
                }
            }
            Ok(Some(chosen))
        }
        Some([]) | None => Ok(None),
    }
}

/// `A-1: {title: x}` is `{id: A-1, title: x}`.
fn keyed_by_id(Entry { key, key_at, mut node }: Entry) -> Node {
    if let (false, Value::Map(entries)) = (has(&node.value, &[Meaning::Id]), &mut node.value) {
        let id = Node { at: key_at, value: Value::Text(key) };
        entries.push(Entry { key: "id".to_owned(), key_at, node: id });
    }
    node
}
