//! A stream as people read it.

use std::fmt::Write;

use super::Preset;
use super::stream::{Event, Lines};
use crate::base::text::count;

/// Of a command and of its output. `logs --raw` has the rest.
const LINES_SHOWN: usize = 8;
const WIDTH: usize = 200;

/// Turns a log into steps, piece by piece. A line that is no known event stays as it is: the log
/// also holds Tenure's notes and the output of setups and checks.
pub struct Steps {
    preset: Preset,
    lines: Lines,
}

impl Steps {
    pub fn new(preset: Preset) -> Steps {
        Steps { preset, lines: Lines::default() }
    }

    /// An unfinished line is held back, unless this is the `last` piece.
    pub fn render(&mut self, piece: &[u8], last: bool) -> Vec<u8> {
        let mut shown = Vec::new();
        // A reviewer may be another CLI than the author.
        let mut show = |line: &[u8]| match self
            .preset
            .read(line)
            .or_else(|| Preset::ALL.iter().find_map(|it| it.read(line)))
        {
            Some(events) => shown.extend_from_slice(steps(&events).as_bytes()),
            None => shown.extend_from_slice(line),
        };
        self.lines.feed(piece, &mut show);
        if last {
            show(&self.lines.rest());
        }
        shown
    }
}

/// Whole lines, or nothing for events that only Tenure cares about.
pub fn steps(events: &[Event]) -> String {
    events.iter().map(step).collect()
}

fn step(event: &Event) -> String {
    match event {
        Event::Began(model) if !model.is_empty() => format!("= model {model}\n"),
        Event::Said(text) | Event::Piece(text) if !text.trim().is_empty() => {
            format!("{}\n", text.trim())
        }
        Event::Call { tool, subject } if tool == "Bash" => excerpt("$ ", subject, "  "),
        Event::Call { tool, subject } => excerpt("> ", &format!("{tool} {subject}"), "  "),
        Event::Output { text, failed: false } => excerpt("  | ", text, "  | "),
        Event::Output { text, failed: true } if text.is_empty() => "  ! failed\n".into(),
        Event::Output { text, failed: true } => excerpt("  ! ", text, "  ! "),
        Event::Notice(text) => excerpt("! ", text, "  "),
        Event::Retrying(trouble) => excerpt("! ", &trouble.message, "  "),
        Event::Total(usage) if usage.usd > 0.0 => {
            format!("= {} tokens, ${:.3}\n", usage.tokens, usage.usd)
        }
        Event::Total(usage) if usage.tokens > 0 => format!("= {} tokens\n", usage.tokens),
        Event::Succeeded => "= finished\n".into(),
        Event::Failed { message, .. } | Event::Capped(message) => {
            excerpt("= failed: ", message, "  ")
        }
        Event::Session(_)
        | Event::Began(_)
        | Event::Said(_)
        | Event::Concluded(_)
        | Event::Total(_)
        | Event::Answer { .. }
        | Event::Hooked
        | Event::Piece(_)
        | Event::Used(_)
        | Event::Refused(_)
        | Event::Background(_)
        | Event::RequestFailed(_)
        | Event::Reset(_) => String::new(),
    }
}

/// The first and the last lines: a command's errors and totals come at its end.
fn excerpt(first: &str, text: &str, others: &str) -> String {
    let (mut shown, total) = (String::new(), text.lines().count());
    let hidden = LINES_SHOWN / 2..total.saturating_sub(LINES_SHOWN / 2);
    for (at, line) in text.lines().enumerate() {
        let lead = if at == 0 { first } else { others };
        if !hidden.contains(&at) || hidden.len() == 1 {
            let end = line.floor_char_boundary(WIDTH);
            let more = if end < line.len() { "…" } else { "" };
            let _ = writeln!(shown, "{lead}{}{more}", &line[..end]);
        } else if at == hidden.start {
            let _ = writeln!(shown, "{lead}[{}]", count(hidden.len(), "more line"));
        }
    }
    shown
}
