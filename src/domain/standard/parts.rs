//! Puts back the part of a file that defines the check, and leaves the rest and the layout as they are.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use toml_edit::{DocumentMut, Item};

use super::{make, regex};
use crate::base::pattern::Pattern;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub(super) files: Vec<Pattern>,
    /// The part holds tests, and no settings.
    #[serde(default)]
    pub is_tests: bool,
    /// A file that was added or removed is left as it is.
    #[serde(default)]
    pub only_if_changed: bool,
    #[serde(default)]
    pub is_make: bool,
    #[serde(default)]
    keys: Vec<String>,
    #[serde(default)]
    lists: Vec<String>,
    #[serde(default)]
    pub(super) blocks: Vec<String>,
    /// If this matches, a block that is gone has moved to a file of its own.
    pub(super) moved_out: Option<String>,
}

impl Part {
    /// `text`, with this part as `source` has it. If either cannot be parsed, that is all of `source`.
    /// `targets` are those that the check gives to `make`.
    pub fn put_back(
        &self,
        path: &Path,
        source: &str,
        text: &str,
        targets: &BTreeSet<String>,
    ) -> String {
        let edited = match path.extension().and_then(|it| it.to_str()) {
            _ if self.keys.is_empty() => Some(text.to_owned()),
            Some("json") => {
                self.keys.iter().try_fold(text.to_owned(), |text, key| json_key(source, text, key))
            }
            _ => self.toml_keys(source, text),
        };
        let Some(edited) = edited else { return source.to_owned() };
        let of_make = if self.is_make { make::blocks(source, targets) } else { Vec::new() };
        self.blocks
            .iter()
            .chain(&of_make)
            .fold(edited, |text, pattern| self.blocks_of(pattern, source, text))
    }

    fn blocks_of(&self, pattern: &str, source: &str, mut text: String) -> String {
        let pattern = regex(pattern);
        let old = Vec::from_iter(pattern.find_iter(source).map(|it| it.as_str()));
        let new = Vec::from_iter(pattern.find_iter(&text).map(|it| it.range()));
        let all_new = String::from_iter(new.iter().map(|range| &text[range.clone()]));
        if self.is_make && make::only_gains_files(&old.concat(), &all_new) {
            return text;
        }
        if new.is_empty()
            && !old.is_empty()
            && !self.moved_out.as_ref().is_some_and(|it| regex(it).is_match(&text))
        {
            return format!("{text}\n{}", old.concat());
        }
        for (at, range) in new.iter().enumerate().rev() {
            // The last takes the place of all that are left.
            let end = if at + 1 == new.len() { old.len() } else { at + 1 };
            text.replace_range(range.clone(), &old.get(at..end).unwrap_or_default().concat());
        }
        text
    }

    fn toml_keys(&self, source: &str, text: &str) -> Option<String> {
        let (values, mut document) =
            (source.parse::<toml::Table>().ok()?, text.parse::<DocumentMut>().ok()?);
        let [old, new] = [values, text.parse().ok()?].map(toml::Value::Table);
        let source = source.parse::<DocumentMut>().ok()?;
        let mut has_changed = false;
        for (key, is_list) in
            self.keys.iter().map(|it| (it, false)).chain(self.lists.iter().map(|it| (it, true)))
        {
            let [old, new] =
                [&old, &new].map(|all| key.split('.').try_fold(all, |value, name| value.get(name)));
            let list = |value: Option<&toml::Value>| {
                value.and_then(|it| it.as_array()).cloned().unwrap_or_default()
            };
            if old == new || (is_list && list(old).iter().all(|it| list(new).contains(it))) {
                continue;
            }
            has_changed = true;
            let wanted = key.split('.').try_fold(source.as_item(), |item, name| item.get(name));
            // Indexing makes the tables on the way.
            let place = key.split('.').try_fold(document.as_item_mut(), |item, name| {
                if item.is_none() {
                    *item = toml_edit::table();
                }
                item.get_mut(name)
            })?;
            *place = wanted.cloned().unwrap_or(Item::None);
        }
        Some(if has_changed { document.to_string() } else { text.to_owned() })
    }
}

/// For a key of the outermost object.
fn json_key(source: &str, mut text: String, key: &str) -> Option<String> {
    let (old, new) = (place_in(source, key)?.map(|range| &source[range]), place_in(&text, key)?);
    match (old, new) {
        (Some(old), Some(new)) => text.replace_range(new, old),
        (Some(old), None) => {
            let start = text.find('{')? + 1;
            let comma = if text[start..].trim_start().starts_with('}') { "" } else { "," };
            text.insert_str(start, &format!("\n  \"{key}\": {old}{comma}"));
        }
        (None, Some(new)) => {
            let before = text[..text[..new.start].rfind(&format!("\"{key}\""))?].trim_end();
            let after = &text[new.end..];
            text = match before.strip_suffix(',') {
                Some(before) => format!("{before}{after}"),
                None => {
                    format!("{before}{}", after.trim_start().strip_prefix(',').unwrap_or(after))
                }
            };
        }
        (None, None) => {}
    }
    Some(text)
}

/// Where the key's value stands, if the text is a JSON object.
fn place_in(text: &str, key: &str) -> Option<Option<Range<usize>>> {
    let object: IndexMap<String, &RawValue> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    Some(object.get(key).map(|value| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    }))
}
