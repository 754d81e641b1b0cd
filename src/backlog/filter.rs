//! Chooses items by their fields: `{ kind = ["ops"], labels = "x" }`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ids::canonical;
use super::item::Item;
use super::settings::Words;
use super::tree::{Value, fold, same_word};

/// A key matches if the item's field holds any of the key's values, in any letter case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Filter(BTreeMap<String, Words>);

impl Filter {
    /// Whether every key matches. An empty filter matches every item.
    pub fn matches_all(&self, item: &Item) -> bool {
        self.0.iter().all(|(key, words)| words.0.iter().any(|word| has(item, key, word)))
    }

    /// The first key and value that match.
    pub(super) fn first_match(&self, item: &Item) -> Option<(&str, &str)> {
        self.0.iter().find_map(|(key, words)| {
            let word = words.0.iter().find(|word| has(item, key, word))?;
            Some((key.as_str(), word.as_str()))
        })
    }

    /// The keys that none of the items has, which are likely misspelt.
    pub(super) fn unknown_keys(&self, items: &[Item]) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|key| {
            let common = ["id", "title", "labels", "label", "tags", "kind", "status", "priority"];
            !common.contains(&fold(key).as_str())
                && !items.is_empty()
                && items.iter().all(|item| matches!(item.field(key), Value::Null))
        })
    }
}

fn has(item: &Item, key: &str, word: &str) -> bool {
    let word = &canonical(word);
    let is = |text: &str| canonical(text) == *word;
    match fold(key).as_str() {
        "id" => is(item.id.as_str()),
        "title" => is(&item.title),
        "labels" | "label" | "tags" => item.labels.iter().any(|label| is(label)),
        "dependson" => item.depends_on.iter().any(|id| is(id.as_str())),
        "status" => item.field(key).text().is_some_and(|status| same_word(status, word)),
        _ => {
            let value = item.field(key);
            let elements = value.list().iter().map(|node| &node.value);
            elements.chain([value]).filter_map(name_of).any(is)
        }
    }
}

/// A scalar, or the name of an object such as a tracker's label or user.
pub(super) fn name_of(value: &Value) -> Option<&str> {
    value.text().or_else(|| ["name", "login", "title"].iter().find_map(|key| value.get(key).text()))
}
