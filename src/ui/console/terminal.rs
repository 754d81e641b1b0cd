//! A screen that Tenure draws itself, and a page's text on it.

use std::io::stdout;

use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::execute;
use ratatui::style::{Color, Style};
use ratatui::{DefaultTerminal, text};

use super::page::{Span, Tone};
use crate::base::error::{Context, Result};

/// Meanwhile pasted text arrives as one event. As keys, its letters would make decisions.
pub fn full_screen(show: impl FnOnce(&mut DefaultTerminal) -> Result<()>) -> Result<()> {
    let terminal =
        ratatui::try_init().and_then(|it| execute!(stdout(), EnableBracketedPaste).map(|()| it));
    let shown = terminal.cannot("take over the terminal").and_then(|mut it| show(&mut it));
    let _ = execute!(stdout(), DisableBracketedPaste);
    let _ = ratatui::try_restore();
    shown
}

pub fn styled(span: &Span, colour: bool) -> text::Span<'static> {
    let tint = |tint| if colour { Style::new().fg(tint) } else { Style::new() };
    let style = match span.tone() {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dim(),
        Tone::Good => tint(Color::Green),
        Tone::Busy => tint(Color::Cyan),
        Tone::Warn => tint(Color::Yellow),
        Tone::Bad => tint(Color::Red),
    };
    text::Span::styled(span.text().replace('\n', " ").replace('\t', "    "), style)
}
