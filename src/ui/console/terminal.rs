//! A page's text on a screen that Tenure draws itself.

use ratatui::style::{Color, Style};
use ratatui::text;

use super::page::{Span, Tone};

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
