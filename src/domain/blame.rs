//! Decides whose fault it is that an attempt did not finish its item, and what that costs the item.

use super::outcome::{Ending, Outcome, Prevented, Progress};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    /// What the agent made, or failed to make. Only this uses an attempt and drops the result.
    Result,
    /// The agent's CLI could not work: a usage limit, an outage or a failed login.
    Cli,
    /// Anything else: the machine, the target, the store, a person, or Tenure itself.
    Surroundings,
    /// The agent did right to hand the item to a person.
    Nobody,
}

impl Blame {
    /// A check that also fails on the base never ends as `CheckFailed`; see `attempt::check`.
    pub fn of(ending: Ending, progress: &Progress) -> Blame {
        match ending {
            // Work that is itself the cause is never kept as a result.
            Ending::CommitFailed if progress.result.is_some() => Blame::Surroundings,
            Ending::NoChange
            | Ending::AgentFailed
            | Ending::TimedOut
            | Ending::CommitFailed
            | Ending::CheckFailed
            | Ending::SentBack
            | Ending::Conflict => Blame::Result,
            Ending::Interrupted if progress.prevented.is_some() => Blame::Cli,
            Ending::Asked | Ending::Declined => Blame::Nobody,
            Ending::Review
            | Ending::Landed
            | Ending::Finished
            | Ending::Killed
            | Ending::Error
            | Ending::Blocked
            | Ending::Undelivered
            | Ending::NotStarted
            | Ending::Revoked
            | Ending::Lapsed
            | Ending::Interrupted
            | Ending::Stopped
            | Ending::Capped
            | Ending::Withdrawn
            | Ending::Displaced => Blame::Surroundings,
        }
    }
}

/// How a worker's agent run counts towards its item's limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Charge {
    /// No agent ran, its model never answered, or it asked or declined.
    Nothing,
    /// The run failed by its own fault, or made a result, whose check may fail later.
    Attempt,
    /// The run was paid for, and something else ended it before it had a result.
    CutShort,
}

impl Charge {
    pub fn of(blame: Blame, progress: &Progress, has_result: bool) -> Charge {
        match blame {
            _ if !progress.launched => Charge::Nothing,
            Blame::Nobody => Charge::Nothing,
            _ if has_result => Charge::Attempt,
            Blame::Result => Charge::Attempt,
            Blame::Cli if progress.prevented == Some(Prevented::AtOnce) => Charge::Nothing,
            Blame::Cli | Blame::Surroundings => Charge::CutShort,
        }
    }
}

/// A failure that happened on a full disk says nothing about the agent or its work.
pub fn on_full_disk(failure: Outcome, disk: &std::path::Path) -> Outcome {
    let blames_the_result = Blame::of(failure.ending, &Progress::default()) == Blame::Result;
    if !blames_the_result && failure.ending != Ending::Error {
        return failure;
    }
    let cause = format!("the disk of {} is full, and {}", disk.display(), failure.cause);
    Outcome { ending: Ending::Interrupted, cause, ..failure }
}
