//! Shows what `tenure run` is doing: a line when a worker starts or ends and, on a terminal, a
//! spinner for each live worker.

use std::collections::HashMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::base::text::{count, escape_controls};
use crate::domain::worker::WorkerId;
use crate::fleet::dispatcher::{self, RepeatFilter, worker_line};
use crate::ops::run::Event;
use crate::ui::output;

#[derive(Default)]
pub struct Progress {
    /// Draws nothing unless standard error is a terminal.
    screen: MultiProgress,
    spinners: HashMap<WorkerId, ProgressBar>,
    repeats: RepeatFilter,
}

impl Progress {
    pub fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Forecast(forecast) if forecast.ready > 0 => self.line(&forecast.to_string()),
            Event::Forecast(_) => {}
            Event::Dispatcher(event) => self.show_dispatcher(event),
            Event::Waiting(refusal) => self.line_unless_repeated(&match refusal.retry_at {
                Some(_) => format!("waiting: {}\nhint: {}", refusal.message, refusal.hint),
                None => format!("waiting: {}", refusal.message),
            }),
            Event::Retrying(error) => self.line_unless_repeated(&format!("warning: {error}")),
            Event::Interrupted { workers } => self.line(&format!(
                "interrupted: starting nothing new, and waiting for {}; press Ctrl-C again to stop them",
                count(workers, "worker")
            )),
            Event::Stopping { workers } => self.line(&format!(
                "stopping {}; their work is saved, and the next run goes on from it",
                count(workers, "worker")
            )),
            Event::Finishing(what) => self.line(&format!("still {what}; press Ctrl-C to leave that to the next run")),
        }
    }

    /// Removes the spinners, so that the summary is printed on a clean screen.
    pub fn clear(&self) {
        let _ = self.screen.clear();
    }

    fn show_dispatcher(&mut self, event: &dispatcher::Event) {
        let described = event.describe();
        match (event, &described) {
            // On a terminal the spinner replaces the line.
            (dispatcher::Event::Started { .. }, Some((id, text))) if !self.screen.is_hidden() => {
                return self.add_spinner(*id, &text.replacen(" started:", "", 1));
            }
            (dispatcher::Event::Adopted(worker), _) if !self.screen.is_hidden() => {
                self.add_spinner(worker.id, worker.subject());
            }
            (dispatcher::Event::Ended(worker), _) => {
                if let Some(spinner) = self.spinners.remove(&worker.id) {
                    spinner.finish_and_clear();
                    self.screen.remove(&spinner);
                }
            }
            (dispatcher::Event::BadPrompt(_, error), _) => self.show(Event::Retrying(error)),
            (dispatcher::Event::Warning(text), _) => self.line(&format!("warning: {text}")),
            _ => {}
        }
        if let Some((id, text)) = described {
            self.line(&worker_line(id, &text));
        }
    }

    fn add_spinner(&mut self, worker: WorkerId, text: &str) {
        let style =
            ProgressStyle::with_template("{spinner:.cyan} {elapsed:>4} {prefix:<5} {wide_msg}");
        let spinner = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_prefix(worker.to_string())
            .with_message(escape_controls(text).into_owned());
        let spinner = self.screen.add(spinner);
        spinner.enable_steady_tick(Duration::from_millis(200));
        self.spinners.insert(worker, spinner);
    }

    fn line(&self, text: &str) {
        self.screen.suspend(|| output::note(text));
    }

    fn line_unless_repeated(&mut self, text: &str) {
        if self.repeats.is_new(text) {
            self.line(text);
        }
    }
}
