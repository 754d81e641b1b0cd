//! What a run is doing: a line for each start and end and, on a terminal, a live line a worker.

use std::collections::HashMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::base::output;
use crate::base::text::{harmless, one_line};
use crate::base::units::show_duration;
use crate::domain::outcome::Ending;
use crate::domain::worker::{Worker, WorkerId};
use crate::fleet::dispatcher::News;

pub struct Progress {
    /// It draws nothing unless standard error is a terminal.
    screen: MultiProgress,
    workers: HashMap<WorkerId, ProgressBar>,
    last_notice: String,
    quiet: bool,
}

impl Progress {
    pub fn new() -> Progress {
        Progress {
            screen: MultiProgress::new(),
            workers: HashMap::new(),
            last_notice: String::new(),
            quiet: false,
        }
    }

    /// Lines only, for one of several that share a terminal. If `quiet`, not even those.
    pub fn plain(quiet: bool) -> Progress {
        let screen = MultiProgress::with_draw_target(indicatif::ProgressDrawTarget::hidden());
        Progress { screen, quiet, ..Progress::new() }
    }

    pub fn show(&mut self, news: &News) {
        match news {
            News::Started { worker, title, attempt } => {
                let what = match (&worker.agent, worker.item()) {
                    (_, None) => format!("checking {title} as it is"),
                    (None, Some(item)) => format!("{item} landing its saved result"),
                    (Some(_), Some(item)) if *attempt > 1 => {
                        format!("{item} started again (attempt {attempt})")
                    }
                    (Some(_), Some(item)) => format!("{item} started: {}", one_line(title, 70)),
                };
                if self.screen.is_hidden() {
                    self.about(worker, &what);
                }
                self.follow(worker, &what.replacen(" started:", "", 1));
            }
            News::Adopted(worker) => {
                self.about(
                    worker,
                    &format!("{} adopted from a dispatcher that is gone", worker.subject()),
                );
                self.follow(worker, worker.subject());
            }
            News::Ended(worker) => {
                if let Some(bar) = self.workers.remove(&worker.id) {
                    bar.finish_and_clear();
                    self.screen.remove(&bar);
                }
                let Some(outcome) = &worker.outcome else { return };
                let took = show_duration(worker.age(jiff::Timestamp::now()));
                let told = if outcome.ending == Ending::Finished {
                    "passed".into()
                } else if worker.item().is_none() && outcome.ending == Ending::CheckFailed {
                    format!("failed: {}", one_line(&outcome.cause, 300))
                } else {
                    one_line(&outcome.to_string(), 300)
                };
                self.about(worker, &format!("{} {told} ({took})", worker.subject()));
            }
            News::Parked(_) => {}
            News::Unfit(_, error) => self.once(format!("warning: {error}")),
            News::Warning(text) => self.line(format!("warning: {text}")),
        }
    }

    fn follow(&mut self, worker: &Worker, what: &str) {
        if self.screen.is_hidden() {
            return;
        }
        let style =
            ProgressStyle::with_template("{spinner:.cyan} {elapsed:>4} {prefix:<5} {wide_msg}");
        let bar = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        let bar = self
            .screen
            .add(bar.with_prefix(worker.id.to_string()).with_message(harmless(what).into_owned()));
        bar.enable_steady_tick(Duration::from_millis(200));
        self.workers.insert(worker.id, bar);
    }

    pub fn about(&self, worker: &Worker, text: &str) {
        let time = jiff::ZonedDateTime::now().strftime("%H:%M:%S");
        self.line(format!("{time} {:<5} {text}", worker.id.to_string()));
    }

    pub fn line(&self, text: String) {
        if !self.quiet {
            self.screen.suspend(|| output::note(text));
        }
    }

    /// For what holds over many cycles. Figures that drift do not make it new.
    pub fn once(&mut self, text: String) {
        let gist = text.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        if std::mem::replace(&mut self.last_notice, gist) != self.last_notice {
            self.line(text);
        }
    }

    pub fn clear(&self) {
        let _ = self.screen.clear();
    }
}
