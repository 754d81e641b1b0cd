//! How a step ended, and the outcome that follows from that.

use crate::base::excerpt::Excerpt;
use crate::base::units::show_duration;
use crate::domain::outcome::{Ending, Outcome};
use crate::store::log::Log;
use crate::work::sandbox::Confined;
use crate::work::worker::step::Reason;

pub struct Finished {
    /// 128 + N for a death by signal N.
    pub code: u8,
    pub(super) reason: Reason,
    pub tail: Excerpt,
    pub(super) confined: Option<Confined>,
}

impl Finished {
    /// If the step failed, adds to its output the sandbox's settings that might have let it pass.
    pub fn add_advice(&mut self, log: &mut Log) {
        let Some(confined) = self.confined.as_ref().filter(|_| self.code != 0) else { return };
        for advice in confined.advice(&self.tail.clone().into_text()) {
            log.note(&advice);
            self.tail.push(format!("tenure: {advice}\n").as_bytes());
        }
    }

    pub fn halted(&self) -> bool {
        matches!(self.reason, Reason::Halt(_))
    }

    pub fn timed_out(&self) -> bool {
        matches!(self.reason, Reason::Deadline(_))
    }

    pub fn lingered(&self) -> bool {
        self.reason == Reason::Lingered
    }

    /// For a step that reported its own result. The report replaces an exit code that Tenure's
    /// signals caused, and a reported failure replaces exit code 0.
    pub fn use_reported_result(&mut self, succeeded: bool) {
        let reason = std::mem::replace(&mut self.reason, Reason::Exited);
        if reason != Reason::Exited || self.code == 0 {
            self.code = u8::from(!succeeded);
        }
    }

    pub fn verdict(self, what: &str, failed: Ending, timed_out: Ending) -> Result<(), Outcome> {
        let outcome = match (self.reason, self.code) {
            (Reason::Halt(outcome), _) => return Err(outcome),
            (Reason::Deadline(limit), _) => timed_out
                .because(format!("{what} was still running after {}", show_duration(limit))),
            (Reason::Exited, 0) => return Ok(()),
            (Reason::Exited | Reason::Lingered, 137) => {
                failed.because(format!("{what} was killed (exit code 137)"))
            }
            (Reason::Exited | Reason::Lingered, code) => {
                failed.because(format!("{what} exited with {code}"))
            }
        };
        Err(outcome.with_output(self.tail.into_text()))
    }
}
