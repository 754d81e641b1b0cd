//! The YAML logbook that Tenure shares with a script that makes plain refs.
//!
//! For the script's refs it is the only source of times. For Tenure's it is a view, which is made
//! anew from the refs under a lock. So racing claimers lose no entry, and whatever a crash left
//! out, the next update puts in.

mod parse;

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use jiff::Timestamp;

use crate::{Content, Entry, Error, Status};

const NEW_HEADER: &str =
    "# The leases that are held. The refs under refs/lease/ are the authority.\n";

#[derive(Default)]
pub struct Logbook {
    header: String,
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
    fn new(header: String, rows: Vec<Row>) -> Logbook {
        let mut by_age: Vec<_> = rows.iter().enumerate().collect();
        by_age.sort_by_key(|(_, row)| row.claimed_at);
        let keys = |row: &Row| {
            row.ref_name.clone().map(Key::Ref).into_iter().chain([Key::Id(row.id.clone())])
        };
        let latest =
            by_age.into_iter().flat_map(|(at, row)| keys(row).map(move |key| (key, at))).collect();
        Logbook { header, rows, latest }
    }

    pub fn row(&self, entry: &Entry) -> Option<&Row> {
        self.place(entry).map(|at| &self.rows[at])
    }

    fn place(&self, entry: &Entry) -> Option<usize> {
        let keys = [Key::Ref(entry.ref_name().to_owned()), Key::Id(entry.item.to_string())];
        let places = keys.iter().filter_map(|key| self.latest.get(key).copied());
        places.max_by_key(|at| self.rows[*at].claimed_at)
    }

    /// The file as it should be, given the refs. Entries keep their order, and new ones go last.
    fn updated(&self, entries: &[Entry]) -> String {
        let mut rows: Vec<(usize, String)> = Vec::new();
        for entry in entries {
            let text = match &entry.content {
                // A script's sweep would delete a listed outcome once it is old.
                Content::Record(record) if !record.state.is_held() => None,
                Content::Record(record) => Some(render(entry, &record.role, record.renewed_at)),
                Content::Foreign | Content::Unreadable(_) => {
                    self.row(entry).map(|row| row.text.clone())
                }
            };
            rows.extend(text.map(|text| (self.place(entry).unwrap_or(usize::MAX), text)));
        }
        rows.sort_by_key(|(place, _)| *place);
        let mut written = HashSet::new();
        let texts =
            rows.into_iter().map(|(_, text)| text).filter(|text| written.insert(text.clone()));
        let is_new = self.header.is_empty() && self.rows.is_empty();
        format!("{}{}", if is_new { NEW_HEADER } else { &self.header }, list(texts))
    }
}

/// The held leases among these, with no header.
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

/// Plain where every YAML reader takes it for text, since scripts grep for `id: DOC-020`.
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

/// A missing file is an empty logbook.
pub fn read(path: &Path) -> Result<Logbook, Error> {
    parsed(path, &text(path)?)
}

fn text(path: &Path) -> Result<String, Error> {
    match fs::read_to_string(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read.map_err(|cause| {
            Error::unreadable(format!("cannot read the logbook {}: {cause}", path.display()))
        }),
    }
}

fn parsed(path: &Path, text: &str) -> Result<Logbook, Error> {
    parse::logbook(text).map_err(|parse::Fault { line, cause }| {
        Error::unreadable(format!("cannot read the logbook {}:{line}: {cause}", path.display()))
            .with_hint("repair it: it is a YAML list of `id`, `role`, `ref` and `claimed_at`")
    })
}

/// Brings the file up to date with the refs that `list` finds.
pub fn update(path: &Path, list: impl Fn() -> Result<Vec<Entry>, Error>) -> Result<(), Error> {
    let cannot_write = |cause: io::Error| {
        Error::store(format!("cannot write the logbook {}: {cause}", path.display()))
            .with_hint("its directory must exist, and this user must be able to write to both")
    };
    loop {
        let _lock = lock(path).map_err(cannot_write)?;
        // The script writes its ref and then its entry. So an entry that is read before the refs
        // are, and has no ref among them, really is left over.
        let old = text(path)?;
        let new = parsed(path, &old)?.updated(&list()?);
        if new == old || replace(path, &old, &new).map_err(cannot_write)? {
            return Ok(());
        }
    }
}

/// Locks the file itself, so that nothing else appears beside it.
fn lock(path: &Path) -> io::Result<File> {
    loop {
        let file = File::options().append(true).create(true).open(path)?;
        match file.lock() {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            locked => locked?,
        }
        // Whoever had the lock may have renamed a new file into its place.
        let locked = file.metadata()?;
        if fs::metadata(path)
            .is_ok_and(|now| (now.dev(), now.ino()) == (locked.dev(), locked.ino()))
        {
            return Ok(file);
        }
    }
}

/// Replaces the file in one step, unless the script, which takes no lock, has changed it.
fn replace(path: &Path, old: &str, new: &str) -> io::Result<bool> {
    let path = path.canonicalize()?;
    let name = path.file_name().unwrap_or_default().display();
    // One name will do under the lock, and what a crash leaves is then replaced by the next update.
    let draft = path.with_file_name(format!(".{name}.tenure-draft"));
    let _ = fs::remove_file(&draft);
    let attempt = || {
        let (mut file, was) = (File::create_new(&draft)?, fs::metadata(&path)?);
        let _ = fchown(&file, None, Some(was.gid())).and(fchown(&file, Some(was.uid()), None));
        file.set_permissions(was.permissions())?;
        file.write_all(new.as_bytes())?;
        file.sync_all()?;
        if fs::read(&path)? != old.as_bytes() {
            return Ok(false);
        }
        fs::rename(&draft, &path).map(|()| true)
    };
    let replaced = attempt();
    if !matches!(replaced, Ok(true)) {
        let _ = fs::remove_file(&draft);
    }
    replaced
}
