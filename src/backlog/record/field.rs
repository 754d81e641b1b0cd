//! One key of a record with its value, and the shapes that a value may have.

use super::key::Key;
use crate::backlog::filter::name_of;
use crate::backlog::meaning::Meaning;
use crate::backlog::reading::Reading;
use crate::backlog::state::{self, Flag};
use crate::backlog::tree::{Entry, Value, same_word};
use crate::base::error::{Error, Result};

pub struct Field {
    pub key: Key,
    pub line: usize,
    pub value: Value,
}

impl Field {
    /// A single value. Trackers wrap a status or priority in an object that has a name.
    pub fn text(&self, reading: &Reading) -> Result<&str> {
        let wrapped = matches!(self.key.meaning, Meaning::Status | Meaning::Priority);
        let text = if wrapped { name_of(&self.value) } else { self.value.text() };
        text.map(str::trim).ok_or_else(|| self.misshapen("a single value", reading))
    }

    /// A list, or one value with commas or semicolons between the words.
    pub fn words(
        &self,
        word: fn(&Value) -> Option<&str>,
        reading: &Reading,
    ) -> Result<Vec<String>> {
        let words: Option<Vec<&str>> = match &self.value {
            blank if blank.is_blank() => return Ok(Vec::new()),
            Value::Bare(text) | Value::Text(text) if state::is_nothing(text) => Some(Vec::new()),
            Value::Bare(text) | Value::Text(text) => Some(text.split([',', ';', '\n']).collect()),
            Value::List(nodes) => {
                let values = nodes.iter().map(|node| &node.value);
                values.filter(|value| !matches!(value, Value::Null)).map(word).collect()
            }
            // GraphQL wraps a list in `nodes`.
            other if matches!(other.get("nodes"), Value::List(_)) => {
                other.get("nodes").list().iter().map(|node| word(&node.value)).collect()
            }
            other => word(other).map(|word| vec![word]),
        };
        let words = words.ok_or_else(|| self.misshapen("a list of words", reading))?;
        Ok(words.into_iter().map(str::trim).filter(|w| !w.is_empty()).map(String::from).collect())
    }

    fn misshapen(&self, shape: &str, reading: &Reading) -> Error {
        let hint = reading
            .hint("write it as text", ", in quotes if it starts with `[` or `{` or holds `: `");
        reading.refuse(self.line, format!("`{}` must be {shape}", self.key.name), hint)
    }
}

/// The filled field with the best-ranked key for this meaning.
pub fn best(fields: &[Field], meaning: Meaning) -> Option<&Field> {
    let filled = fields.iter().filter(|f| f.key.meaning == meaning && !f.value.is_blank());
    filled.min_by_key(|field| field.key.rank)
}

/// Copies the known keys from under `fields`, where Jira and others keep all but the id. The item's
/// own keys take precedence.
pub fn with_nested_fields(mut entries: Vec<Entry>) -> Vec<Entry> {
    let Some(holder) = entries.iter().find(|entry| entry.key == "fields") else { return entries };
    let is_new = |inner: &&Entry| {
        let readable = match Meaning::of(&inner.key).0 {
            Meaning::Other => Flag::of(&inner.key).is_some(),
            Meaning::Id => false,
            _ => true,
        };
        readable && !entries.iter().any(|own| same_word(&own.key, &inner.key))
    };
    let more: Vec<Entry> = holder.node.value.entries().iter().filter(is_new).cloned().collect();
    entries.extend(more);
    entries
}
