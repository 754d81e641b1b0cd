//! What a lock file holds: nothing, one line of JSON that names the holder, or someone else's data.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::Owner;

const FORMAT: u64 = 1;

/// No record is longer. It is one page, so SIGKILL cannot cut the write in two.
pub(crate) const LONGEST: usize = 4096;

/// In characters, each of which may take six bytes in JSON.
const LONGEST_COMMAND: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The format version, under a name that no other file has.
    tenure_lock: u64,
    pub owner: Owner,
    /// Milliseconds since 1970. Shown to people, and never used to decide.
    since_ms: u64,
    /// Set if the owner is a command that holds the lock for as long as it lives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Empty,
    Record(Box<Record>),
    Newer(u64),
    Foreign,
}

impl Record {
    pub fn new(owner: Owner, command: Option<&str>) -> Record {
        let since_ms = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let command = command.map(|text| text.chars().take(LONGEST_COMMAND).collect());
        Record { tenure_lock: FORMAT, owner, since_ms, command }
    }

    pub fn since(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_millis(self.since_ms))
    }

    /// Padded to cover the `old` bytes before it, so that one write replaces them all.
    pub fn encode(&self, old: usize) -> serde_json::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.resize(line.len().max(old.saturating_sub(1)), b' ');
        line.push(b'\n');
        Ok(line)
    }
}

impl Content {
    pub fn parse(bytes: &[u8]) -> Content {
        #[derive(Deserialize)]
        struct Version {
            tenure_lock: u64,
        }
        if bytes.is_empty() {
            return Content::Empty;
        }
        // Serde would also read an array such as `[2]` as a struct.
        if bytes.len() > LONGEST || !bytes.starts_with(b"{") {
            return Content::Foreign;
        }
        match serde_json::from_slice::<Version>(bytes).map(|version| version.tenure_lock) {
            Ok(FORMAT) => serde_json::from_slice(bytes).map_or(Content::Foreign, Content::Record),
            Ok(format) if format > FORMAT => Content::Newer(format),
            Ok(_) | Err(_) => Content::Foreign,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_record_fits_one_page_and_reads_back() {
        let record = Record::new(Owner::current().unwrap(), Some(&"\u{1}".repeat(9000)));
        let line = record.encode(LONGEST).unwrap();
        assert_eq!(line.len(), LONGEST);
        assert_eq!(Content::parse(&line), Content::Record(Box::new(record)));
    }

    #[test]
    fn only_a_whole_record_is_a_record() {
        let line = Record::new(Owner::current().unwrap(), None).encode(0).unwrap();
        let appended = [&line[..], b"data\n"].concat();
        for bytes in [&line[..40], &appended, b"1234\n", b"[2]", b"{\"pid\":1}", b"\n", b"\xff"] {
            assert_eq!(Content::parse(bytes), Content::Foreign, "{}", bytes.escape_ascii());
        }
    }
}
