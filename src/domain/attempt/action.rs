//! What an attempt asks its worker to do, and what the worker reports back.

use std::path::PathBuf;

use jiff::Timestamp;
use tenure_lease::Record;

use crate::domain::finding::Opinion;
use crate::domain::flag::Flag;
use crate::domain::lifecycle::{self, Published, RetryPolicy, Review};
use crate::domain::outcome::{Ending, Outcome, Progress, Saved};
use crate::domain::pack_id::PackId;
use crate::domain::queue::{Carried, Place, Turn};
use crate::domain::worker::Checkout;
use crate::git::{Entry, Oid};

/// The files that `setup` changed, as it left them. They are no part of the agent's result.
pub type SetupChanges = Vec<(PathBuf, Entry)>;

/// Each action is answered by the event that it names, by [`Event::Done`] if it names none, or by
/// [`Event::Failed`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Action {
    /// Read the target, and look for the item there and on its branch: [`Event::Found`].
    FindEarlierResult,
    /// Update the checked-out trees that earlier workers of this item left behind the target.
    CompleteCheckouts,
    /// Go on with a saved result, and find the item's packs that wait: [`Event::Resumed`]. A result
    /// for a branch is built again on `start` if what it stood on has gone.
    TakeUp {
        result: Saved,
        start: Oid,
    },
    /// Make a tree at this commit, and run `setup`: [`Event::Prepared`].
    PrepareTree(Oid),
    /// Make a tree with this uncommitted work on top of `start`, and run `setup`: [`Event::Prepared`].
    RestoreWork {
        work: Saved,
        start: Oid,
    },
    /// Run the agent in the tree that is at this commit: [`Event::Packs`], with those it proposed.
    RunAgent(Oid),
    /// Fold the agent's work into one commit, and save it: [`Event::Collected`]. After a failure that
    /// the agent's files did not cause, the worker's [`Progress`] has the work as an uncommitted result.
    Collect {
        start: Oid,
        by_setup: SetupChanges,
    },
    /// [`Event::Protected`].
    FindProtected(Saved),
    /// Turn the result, which changed this protected file, into a pack: [`Event::Packed`].
    MakePack {
        result: Saved,
        path: PathBuf,
    },
    /// Run `setup` and `check` on exactly this commit.
    Check(Oid),
    /// The same for a commit of the target, unless another worker has done so since `Check` failed.
    CheckBase(Oid),
    /// Inspect the result's diff, and replace its flags by those that this shows: [`Event::Scanned`].
    Scan(Saved),
    /// Run the probes of earlier findings, and then the reviewer and its probes: [`Event::Reviewed`].
    Review(Saved),
    AddFlags(Vec<Flag>),
    /// Fail if the settings that the worker started with no longer hold for a landing.
    ConfirmSettings,
    /// Fail if the worker has to stop, or the item has left the backlog.
    ConfirmWanted,

    /// Find the commit that the result's branch gets: [`Event::ForBranch`].
    PrepareBranch(Saved),
    /// Make the result one commit on `base`, and save that as the result: [`Event::Collected`].
    Rebase {
        result: Saved,
        base: Oid,
    },
    /// Read the result's branch, and keep what it holds under another name: [`Event::Branch`].
    SetBranchAside,
    /// Find or make the branch's pull request: [`Event::PullRequest`].
    OpenPullRequest(Published),

    /// Give up the agent's slot, and take a place in the merge queue with this result.
    JoinQueue(Saved),
    /// Wait at this place in the queue: [`Event::Turn`]. Or [`Event::Found`], if the item is in the
    /// target's commits after `since`.
    AwaitTurn {
        place: Place,
        since: Oid,
    },
    /// Wait a while, because the target has moved under this many checks.
    BackOff(u8),
    /// Read the target, and look for the item in its commits after `since`: [`Event::Found`].
    ReadTarget {
        since: Oid,
    },
    /// Make the result one commit on `base`: [`Event::Candidate`].
    BuildCandidate {
        result: Saved,
        base: Oid,
    },
    /// Fail if a tree that has the target checked out could not follow it.
    TryCheckout {
        from: Oid,
        to: Oid,
    },
    /// Find that tree, and keep agents out of it until it is updated: [`Event::Checkout`].
    LockCheckout {
        from: Oid,
        to: Oid,
    },
    /// Write the tree into the worker's row. The move of the target then updates it, or recovery does.
    RecordCheckout(Option<Checkout>),
    /// Take the tree out of the row, and let agents into it again.
    ReleaseCheckout(Option<Checkout>),
    /// Read the target, and say whether it has this commit: [`Event::InTarget`].
    FindInTarget(Oid),

    /// Send the commit's Git LFS files to the remote.
    UploadLargeFiles(Oid),
    /// Move a branch and change the lease in one transaction: [`Event::Moved`], or
    /// [`Event::NoTransaction`].
    MoveWithLease(BranchUpdate, LeaseChange),
    /// Write the carried items' leases again, or answer [`Event::Moved`] with `false`.
    ProveCarried(BranchUpdate),
    /// [`Event::Moved`].
    MoveBranch(BranchUpdate),
    WriteLease(LeaseChange),

    /// [`Event::StopRequest`].
    ReadStopRequest,
    /// Make all work in the tree reachable from a ref, or else answer [`Event::NotSaved`].
    SaveWork,
    RemoveTree,
    /// The attempt is over. This has no answer.
    End(Outcome),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Done,
    /// The action could not be completed. For an error of Tenure's own the ending is
    /// `Ending::Error`, and the stage decides what that means.
    Failed(Outcome),
    Found {
        tip: Oid,
        earlier: Option<Earlier>,
    },
    Prepared(SetupChanges),
    Packs(Vec<PackId>),
    Resumed(Saved, Vec<PackId>),
    Collected(Saved),
    /// The first protected file that the result changes.
    Protected(Option<PathBuf>),
    Packed(PackId),
    Scanned(super::Scan),
    Reviewed(Opinion),
    /// With where the branch is now, if it has an earlier version of the result.
    ForBranch(Published, Option<Oid>),
    /// Where the result's branch is now.
    Branch(Option<Oid>),
    /// Its address.
    PullRequest(String),
    Turn {
        tip: Oid,
        turn: Turn,
    },
    Candidate(Oid),
    /// The check was ended, because its candidate can no longer land.
    Superseded,
    /// Unset if no tree has to follow the target.
    Checkout(Option<Checkout>),
    /// `false` if the branch was not where it was expected.
    Moved(bool),
    /// The store cannot move the branch together with the lease. Nothing was changed.
    NoTransaction,
    InTarget(bool),
    /// Why someone asked the worker to stop, if they did.
    StopRequest(Option<Outcome>),
    NotSaved {
        tree: PathBuf,
        cause: String,
    },
}

impl Event {
    /// The outcome of a stage that cannot go on after this event. Any event but a failure is then
    /// a bug in the worker, and ends the attempt like an error, so that its work is still saved.
    pub(super) fn into_failure(self) -> Outcome {
        match self {
            Event::Failed(outcome) => outcome,
            event => Ending::Error.because(format!("the attempt did not expect {event:?}")),
        }
    }
}

/// What an earlier attempt delivered without getting to record it.
#[derive(Debug, Clone, PartialEq)]
pub enum Earlier {
    Landed(Oid),
    Published(Published),
}

/// A compare-and-swap on a branch where the target lives.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct BranchUpdate {
    pub branch: String,
    /// Unset if the branch must not exist.
    pub old: Option<Oid>,
    pub new: Oid,
    /// The other items that it lands. Their leases have to allow that, and change with the branch.
    pub carries: Vec<Carried>,
}

/// A write to the lease by its holder.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum LeaseChange {
    /// The same record again. It succeeds only if the worker still holds the lease.
    Renew,
    /// Still held, with a result that needs no other agent.
    Result(Saved),
    /// The same, for a result that includes all of its branch up to this commit.
    OnBranch(Saved, Oid),
    /// Still held, and the target may move from `base` to `candidate`.
    Landing {
        result: Saved,
        base: Oid,
        candidate: Oid,
    },
    Review(Review),
    Done(Oid),
    /// Give up the lease, unless the item is finished or the lease is lost.
    Release(Outcome),
}

impl LeaseChange {
    /// The record that follows `held`. `None` if there is nothing to write.
    pub fn apply(
        &self,
        held: &Record,
        title: &str,
        progress: &Progress,
        policy: RetryPolicy,
        now: Timestamp,
    ) -> Option<Record> {
        let (titled, launched) = (|| lifecycle::titled(held, title), progress.launched);
        let flagged = |record| lifecycle::with_progress(record, progress);
        Some(match self {
            LeaseChange::Renew => held.clone(),
            LeaseChange::Result(result) => lifecycle::with_result(held, result, now),
            LeaseChange::OnBranch(result, tip) => lifecycle::with_branch(held, result, tip, now),
            LeaseChange::Landing { result, base, candidate } => {
                lifecycle::landing(held, result, base, candidate, now)
            }
            LeaseChange::Review(review) => {
                flagged(lifecycle::in_review(&titled(), launched, review.clone(), now))
            }
            LeaseChange::Done(commit) => {
                flagged(lifecycle::done(&titled(), launched, commit.clone(), now))
            }
            LeaseChange::Release(outcome) => {
                lifecycle::release(held, outcome, progress, policy, now)?
            }
        })
    }
}
