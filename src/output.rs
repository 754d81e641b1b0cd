//! Everything that reaches the user's terminal goes through here.
//!
//! Results go to standard output and all else to standard error. Control sequences are shown as
//! escapes, because item text and agents' output are written by strangers.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::error::{Context, Error, Exit, Result};

/// Prints a result.
pub fn say(text: impl Display) -> Result<()> {
    raw(format!("{}\n", harmless(&text.to_string())).as_bytes())
}

/// Prints a result as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value).cannot("write JSON")?;
    line.push(b'\n');
    raw(&line)
}

/// Prints bytes unchanged. A reader that has left, as `head` does, is no error.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.cannot("write to standard output"),
    }
}

/// Prints progress. It is one write, so lines of processes that share a terminal do not mix.
pub fn note(text: impl Display) {
    let line = format!("{}\n", harmless(&text.to_string()));
    // With standard error gone there is nowhere left to complain.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

pub fn error(error: &Error) {
    let label = if error.exit == Exit::Busy { "refused" } else { "error" };
    note(format_args!("{label}: {error}"));
}

/// Escapes what could drive a terminal or reorder its text. Line feeds and tabs stay.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let drives = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(drives) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if drives(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// The text on one line of at most `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= width {
        return line;
    }
    line.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// Lines up cells in columns.
pub fn table(rows: &[Vec<String>]) -> String {
    use unicode_width::UnicodeWidthStr;
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    let line = |row: &Vec<String>| {
        let padded = |(cell, width): (&String, &usize)| {
            format!("{cell}{}", " ".repeat(width - cell.width() + 2))
        };
        row.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// "1 item", "2 items".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_are_shown_not_obeyed() {
        assert_eq!(harmless("a\x1b[2J\r\u{202e}b\n"), "a\\u{1b}[2J\\r\\u{202e}b\n");
    }

    #[test]
    fn columns_line_up_by_width_on_screen() {
        let rows = [["日本", "x"], ["a", "y"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows), "日本  x\na     y");
    }
}
