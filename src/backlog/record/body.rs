//! Writing structured values, subtasks among them, into an item's body.

use std::collections::HashSet;

use crate::backlog::item::Item;
use crate::backlog::reading::Reading;
use crate::backlog::tree::Value;

pub const NESTS: [&str; 7] =
    ["subtasks", "sub_tasks", "subTasks", "subitems", "children", "tasks", "items"];

pub fn add_subtasks(items: &mut [Item], reading: &mut Reading) {
    let mut warned = HashSet::new();
    for item in items {
        let mut text = String::new();
        let nests = |key: &str, value: &Value| {
            NESTS.contains(&key) && !value.is_blank() && value.text().is_none()
        };
        for (key, value) in item.fields.iter().filter(|(key, value)| nests(key, value)) {
            write_out(value, &mut text);
            if warned.insert(key.clone()) {
                reading.notices.push(format!(
                    "{}: `{key}` joins the item's body and makes no items or dependencies; \
                     to have them worked apart, list them as items and in `depends_on`",
                    item.place
                ));
            }
        }
        item.add_section("Subtasks", &text);
    }
}

/// A body is usually text, but people also write a list of steps.
pub fn write_out(value: &Value, body: &mut String) {
    let mut line = |lead: &str, value: &Value| {
        *body += if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
        *body += lead;
        match value.text() {
            Some(text) => *body += text,
            None => *body += &serde_json::to_string(value).unwrap_or_default(),
        }
    };
    match value {
        Value::Null => {}
        Value::Bare(text) | Value::Text(text) => *body += text,
        Value::List(nodes) => nodes.iter().for_each(|node| line("- ", &node.value)),
        Value::Map(entries) => {
            entries.iter().for_each(|e| line(&format!("{}: ", e.key), &e.node.value))
        }
    }
}
