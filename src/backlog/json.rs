//! JSON and JSON Lines to trees. Values are taken raw, level by level, because only then does
//! `serde_json` tell where each one is and how a number was spelled.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::limits;
use super::reading::Reading;
use super::text::{HALF_WRITTEN, Lines};
use super::tree::{Entry, Node, Value};
use crate::base::error::{Error, Result};

/// One tree for each top-level value.
pub fn parse(text: &str, reading: &mut Reading) -> Result<Vec<Node>> {
    if let Some(offset) = too_deep_at(text) {
        return Err(reading.too_deep(Lines::new(text).at(offset)));
    }
    let mut raws = Vec::new();
    for raw in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        raws.push(raw.map_err(|error| malformed(&error, 1, reading))?);
        reading.check_item_count(0, raws.len())?;
    }
    let mut builder = Builder { start: text.as_ptr().addr(), lines: Lines::new(text), reading };
    raws.into_iter().map(|raw| builder.node(raw.get(), 1)).collect()
}

/// Building the tree takes one pass for each level, so the depth is checked first, in a single
/// pass.
fn too_deep_at(text: &str) -> Option<usize> {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    text.bytes().position(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limits::NESTING
    })
}

fn malformed(error: &serde_json::Error, first_line: usize, reading: &Reading) -> Error {
    let line = first_line + error.line().saturating_sub(1);
    if error.is_eof() {
        return reading.refuse(line, "the JSON ends in the middle of a value", HALF_WRITTEN);
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let hint = format!("look near column {}; JSON has no comments or final commas", error.column());
    reading.refuse(line, format!("not valid JSON: {cause}"), hint)
}

struct Builder<'a> {
    start: usize,
    lines: Lines<'a>,
    reading: &'a mut Reading,
}

impl Builder<'_> {
    fn node(&mut self, raw: &str, depth: usize) -> Result<Node> {
        let at = self.lines.position(raw.as_ptr().addr() - self.start);
        let line = at.line();
        self.reading.count_value(line, depth)?;
        let mut json = serde_json::Deserializer::from_str(raw);
        let value = match raw.as_bytes().first() {
            Some(b'[') => json.deserialize_seq(Elements).map(|raws| self.list(raws, line, depth)),
            Some(b'{') => json.deserialize_map(Members).map(|raws| self.map(raws, depth)),
            Some(b'"') => serde_json::from_str(raw).map(|text| Ok(Value::Text(text))),
            Some(b'n') => Ok(Ok(Value::Null)),
            _ => Ok(Ok(Value::Bare(raw.to_owned()))),
        };
        let value = value.map_err(|error| malformed(&error, line, self.reading))??;
        Ok(Node { at, value })
    }

    fn list(&mut self, raws: Vec<&RawValue>, line: usize, depth: usize) -> Result<Value> {
        self.reading.check_item_count(line, raws.len())?;
        let mut nodes = Vec::with_capacity(raws.len());
        for raw in raws {
            nodes.push(self.node(raw.get(), depth + 1)?);
        }
        Ok(Value::List(nodes))
    }

    fn map(&mut self, raws: Vec<(String, &RawValue)>, depth: usize) -> Result<Value> {
        let mut entries = Vec::with_capacity(raws.len());
        for (key, raw) in raws {
            let node = self.node(raw.get(), depth + 1)?;
            entries.push(Entry { key, key_at: node.at, node });
        }
        Ok(Value::Map(entries))
    }
}

/// An array's elements, up to one past the limit.
struct Elements;

impl<'de> Visitor<'de> for Elements {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut raws = Vec::new();
        while let Some(raw) = list.next_element()? {
            if raws.len() <= limits::ITEMS {
                raws.push(raw);
            }
        }
        Ok(raws)
    }
}

/// An object's members in their order, repeated keys included, up to one past the limit.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut raws = Vec::with_capacity(8);
        while let Some(member) = map.next_entry()? {
            if raws.len() <= limits::VALUES {
                raws.push(member);
            }
        }
        Ok(raws)
    }
}
