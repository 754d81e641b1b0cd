//! The YAML logbook that Tenure shares with a script that makes plain refs.
//!
//! For the script's refs it is the only source of times. For Tenure's it is a view, which is made
//! anew from the refs under a lock. So racing claimers lose no entry, and whatever a crash left
//! out, the next update puts in.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod file;
mod parse;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

pub use self::file::{read, update};
use crate::id::REF_PREFIX;
use crate::leases::HOUR;
use crate::{Content, Entry, Status};

const NEW_HEADER: &str =
    "# The leases that are held. The refs under refs/lease/ are the authority.\n";

/// Remembers, while the file has entries, that its empty form is `[]`.
const BRACKETS_NOTE: &str = "# With no entries, this list is written as [].\n";

/// A script may write its entry first, and its ref this much later.
pub const BETWEEN_WRITES: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Logbook {
    header: String,
    /// Whether an empty list is written as `[]`. A YAML parser needs that, but it breaks appending
    /// with `>>`.
    brackets: bool,
    written: Option<Timestamp>,
    rows: Vec<Row>,
    /// The row with the latest claim, for each id and for each ref name.
    latest: HashMap<Key, usize>,
}

pub struct Row {
    id: String,
    ref_name: Option<String>,
    pub role: Option<String>,
    pub claimed_at: Timestamp,
    /// The entry as the script wrote it.
    text: String,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Id(String),
    Ref(String),
}

impl Logbook {
    fn new(header: String, brackets: bool, rows: Vec<Row>) -> Logbook {
        let mut by_age: Vec<_> = rows.iter().enumerate().collect();
        by_age.sort_by_key(|(_, row)| row.claimed_at);
        let keys = |row: &Row| {
            row.ref_name.clone().map(Key::Ref).into_iter().chain([Key::Id(row.id.clone())])
        };
        let latest =
            by_age.into_iter().flat_map(|(at, row)| keys(row).map(move |key| (key, at))).collect();
        Logbook { header, brackets, written: None, rows, latest }
    }

    /// The row that accounts for a script's ref. One is left over from an earlier claim if its
    /// time is more than `lead` before the ref was written, and the file was not written since.
    pub fn row(
        &self,
        entry: &Entry,
        ref_written: impl Fn(&Entry) -> Option<Timestamp>,
        lead: Duration,
    ) -> Option<&Row> {
        let row = &self.rows[self.place(entry)?];
        let left_over = self.written.zip(ref_written(entry)).is_some_and(|(file, made)| {
            file < made && row.claimed_at.checked_add(lead).is_ok_and(|latest| latest < made)
        });
        (!left_over).then_some(row)
    }

    fn place(&self, entry: &Entry) -> Option<usize> {
        let name = entry.ref_name();
        let id = if entry.item.is_abridged(name) {
            name.trim_start_matches(REF_PREFIX)
        } else {
            entry.item.as_str()
        };
        let keys = [Key::Ref(name.to_owned()), Key::Id(id.to_owned())];
        let places = keys.iter().filter_map(|key| self.latest.get(key).copied());
        places.max_by_key(|at| self.rows[*at].claimed_at)
    }

    /// The file as it should be, given the refs. Entries keep their order, and new ones go last.
    fn updated(
        &self,
        entries: &[Entry],
        ref_written: impl Fn(&Entry) -> Option<Timestamp>,
    ) -> String {
        let mut rows: Vec<(usize, String)> = Vec::new();
        for entry in entries {
            let text = match &entry.content {
                // Finished items are not listed, because a script's clean-up would delete their
                // refs once they are old.
                Content::Record(record) if !record.state.is_held() => None,
                Content::Record(record) => Some(render(entry, &record.role, record.renewed_at)),
                // An expired leftover row is dropped, because this write would otherwise make it
                // look current.
                Content::Foreign | Content::Unreadable(_) => {
                    self.row(entry, &ref_written, HOUR).map(|row| row.text.clone())
                }
            };
            rows.extend(text.map(|text| (self.place(entry).unwrap_or(usize::MAX), text)));
        }
        rows.sort_by_key(|(place, _)| *place);
        let mut written = HashSet::new();
        let texts =
            rows.into_iter().map(|(_, text)| text).filter(|text| written.insert(text.clone()));
        let body: String = texts.collect();
        let is_bare = self.header.is_empty() && (self.rows.is_empty() || body.is_empty());
        let header = if is_bare { NEW_HEADER } else { &self.header };
        match (self.brackets, body.is_empty()) {
            (true, true) => format!("{header}[]\n"),
            (true, false) => format!("{header}{BRACKETS_NOTE}{body}"),
            (false, _) => format!("{header}{body}"),
        }
    }
}

/// Formats the held leases among `statuses` as a logbook with no header.
pub fn of(statuses: &[Status]) -> String {
    list(statuses.iter().filter_map(|Status { entry, role, claimed_at, .. }| {
        let time = match entry.record() {
            Some(record) => record.state.is_held().then_some(record.renewed_at),
            None => *claimed_at,
        };
        Some(render(entry, role.as_deref().unwrap_or_default(), time?))
    }))
}

fn list(rows: impl Iterator<Item = String>) -> String {
    Some(rows.collect::<String>()).filter(|rows| !rows.is_empty()).unwrap_or_else(|| "[]\n".into())
}

fn render(entry: &Entry, role: &str, time: Timestamp) -> String {
    let time = format!("{time:.0}");
    let id = entry.item.as_str();
    mapping([("id", id), ("role", role), ("ref", entry.ref_name()), ("claimed_at", &time)])
}

fn mapping<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let lines =
        fields.into_iter().map(|(key, value)| format!("{}: {}\n", scalar(key), scalar(value)));
    format!("- {}", Vec::from_iter(lines).join("  "))
}

/// Quotes the text only if some YAML reader might not read it as a string, because scripts grep for
/// `id: DOC-020`.
fn scalar(text: &str) -> String {
    const NOT_TEXT: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    if text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./%".contains(c))
        && !NOT_TEXT.iter().any(|word| text.eq_ignore_ascii_case(word))
    {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\0'..' '
        | '\x7f'..='\u{9f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{feff}'
        | '\u{fffe}'
        | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
