//! What a preset's CLI reports while it runs, in words that are the same for all of them.
//!
//! Cost and the result come from fields that only the CLI writes, never from the model's prose.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::usage::{self, Usage};

/// A longer line is passed on in pieces, and so is never read as an event.
const LONGEST_LINE: usize = 4_000_000;

/// Why an agent cannot work, whatever it is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    #[strum(to_string = "usage limit")]
    Limit,
    #[strum(to_string = "login failure")]
    Login,
    #[strum(to_string = "no credit")]
    Billing,
    #[strum(to_string = "outage")]
    Outage,
    /// It fails at once, or changes nothing, on one item after another, and does not say why.
    #[strum(to_string = "repeated failures")]
    Failing,
}

impl Cause {
    pub(super) fn of_status(http: u64) -> Option<Cause> {
        match http {
            401 | 403 => Some(Cause::Login),
            402 => Some(Cause::Billing),
            429 => Some(Cause::Limit),
            408 | 500..=599 => Some(Cause::Outage),
            _ => None,
        }
    }

    pub fn needs_a_person(self) -> bool {
        match self {
            Cause::Login | Cause::Billing => true,
            Cause::Limit | Cause::Outage | Cause::Failing => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub cause: Cause,
    pub message: String,
    pub reset: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The CLI's own id for the conversation.
    Session(String),
    /// A turn, with the model's name if it is given.
    Began(String),
    /// The model was reached. One answer may be reported several times.
    Answer {
        id: String,
        tokens: u64,
    },
    Said(String),
    /// The final message, where the CLI names one. Otherwise that is the last thing said.
    Concluded(String),
    Call {
        tool: String,
        subject: String,
    },
    /// A pre-tool hook ran.
    Hooked,
    Output {
        text: String,
        failed: bool,
    },
    Notice(String),
    /// How many commands run in the background. The end of one starts another turn.
    Background(usize),
    /// A request failed, and the CLI tries it again.
    Retrying(Trouble),
    /// A request failed for good.
    RequestFailed(Cause),
    /// When the limit that is in the way ends, if one is.
    Reset(Option<Timestamp>),
    /// Of the whole run so far.
    Total(Usage),
    /// Of one request, for a CLI that gives no total.
    Used(Usage),
    /// A piece of a message, which goes on from the last piece unless a call came between.
    Piece(String),
    /// The CLI did not let the agent change this file.
    Refused(String),
    Succeeded,
    /// It stopped at the cap that it was given.
    Capped(String),
    Failed {
        message: String,
        cause: Option<Cause>,
    },
}

/// How a run ended, by its own account.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Succeeded,
    /// It could work, and failed at its task.
    Failed(String),
    Prevented(Trouble),
    Capped(String),
}

/// What the events so far add up to.
#[derive(Debug, Default)]
pub struct Report {
    /// Unset while a turn is under way.
    pub verdict: Option<Verdict>,
    /// The failure that it has been retrying since the model last answered.
    pub retrying: Option<Trouble>,
    pub session: Option<String>,
    pub last_said: Option<String>,
    pub refused: Vec<String>,
    pub answered: bool,
    pub background: usize,
    /// A tool ran though no hook ever has.
    pub unguarded: bool,
    hooked: bool,
    is_speaking: bool,
    used: Option<Usage>,
    request_failure: Option<Cause>,
    reset: Option<Timestamp>,
    total: Option<Usage>,
    /// The sum over single answers. It is too low, but a run that is cut short gives no total.
    counted: u64,
    last_answer: String,
}

impl Report {
    pub fn note(&mut self, event: Event) {
        match event {
            Event::Session(id) => self.session = Some(id),
            Event::Began(_) => self.verdict = None,
            Event::Answer { id, tokens } => {
                (self.verdict, self.retrying, self.request_failure) = (None, None, None);
                self.answered = true;
                if std::mem::replace(&mut self.last_answer, id) != self.last_answer {
                    self.counted = self.counted.saturating_add(tokens);
                }
            }
            Event::Background(tasks) => self.background = tasks,
            Event::Hooked => self.hooked = true,
            Event::Output { failed, .. } => self.unguarded |= !failed && !self.hooked,
            Event::Retrying(trouble) => self.retrying = Some(trouble),
            Event::RequestFailed(cause) => self.request_failure = Some(cause),
            Event::Reset(reset) => self.reset = reset,
            Event::Total(usage) => self.total = Some(usage),
            Event::Succeeded => self.verdict = Some(Verdict::Succeeded),
            Event::Capped(message) => self.verdict = Some(Verdict::Capped(message)),
            Event::Refused(file) => {
                if self.refused.len() < 10 && !self.refused.contains(&file) {
                    self.refused.push(file);
                }
            }
            Event::Failed { message, cause } => {
                self.verdict = Some(match self.request_failure.take().or(cause) {
                    Some(cause) => {
                        let reset = self.reset.filter(|_| cause == Cause::Limit);
                        Verdict::Prevented(Trouble { cause, message, reset })
                    }
                    None => Verdict::Failed(message),
                });
            }
            Event::Said(text) | Event::Concluded(text) => self.last_said = Some(text),
            Event::Used(usage) => self.used = usage::sum(self.used, Some(usage)),
            Event::Piece(text) => {
                let said = self.last_said.take().filter(|_| self.is_speaking).unwrap_or_default();
                let is_full = said.len() > LONGEST_LINE;
                (self.last_said, self.is_speaking) =
                    (Some(if is_full { said } else { said + &text }), true);
            }
            Event::Call { .. } => self.is_speaking = false,
            Event::Notice(_) => {}
        }
    }

    /// Of this run alone. `before` is what the session that it resumed had used.
    pub fn usage(&self, before: Option<Usage>) -> Option<Usage> {
        let total = self.total.map(|total| total.since(before.unwrap_or_default()));
        total.or(self.used).or((self.counted > 0).then_some(Usage::new(0.0, self.counted)))
    }
}

/// Puts lines together from the pieces that a pipe or a file gives, in bounded memory.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8])) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.0.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.0.len() > LONGEST_LINE {
                each(&std::mem::take(&mut self.0));
            }
        }
    }

    /// The last line, if it has no line feed.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
