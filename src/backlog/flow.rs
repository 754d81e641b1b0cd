//! Keeps YAML in brackets from filling memory.
//!
//! A `[...]` or `{...}` that starts a line could turn out to be a key, so the parser holds all its
//! tokens, at a hundred times their size, before it yields the first. The usual case, a whole
//! backlog in brackets, is made to stream. Any other is stopped at a limit.

use std::cell::Cell;

use super::limits;
use super::reading::Reading;
use super::text::Lines;
use crate::base::error::Result;

/// The tag goes before the bracket, with padding. A key has at most 1,024 characters, so the parser
/// knows by the time it reaches the bracket that this is not a key.
const TAG: &str = "!!seq";
const PADDING: usize = 1030;

/// The text as the parser gets it.
pub struct Feed<'a> {
    text: &'a str,
    /// The offset and line of the bracket that gets the tag.
    bracket: Option<(usize, usize)>,
    /// Separators that the parser has taken since it last yielded.
    held: Cell<usize>,
}

impl<'a> Feed<'a> {
    pub fn new(text: &'a str, reading: &Reading) -> Result<Feed<'a>> {
        let offset = (text.len() > limits::HELD_VALUES).then(|| first_bracket(text)).flatten();
        let bracket = offset.map(|offset| (offset, Lines::new(text).at(offset)));
        if let Some((offset, line)) = bracket {
            reading.check_item_count(line, longest_list(&text[offset..]))?;
        }
        Ok(Feed { text, bracket, held: Cell::new(0) })
    }

    /// Ends early if the parser holds too much, which [`Feed::release`] then reports.
    pub fn chars(&self) -> impl Iterator<Item = char> {
        let (offset, tag, padding) = self.bracket.map_or((0, "", 0), |(at, _)| (at, TAG, PADDING));
        let (before, after) = self.text.split_at(offset);
        let inserted = tag.chars().chain(std::iter::repeat_n(' ', padding));
        before.chars().chain(inserted).chain(after.chars()).take_while(|sign| {
            if matches!(sign, ',' | ':' | '[' | '{') {
                self.held.set(self.held.get() + 1);
            }
            self.held.get() <= limits::HELD_VALUES
        })
    }

    /// Call this whenever the parser yields an event, before using the event.
    pub fn release(&self, line: usize, reading: &Reading) -> Result<()> {
        if self.held.replace(0) <= limits::HELD_VALUES {
            return Ok(());
        }
        let cause = format!("a value from here on has more than {} parts", limits::HELD_VALUES);
        Err(reading.refuse(
            line,
            cause,
            "write lists with `- ` and no brackets, or save it as JSON",
        ))
    }

    /// Converts a column that the parser reports to the column in the file.
    pub fn column(&self, line: usize, column: usize) -> usize {
        let shifted = self.bracket.is_some_and(|(_, at)| at == line);
        column.checked_sub(TAG.len() + PADDING).filter(|_| shifted).unwrap_or(column)
    }
}

/// The first bracket, if it is sure to open a document or a key's value.
fn first_bracket(text: &str) -> Option<usize> {
    let (mut offset, mut opens) = (0, true);
    for line in text.split_inclusive('\n') {
        let sign = line.find(['[', '{', '#', '|', '>', '"', '\'']).unwrap_or(line.len());
        let (lead, rest) = line.split_at(sign);
        if !lead.trim().is_empty() {
            let ends_word = lead.ends_with([' ', '\n']);
            opens = ends_word && (lead.trim_end() == "---" || lead.trim_end().ends_with(':'));
        }
        match rest.bytes().next() {
            Some(b'[' | b'{') => return opens.then_some(offset + sign),
            Some(b'#') | None => offset += line.len(),
            Some(_) => return None,
        }
    }
    None
}

/// The most elements directly within one pair of brackets, in the value that starts the text.
/// It builds nothing, so a list that is too long is refused at once.
fn longest_list(text: &str) -> usize {
    let (mut open, mut longest) = (Vec::<usize>::new(), 0);
    let (mut bytes, mut last, mut previous) = (text.bytes().peekable(), b',', b' ');
    while let Some(byte) = bytes.next() {
        let spaced = std::mem::replace(&mut previous, byte).is_ascii_whitespace();
        if byte.is_ascii_whitespace() {
            continue;
        }
        if byte == b'#' && spaced {
            bytes.find(|&byte| byte == b'\n');
            previous = b'\n';
            continue;
        }
        if let (b',' | b'[' | b'{', false, Some(count)) =
            (last, matches!(byte, b']' | b'}'), open.last_mut())
        {
            *count += 1;
            longest = longest.max(*count);
        }
        match byte {
            b'[' | b'{' => open.push(0),
            b']' | b'}' => drop(open.pop()),
            b'"' | b'\'' if matches!(last, b',' | b'[' | b'{' | b':') => {
                while let Some(inner) = bytes.next() {
                    if (byte, inner) == (b'"', b'\\') {
                        bytes.next();
                    } else if inner == byte && bytes.next_if_eq(&b'\'').is_none() {
                        break;
                    }
                }
            }
            _ => {}
        }
        if open.is_empty() || open.len() > limits::NESTING || longest > limits::ITEMS {
            break;
        }
        last = byte;
    }
    longest
}
