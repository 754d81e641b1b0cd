//! Turns a saved file into clean text, or refuses it if it is incomplete.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::limits;
use super::reading::Reading;
use super::tree::At;
use crate::base::error::Result;
use crate::base::units::show_size;

pub const HALF_WRITTEN: &str = "if it was caught half-written, try again once it is saved";

/// A file that is saved in several writes often parses after each, with items missing. So it is
/// read only once it has been unchanged for this long.
const QUIET_PERIOD: Duration = Duration::from_millis(30);
const READ_TRIES: usize = 60;

/// The clean text of a file.
pub fn read(path: &Path, reading: &mut Reading) -> Result<String> {
    decode(&load(path, reading)?, reading)
}

pub fn decode(bytes: &[u8], reading: &mut Reading) -> Result<String> {
    Ok(Decoded::new(bytes, reading)?.clean().into_owned())
}

/// Reads a file that nobody is in the middle of writing.
fn load(path: &Path, reading: &Reading) -> Result<Vec<u8>> {
    let unreadable = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => reading.refuse(
            0,
            "the backlog does not exist",
            "name the right file with --backlog, or with `path` under [backlog] in tenure.toml",
        ),
        _ => reading.refuse(0, format!("cannot read the backlog: {error}"), "make it readable"),
    };
    let stamp = || fs::metadata(path).map(|file| (file.len(), file.modified().ok()));
    // Opening a pipe could block for ever, and it could not be read a second time.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        let hint = "save it to a file, or set `command` under [backlog] in tenure.toml";
        return Err(reading.refuse(0, "the backlog is not a regular file", hint));
    }
    for _ in 0..READ_TRIES {
        let before @ (size, modified) = stamp().map_err(unreadable)?;
        if size > limits::FILE_BYTES {
            return Err(reading.too_much(0, show_size(limits::FILE_BYTES)));
        }
        let age = modified.and_then(|time| time.elapsed().ok()).unwrap_or(QUIET_PERIOD);
        std::thread::sleep(QUIET_PERIOD.saturating_sub(age));
        let mut bytes = Vec::with_capacity(size as usize);
        let file = File::open(path).map_err(unreadable)?;
        file.take(limits::FILE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        if stamp().map_err(unreadable)? == before {
            return Ok(bytes);
        }
    }
    Err(reading.refuse(0, "the backlog is still being written", "try again once it is saved"))
}

/// A file's text, and the encoding needed to save it again in the same form.
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    encoding: &'static Encoding,
    byte_order_mark: &'a [u8],
}

impl<'a> Decoded<'a> {
    pub fn new(bytes: &'a [u8], reading: &mut Reading) -> Result<Decoded<'a>> {
        if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(reading.refuse(0, "this is a workbook or an archive", "export it as CSV"));
        }
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes), 0));
        let (byte_order_mark, bytes) = bytes.split_at(mark);
        let (text, damaged) = encoding.decode_without_bom_handling(bytes);
        let bad = if damaged { text.find('\u{fffd}') } else { text.find('\0') };
        if let Some(offset) = bad {
            let cause = format!("this is not {} text", encoding.name());
            let hint = format!("save the file as UTF-8; {HALF_WRITTEN}");
            return Err(reading.refuse(Lines::new(&text).at(offset), cause, hint));
        }
        if encoding == WINDOWS_1252 {
            reading.notice(0, "not UTF-8, so it was read as Windows-1252");
        }
        Ok(Decoded { text, encoding, byte_order_mark })
    }

    /// The text with every line ending in a line feed. Lines and columns stay where they were.
    pub fn clean(&self) -> Cow<'_, str> {
        if !self.text.contains('\r') {
            return Cow::Borrowed(&self.text);
        }
        Cow::Owned(self.text.replace("\r\n", "\n").replace('\r', "\n"))
    }

    pub fn encode(&self, text: &str) -> Vec<u8> {
        let mut bytes = self.byte_order_mark.to_vec();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend_from_slice(&self.encoding.encode(text).0);
        }
        bytes
    }
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [1..=255, 0, 1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, 0, 1..=255, ..] => UTF_16BE,
        // Text that has any valid non-ASCII UTF-8, or ends inside a character, is treated as
        // damaged UTF-8.
        _ => match std::str::from_utf8(bytes) {
            Err(error)
                if bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
                    && (error.error_len().is_some() || error.valid_up_to() + 1 == bytes.len()) =>
            {
                WINDOWS_1252
            }
            _ => UTF_8,
        },
    }
}

/// Numbers the lines of offsets that come in rising order, in one pass over the text.
pub struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
    column: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Lines<'a> {
        Lines { text: text.as_bytes(), offset: 0, line: 1, column: 0 }
    }

    pub fn at(&mut self, offset: usize) -> usize {
        self.position(offset).line()
    }

    pub fn position(&mut self, offset: usize) -> At {
        if let Some(passed) = self.text.get(self.offset..offset) {
            let breaks = passed.iter().filter(|&&byte| byte == b'\n').count();
            let last_line = if breaks == 0 {
                passed
            } else {
                passed.rsplit(|&byte| byte == b'\n').next().unwrap_or(passed)
            };
            let characters = last_line.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
            self.column = characters + if breaks == 0 { self.column } else { 0 };
            (self.line, self.offset) = (self.line + breaks, offset);
        }
        At::new(self.line, self.column)
    }
}

/// Refuses text that is blank or in the middle of a merge.
pub fn check_whole(text: &str, reading: &Reading) -> Result<()> {
    if text.trim().is_empty() {
        let hint = format!("add an item, such as `- [ ] Fix the login page`; {HALF_WRITTEN}");
        return Err(reading.refuse(0, "the backlog is empty", hint));
    }
    if !text.contains("<<<<<<<") && !text.contains(">>>>>>>") {
        return Ok(());
    }
    // Markers between a pair of Markdown fences are an example, unless they enclose a fence.
    let (mut fenced, mut unclosed) = (false, None);
    for (index, line) in text.lines().enumerate() {
        let marker =
            |sign| line.strip_prefix(sign).is_some_and(|rest| !rest.starts_with(['<', '>']));
        if line.starts_with("```") || line.starts_with("~~~") {
            fenced = !fenced;
            if unclosed.is_some() {
                break;
            }
        } else if marker("<<<<<<<") {
            unclosed = Some(index);
        } else if marker(">>>>>>>") {
            unclosed = if fenced { None } else { Some(index) };
        }
        if unclosed.is_some() && !fenced {
            break;
        }
    }
    unclosed.map_or(Ok(()), |index| {
        let hint = "resolve the conflict and remove the markers";
        Err(reading.refuse(index + 1, "the backlog holds git conflict markers", hint))
    })
}

/// The byte at a line and column, whichever line endings the text has.
pub fn offset(text: &str, at: At) -> usize {
    let breaks = text.match_indices(['\r', '\n']).map(|(offset, _)| offset);
    let starts =
        breaks.filter(|&offset| !text[offset..].starts_with("\r\n")).map(|offset| offset + 1);
    let start =
        [0].into_iter().chain(starts).nth(at.line().saturating_sub(1)).unwrap_or(text.len());
    text[start..].char_indices().nth(at.column()).map_or(text.len(), |(offset, _)| start + offset)
}
