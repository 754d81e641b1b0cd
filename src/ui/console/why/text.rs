//! The answer as a page.

use jiff::Timestamp;

use super::{Obstacle, Why};
use crate::base::text::one_line;
use crate::base::units::show_duration;
use crate::domain::plan::State;
use crate::domain::worker::Worker;
use crate::ui::console::page::{Page, Tone, cut, faint, plain};
use crate::ui::console::words;

const OUTPUT_LINES: usize = 8;

impl Why {
    pub fn page(&self) -> Page {
        let mut page = Page::default();
        page.line([Tone::Strong.on(&self.id), plain("  "), plain(one_line(&self.title, 200))]);
        let live = self.workers.iter().rfind(|worker| worker.state.is_live());
        let (state, detail) = match (self.state, live) {
            (State::Running, Some(worker)) => {
                let age = show_duration(worker.age(Timestamp::now()));
                ("running", format!(": worker {}, for {age}", worker.id))
            }
            (State::Review, _) => ("in review", String::new()),
            (State::Running | State::Done, _) if !self.why.is_empty() => {
                (self.state.into_str(), format!(": {}", self.why))
            }
            (State::Ready, _) if self.obstacles.is_empty() => ("ready", ", and starts next".into()),
            (State::Ready, _) => ("ready", ", but has not started".into()),
            (state, _) => (state.into_str(), String::new()),
        };
        page.line([plain("It is "), words::state_tone(self.state).on(state), plain(detail + ".")]);
        for Obstacle { message, hint, .. } in &self.obstacles {
            page.line([plain(format_args!("- {}", one_line(message, 600)))]);
            hint.iter().for_each(|hint| page.line([faint(format_args!("  hint: {hint}"))]));
        }
        self.tell_attempts(&mut page);
        page
    }

    fn tell_attempts(&self, page: &mut Page) {
        let Some(last) = self.workers.last() else { return };
        page.heading(format_args!(
            "Attempts ({} of {} used)",
            self.attempts_used, self.attempts_allowed
        ));
        let row = |worker: &Worker| {
            vec![
                plain(worker.id),
                plain(words::clock(worker.reserved_at)),
                plain(show_duration(worker.age(Timestamp::now()))),
                plain(words::cost(worker)),
                words::status(worker),
                plain(worker.outcome.as_ref().map_or("", |outcome| &outcome.cause)),
            ]
        };
        let columns = &["worker", "started", "took", "cost", "outcome", ""];
        page.table(columns, self.workers.iter().map(row));
        page.gap();
        let output: Vec<&str> = last.outcome.iter().flat_map(|o| o.output.lines()).collect();
        for line in &output[output.len().saturating_sub(OUTPUT_LINES)..] {
            page.line([faint("  | "), plain(cut(line, 300))]);
        }
        let follow = if last.state.is_live() { "-f " } else { "" };
        page.line([faint("log:  "), plain(format_args!("tenure logs {follow}{}", last.id))]);
        if let Some(saved) = self.attempts.iter().rev().find_map(|attempt| attempt.saved.as_ref()) {
            page.line([faint("work: "), plain(saved)]);
        }
    }
}
