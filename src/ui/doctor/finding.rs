//! What a probe has to say.

use std::fmt;

use serde::Serialize;

use crate::base::error::Result;

/// For the rare error that names no next step, such as a failed system call.
const GENERAL_HINT: &str = "remove that cause, and run `tenure doctor` again";

/// How a probe ended, if it did not fail.
pub enum Seen {
    Good(String),
    /// Tenure will work, but perhaps not as its user expects.
    Doubtful {
        text: String,
        hint: String,
    },
}

pub fn good(text: impl Into<String>) -> Result<Seen> {
    Ok(Seen::Good(text.into()))
}

pub fn doubtful(text: impl Into<String>, hint: impl Into<String>) -> Result<Seen> {
    Ok(Seen::Doubtful { text: text.into(), hint: hint.into() })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub probe: &'static str,
    pub verdict: Verdict,
    pub message: String,
    /// Every warning and every failure has one.
    pub hint: Option<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warn",
            Verdict::Failed => "FAIL",
            Verdict::Skipped => "skip",
        };
        let hint = self.hint.as_ref().map(|hint| format!("\nfix: {hint}")).unwrap_or_default();
        let text = format!("{}{hint}", self.message).replace('\n', &format!("\n{:22}", ""));
        write!(f, "{label:6}{:16}{text}", self.probe)
    }
}

pub struct Findings<'a> {
    all: Vec<Finding>,
    tell: &'a mut dyn FnMut(&Finding),
}

impl<'a> Findings<'a> {
    pub fn new(tell: &'a mut dyn FnMut(&Finding)) -> Findings<'a> {
        Findings { all: Vec::new(), tell }
    }

    /// Notes an outcome, and says whether later probes can build on it.
    pub fn probe(&mut self, probe: &'static str, outcome: Result<Seen>) -> bool {
        let (verdict, message, hint) = match outcome {
            Ok(Seen::Good(text)) => (Verdict::Ok, text, None),
            Ok(Seen::Doubtful { text, hint }) => (Verdict::Warning, text, Some(hint)),
            Err(error) => {
                (Verdict::Failed, error.message, error.hint.or(Some(GENERAL_HINT.into())))
            }
        };
        self.add(Finding { probe, verdict, message, hint });
        verdict != Verdict::Failed
    }

    /// The same for a probe that yields something which later ones need.
    pub fn need<T>(&mut self, probe: &'static str, outcome: Result<(T, String)>) -> Option<T> {
        let (value, seen) = match outcome {
            Ok((value, text)) => (Some(value), good(text)),
            Err(error) => (None, Err(error)),
        };
        self.probe(probe, seen);
        value
    }

    pub fn skip(&mut self, probe: &'static str, why: &str) {
        self.add(Finding { probe, verdict: Verdict::Skipped, message: why.into(), hint: None });
    }

    fn add(&mut self, finding: Finding) {
        (self.tell)(&finding);
        self.all.push(finding);
    }

    pub fn into_all(self) -> Vec<Finding> {
        self.all
    }
}
