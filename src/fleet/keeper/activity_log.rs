//! The lines that a keeper in the foreground logs about its workers.

use crate::domain::worker::WorkerId;
use crate::fleet::dispatcher::{Event, RepeatFilter, worker_line};

pub struct ActivityLog {
    /// Unset for a detached keeper, whose standard error is the error log.
    enabled: bool,
    repeats: RepeatFilter,
}

impl ActivityLog {
    pub fn new(enabled: bool) -> ActivityLog {
        ActivityLog { enabled, repeats: RepeatFilter::default() }
    }

    pub fn event(&mut self, event: &Event) {
        match event {
            _ if !self.enabled => {}
            Event::Started { .. } | Event::Adopted(_) | Event::Ended(_) | Event::Parked(_) => {
                if let Some((worker, text)) = event.describe() {
                    self.worker(worker, &text);
                }
            }
            Event::BadPrompt(_, error) => {
                if self.repeats.is_new(&error.to_string()) {
                    log::warn!("{error}");
                }
            }
            Event::Warning(text) => log::warn!("{text}"),
        }
    }

    pub fn worker(&self, worker: WorkerId, text: &str) {
        if self.enabled {
            log::info!("{}", worker_line(worker, text));
        }
    }
}
