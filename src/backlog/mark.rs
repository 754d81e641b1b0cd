//! Marks one item done by editing the text, so that comments, layout and encoding all stay.

use std::ops::Range;
use std::path::Path;

use serde::de::IgnoredAny;
use tenure_lease::ItemId;

use super::filter::name_of;
use super::format::{self, Format};
use super::item::{Item, Status};
use super::meaning::Meaning;
use super::reading::Reading;
use super::state::Flag;
use super::text::{Decoded, offset};
use super::tree::{At, Entry, Node, Value};
use super::{TaskFile, beads, org};
use crate::base::error::Result;

type Edit = (Range<usize>, String);

/// The file's new content. None if the item is not in it, or it is a table or an export of Beads.
pub fn mark_done(path: &Path, content: &[u8], id: &ItemId) -> Result<Option<Vec<u8>>> {
    let start = || Reading::new(path.display()).looking_for(id);
    let reading = &mut start();
    let decoded = Decoded::new(content, reading)?;
    let (text, clean) = (&*decoded.text, decoded.clean());
    let format = Format::of(path, &clean);
    if format == Format::Table || path.iter().any(|part| part == ".beads") {
        return Ok(None);
    }
    let before = format::parse(format, path, &clean, reading)?;
    let Some(index) = before.iter().position(|item| item.id == *id) else { return Ok(None) };
    if before[index].status == Status::Done {
        return Ok(Some(content.to_vec()));
    }
    let (at, from) = (before[index].at, offset(text, before[index].at));
    let up_to = |end: fn(char) -> bool| from..from + text[from..].find(end).unwrap_or(0);
    let candidates = match format {
        Format::Checklist => vec![vec![(up_to(|c| c == ']'), "x".to_owned())]],
        Format::Org => {
            vec![vec![(up_to(char::is_whitespace), org::done_keyword(&clean).to_owned())]]
        }
        Format::TodoTxt => {
            vec![vec![(from..from, format!("x {} ", jiff::ZonedDateTime::now().date()))]]
        }
        Format::Yaml | Format::Json | Format::Table => {
            let documents = format::documents(format, &clean, &mut start())?;
            if documents.iter().any(beads::is_own_format) {
                return Ok(None);
            }
            match documents.iter().find_map(|document| record_at(document, at)) {
                Some(record) if format == Format::Json => json_edits(text, record),
                Some(record) => {
                    yaml_edits(text, record).into_iter().map(|edit| vec![edit]).collect()
                }
                None => Vec::new(),
            }
        }
    };
    // There are too many forms to be sure of an edit, so each is proved by reading the result.
    for edits in candidates {
        let (mut edited, reading) = (text.to_owned(), &mut start());
        edits.into_iter().rev().for_each(|(range, new)| edited.replace_range(range, &new));
        let edited = decoded.encode(&edited);
        let after = format::parse(format, path, &Decoded::new(&edited, reading)?.clean(), reading);
        let is_right = |after: Vec<Item>| match format {
            // The edit stays in one line, and an older finished copy may now stand for the item.
            Format::TodoTxt => after.iter().any(|it| it.id == *id && it.status == Status::Done),
            _ => only_marks(&before, &after, index, format),
        };
        if after.is_ok_and(is_right) {
            return Ok(Some(edited));
        }
    }
    let cause = format!("cannot mark `{id}` done without changing something else");
    Err(before[index].place.refuse(cause, "give the item a plain `status: todo` of its own"))
}

/// The new content of a task's file of Backlog.md.
pub fn mark_task_done(task: &TaskFile, content: &[u8]) -> Result<Vec<u8>> {
    let decoded = Decoded::new(content, &mut Reading::new(task.name.display()))?;
    let mut lines = Vec::from_iter(decoded.text.split_inclusive('\n').map(String::from));
    let is_plain = task.done.chars().all(|c| c.is_alphanumeric() || c == ' ');
    let status =
        if is_plain { task.done.clone() } else { serde_json::json!(task.done).to_string() };
    let is_end = |line: &String| line.starts_with("status:") || line.trim_end() == "---";
    if let Some(line) = lines.iter_mut().skip(1).find(|line| is_end(line)) {
        let newline = if line.ends_with("\r\n") { "\r\n" } else { "\n" };
        let kept = if line.starts_with("---") { line.as_str() } else { "" };
        *line = format!("status: {status}{newline}{kept}");
    }
    Ok(decoded.encode(&lines.concat()))
}

fn record_at(node: &Node, at: At) -> Option<&Node> {
    if node.at == at && !matches!(node.value, Value::List(_)) {
        return Some(node);
    }
    let mut inner = node.value.list().iter().chain(node.value.entries().iter().map(|it| &it.node));
    inner.find_map(|node| record_at(node, at))
}

/// Ways to mark the item done, each a list of edits in the order of the text.
fn json_edits(text: &str, record: &Node) -> Vec<Vec<Edit>> {
    let span = |node: &Node| {
        let start = offset(text, node.at);
        let mut values =
            serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
        values.next();
        start..start + values.byte_offset()
    };
    let whole = span(record);
    if record.value.text().is_some() {
        let map = format!("{{\"title\": {}, \"status\": \"done\"}}", &text[whole.clone()]);
        return vec![vec![(whole, map)]];
    }
    let replaced = record.value.entries().iter().filter_map(|Entry { key, node, .. }| {
        let new = match Meaning::of(key).0 {
            Meaning::Status => {
                format!("\"{}\"", in_case_of(name_of(&node.value).unwrap_or_default(), "done"))
            }
            _ if says_done(key) && (node.value.as_bool().is_some() || key == "passes") => {
                "true".to_owned()
            }
            _ => return None,
        };
        Some((span(node), new))
    });
    let inside = whole.start + 1;
    let gap = &text[inside..text.len() - text[inside..].trim_start().len()];
    let added = format!("{gap}\"status\": \"done\",{}", if gap.is_empty() { " " } else { "" });
    vec![replaced.collect(), vec![(inside..inside, added)]]
}

fn says_done(key: &str) -> bool {
    matches!(Flag::of(key), Some(Flag::Done | Flag::Passes))
}

fn only_marks(before: &[Item], after: &[Item], index: usize, format: Format) -> bool {
    let has_implied_order = before.iter().any(|item| item.step.is_some());
    let rest = |item: &Item| {
        let mut item = item.clone();
        let is_status = |key: &str| Meaning::of(key).0 == Meaning::Status || says_done(key);
        item.fields.retain(|(key, _)| !is_status(key));
        if has_implied_order {
            // That order leaves out what is done.
            item.depends_on.clear();
        }
        serde_json::to_value(item).ok()
    };
    before.len() == after.len()
        && before.iter().zip(after).enumerate().all(|(position, (old, new))| {
            let status = if position == index { &Status::Done } else { &old.status };
            // In a checklist, a parent's body shows its children's boxes.
            let same = format == Format::Checklist || rest(old) == rest(new);
            new.status == *status && new.id == old.id && same
        })
}

/// Edits that might mark the item done, the least intrusive first.
fn yaml_edits(text: &str, record: &Node) -> Vec<Edit> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let line_end = |from: usize| text[from..].find(['\r', '\n']).map_or(text.len(), |n| from + n);
    let Some(first) = record.value.entries().first() else {
        // An item that is only a title becomes a map.
        let start = offset(text, record.at);
        let (end, indent) = (line_end(start), " ".repeat(record.at.column()));
        return vec![(
            start..end,
            format!("title: {}{newline}{indent}status: done", &text[start..end]),
        )];
    };
    let mut edits = Vec::new();
    // What `<<` merged in stands earlier in the file, and is not this item's own.
    for entry in record.value.entries().iter().filter(|entry| entry.key_at >= record.at) {
        match Meaning::of(&entry.key).0 {
            Meaning::Status => edits.extend(replacement(text, entry, "done")),
            meaning if meaning == Meaning::Done || entry.key == "passes" => {
                edits.extend(replacement(text, entry, "true"))
            }
            _ => {}
        }
    }
    let start = offset(text, first.key_at);
    let (end, indent) = (line_end(start), " ".repeat(first.key_at.column()));
    edits.push((end..end, format!("{newline}{indent}status: done")));
    edits.push((start..start, format!("status: done{newline}{indent}")));
    edits.push((start..start, "status: done, ".to_owned()));
    edits
}

/// Replaces a value, in the quotes and letter case that it has.
fn replacement(text: &str, entry: &Entry, word: &str) -> Option<Edit> {
    let Some(old) = entry.node.value.text() else {
        let key = offset(text, entry.key_at);
        let colon = key + text[key..].find(':')? + 1;
        let tilde = if text[colon..].starts_with(" ~") { 2 } else { 0 };
        return matches!(entry.node.value, Value::Null)
            .then(|| (colon..colon + tilde, format!(" {word}")));
    };
    let word = in_case_of(old, word);
    let start = offset(text, entry.node.at);
    let typed = &text[start..];
    let range = if typed.starts_with('*') {
        let ends = |c: char| c.is_whitespace() || matches!(c, ',' | '}');
        start..start + typed.find(ends).unwrap_or(typed.len())
    } else {
        let start = start + usize::from(typed.starts_with(['"', '\'']));
        let old = old.trim_end();
        text[start..].starts_with(old).then_some(start..start + old.len())?
    };
    Some((range, word))
}

fn in_case_of(old: &str, word: &str) -> String {
    if !old.starts_with(char::is_uppercase) {
        word.to_owned()
    } else if old.contains(char::is_lowercase) {
        word[..1].to_uppercase() + &word[1..]
    } else {
        word.to_uppercase()
    }
}
