//! YAML to trees. It is built from the parser's events, which keep scalars as typed and let
//! limits stop a document before it is expanded.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError};

use super::flow::Feed;
use super::limits;
use super::meaning::Meaning;
use super::reading::Reading;
use super::text::HALF_WRITTEN;
use super::tree::{At, Entry, Node, Value};
use crate::base::error::{Error, Result};
use crate::base::units::show_size;

/// A list or map that has not ended. A map's children are keys and values in turn.
struct Open {
    at: At,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
}

/// One tree for each document.
pub fn parse(text: &str, reading: &mut Reading) -> Result<Vec<Node>> {
    let mut documents = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut anchors = Anchors::default();
    let cut_by_comment = references(text);
    reading.is_yaml = true;
    let (feed, mut at) = (Feed::new(text, reading)?, At::default());
    for event in Parser::new_from_iter(feed.chars()) {
        feed.release(at.line(), reading)?;
        let (event, span) = event.map_err(|error| malformed(&error, text, reading))?;
        let place = |line, column| (line, feed.column(line, column));
        let (line, column) = place(span.start.line(), span.start.col());
        at = At::new(line, column);
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                reading.count_value(at.line(), open.len() + 1)?;
                let is_map = matches!(event, Event::MappingStart(..));
                open.push(Open { at, anchor, is_map, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { at, anchor, is_map, children }) = open.pop() else { continue };
                let value = if is_map { map(children, reading)? } else { Value::List(children) };
                (Node { at, value }, anchor)
            }
            Event::Scalar(_, _, _, Some(tag)) if !tag.is_yaml_core_schema() => {
                let cause = format!("YAML reads `{tag}` as a tag and would drop it");
                return Err(reading.refuse(at.line(), cause, "put the value in quotes"));
            }
            Event::Scalar(text, style, anchor, _) => {
                reading.count_value(at.line(), open.len())?;
                if style == ScalarStyle::Plain
                    && cut_by_comment.contains(&place(span.end.line(), span.end.col()))
                {
                    let notice =
                        "YAML drops the text from `#` on; put the value in quotes to keep it";
                    reading.notice(span.end.line(), notice);
                }
                let value = match (style, &*text) {
                    (ScalarStyle::Plain, "" | "~") => Value::Null,
                    // Copied, because the parser's buffers are far larger than most scalars.
                    (ScalarStyle::Plain, text) => Value::Bare(text.to_owned()),
                    (_, text) => Value::Text(text.to_owned()),
                };
                (Node { at, value }, anchor)
            }
            Event::Alias(anchor) => {
                (Node { at, value: anchors.expand(anchor, at, open.len(), reading)? }, 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.define(anchor, &node, reading)?;
        }
        let in_map = open.last().is_some_and(|parent| parent.is_map);
        let siblings = open.last_mut().map_or(&mut documents, |parent| &mut parent.children);
        siblings.push(node);
        reading.check_item_count(at.line(), siblings.len() / if in_map { 2 } else { 1 })?;
    }
    Ok(documents)
}

/// YAML that is cut off usually still parses, and an item that lost its `status: done` would be
/// worked. So the file is refused if it has no final line break and its last item lacks a field
/// that all the others have.
pub fn check_last_item(text: &str, records: &[Node], reading: &Reading) -> Result<()> {
    let [others @ .., last] = records else { return Ok(()) };
    if others.is_empty() || text.ends_with(['\n', ']', '}']) {
        return Ok(());
    }
    for (meaning, name) in [(Meaning::Title, "title"), (Meaning::Status, "status")] {
        let has = |record: &Node| {
            let mut entries = record.value.entries().iter();
            entries
                .any(|entry| Meaning::of(&entry.key).0 == meaning && !entry.node.value.is_blank())
        };
        if !has(last) && others.iter().all(has) {
            let cause = format!("the file looks cut off: only its last item has no {name}");
            let hint = format!("{HALF_WRITTEN}; if it is whole, end it with a line break");
            return Err(reading.refuse(last.at.line(), cause, hint));
        }
    }
    Ok(())
}

/// The line and column of each first ` #` that a word follows at once, as in `Fix bug #12`.
fn references(text: &str) -> HashSet<(usize, usize)> {
    let reference = |(line, number): (&str, usize)| {
        let (before, after) = line.split_once(" #")?;
        after.starts_with(char::is_alphanumeric).then(|| (number, before.chars().count()))
    };
    text.lines().zip(1..).filter_map(reference).collect()
}

fn malformed(error: &ScanError, text: &str, reading: &Reading) -> Error {
    let line = error.marker().line().min(text.lines().count());
    let typed = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    if error.info().starts_with("recursion limit") {
        return reading.too_deep(line);
    }
    let hint = if typed.trim_start_matches(' ').starts_with('\t') {
        "indent with spaces, not tabs".to_owned()
    } else if let Some(line) = odd_space(text, line) {
        format!("line {line} holds a no-break space where YAML needs a plain one; type it again")
    } else {
        format!(
            "check the indentation, and quote values that hold `: ` or start with punctuation; \
             {HALF_WRITTEN}"
        )
    };
    reading.refuse(line, format!("not valid YAML: {}", error.info()), hint)
}

/// The line, at or just before a syntax error, where a pasted space follows a key or a dash, or
/// indents.
fn odd_space(text: &str, error_line: usize) -> Option<usize> {
    let is_odd = |line: &str| {
        line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
    };
    let mut near = text.lines().zip(1..=error_line).skip(error_line.saturating_sub(2));
    near.find(|(line, _)| is_odd(line)).map(|(_, number)| number)
}

/// Pairs keys with values, and fills in what `<<` merges.
fn map(children: Vec<Node>, reading: &Reading) -> Result<Value> {
    let (mut entries, mut merged) = (Vec::with_capacity(children.len() / 2), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        match key.value {
            Value::Bare(word) if word == "<<" => match node.value {
                Value::List(maps) => merged.extend(maps),
                _ => merged.push(node),
            },
            Value::Bare(word) | Value::Text(word) => {
                entries.push(Entry { key: word, key_at: key.at, node });
            }
            Value::Null | Value::List(_) | Value::Map(_) => {
                let hint = "put values that start with `{`, `[` or `:` in quotes";
                return Err(reading.refuse(key.at.line(), "a key must be text", hint));
            }
        }
    }
    if !merged.is_empty() {
        let mut taken: HashSet<String> = entries.iter().map(|entry| entry.key.clone()).collect();
        for node in merged {
            let Value::Map(more) = node.value else {
                let hint = "give it an alias of a map, such as `<<: *defaults`";
                return Err(reading.refuse(node.at.line(), "`<<` can only merge maps", hint));
            };
            entries.extend(more.into_iter().filter(|entry| taken.insert(entry.key.clone())));
        }
    }
    Ok(Value::Map(entries))
}

#[derive(Default)]
struct Anchors {
    values: HashMap<usize, Value>,
    copied: usize,
}

impl Anchors {
    fn define(&mut self, anchor: usize, node: &Node, reading: &mut Reading) -> Result<()> {
        count_copy(&node.value, node.at, 0, &mut self.copied, reading)?;
        self.values.insert(anchor, node.value.clone());
        Ok(())
    }

    fn expand(
        &mut self,
        anchor: usize,
        at: At,
        depth: usize,
        reading: &mut Reading,
    ) -> Result<Value> {
        let Some(value) = self.values.get(&anchor) else {
            return Err(reading.refuse(at.line(), "an alias holds itself", "write the value out"));
        };
        count_copy(value, at, depth, &mut self.copied, reading)?;
        Ok(value.clone())
    }
}

/// Counts a copy against the limits before it is made.
fn count_copy(
    value: &Value,
    at: At,
    depth: usize,
    sum: &mut usize,
    reading: &mut Reading,
) -> Result<()> {
    reading.count_value(at.line(), depth)?;
    *sum += size_of::<Node>() + value.text().map_or(0, str::len);
    if *sum > limits::ALIAS_BYTES {
        let limit = show_size(limits::ALIAS_BYTES as u64);
        let cause = format!("YAML aliases expand past the limit of {limit}");
        return Err(reading.refuse(at.line(), cause, "use fewer aliases within anchors"));
    }
    *sum += value.entries().iter().map(|entry| entry.key.len()).sum::<usize>();
    let mut children = value.list().iter().chain(value.entries().iter().map(|entry| &entry.node));
    children.try_for_each(|child| count_copy(&child.value, at, depth + 1, sum, reading))
}
