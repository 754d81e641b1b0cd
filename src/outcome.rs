//! How a worker ended. These names are stored in ledgers and leases, so they are never reused,
//! and a new one needs a new format of both.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::git::Oid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The result awaits a person.
    Review,
    Landed,
    /// A worker with no item did its job.
    Finished,

    NoChange,
    AgentFailed,
    TimedOut,
    /// The work could not be made into a commit.
    CommitFailed,
    CheckFailed,
    Conflict,
    /// The worker died.
    Killed,
    /// Something that Tenure itself did went wrong.
    Error,

    /// The result waits for the user's tree.
    Blocked,
    /// The result could not be taken to where it belongs.
    Undelivered,
    /// Setup failed, or the agent could not be run.
    NotStarted,
    /// The reservation ended unused.
    Revoked,
    /// No worker came for the reservation, which points to a daemon that does not answer.
    Lapsed,
    /// By a second Ctrl-C or a shutdown. The next attempt goes on from the saved work.
    Interrupted,
    /// By `tenure stop`.
    Stopped,
    /// The item left the backlog meanwhile.
    Withdrawn,
    /// The lease was lost.
    Displaced,
}

impl Ending {
    pub fn words(self) -> &'static str {
        match self {
            Ending::Review => "ready for review",
            Ending::Landed => "landed",
            Ending::Finished => "finished",
            Ending::NoChange => "no change",
            Ending::AgentFailed => "agent failed",
            Ending::TimedOut => "timed out",
            Ending::CommitFailed => "commit failed",
            Ending::CheckFailed => "check failed",
            Ending::Conflict => "conflict",
            Ending::Killed => "worker killed",
            Ending::Error => "error",
            Ending::Blocked => "result waits",
            Ending::Undelivered => "result not delivered",
            Ending::NotStarted => "not started",
            Ending::Revoked => "reservation revoked",
            Ending::Lapsed => "reservation lapsed",
            Ending::Interrupted => "interrupted",
            Ending::Stopped => "stopped",
            Ending::Withdrawn => "withdrawn",
            Ending::Displaced => "lease lost",
        }
    }

    pub fn because(self, cause: impl fmt::Display) -> Outcome {
        Outcome { ending: self, cause: cause.to_string(), output: String::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    pub cause: String,
    /// The last of what the failing step printed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl Outcome {
    #[must_use]
    pub fn with_output(self, output: String) -> Outcome {
        Outcome { output, ..self }
    }

    /// Gives an error of Tenure's own the meaning that it has at this step.
    #[must_use]
    pub fn error_means(self, ending: Ending) -> Outcome {
        if self.ending == Ending::Error { Outcome { ending, ..self } } else { self }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Outcome {
        Ending::Error.because(error)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.ending.words(), self.cause)
    }
}

/// Work that is reachable from a ref.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    #[serde(rename = "ref")]
    pub name: String,
    pub commit: Oid,
    /// The commit of the target that it builds on.
    pub base: Oid,
}

/// What an attempt has made so far.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The agent was started, so the attempt is paid for.
    pub launched: bool,
    /// All that the agent did.
    pub saved: Option<Saved>,
    /// The one commit that is to be checked and landed.
    pub result: Option<Saved>,
}
