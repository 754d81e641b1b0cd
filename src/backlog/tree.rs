//! What YAML, JSON and tables all parse into. Scalars stay as typed, so `007` is never 7.

use serde::{Serialize, Serializer};

/// A line, from 1, and a column in characters, from 0. Tables give no columns.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct At {
    line: u32,
    column: u32,
}

impl At {
    /// The limit on a file's size keeps both within 32 bits.
    pub fn new(line: usize, column: usize) -> At {
        At { line: line as u32, column: column as u32 }
    }

    pub fn line(self) -> usize {
        self.line as usize
    }

    pub fn column(self) -> usize {
        self.column as usize
    }
}

#[derive(Debug, Clone)]
pub struct Node {
    pub at: At,
    pub value: Value,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub key_at: At,
    pub node: Node,
}

#[derive(Debug, Clone, Default)]
pub enum Value {
    #[default]
    Null,
    /// Written without quotes, so it may also mean a number, a boolean or null.
    Bare(String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

impl Value {
    pub fn texts(texts: impl IntoIterator<Item = String>) -> Value {
        let node = |text| Node { at: At::default(), value: Value::Text(text) };
        Value::List(texts.into_iter().map(node).collect())
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Value::Bare(text) | Value::Text(text) => Some(text),
            Value::Null | Value::List(_) | Value::Map(_) => None,
        }
    }

    /// The elements of a list. Empty for any other value.
    pub fn list(&self) -> &[Node] {
        if let Value::List(nodes) = self { nodes } else { &[] }
    }

    /// The entries of a map. Empty for any other value.
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = self { entries } else { &[] }
    }

    /// The value under a key, however it is spelled. Null if there is none.
    pub fn get(&self, key: &str) -> &Value {
        let entry = self.entries().iter().find(|entry| same_word(&entry.key, key));
        entry.map_or(&Value::Null, |entry| &entry.node.value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        let Value::Map(entries) = self else { return None };
        entries
            .iter_mut()
            .find(|entry| same_word(&entry.key, key))
            .map(|entry| &mut entry.node.value)
    }

    /// Removes the list under a key. Empty if there is none.
    pub fn take_list(&mut self, key: &str) -> Vec<Node> {
        match self.get_mut(key).map(std::mem::take) {
            Some(Value::List(nodes)) => nodes,
            _ => Vec::new(),
        }
    }

    /// Replaces each element of the list under a key by a text, or drops it.
    pub fn rewrite_list(&mut self, key: &str, mut rewrite: impl FnMut(&Value) -> Option<String>) {
        if let Some(list @ Value::List(_)) = self.get_mut(key) {
            *list = Value::texts(list.list().iter().filter_map(|node| rewrite(&node.value)));
        }
    }

    pub fn is_blank(&self) -> bool {
        match self {
            Value::Null => true,
            Value::Bare(text) => matches!(text.trim(), "" | "null" | "Null" | "NULL"),
            Value::Text(text) => text.trim().is_empty(),
            Value::List(nodes) => nodes.is_empty(),
            Value::Map(entries) => entries.is_empty(),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match fold(self.text()?).as_str() {
            "true" | "yes" | "y" | "x" | "1" => Some(true),
            "false" | "no" | "n" | "0" => Some(false),
            _ => None,
        }
    }
}

/// For prompt templates. A scalar is a number only if that prints as it was typed.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => to.serialize_none(),
            Value::Bare(text) => match (text.as_str(), text.parse::<i64>()) {
                ("null", _) => to.serialize_none(),
                ("true" | "True" | "TRUE", _) => to.serialize_bool(true),
                ("false" | "False" | "FALSE", _) => to.serialize_bool(false),
                (_, Ok(number)) if number.to_string() == *text => to.serialize_i64(number),
                _ => to.serialize_str(text),
            },
            Value::Text(text) => to.serialize_str(text),
            Value::List(nodes) => to.collect_seq(nodes.iter().map(|node| &node.value)),
            Value::Map(entries) => to.collect_map(entries.iter().map(|e| (&e.key, &e.node.value))),
        }
    }
}

fn letters(word: &str) -> impl Iterator<Item = char> {
    let spacing = |c: char| c.is_whitespace() || matches!(c, '_' | '-' | '\u{200b}' | '\u{feff}');
    let letters = word.trim_end_matches('.').chars().map(narrow);
    letters.filter(move |&c| !spacing(c)).flat_map(char::to_lowercase)
}

/// Converts a full-width character, which East Asian keyboards type, to its ASCII form.
pub fn narrow(c: char) -> char {
    match c {
        '！'..='～' => char::from((u32::from(c) - 0xfee0) as u8),
        _ => c,
    }
}

/// A key or status without letter case and spacing: `Depends On` and `depends_on` fold alike.
pub fn fold(word: &str) -> String {
    letters(word).collect()
}

pub fn same_word(a: &str, b: &str) -> bool {
    a == b || letters(a).eq(letters(b))
}
