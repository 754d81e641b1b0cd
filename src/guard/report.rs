//! What the event history keeps of a denial.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::denial::Denial;
use crate::base::error::Result;
use crate::base::text::one_line;
use crate::store::ledger::{Event, Kind, Ledger};

const LONGEST_SUBJECT: usize = 300;
const LONGEST_TEXT: usize = 2000;
/// A denial stands whether or not the hook could record it in this time.
const LEDGER_WINDOW: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DenialReport {
    rule: String,
    message: String,
    /// The command, path or tool that was denied.
    subject: String,
}

impl DenialReport {
    pub(super) fn new(denial: &Denial, subject: &str) -> DenialReport {
        let (rule, message) = (denial.rule.clone(), denial.message.clone());
        DenialReport { rule, message, subject: one_line(subject, LONGEST_SUBJECT) }
    }

    /// The event's text. It is one short line, whatever a client put into the report.
    pub fn text(&self) -> String {
        one_line(&format!("{}: {} [{}]", self.rule, self.message, self.subject), LONGEST_TEXT)
    }

    /// For a hook that has no channel to report to. `attribute` adds whose event it is.
    pub fn record(&self, ledger: &Ledger, attribute: impl FnOnce(Event) -> Event) -> Result<()> {
        let event = attribute(Event::new(Kind::Denied, self.text()));
        ledger.lock_within(LEDGER_WINDOW, |locked| locked.record(&event)).map(drop)
    }
}
