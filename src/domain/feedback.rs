//! Feedback: what the next agent on an item is told about the work so far.
//!
//! Every kind of feedback is this one type. It is stored in the item's lease, so it reaches an
//! agent on any host, and `agent::prompt` is the only place that words it.

use serde::{Deserialize, Serialize};
use tenure_lease::Holder;

use super::finding::Finding;
use super::outcome::{Outcome, Saved};
use super::worker::WorkerId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feedback {
    pub message: Message,
    /// The attempt that it is about. Release 1 did not record it.
    pub attempt: Option<AttemptId>,
    /// What that attempt made, if anything.
    pub work: Option<Saved>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Message {
    /// The attempt did not finish its item: the check failed, the result conflicted, the agent was
    /// interrupted, and so on.
    Failure(Outcome),
    /// A reviewer found a fault.
    Finding(Finding),
    /// A job failed on the item's pull request.
    Ci { name: String, log: String },
    /// A person sent the result back.
    Comment { by: String, text: String },
    /// A person answered the agent's question.
    Answer { question: String, by: String, text: String },
}

/// Names an attempt among those of all hosts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttemptId {
    /// The id of the ledger that has the worker's row.
    pub ledger: String,
    pub worker: WorkerId,
}

impl AttemptId {
    /// `None` if the holder is no attempt.
    pub fn of(holder: &Holder) -> Option<AttemptId> {
        let Holder::Attempt { ledger, worker, .. } = holder else { return None };
        Some(AttemptId { ledger: ledger.clone(), worker: worker.parse().ok()? })
    }
}

impl Feedback {
    /// Whether it is still worth telling once there is a new result: what people said, and the faults
    /// whose probes every later result has to pass.
    pub fn outlasts_result(&self) -> bool {
        match &self.message {
            Message::Comment { .. } | Message::Answer { .. } => true,
            Message::Finding(finding) => finding.confirmed,
            Message::Failure(_) | Message::Ci { .. } => false,
        }
    }

    pub fn failure(&self) -> Option<&Outcome> {
        if let Message::Failure(outcome) = &self.message { Some(outcome) } else { None }
    }

    pub fn failure_mut(&mut self) -> Option<&mut Outcome> {
        if let Message::Failure(outcome) = &mut self.message { Some(outcome) } else { None }
    }
}

/// These replace the earlier findings, except those whose probes still have to pass.
pub fn add_findings(feedback: &mut Vec<Feedback>, findings: Vec<Finding>) {
    feedback.retain(|it| match &it.message {
        Message::Finding(old) => {
            old.confirmed && !findings.iter().any(|new| new.probe == old.probe)
        }
        _ => true,
    });
    let told = |finding| Feedback { message: Message::Finding(finding), attempt: None, work: None };
    feedback.extend(findings.into_iter().map(told));
}
