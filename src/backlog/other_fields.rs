//! Writes out the fields that mean nothing to Tenure, so that the agent still reads them.

use super::item::Item;
use super::meaning::Meaning;
use super::state::Flag;
use super::tree::{Value, fold};

/// Folded keys that steer Tenure or are a tracker's own metadata.
const LEFT_OUT: [&str; 16] = [
    "agent",
    "heading",
    "group",
    "ordinal",
    "assignee",
    "assignees",
    "reporter",
    "creator",
    "owner",
    "createdby",
    "self",
    "expand",
    "avatarurls",
    "iconurl",
    "watchers",
    "subtasks",
];
const LEFT_OUT_ENDINGS: [&str; 8] = [
    "created",
    "updated",
    "createdat",
    "updatedat",
    "dependencycount",
    "dependentcount",
    "commentcount",
    "contenthash",
];

impl Item {
    /// All that its author wrote, apart from the title.
    pub fn text(&self) -> String {
        let (mut sections, mut short) = (Vec::new(), Vec::new());
        let nested =
            self.field("fields").entries().iter().map(|it| (it.key.as_str(), &it.node.value));
        let own = self
            .fields
            .iter()
            .map(|(key, value)| (&**key, value))
            .filter(|(key, value)| *key != "fields" || value.entries().is_empty());
        for (key, value) in own.chain(nested) {
            let is_known = Meaning::of(key).0 != Meaning::Other
                || Flag::of(key).is_some_and(|flag| flag != Flag::Resolution);
            let is_in_body = match value.text() {
                Some(text) => text.len() > 20 && self.body.contains(text.trim()),
                None => super::record::NESTS.contains(&key) && self.body.contains("## Subtasks"),
            };
            if is_known
                || is_in_body
                || is_left_out(key, value)
                || (key == "url" && self.issue_number.is_some())
            {
                continue;
            }
            match value.text().map(str::trim) {
                Some(text)
                    if self.body.ends_with(&format!("\n\n{text}"))
                        || self.body.contains(&format!("\n\n{text}\n\n## ")) => {}
                Some(text) if text.len() < 80 && !text.contains('\n') => {
                    short.push(format!("- {key}: {text}"))
                }
                Some(text) => sections.push(format!("## {key}\n\n{text}")),
                None => sections.push(format!("## {key}\n{}", outline(value, 0))),
            }
        }
        sections.extend(
            (!short.is_empty()).then(|| format!("## Other fields\n\n{}", short.join("\n"))),
        );
        let body = Some(self.body.clone()).filter(|it| !it.is_empty());
        Vec::from_iter(body.into_iter().chain(sections)).join("\n\n")
    }
}

fn is_left_out(key: &str, value: &Value) -> bool {
    let folded = fold(key);
    let is_metadata = LEFT_OUT.contains(&folded.as_str())
        || LEFT_OUT_ENDINGS.iter().any(|it| folded.ends_with(it));
    let is_prose = value.text().is_some_and(|text| text.split_whitespace().count() > 5);
    value.is_blank() || key.starts_with('_') || (is_metadata && !is_prose)
}

/// A nested Markdown list. Each of its lines starts with a line break.
pub fn outline(value: &Value, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let line = |label: String, value: &Value| match value.text() {
        Some(text) => {
            format!("\n{indent}- {label}{}", text.trim().replace('\n', &format!("\n{indent}  ")))
        }
        None => format!("\n{indent}- {}{}", label.trim_end(), outline(value, depth + 1)),
    };
    let elements = value
        .list()
        .iter()
        .filter(|it| !it.value.is_blank())
        .map(|it| line(String::new(), &it.value));
    let entries = value.entries().iter().filter(|it| !is_left_out(&it.key, &it.node.value));
    elements.chain(entries.map(|it| line(format!("{}: ", it.key), &it.node.value))).collect()
}
