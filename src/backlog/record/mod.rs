//! From one map of fields to an item, whichever format the map came from.

mod body;
mod field;
mod key;
mod status;

use std::collections::{HashMap, HashSet};

use tenure_lease::ItemId;

pub use self::body::NESTS;
use self::body::write_out;
use self::field::{Field, best, with_nested_fields};
use self::key::Key;
use super::filter::name_of;
use super::ids;
use super::item::{Item, Priority};
use super::meaning::Meaning;
use super::reading::Reading;
use super::tree::{Entry, Node, Value};
use crate::base::error::Result;
use crate::base::text::one_line;

pub fn items(records: Vec<Node>, reading: &mut Reading) -> Result<Vec<Item>> {
    let mut reader = Reader {
        reading,
        keys: HashMap::new(),
        odd_priorities: HashSet::new(),
        warned: HashSet::new(),
    };
    let mut items = Vec::with_capacity(records.len());
    for record in records.into_iter().filter(|record| !record.value.is_blank()) {
        items.push(reader.item(record)?);
    }
    Ok(items)
}

/// For formats with no rule of their own on subtasks. The subtasks become part of their item's
/// body.
pub fn items_with_subtasks(records: Vec<Node>, reading: &mut Reading) -> Result<Vec<Item>> {
    let mut items = items(records, reading)?;
    body::add_subtasks(&mut items, reading);
    Ok(items)
}

struct Reader<'a> {
    reading: &'a mut Reading,
    keys: HashMap<String, Key>,
    odd_priorities: HashSet<String>,
    /// Keys that have already been warned about.
    warned: HashSet<String>,
}

impl Reader<'_> {
    fn item(&mut self, Node { at, value }: Node) -> Result<Item> {
        let line = at.line();
        let fields = match value {
            Value::Map(entries) => self.fields(with_nested_fields(entries))?,
            Value::Bare(_) | Value::Text(_) => self.fields(vec![Entry {
                key: "title".into(),
                key_at: at,
                node: Node { at, value },
            }])?,
            Value::Null | Value::List(_) => {
                let hint = "give each item an `id` and a `title`";
                return Err(self.reading.refuse(line, "this is a list, not an item", hint));
            }
        };
        let mut item = self.named(&fields, line)?;
        item.at = at;
        item.status = self.status(&fields)?;
        item.priority = self.priority(&fields)?;
        for field in &fields {
            match field.key.meaning {
                Meaning::Labels => item.labels.extend(field.words(name_of, self.reading)?),
                Meaning::DependsOn => {
                    for word in field.words(reference, self.reading)? {
                        item.depends_on.push(self.id(&word, field.line)?);
                    }
                }
                _ if field.key.sounds_like_dependency && !field.value.is_blank() => {
                    let advice = "is not read; if it names dependencies, call it `depends_on`";
                    self.warn_once(&field.key.name, field.line, advice);
                }
                _ => {}
            }
        }
        for (meaning, name) in [(Meaning::Kind, "kind"), (Meaning::Status, "status")] {
            if fields.iter().all(|field| &*field.key.name != name) {
                item.fields.extend(best(&fields, meaning).map(|f| (name.into(), f.value.clone())));
            }
        }
        let has_member =
            |name: &str| matches!(name, "id" | "title" | "body" | "labels" | "depends_on");
        let others = fields.into_iter().filter(|field| !has_member(&field.key.name));
        item.fields.extend(others.map(|field| (field.key.name, field.value)));
        Ok(item)
    }

    fn fields(&mut self, entries: Vec<Entry>) -> Result<Vec<Field>> {
        let mut fields = Vec::with_capacity(entries.len());
        for Entry { key, key_at, node } in entries {
            let line = key_at.line();
            let key = self
                .keys
                .entry(key)
                .or_insert_with_key(|key| Key::interpret(key, line, self.reading));
            fields.push(Field { key: key.clone(), line, value: node.value });
        }
        let mut names: Vec<_> = fields.iter().map(|field| (&*field.key.name, field.line)).collect();
        names.sort_unstable();
        if let Some([_, (name, line)]) = names.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let hint = self
                .reading
                .hint("remove one", ", or start the next item with `- ` if this belongs to it");
            return Err(self.reading.refuse(*line, format!("one item has `{name}` twice"), hint));
        }
        Ok(fields)
    }

    /// An item with its id, title and body. Any one of them is enough to supply the first two.
    fn named(&self, fields: &[Field], line: usize) -> Result<Item> {
        let mut body = String::new();
        for field in fields.iter().filter(|f| f.key.meaning == Meaning::Body && !f.value.is_blank())
        {
            body += if body.is_empty() { "" } else { "\n\n" };
            write_out(&field.value, &mut body);
        }
        // A bare `null` is blank elsewhere, but an id stays as typed.
        let null =
            |f: &&Field| &*f.key.name == "id" && f.value.text().is_some_and(|t| t.len() == 4);
        let id = best(fields, Meaning::Id).or(fields.iter().find(null));
        let id = id.map(|field| self.id(field.text(self.reading)?, field.line)).transpose()?;
        let title = match best(fields, Meaning::Title) {
            Some(field) => Some(field.text(self.reading)?.to_owned()),
            None => body.lines().find(|line| !line.trim().is_empty()).map(|l| one_line(l, 100)),
        };
        let (id, title) = match (id, title) {
            (Some(id), Some(title)) => (id, title),
            (Some(id), None) => (id.clone(), id.to_string()),
            (None, Some(title)) => (self.id(&ids::from_title(&title), line)?, title),
            (None, None) => {
                let hint = self
                    .reading
                    .hint("give it an `id` and a `title`", "; put text that holds `: ` in quotes");
                return Err(self.reading.refuse(line, "this item has no id and no title", hint));
            }
        };
        Ok(Item { body, ..Item::new(id, title, self.reading.place(line)) })
    }

    fn warn_once(&mut self, key: &str, line: usize, advice: &str) {
        if self.warned.insert(key.to_owned()) {
            self.reading.notice(line, format!("`{}` {advice}", one_line(key, 60)));
        }
    }

    fn priority(&mut self, fields: &[Field]) -> Result<Priority> {
        let Some(field) = best(fields, Meaning::Priority) else { return Ok(Priority::Unset) };
        let word = field.text(self.reading)?;
        Ok(Priority::named(word).unwrap_or_else(|| {
            if self.odd_priorities.insert(word.to_owned()) {
                let word = one_line(word, 60);
                let text = format!("priority `{word}` is not like P1, 1 or high, so it comes last");
                self.reading.notice(field.line, text);
            }
            Priority::Unset
        }))
    }

    fn id(&self, text: &str, line: usize) -> Result<ItemId> {
        ids::parse(text, &self.reading.place(line))
    }
}

/// A dependency is an id, or an object that has one.
fn reference(value: &Value) -> Option<&str> {
    value.text().or_else(|| ["number", "id", "key"].iter().find_map(|key| value.get(key).text()))
}
