//! Text with a little structure, which can be shown on a terminal or as Markdown.

use std::io::IsTerminal;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::base::error::Result;
use crate::base::text;
use crate::base::text::escape_controls;
use crate::ui::output;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Warn,
    Bad,
}

impl Tone {
    pub fn on(self, text: impl ToString) -> Span {
        Span { text: escape_controls(&text.to_string()).into_owned(), tone: self }
    }

    fn code(self) -> Option<&'static str> {
        match self {
            Tone::Plain => None,
            Tone::Strong => Some("1"),
            Tone::Faint => Some("2"),
            Tone::Good => Some("32"),
            Tone::Busy => Some("36"),
            Tone::Warn => Some("33"),
            Tone::Bad => Some("31"),
        }
    }
}

/// Text in one tone, with control sequences escaped.
#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    text: String,
    tone: Tone,
}

impl Span {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn tone(&self) -> Tone {
        self.tone
    }
}

pub fn plain(text: impl ToString) -> Span {
    Tone::Plain.on(text)
}

pub fn faint(text: impl ToString) -> Span {
    Tone::Faint.on(text)
}

/// What standard output can show.
#[derive(Debug, Clone, Copy, Default)]
pub struct Screen {
    pub colour: bool,
    /// Columns and rows, if it is a terminal.
    pub size: Option<(usize, usize)>,
}

impl Screen {
    pub fn of_stdout() -> Screen {
        let out = std::io::stdout();
        let window = rustix::termios::tcgetwinsize(&out).ok().filter(|window| window.ws_col > 0);
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Screen {
            colour: out.is_terminal() && !declined,
            size: window.map(|window| (window.ws_col.into(), window.ws_row.into())),
        }
    }

    pub fn paint(self, spans: &[Span]) -> String {
        let paint = |span: &Span| match span.tone.code() {
            Some(code) if self.colour && !span.text.is_empty() => {
                format!("\x1b[{code}m{}\x1b[0m", span.text)
            }
            Some(_) | None => span.text.clone(),
        };
        spans.iter().map(paint).collect::<String>().trim_end().to_owned() + "\n"
    }
}

pub(super) enum Block {
    Heading(Span),
    Line(Vec<Span>),
    /// Column names, which may be empty, and rows.
    Table(&'static [&'static str], Vec<Vec<Span>>),
    Gap,
}

#[derive(Default)]
pub struct Page(Vec<Block>);

impl Page {
    pub fn heading(&mut self, text: impl ToString) {
        self.gap();
        self.0.push(Block::Heading(Tone::Strong.on(text)));
    }

    pub fn line(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.0.push(Block::Line(spans.into_iter().collect()));
    }

    /// Text that somebody else wrote.
    pub fn quote(&mut self, text: &str) {
        text.lines().for_each(|line| self.line([faint("  | "), plain(line)]));
    }

    pub fn hint(&mut self, hint: impl std::fmt::Display) {
        self.line([faint(format_args!("hint: {hint}"))]);
    }

    pub fn gap(&mut self) {
        if !matches!(self.0.last(), None | Some(Block::Gap)) {
            self.0.push(Block::Gap);
        }
    }

    /// Each cell is put on one line. On a terminal, a row is cut off at the edge.
    pub fn table(
        &mut self,
        columns: &'static [&'static str],
        rows: impl IntoIterator<Item = Vec<Span>>,
    ) {
        let flat = |span: Span| Span { text: text::one_line(&span.text, 1000), ..span };
        let rows: Vec<Vec<Span>> =
            rows.into_iter().map(|row| row.into_iter().map(flat).collect()).collect();
        if !rows.is_empty() {
            self.0.push(Block::Table(columns, rows));
        }
    }

    /// A heading with a count and the first `most` rows. `rest` says where to find the others. Adds
    /// nothing if there are no rows.
    pub fn list(
        &mut self,
        heading: &str,
        columns: &'static [&'static str],
        rows: impl IntoIterator<Item = Vec<Span>, IntoIter: ExactSizeIterator>,
        most: usize,
        rest: &str,
    ) {
        let rows = rows.into_iter();
        let length = rows.len();
        if length > 0 {
            self.heading(format_args!("{heading} ({length})"));
            self.table(columns, rows.take(most));
        }
        if length > most {
            self.line([faint(format_args!("and {} more; {rest}", length - most))]);
        }
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.0.iter()
    }

    /// For a screen that scrolls. Tables are left out.
    pub fn into_lines(self) -> Vec<Vec<Span>> {
        let line = |block| match block {
            Block::Heading(span) => vec![span],
            Block::Line(spans) => spans,
            Block::Table(..) | Block::Gap => Vec::new(),
        };
        self.0.into_iter().map(line).collect()
    }

    pub fn print(&self) -> Result<()> {
        output::raw(self.text(Screen::of_stdout()).as_bytes())
    }

    pub fn text(&self, screen: Screen) -> String {
        let block = |block: &Block| match block {
            Block::Heading(span) => screen.paint(std::slice::from_ref(span)),
            Block::Line(spans) => screen.paint(spans),
            Block::Table(columns, rows) => aligned(columns, rows, screen),
            Block::Gap => "\n".into(),
        };
        self.0.iter().map(block).collect()
    }
}

fn aligned(columns: &[&str], rows: &[Vec<Span>], screen: Screen) -> String {
    let names: Vec<Span> = columns.iter().map(|name| faint(name.to_uppercase())).collect();
    let all = || [&names].into_iter().filter(|names| !names.is_empty()).chain(rows);
    let mut widths = vec![0; all().map(Vec::len).max().unwrap_or(0)];
    for row in all() {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.text.width().max(*width);
        }
    }
    let line = |row: &Vec<Span>| {
        let mut left = screen.size.map_or(usize::MAX, |(columns, _)| columns);
        let mut spans = Vec::new();
        for (cell, width) in row.iter().zip(&widths).filter(|(_, width)| **width > 0) {
            let text = cut(&cell.text, left);
            let padding = " ".repeat((width + 2).min(left).saturating_sub(text.width()));
            left = left.saturating_sub(width + 2);
            spans.extend([Span { text, tone: cell.tone }, plain(padding)]);
        }
        screen.paint(&spans)
    };
    all().map(line).collect()
}

/// Shortens the text to at most `width` terminal columns.
pub fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain((width > 0).then_some('…')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_stays_on_one_line_of_the_terminal_and_cannot_drive_it() {
        let mut page = Page::default();
        page.table(&["id", "title"], [vec![plain("A-1"), plain("日本\n\x1b[2J語のタイトル")]]);
        let text = page.text(Screen { colour: false, size: Some((22, 24)) });
        assert_eq!(text, "ID   TITLE\nA-1  日本 \\u{1b}[2J語…\n");
    }
}
