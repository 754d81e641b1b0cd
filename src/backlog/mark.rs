//! Marks one item done by editing the text, so that comments, layout and encoding all stay.

use std::ops::Range;
use std::path::Path;

use tenure_lease::ItemId;

use super::checklist;
use super::format::{self, Format};
use super::item::{Item, Status};
use super::meaning::Meaning;
use super::reading::Reading;
use super::text::{Decoded, offset};
use super::tree::{Entry, Node, Value};
use crate::base::error::Result;

type Edit = (Range<usize>, String);

/// The file's new content. None if the item is not in it, or it is neither YAML nor a checklist.
pub fn mark_done(path: &Path, content: &[u8], id: &ItemId) -> Result<Option<Vec<u8>>> {
    let reading = &mut Reading::new(path.display());
    let decoded = Decoded::new(content, reading)?;
    let (text, clean) = (&*decoded.text, decoded.clean());
    let format = Format::of(path, &clean);
    if !matches!(format, Format::Yaml | Format::Checklist) {
        return Ok(None);
    }
    let before = format::parse(format, path, &clean, reading)?;
    let Some(index) = before.iter().position(|item| item.id == *id) else { return Ok(None) };
    if before[index].status == Status::Done {
        return Ok(Some(content.to_vec()));
    }
    let edits = if format == Format::Checklist {
        let start = offset(text, checklist::parse(&clean, reading)?.1[index]);
        vec![(start..start + text[start..].find(']').unwrap_or(0), "x".to_owned())]
    } else {
        let records = format::records(format, &clean, reading)?;
        let record = records.iter().filter(|record| !record.value.is_blank()).nth(index);
        record.map(|record| yaml_edits(text, record)).unwrap_or_default()
    };
    // YAML has too many forms to be sure of an edit, so each is proved by reading the result.
    for (range, new) in edits {
        let edited = decoded.encode(&[&text[..range.start], &new, &text[range.end..]].concat());
        let reading = &mut Reading::new(path.display());
        let after = format::parse(format, path, &Decoded::new(&edited, reading)?.clean(), reading);
        if after.is_ok_and(|after| only_marks(&before, &after, index, format)) {
            return Ok(Some(edited));
        }
    }
    let cause = format!("cannot mark `{id}` done without changing something else");
    Err(before[index].place.refuse(cause, "give the item a plain `status: todo` of its own"))
}

fn only_marks(before: &[Item], after: &[Item], index: usize, format: Format) -> bool {
    let rest = |item: &Item| {
        let mut item = item.clone();
        let is_status = |key: &str| matches!(Meaning::of(key).0, Meaning::Status | Meaning::Done);
        item.fields.retain(|(key, _)| !is_status(key));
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
            Meaning::Done => edits.extend(replacement(text, entry, "true")),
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
    let word = if !old.starts_with(char::is_uppercase) {
        word.to_owned()
    } else if old.contains(char::is_lowercase) {
        word[..1].to_uppercase() + &word[1..]
    } else {
        word.to_uppercase()
    };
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
