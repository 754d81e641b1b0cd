//! Formatting text for people.

use std::borrow::Cow;

/// Escapes characters that could control a terminal or reorder its text. Line feeds and tabs stay.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    escape(text, |c, _| {
        is_control(c) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    })
}

/// For text that goes into a prompt, a commit or a pull request. Unlike [`escape_controls`], it
/// leaves CRLF and the marks of right-to-left scripts as they are.
pub fn plain_text(text: &str) -> Cow<'_, str> {
    escape(text, |c, rest| is_control(c) && !rest.starts_with("\r\n"))
}

fn is_control(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

/// `is_unsafe` gets each character, and the text from that character on.
fn escape(text: &str, is_unsafe: impl Fn(char, &str) -> bool) -> Cow<'_, str> {
    let all = text.char_indices().map(|(at, c)| (c, is_unsafe(c, &text[at..])));
    if !all.clone().any(|(_, is_unsafe)| is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for (c, is_unsafe) in all {
        if is_unsafe {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// [`escape_controls`] for bytes that come in pieces, which may end in the middle of a character.
#[derive(Default)]
pub struct EscapedStream {
    unfinished: Vec<u8>,
}

impl EscapedStream {
    pub fn push(&mut self, piece: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend_from_slice(piece);
        let last = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.unfinished = bytes.split_off(bytes.len() - last);
        escape_controls(&String::from_utf8_lossy(&bytes)).into_owned()
    }

    /// What stands for a last character that never came whole.
    pub fn finish(self) -> String {
        String::from_utf8_lossy(&self.unfinished).into_owned()
    }
}

/// The same JSON value, with escapes also for the control characters that JSON allows in a string.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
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

/// The text as a Markdown code block, which nothing in it can end.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_are_shown_not_obeyed() {
        assert_eq!(escape_controls("a\x1b[2J\r\u{202e}b\n"), "a\\u{1b}[2J\\r\\u{202e}b\n");
    }

    #[test]
    fn plain_text_keeps_line_ends_and_writing_directions() {
        assert_eq!(plain_text("a\0\r\u{9b}\r\n\t\u{202b}b"), "a\\u{0}\\r\\u{9b}\r\n\t\u{202b}b");
    }

    #[test]
    fn a_stream_is_escaped_alike_wherever_it_is_cut() {
        let bytes = ["日\u{9b}🙂\x1b".as_bytes(), b"\xff.\xe6\x97"].concat();
        for size in 1..=bytes.len() {
            let mut stream = EscapedStream::default();
            let shown: String = bytes.chunks(size).map(|piece| stream.push(piece)).collect();
            assert_eq!(shown + &stream.finish(), "日\\u{9b}🙂\\u{1b}\u{fffd}.\u{fffd}");
        }
    }

    #[test]
    fn columns_line_up_by_width_on_screen() {
        let rows = [["日本", "x"], ["a", "y"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows), "日本  x\na     y");
    }
}
