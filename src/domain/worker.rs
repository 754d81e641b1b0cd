//! A ledger row: a reservation, and then the worker that redeemed it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenure_lease::ItemId;
use tenure_lock::{Owner, Verdict};

use crate::base::family::Mark;
use crate::base::sys::Moment;
use crate::base::usage::Usage;
use crate::domain::activity::Activity;
use crate::domain::outcome::{Ending, Outcome, Progress};
use crate::domain::purpose::Purpose;
use crate::domain::rehearsal::Rehearsal;
use crate::domain::slot::Slot;
use crate::git::repo::Repo;
use crate::git::{Entry, Oid};

/// `w-41`.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub struct WorkerId(pub i64);

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "w-{}", self.0)
    }
}

impl FromStr for WorkerId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_prefix("w-").and_then(|number| number.parse().ok());
        number.map(WorkerId).ok_or_else(|| format!("`{text}` is not a worker's id, such as w-41"))
    }
}

impl From<WorkerId> for String {
    fn from(id: WorkerId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for WorkerId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", const_into_str)]
pub enum WorkerState {
    Reserved,
    Running,
    /// The agent is over. What it left is being ended, saved, checked and landed.
    Draining,
    Ended,
    Revoked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transition {
    Redeem,
    Revoke,
    Drain,
    End,
}

impl WorkerState {
    /// The whole life cycle. `None` if the transition is not allowed from this state.
    pub fn after(self, transition: Transition) -> Option<WorkerState> {
        match (self, transition) {
            (WorkerState::Reserved, Transition::Redeem) => Some(WorkerState::Running),
            (WorkerState::Reserved, Transition::Revoke) => Some(WorkerState::Revoked),
            (WorkerState::Reserved, Transition::Drain | Transition::End) => None,
            (WorkerState::Running | WorkerState::Draining, Transition::Drain) => {
                Some(WorkerState::Draining)
            }
            (WorkerState::Running | WorkerState::Draining, Transition::End) => {
                Some(WorkerState::Ended)
            }
            (
                WorkerState::Running | WorkerState::Draining,
                Transition::Redeem | Transition::Revoke,
            ) => None,
            (
                WorkerState::Ended | WorkerState::Revoked,
                Transition::Redeem | Transition::Revoke,
            ) => None,
            (WorkerState::Ended | WorkerState::Revoked, Transition::Drain | Transition::End) => {
                None
            }
        }
    }

    pub fn is_live(self) -> bool {
        match self {
            WorkerState::Reserved | WorkerState::Running | WorkerState::Draining => true,
            WorkerState::Ended | WorkerState::Revoked => false,
        }
    }
}

/// What a worker is for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Task {
    /// An attempt at an item, in a tree of its own.
    Item { item: ItemId, role: String, store: String },
    /// One agent in one of the user's trees.
    Dispatch,
    /// A firing of a timer: one agent in the tree that the timer names.
    Timer {
        name: String,
        /// The branch that it may fast-forward through `tenure push`.
        publish: Option<String>,
    },
    /// Setup and check on the target as it is: the base check, or a [`Worker::rehearsal`].
    Baseline,
    /// An agent reads the target in a tree that is thrown away, and makes suggestions.
    Advice {
        purpose: Purpose,
        /// The timer that fired it.
        timer: Option<String>,
    },
}

impl Task {
    /// Whether it works in a tree of the user's, which Tenure neither makes nor removes.
    pub fn in_users_tree(&self) -> bool {
        match self {
            Task::Dispatch | Task::Timer { .. } => true,
            Task::Item { .. } | Task::Baseline | Task::Advice { .. } => false,
        }
    }
}

/// The rules for `tenure push`, fixed when the worker starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PushRules {
    pub protect: Vec<crate::base::pattern::Pattern>,
    pub remote: Option<String>,
    pub target: Option<String>,
    /// The branch that it was started on, and those that it has pushed.
    pub own: Vec<String>,
}

/// Recorded before a branch that is checked out is moved, so that recovery can update that tree.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkout {
    pub tree: PathBuf,
    pub from: Oid,
    pub to: Oid,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    /// The ledger format of the Tenure that reserved it. Release 1 wrote no such field.
    #[serde(default = "first_format")]
    pub format: u32,
    pub id: WorkerId,
    #[serde(rename = "stage")]
    pub state: WorkerState,
    /// A worker must show it to use the reservation. It then marks all of the worker's processes.
    pub mark: Mark,
    pub task: Task,
    /// Set from its reservation on if it is a rehearsal. Release 1 reads that row as a base check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsal>,
    pub repo: Repo,
    pub tree: PathBuf,
    /// Unset for a release 1 worker, whose tree is a linked worktree.
    #[serde(default)]
    pub slot: Option<Slot>,
    /// The agent that it is to run. Unset for a worker that only checks or lands.
    pub agent: Option<String>,
    /// That of the last CLI that it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<crate::presets::Preset>,
    /// Agents with the same key share a cooldown.
    #[serde(default)]
    pub agent_key: Option<String>,
    /// Why that agent was chosen, unless it is simply the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_reason: Option<String>,
    /// The part of the day's budget that was set aside for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Usage>,
    pub dispatcher: Owner,
    /// Set before the send. Without it, a dead dispatcher provably sent nothing.
    pub sent: bool,
    pub grace_ends: Moment,
    /// Tenure's worker process, or the one that recovers it.
    pub process: Option<Owner>,
    /// Why it was asked to end.
    pub stop: Option<Outcome>,
    /// The commit that its tree started from.
    pub base: Option<Oid>,
    /// The lease as it was claimed, from which a lost one is rebuilt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Box<tenure_lease::Record>>,
    /// The files that `setup` changed in its tree, for a worker that has to commit its work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_setup: Vec<(String, Entry)>,
    pub progress: Progress,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    /// Set while its result is in the merge queue: how many checks that queue runs at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue_checks: Option<usize>,
    pub checkout: Option<Checkout>,
    /// The agent's own files, which are protected. Set when it is launched.
    #[serde(default)]
    pub scripts: Vec<PathBuf>,
    pub push: Option<PushRules>,
    /// Of its last agent run.
    pub exit_code: Option<u8>,
    /// The total of its agent runs.
    pub usage: Option<Usage>,
    pub outcome: Option<Outcome>,
    pub reserved_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

fn first_format() -> u32 {
    1
}

#[cfg(test)]
impl Worker {
    /// A reservation for a dispatch.
    pub fn sample(id: WorkerId) -> Worker {
        Worker {
            format: Worker::FORMAT,
            id,
            state: WorkerState::Reserved,
            mark: Mark::new().unwrap(),
            task: Task::Dispatch,
            rehearsal: None,
            repo: Repo::at("/repo".into(), "/repo/.git".into()),
            tree: "/repo".into(),
            slot: None,
            agent: None,
            preset: None,
            agent_key: None,
            agent_reason: None,
            held: None,
            dispatcher: Owner::current().unwrap(),
            sent: false,
            grace_ends: Moment::now(),
            process: None,
            stop: None,
            base: None,
            claim: None,
            by_setup: Vec::new(),
            progress: Progress::default(),
            activity: None,
            queue_checks: None,
            checkout: None,
            scripts: Vec::new(),
            push: None,
            exit_code: None,
            usage: None,
            outcome: None,
            reserved_at: Timestamp::now(),
            ended_at: None,
        }
    }
}

impl Worker {
    /// The `format` of the rows that this release writes.
    pub const FORMAT: u32 = 2;

    /// Such a worker has no channel, and records its one agent run in this row alone.
    pub fn is_from_release_1(&self) -> bool {
        self.format == first_format()
    }

    /// An agent that counts only tokens leaves the price at zero, which does not mean free.
    pub fn usd(&self) -> Option<f64> {
        self.usage.map(|usage| usage.usd).filter(|usd| *usd > 0.0)
    }

    pub fn estimated_usd(&self) -> Option<f64> {
        self.usage.map(|usage| usage.estimated_usd).filter(|usd| *usd > 0.0)
    }

    /// What its agent may yet use, beyond what it has reported.
    pub fn still_holds(&self) -> Usage {
        let has_agent =
            self.state != WorkerState::Draining || self.activity == Some(Activity::Reviewing);
        let (held, used) =
            (self.held.filter(|_| has_agent).unwrap_or_default(), self.usage.unwrap_or_default());
        Usage::new((held.usd - used.dollars()).max(0.0), held.tokens.saturating_sub(used.tokens))
    }

    pub fn item(&self) -> Option<&ItemId> {
        match &self.task {
            Task::Item { item, .. } => Some(item),
            Task::Dispatch | Task::Timer { .. } | Task::Baseline | Task::Advice { .. } => None,
        }
    }

    /// Whether a dispatcher started it to work a backlog: an attempt or a base check.
    pub fn serves_backlog(&self) -> bool {
        matches!(self.task, Task::Item { .. } | Task::Baseline) && self.rehearsal.is_none()
    }

    /// Whether it is an attempt at any item of this project.
    pub fn is_attempt_in(&self, repo: &Repo) -> bool {
        self.item().is_some() && self.repo.is_same_project(repo)
    }

    /// Such a worker takes none of its dispatcher's `jobs`.
    pub fn is_queued(&self) -> bool {
        self.queue_checks.is_some()
    }

    pub fn works_on(&self, item: &ItemId, repo: &Repo) -> bool {
        self.repo.git_dir == repo.git_dir && self.item() == Some(item)
    }

    /// What it works on, in a word or two.
    pub fn subject(&self) -> &str {
        match &self.task {
            Task::Item { item, .. } => item.as_str(),
            Task::Dispatch => "a dispatch",
            Task::Timer { name, .. } => name,
            Task::Baseline if self.rehearsal.is_some() => "a rehearsal",
            Task::Baseline => "the base check",
            Task::Advice { purpose: Purpose::Reviewer, .. } => "an audit",
            Task::Advice { .. } => "a draft",
        }
    }

    pub fn age(&self, now: Timestamp) -> std::time::Duration {
        self.ended_at.unwrap_or(now).duration_since(self.reserved_at).try_into().unwrap_or_default()
    }

    /// Why this reservation is to be revoked, if it is.
    pub fn lapsed(&self, now: &Moment) -> Option<Outcome> {
        self.lapsed_given(now, Owner::local_verdict)
    }

    /// The same, where `verdict` says whether a process lives.
    pub fn lapsed_given(&self, now: &Moment, verdict: fn(&Owner) -> Verdict) -> Option<Outcome> {
        if self.state != WorkerState::Reserved {
            None
        } else if self.grace_ends.left(now).is_zero() {
            Some(Ending::Lapsed.because("no worker came within the boot grace"))
        } else if !self.sent && verdict(&self.dispatcher) == Verdict::Dead {
            Some(Ending::Revoked.because("its dispatcher died before sending it"))
        } else {
            None
        }
    }

    /// Its process died without ending the row.
    pub fn is_orphaned(&self) -> bool {
        self.is_orphaned_given(Owner::local_verdict)
    }

    /// The same, where `verdict` says whether a process lives.
    pub fn is_orphaned_given(&self, verdict: fn(&Owner) -> Verdict) -> bool {
        self.state.is_live() && self.process.as_ref().map(verdict) == Some(Verdict::Dead)
    }

    /// Whether it would still be live after reconciling. Views skip the rows that would not.
    pub fn counts(&self, now: &Moment) -> bool {
        let gone = || self.is_orphaned() && self.mark.members().is_ok_and(|left| left.is_empty());
        self.state.is_live() && self.lapsed(now).is_none() && !gone()
    }
}
