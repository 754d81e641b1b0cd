//! Reads a logbook, and keeps the text of its header and of each entry.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use saphyr_parser::{Event, Parser};

use super::{BRACKETS_NOTE, Logbook, Row, mapping};

#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub cause: String,
}

/// One entry's fields, as text: `007` is an id, not a number.
#[derive(Default)]
struct Fields {
    line: usize,
    scalars: Vec<(String, String)>,
    has_nested: bool,
    has_alias: bool,
}

pub fn logbook(text: &str) -> Result<Logbook, Fault> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // A script that appends to an empty list leaves `[]` before its entries.
    let is_empty_list = |line: &str| {
        let line = line.split(" #").next().unwrap_or(line).trim();
        line.trim_start_matches("--- ") == "[]"
    };
    let is_note = |line: &str| line.trim_end() == BRACKETS_NOTE.trim_end();
    let is_header = |line: &&str| {
        let line = line.trim();
        line.is_empty() || line.starts_with(['#', '%']) || line == "---" || is_empty_list(line)
    };
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    // With no line feed after the brackets, the first entry shares their line.
    if let Some(first) = lines.iter_mut().find(|line| !is_header(line))
        && first.starts_with("[]-")
    {
        *first = &first[2..];
    }
    let (head, body) = lines.split_at(lines.iter().copied().take_while(is_header).count());
    let kept = head.iter().filter(|line| !is_empty_list(line) && !is_note(line));
    let header = kept.map(|line| ended(line)).collect();
    // Entries after the brackets mean that a script appends to the file, so the brackets are
    // dropped.
    let brackets = match body.first() {
        None => head.iter().any(|line| is_empty_list(line)),
        Some(first) => first.trim_start().starts_with('['),
    } || head.iter().any(|line| is_note(line));

    let entries = entries(&("\n".repeat(head.len()) + &body.concat()))?;
    let mut texts = split(body);
    if texts.len() != entries.len() || entries.iter().any(|fields| fields.has_alias) {
        texts = entries.iter().map(rewritten).collect::<Result<_, _>>()?;
    }
    let rows = entries.iter().zip(texts).map(|(fields, text)| row(fields, text));
    Ok(Logbook::new(header, brackets, rows.collect::<Result<_, _>>()?))
}

fn entries(yaml: &str) -> Result<Vec<Fields>, Fault> {
    let (mut entries, mut entry) = (Vec::new(), Fields::default());
    let (mut depth, mut key, mut anchors) = (0, None, HashMap::new());
    for event in Parser::new_from_str(yaml) {
        let (event, span) = event.map_err(|error| Fault {
            line: error.marker().line(),
            cause: error.info().to_owned(),
        })?;
        let line = span.start.line();
        let fault = |cause: &str| Err(Fault { line, cause: cause.to_owned() });
        let scalar = match (event, depth) {
            (Event::SequenceStart(..), 0) | (Event::MappingStart(..), 1) => {
                (entry, depth) = (Fields { line, ..Fields::default() }, depth + 1);
                continue;
            }
            (Event::Scalar(text, ..), 0) if matches!(&*text, "" | "~" | "null") => continue,
            (Event::Scalar(..) | Event::MappingStart(..), 0) => return fault("it is not a list"),
            (Event::Scalar(..) | Event::SequenceStart(..) | Event::Alias(_), 1) => {
                return fault("this entry has no fields");
            }
            (Event::SequenceStart(..) | Event::MappingStart(..), _) => {
                (entry.has_nested, key, depth) = (true, None, depth + 1);
                continue;
            }
            (Event::SequenceEnd | Event::MappingEnd, _) => {
                depth -= 1;
                entries.extend((depth == 1).then(|| std::mem::take(&mut entry)));
                continue;
            }
            (Event::Scalar(text, _, anchor, _), _) => {
                anchors.insert(anchor, text.to_string());
                text.into_owned()
            }
            (Event::Alias(anchor), _) => {
                entry.has_alias = true;
                anchors.get(&anchor).cloned().unwrap_or_default()
            }
            _ => continue,
        };
        if depth == 2 {
            match key.take() {
                Some(key) => entry.scalars.push((key, scalar)),
                None => key = Some(scalar),
            }
        }
    }
    Ok(entries)
}

/// The text of each entry of a block list, moved to the left margin.
fn split(body: &[&str]) -> Vec<String> {
    let first = body.first().copied().unwrap_or_default();
    let margin = &first[..first.len() - first.trim_start_matches(' ').len()];
    let mut texts: Vec<String> = Vec::new();
    for line in body.iter().filter(|line| !matches!(line.trim_end(), "---" | "...")) {
        let line = ended(line.strip_prefix(margin).unwrap_or(line));
        if line.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_whitespace)) {
            texts.push(line);
        } else if let Some(text) = texts.last_mut() {
            text.push_str(&line);
        }
    }
    texts
}

/// Writes an entry anew from its fields, when its original text is not valid without the other
/// entries.
fn rewritten(fields: &Fields) -> Result<String, Fault> {
    if fields.has_nested {
        let cause = "nested fields can be kept only in a block list with no aliases".to_owned();
        return Err(Fault { line: fields.line, cause });
    }
    Ok(mapping(fields.scalars.iter().map(|(key, value)| (key.as_str(), value.as_str()))))
}

fn row(fields: &Fields, text: String) -> Result<Row, Fault> {
    let fault = |cause| Fault { line: fields.line, cause };
    let get = |name: &str| {
        let field = fields.scalars.iter().find(|(key, value)| key == name && !value.is_empty());
        field.map(|(_, value)| value.clone())
    };
    let need = |name| get(name).ok_or_else(|| fault(format!("this entry has no `{name}`")));
    let (id, when) = (need("id")?, need("claimed_at")?);
    let claimed_at = time(&when)
        .ok_or_else(|| fault(format!("`{when}` is not a time such as 2026-01-31T09:00:00Z")))?;
    Ok(Row { id, ref_name: get("ref"), role: get("role"), claimed_at, text })
}

/// RFC 3339, or seconds since 1970. With no zone it is UTC, as YAML defines it.
fn time(text: &str) -> Option<Timestamp> {
    if let Ok(seconds) = text.parse::<f64>() {
        // Anything smaller is more likely a date with no dashes than a claim from before 2001.
        return (seconds >= 1e9).then(|| Timestamp::from_second(seconds as i64).ok())?;
    }
    let text =
        text.trim_end_matches(" UTC").replace(" +", "+").replace(" -", "-").replace(" Z", "Z");
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(in_utc)
}

fn ended(line: &str) -> String {
    if line.ends_with('\n') { line.to_owned() } else { format!("{line}\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "# Header\n- id: 007\n  role: docs\n  claimed_at: 2026-01-31T09:00:00Z\n";

    #[test]
    fn a_logbook_reads_the_same_however_it_was_saved() {
        let timed = |time| CLEAN.replace("2026-01-31T09:00:00Z", time);
        for text in [
            CLEAN.to_owned(),
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
            CLEAN.trim_end().to_owned(),
            CLEAN.replace("- ", "---\n- ") + "...\n",
            CLEAN.replace("- ", "[]\n- "),
            CLEAN.replace("- ", "[]- "),
            CLEAN.replace("- ", "--- [] # none\n- "),
            CLEAN.replace("\n", "\n  "),
            CLEAN.replace("- ", "-\n  tags: [a, {id: b}]\n  "),
            CLEAN.replace("claimed_at: ", "first: &t ") + "  claimed_at: *t\n",
            "# Header\n[{\"id\": \"007\", \"role\": docs, \"claimed_at\": 1769850000}]".to_owned(),
            timed("'2026-01-31 10:00:00+01:00'"),
            timed("2026-01-31 04:00:00 -0500"),
            timed("2026-01-31 09:00:00"),
        ] {
            let first = logbook(&text).unwrap();
            assert!(first.header.starts_with("# Header"), "{text}");
            let again = logbook(&format!("{}{}", first.header, first.rows[0].text)).unwrap();
            for Row { id, role, claimed_at, .. } in [&first.rows[0], &again.rows[0]] {
                let read = (id.as_str(), role.as_deref(), claimed_at.as_second());
                assert_eq!(read, ("007", Some("docs"), 1_769_850_000), "{text}");
            }
        }
    }

    #[test]
    fn a_fault_names_its_line() {
        for (text, line, cause) in [
            ("# Header\nleases: []\n".to_owned(), 2, "not a list"),
            (format!("{CLEAN}- DOC-1\n"), 5, "no fields"),
            (format!("{CLEAN}- id: DOC-1\n"), 5, "no `claimed_at`"),
            (format!("{CLEAN}- id: DOC-1\n  claimed_at: 20260131\n"), 5, "not a time"),
            (format!("{CLEAN}- id: \"DOC"), 5, "quoted"),
        ] {
            let fault = logbook(&text).err().unwrap();
            assert!(fault.line == line && fault.cause.contains(cause), "{text}: {fault:?}");
        }
    }

    #[test]
    fn any_id_is_written_so_that_it_reads_back() {
        for id in ["no", "1.10", "a: b #c", "\"\\", "x\ny", "日本\u{85}\u{2028}", " ", "~"] {
            let text = mapping([("id", id), ("claimed_at", "2026-01-31T09:00:00Z")]);
            assert_eq!(logbook(&text).unwrap().rows[0].id, id);
        }
    }
}
