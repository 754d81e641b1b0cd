//! The results of probes.

use serde::Serialize;

use super::Diagnosis;
use crate::base::error::Result;
use crate::domain::worker::WorkerId;

/// For the rare error that names no next step, such as a failed system call.
const GENERAL_HINT: &str = "remove that cause, and run `tenure doctor` again";

/// How a probe ended, if it did not fail.
pub enum Passed {
    Good(String),
    /// Tenure will work, but perhaps not as its user expects.
    Doubtful {
        text: String,
        hint: String,
    },
}

pub fn good(text: impl Into<String>) -> Result<Passed> {
    Ok(Passed::Good(text.into()))
}

pub fn doubtful(text: impl Into<String>, hint: impl Into<String>) -> Result<Passed> {
    Ok(Passed::Doubtful { text: text.into(), hint: hint.into() })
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

/// What a caller hears while the probes run.
pub enum Progress<'a> {
    Found(&'a Finding),
    /// This worker has begun a rehearsal, which takes as long as `setup` and `check` do.
    Rehearsing(WorkerId),
}

pub struct Findings<'a> {
    all: Vec<Finding>,
    pub on_progress: &'a mut dyn FnMut(Progress<'_>),
}

impl<'a> Findings<'a> {
    pub fn new(on_progress: &'a mut dyn FnMut(Progress<'_>)) -> Findings<'a> {
        Findings { all: Vec::new(), on_progress }
    }

    /// Records a probe's outcome. Returns `false` if it failed.
    pub fn probe(&mut self, probe: &'static str, outcome: Result<Passed>) -> bool {
        let (verdict, message, hint) = match outcome {
            Ok(Passed::Good(text)) => (Verdict::Ok, text, None),
            Ok(Passed::Doubtful { text, hint }) => (Verdict::Warning, text, Some(hint)),
            Err(error) => {
                (Verdict::Failed, error.message, error.hint.or(Some(GENERAL_HINT.into())))
            }
        };
        self.add(Finding { probe, verdict, message, hint });
        verdict != Verdict::Failed
    }

    /// Records the outcome of a probe that also yields a value for later probes.
    pub fn probe_for<T>(&mut self, probe: &'static str, outcome: Result<(T, String)>) -> Option<T> {
        let (value, outcome) = match outcome {
            Ok((value, text)) => (Some(value), good(text)),
            Err(error) => (None, Err(error)),
        };
        self.probe(probe, outcome);
        value
    }

    pub fn skip(&mut self, probe: &'static str, why: &str) {
        self.add(Finding { probe, verdict: Verdict::Skipped, message: why.into(), hint: None });
    }

    fn add(&mut self, finding: Finding) {
        (self.on_progress)(Progress::Found(&finding));
        self.all.push(finding);
    }

    /// The first of these probes that did not end with one of the verdicts.
    pub fn first_not(&self, verdicts: &[Verdict], probes: &[&str]) -> Option<&'static str> {
        let differs = |it: &&Finding| probes.contains(&it.probe) && !verdicts.contains(&it.verdict);
        self.all.iter().find(differs).map(|finding| finding.probe)
    }

    pub fn into_diagnosis(self) -> Diagnosis {
        let ok = self.all.iter().all(|finding| finding.verdict != Verdict::Failed);
        Diagnosis { ok, findings: self.all }
    }
}
