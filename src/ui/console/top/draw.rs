//! `tenure top`: drawing the screen. A small window shows only the list that has the cursor.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, HighlightSpacing, Paragraph, Row, Table};
use unicode_width::UnicodeWidthStr;

use super::Top;
use crate::base::text::one_line;
use crate::domain::plan::State;
use crate::ops::logs::Tail;
use crate::ui::console::page::{Screen, Span, Tone, cut, faint, plain};
use crate::ui::console::review::keys;
use crate::ui::console::terminal::styled;
use crate::ui::console::{overview, status, words};

const KEYS: &str = "q quit  ↑↓ select  tab list  p pause/resume  s stop  r retry";
const SMALL: u16 = 12;

fn pane(title: &str) -> Block<'static> {
    let title = styled(&Tone::Strong.on(format_args!("{title} ")), false);
    Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title)
}

impl Top {
    pub(super) fn draw(&mut self, frame: &mut Frame<'_>) {
        let colour = Screen::of_stdout().colour;
        let line = |spans: &[Span]| Line::from_iter(spans.iter().map(|span| styled(span, colour)));
        let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [head, body, foot] = Layout::vertical(rows).areas(frame.area());
        let mut heading = vec![Tone::Strong.on("tenure  ")];
        heading.extend(self.pause.iter().flat_map(|pause| [words::paused(pause), plain("  ")]));
        heading.extend(self.overview.as_ref().map(overview::summary));
        frame.render_widget(line(&heading), head);
        let is_waiting =
            self.item().is_some_and(|it| matches!(it.state, State::Review | State::Parked));
        let footing = match &self.to_stop {
            _ if let Some(decision) = &self.typing => {
                Tone::Warn.on(decision.prompt(foot.width.into()))
            }
            None if self.message.is_empty() && is_waiting => {
                faint(format_args!("{}  r retry  tab list  q quit", keys::HELP))
            }
            Some(w) => Tone::Warn.on(format_args!("Stop {} on {}? y/n", w.id, w.subject)),
            None if self.message.is_empty() => faint(KEYS),
            None => plain(one_line(&self.message, 400)),
        };
        frame.render_widget(line(&[footing]), foot);
        if body.height < SMALL {
            return self.list(frame, body, self.in_queue, colour);
        }
        let height =
            |rows: usize| Constraint::Length(rows.min((body.height / 3).into()) as u16 + 1);
        let panes = [height(self.workers.len()), height(self.queue.len()), Constraint::Fill(1)];
        let [workers, queue, log] = Layout::vertical(panes).areas(body);
        self.list(frame, workers, false, colour);
        self.list(frame, queue, true, colour);
        let (title, text) = match &self.log {
            Some(Tail { worker: w, text, .. }) => {
                (format!("Log of {} on {}", w.id, w.subject), text.as_str())
            }
            None => ("Log".into(), ""),
        };
        let (title, text) = match self.item().and_then(|it| Some((&it.id, it.summary.as_ref()?))) {
            Some((id, summary)) => (format!("The agent's last message on {id}"), summary.as_str()),
            None => (title, text),
        };
        let last = text.lines().rev().take(log.height.saturating_sub(1).into());
        let mut lines: Vec<Line<'_>> = last.map(|text| line(&[plain(cut(text, 500))])).collect();
        lines.reverse();
        frame.render_widget(Paragraph::new(lines).block(pane(&title)), log);
    }

    fn list(&mut self, frame: &mut Frame<'_>, area: Rect, queue: bool, colour: bool) {
        let (name, length) =
            if queue { ("Queue", self.queue.len()) } else { ("Workers", self.workers.len()) };
        // Only the rows around the cursor are made, since a queue may be very long.
        let (cursor, height) =
            (&mut self.cursors[usize::from(queue)], usize::from(area.height.max(2) - 1));
        let at = cursor.selected().unwrap_or(0);
        let first = cursor
            .offset()
            .clamp((at + 1).saturating_sub(height), at)
            .min(length.saturating_sub(height));
        *cursor.offset_mut() = first;
        let overviews = self.overview.as_slice();
        let cells = |at: usize| match queue {
            false => status::worker_row(&self.workers[at], overviews),
            true => {
                let item = &self.queue[at];
                let state = words::state_tone(item.state).on(item.state.into_str());
                vec![
                    plain(&item.id),
                    state,
                    plain(one_line(&item.title, 40)),
                    faint(one_line(&item.why, 200)),
                ]
            }
        };
        let rows: Vec<Vec<Span>> = (first..length.min(first + height)).map(cells).collect();
        let columns = rows.first().map_or(0, Vec::len);
        let width = |at: usize| match rows.iter().map(|row| row[at].text().width()).max() {
            Some(width) if at + 1 < columns => Constraint::Length(width.min(40) as u16),
            Some(_) | None => Constraint::Fill(1),
        };
        let row = |spans: &Vec<Span>| Row::new(spans.iter().map(|span| styled(span, colour)));
        let table = Table::new(rows.iter().map(row), (0..columns).map(width))
            .block(pane(&format!("{name} ({length})")))
            .column_spacing(2)
            .highlight_symbol("> ")
            .highlight_spacing(HighlightSpacing::Always)
            .row_highlight_style(Style::new().bold());
        let selected = (queue == self.in_queue).then_some(at - first);
        let mut state = ratatui::widgets::TableState::new().with_selected(selected);
        frame.render_stateful_widget(table, area, &mut state);
    }
}
