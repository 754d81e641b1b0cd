//! How a worker ended. These names are stored in ledgers and leases, so they are never reused.
//! A new one after a release needs a new format of the ledger.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::Error;
use crate::base::usage::Usage;
use crate::domain::finding::{Opinion, Verdict};
use crate::domain::flag::Flag;
use crate::git::Oid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The result awaits a person.
    #[strum(to_string = "ready for review")]
    Review,
    #[strum(to_string = "landed")]
    Landed,
    /// A worker with no item did its job.
    #[strum(to_string = "finished")]
    Finished,

    /// The agent has a question for a person. The cause is its text.
    #[strum(to_string = "question")]
    Asked,
    /// The agent says that the item is done, wrong or impossible. The cause is its reason.
    #[strum(to_string = "declined")]
    Declined,

    #[strum(to_string = "no change")]
    NoChange,
    #[strum(to_string = "agent failed")]
    AgentFailed,
    #[strum(to_string = "timed out")]
    TimedOut,
    /// The work could not be made into a commit.
    #[strum(to_string = "commit failed")]
    CommitFailed,
    #[strum(to_string = "check failed")]
    CheckFailed,
    #[strum(to_string = "conflict")]
    Conflict,
    /// A reviewer found a fault that blocks the result.
    #[strum(to_string = "sent back")]
    SentBack,
    /// The worker died.
    #[strum(to_string = "worker killed")]
    Killed,
    /// Something that Tenure itself did went wrong.
    #[strum(to_string = "error")]
    Error,

    /// Something else has to change first: the user's tree, a dependency, the item's branch or the budget.
    #[strum(to_string = "result waits")]
    Blocked,
    /// The result could not be published or landed.
    #[strum(to_string = "result not delivered")]
    Undelivered,
    /// Setup failed, or the agent could not be run.
    #[strum(to_string = "not started")]
    NotStarted,
    /// The reservation ended unused.
    #[strum(to_string = "reservation revoked")]
    Revoked,
    /// No worker came for the reservation, which points to a daemon that does not answer.
    #[strum(to_string = "reservation lapsed")]
    Lapsed,
    /// By a second Ctrl-C, a shutdown, an outage, a full disk or a change of the settings.
    #[strum(to_string = "interrupted")]
    Interrupted,
    /// By `tenure stop`.
    #[strum(to_string = "stopped")]
    Stopped,
    /// At `max_usd` or `max_tokens`, or at a cap among the CLI's own arguments.
    #[strum(to_string = "cap reached")]
    Capped,
    /// The item left the backlog meanwhile.
    #[strum(to_string = "withdrawn")]
    Withdrawn,
    /// The lease was lost.
    #[strum(to_string = "lease lost")]
    Displaced,
}

impl Ending {
    /// The agent was stopped by accident, so the next one goes on from its work.
    pub fn leaves_work_to_continue(self) -> bool {
        use Ending::{Capped, Displaced, Error, Interrupted, Killed};
        matches!(self, Interrupted | Killed | Error | Displaced | Capped)
    }

    /// The agent has handed the item to a person.
    pub fn is_agents_choice(self) -> bool {
        matches!(self, Ending::Asked | Ending::Declined)
    }

    pub fn because(self, cause: impl fmt::Display) -> Outcome {
        Outcome { ending: self, cause: cause.to_string(), output: String::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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

    /// If someone asked the worker to stop, that is why it ended, unless it got its job done.
    #[must_use]
    pub fn unless_stopped(self, request: Option<Outcome>) -> Outcome {
        let stands = [Ending::Review, Ending::Landed, Ending::Finished, Ending::Displaced];
        // The watchdog ends a silent agent, which may only have been waiting out an outage.
        let was_outage = |request: &Outcome| {
            (request.ending, self.ending) == (Ending::TimedOut, Ending::Interrupted)
        };
        request
            .filter(|request| !stands.contains(&self.ending) && !was_outage(request))
            .unwrap_or(self)
    }

    /// Adds that the worker's tree stays, and why unless the cause says so already.
    #[must_use]
    pub fn with_kept_tree(mut self, tree: &Path, why: &str) -> Outcome {
        let why = if self.cause.contains(why) { String::new() } else { format!(": {why}") };
        self.cause += &format!("; its tree is kept at {}{why}", tree.display());
        self
    }

    /// The cause, to be read after the ending: "check failed: `make` exited with 2".
    pub fn cause_after_ending(&self) -> &str {
        let command = self.cause.strip_prefix("check ").filter(|rest| rest.starts_with('`'));
        command.filter(|_| self.ending == Ending::CheckFailed).unwrap_or(&self.cause)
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
        write!(f, "{}: {}", self.ending, self.cause_after_ending())
    }
}

/// Work that is reachable from a ref.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Saved {
    #[serde(rename = "ref")]
    pub name: String,
    pub commit: Oid,
    /// The commit of the target that it builds on.
    pub base: Oid,
    /// It is an agent's finished work, which has yet to pass the commit hooks and be signed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncommitted: bool,
}

impl Saved {
    pub fn new(name: String, commit: Oid, base: Oid) -> Saved {
        Saved { name, commit, base, uncommitted: false }
    }
}

/// A change in the agent's tree that is not in its result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    pub path: String,
    pub reason: LeftOutReason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum LeftOutReason {
    #[strum(to_string = "it is the backlog")]
    Backlog,
    #[strum(to_string = "it was copied from your checkout")]
    Copied,
    #[strum(to_string = "setup changed it, and the agent did not")]
    Setup,
    #[strum(to_string = "only git's line-ending rules or filters changed it")]
    Converted,
    #[strum(to_string = "it is a link in place of an ignored directory")]
    IgnoredLink,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "not included in the result: {} ({})", self.path, self.reason)
    }
}

/// What an attempt has made so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The agent was started, so the attempt is paid for.
    pub launched: bool,
    /// All that the agent did.
    pub saved: Option<Saved>,
    /// The one commit that is to be checked and landed.
    pub result: Option<Saved>,
    /// What the agent's tree had beyond that commit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    /// A sentence for each commit hook that should have run and did not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped_hooks: Vec<String>,
    /// The files that its CLI did not let the agent change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    /// Set if the agent's CLI reported a usage limit, an outage or a failed login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prevented: Option<Prevented>,
    /// The agent closed its own item in the backlog.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed_item: bool,
    /// When its item first joined the merge queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<jiff::Timestamp>,
    /// The files in which its result conflicts with the target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    /// The agent's final message. For a plain command, the end of its standard output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Set once the agent has asked or declined. The attempt then ends in this way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handed_back: Option<Outcome>,
    /// The suggestions that its agents made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggested: Vec<tenure_lease::ItemId>,
    /// Of all its agent runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// How many of those were a reviewer's or a planner's.
    #[serde(skip_serializing_if = "is_zero")]
    pub other_runs: u32,
    /// The tip of the item's branch, if the agent's tree was given all up to there. It is unset again once
    /// the lease says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch_in_tree: Option<Oid>,
    /// The commit that its last reviewer was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under_review: Option<Oid>,
    /// What that reviewer has handed in, until its probes have run and it is part of `opinion`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// Of its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
}

pub(super) fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// When an agent's CLI found that it could not work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prevented {
    /// Before the model answered, so the run cost nothing.
    AtOnce,
    Midway,
}

impl Progress {
    pub fn runs(&self) -> usize {
        usize::from(self.launched) + self.other_runs as usize
    }

    /// Tenure could not commit the agent's work, for a reason that another agent run would not fix.
    pub fn awaits_commit(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.uncommitted)
    }

    /// What a person should know about the result, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        (self.flags.iter().map(Flag::to_string))
            .chain(self.skipped_hooks.iter().cloned())
            .chain(
                self.refused
                    .iter()
                    .map(|file| format!("the agent was not allowed to change {file}")),
            )
            .chain(self.left_out.iter().map(LeftOut::to_string))
            .collect()
    }
}
