//! An attempt at an item, as a state machine.
//!
//! [`next`] takes a [`Stage`] and the [`Event`] that its [`Action`] led to, and returns the next
//! stage and action. It does no I/O. The worker performs the actions on real repositories, and the
//! model check performs them on a model. `docs/architecture.md` has the diagram.

mod action;
mod check;
mod fence;
mod landing;
mod merge;
mod publish;
#[cfg(test)]
mod tests;
mod verify;

use std::path::PathBuf;

pub use action::{Action, BranchUpdate, Earlier, Event, LeaseChange, SetupChanges};
pub use verify::{OldStandard, Scan};

use self::merge::Merge;
use self::publish::Publish;
use self::verify::Verify;
use super::config::{Config, Land};
use super::finding::Severity;
use super::flag::FlagKind;
use super::lifecycle::{Parent, Published, Review};
use super::outcome::{Ending, Outcome, Saved};
use super::pack_id::PackId;
use super::queue::{Place, Turn};
use super::target::Target;
use crate::git::Oid;

/// The settings that decide which way an attempt takes.
#[derive(Debug, Clone)]
pub struct Rules {
    pub land: Land,
    pub has_check: bool,
    pub check_base: bool,
    pub check_reruns: usize,
    pub target: Target,
    /// The lease and the target are both here or both elsewhere, so one transaction may move both.
    pub lease_may_be_beside_target: bool,
    /// The results in review that the attempt builds on.
    pub parents: Vec<Parent>,
    /// The item's earlier results have conflicted with the target.
    pub has_conflicted: bool,
    /// The item's branch has an earlier version of its result.
    pub is_rework: bool,
    /// A person has accepted the result.
    pub is_accepted: bool,
    /// The flags that only inform.
    pub allow: Vec<FlagKind>,
    /// There is a reviewer, or the probe of an earlier finding.
    pub needs_review: bool,
    pub block: Vec<Severity>,
    /// The item has an attempt left after this one.
    pub may_send_back: bool,
}

impl Rules {
    pub fn of(config: &Config, target: &Target) -> Rules {
        Rules {
            land: config.work.land,
            has_check: config.work.check.is_some(),
            check_base: config.work.check_base,
            check_reruns: config.work.check_reruns,
            target: target.clone(),
            lease_may_be_beside_target: target.remote.is_some()
                == config.lease.shared_store().is_some(),
            parents: Vec::new(),
            has_conflicted: false,
            is_rework: false,
            is_accepted: false,
            allow: config.verify.allow.clone(),
            needs_review: config.review.agent.is_some(),
            block: config.review.block.clone(),
            may_send_back: true,
        }
    }

    /// A result that stands on others in review cannot land before they do.
    pub fn merges(&self) -> bool {
        let is_wanted = self.land == Land::Merge || (self.is_accepted && self.land != Land::Pr);
        is_wanted && self.parents.is_empty()
    }

    fn review(
        &self,
        published: Option<Published>,
        packs: Vec<PackId>,
        packed: Option<Saved>,
    ) -> Review {
        Review {
            target: self.target.clone(),
            published,
            packs,
            packed,
            parents: self.parents.clone(),
        }
    }
}

/// A result on its way to the target or to a person.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Delivery {
    /// The commit that the attempt began on. The item had not landed up to there.
    start: Oid,
    result: Saved,
    /// The packs that the item has to wait for.
    packs: Vec<PackId>,
}

/// Where an attempt is. `start` is the commit that it began on: the target's tip, or its parents.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Looking for what an earlier attempt delivered, before any agent is paid. `saved` is a result
    /// that one made and did not deliver.
    Begin {
        saved: Option<Saved>,
    },
    /// The item has landed already. A checked-out target may not show that yet.
    CatchUp {
        landed: Oid,
    },
    /// Taking up a saved result, with no agent.
    Resume {
        start: Oid,
        result: Saved,
    },
    /// Putting work that an earlier attempt could not commit into a tree, with no agent.
    Restore {
        start: Oid,
        work: Saved,
        packs: Vec<PackId>,
    },
    /// Keeping other results out of the files in which the item conflicted, until it is back.
    Reserve {
        start: Oid,
    },
    /// Making the tree and running `setup`.
    Prepare {
        start: Oid,
    },
    Agent {
        start: Oid,
        by_setup: SetupChanges,
    },
    /// Making one commit of what the agent left.
    Collect {
        start: Oid,
        by_setup: SetupChanges,
        packs: Vec<PackId>,
    },
    /// Making sure that the settings are still those that the worker started with.
    Settings(Delivery),
    /// Looking for changes to protected files.
    Inspect(Delivery),
    /// The result changed a protected file. It becomes a pack, and is not checked or published.
    Pack {
        delivery: Delivery,
        path: PathBuf,
    },
    /// Checking it, gathering the other evidence, and having it reviewed.
    Verify(Box<Verify>),
    /// Putting the result on its branch.
    Publish(Publish),
    PullRequest {
        published: Published,
        packs: Vec<PackId>,
    },
    /// In the merge queue: checking the result on those ahead of it, and moving the target.
    Merge(Box<Merge>),
    /// Writing in the lease that the item has landed, or awaits a person.
    Record {
        change: LeaseChange,
        outcome: Outcome,
    },
    /// Every attempt passes through here, however it went.
    Finish {
        outcome: Outcome,
        step: Cleanup,
    },
    Ended(Outcome),
}

/// The steps of [`Stage::Finish`], in order. A tree goes only after its work is saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cleanup {
    ReadStopRequest,
    SaveWork,
    Release { remove_tree: bool },
    RemoveTree,
}

/// The first stage of a worker that holds the lease. `saved` is the result that the lease names.
pub fn begin(saved: Option<Saved>) -> (Stage, Action) {
    Stage::Begin { saved }.with_action()
}

pub fn next(rules: &Rules, stage: Stage, event: Event) -> (Stage, Action) {
    let event = match event {
        Event::Failed(outcome) => Event::Failed(outcome.error_means(stage.ending_of_error())),
        event => event,
    };
    stage.after(rules, event).with_action()
}

impl Stage {
    fn with_action(self) -> (Stage, Action) {
        let action = match self.clone() {
            Stage::Begin { .. } => Action::FindEarlierResult,
            Stage::CatchUp { .. } => Action::CompleteCheckouts,
            Stage::Resume { start, result } => Action::TakeUp { result, start },
            Stage::Reserve { start } => Action::AwaitTurn { place: Place::Resolving, since: start },
            Stage::Restore { start, work, .. } => Action::RestoreWork { work, start },
            Stage::Prepare { start } => Action::PrepareTree(start),
            Stage::Agent { start, .. } => Action::RunAgent(start),
            Stage::Collect { start, by_setup, .. } => Action::Collect { start, by_setup },
            Stage::Settings(_) => Action::ConfirmSettings,
            Stage::Inspect(delivery) => Action::FindProtected(delivery.result),
            Stage::Pack { delivery, path } => Action::MakePack { result: delivery.result, path },
            Stage::Verify(verify) => verify.action(),
            Stage::Publish(publish) => publish.action(),
            Stage::PullRequest { published, .. } => Action::OpenPullRequest(published),
            Stage::Merge(merge) => merge.action(),
            Stage::Record { change, .. } => Action::WriteLease(change),
            Stage::Finish { outcome, step } => match step {
                Cleanup::ReadStopRequest => Action::ReadStopRequest,
                Cleanup::SaveWork => Action::SaveWork,
                Cleanup::Release { .. } => Action::WriteLease(LeaseChange::Release(outcome)),
                Cleanup::RemoveTree => Action::RemoveTree,
            },
            Stage::Ended(outcome) => Action::End(outcome),
        };
        (self, action)
    }

    fn after(self, rules: &Rules, event: Event) -> Stage {
        match (self, event) {
            (Stage::Begin { saved }, Event::Found { tip: start, earlier }) => {
                match (earlier, saved) {
                    (Some(Earlier::Landed(landed)), _) => Stage::CatchUp { landed },
                    (Some(Earlier::Published(published)), _) => {
                        let delivery =
                            Delivery { start, result: published.work(), packs: Vec::new() };
                        Verify::begin(delivery, Some(published))
                    }
                    (None, Some(result)) => Stage::Resume { start, result },
                    (None, None) if rules.merges() && rules.has_conflicted => {
                        Stage::Reserve { start }
                    }
                    (None, None) => Stage::Prepare { start },
                }
            }
            (Stage::Reserve { .. }, Event::Turn { tip, turn: Turn::Resolve }) => {
                Stage::Prepare { start: tip }
            }
            (
                Stage::Reserve { .. },
                Event::Found { earlier: Some(Earlier::Landed(landed)), .. },
            ) => Stage::CatchUp { landed },
            (Stage::CatchUp { landed }, Event::Done) => Stage::landed(rules, landed),
            (Stage::Resume { start, .. }, Event::Resumed(result, packs)) if result.uncommitted => {
                Stage::Restore { start, work: result, packs }
            }
            (Stage::Restore { start, packs, .. }, Event::Prepared(by_setup)) => {
                Stage::Collect { start, by_setup, packs }
            }
            (Stage::Resume { start, .. }, Event::Resumed(result, packs)) => {
                Stage::Settings(Delivery { start, result, packs })
            }
            (Stage::Prepare { start }, Event::Prepared(by_setup)) => {
                Stage::Agent { start, by_setup }
            }
            (Stage::Agent { start, by_setup }, Event::Packs(packs)) => {
                Stage::Collect { start, by_setup, packs }
            }
            (Stage::Collect { start, packs, .. }, Event::Collected(result)) => {
                Stage::Settings(Delivery { start, result, packs })
            }
            // The agent only proposed packs, and those count as its result.
            (Stage::Collect { packs, .. }, Event::Failed(outcome))
                if outcome.ending == Ending::NoChange && !packs.is_empty() =>
            {
                Stage::in_review(rules.review(None, packs, None))
            }
            (Stage::Settings(delivery), Event::Done) if rules.is_accepted && rules.merges() => {
                Merge::begin(delivery)
            }
            // It was kept from the remote until a person accepted it, and now gets its pull request.
            (Stage::Settings(delivery), Event::Done) if rules.is_accepted && !rules.is_rework => {
                Publish::begin(delivery)
            }
            (Stage::Settings(delivery), Event::Done) => Stage::Inspect(delivery),
            (Stage::Inspect(delivery), Event::Protected(path)) => match path {
                Some(path) => Stage::Pack { delivery, path },
                None => Verify::begin(delivery, None),
            },
            (
                Stage::Pack { delivery: Delivery { result, mut packs, .. }, .. },
                Event::Packed(id),
            ) => {
                if !packs.contains(&id) {
                    packs.push(id);
                }
                Stage::in_review(rules.review(None, packs, Some(result)))
            }
            (Stage::Verify(verify), event) => verify.after(rules, event),
            (Stage::Publish(publish), event) => publish.after(rules, event),
            (Stage::PullRequest { published, packs }, Event::PullRequest(url)) => {
                let published = Published { pull: Some(url), ..published };
                Stage::in_review(rules.review(Some(published), packs, None))
            }
            (Stage::Merge(merge), event) => merge.after(rules, event),
            (Stage::Record { outcome, .. }, Event::Done) => Stage::finish(outcome),
            (Stage::Finish { outcome, step }, event) => step.after(outcome, event),
            (ended @ Stage::Ended(_), _) => ended,
            (_, event) => Stage::finish(event.into_failure()),
        }
    }

    /// How the attempt ends if something that Tenure itself does goes wrong in this stage.
    fn ending_of_error(&self) -> Ending {
        match self {
            Stage::Begin { .. }
            | Stage::CatchUp { .. }
            | Stage::Restore { .. }
            | Stage::Reserve { .. }
            | Stage::Prepare { .. } => Ending::NotStarted,
            Stage::Collect { .. } => Ending::CommitFailed,
            Stage::Settings(_)
            | Stage::Inspect(_)
            | Stage::Pack { .. }
            | Stage::Verify(_)
            | Stage::Publish(_)
            | Stage::PullRequest { .. }
            | Stage::Merge(_)
            | Stage::Record { .. } => Ending::Undelivered,
            Stage::Resume { .. } | Stage::Agent { .. } | Stage::Finish { .. } | Stage::Ended(_) => {
                Ending::Error
            }
        }
    }

    /// For a result that is on its branch, and whose lease does not say so yet.
    fn published(rules: &Rules, published: Published, packs: Vec<PackId>) -> Stage {
        match rules.land {
            Land::Pr => Stage::PullRequest { published, packs },
            Land::Branch | Land::Merge => {
                Stage::in_review(rules.review(Some(published), packs, None))
            }
        }
    }

    fn in_review(review: Review) -> Stage {
        Stage::Record {
            outcome: Ending::Review.because(&review),
            change: LeaseChange::Review(review),
        }
    }

    /// Only for a commit that was seen in the target.
    fn landed(rules: &Rules, commit: Oid) -> Stage {
        let outcome = Ending::Landed.because(format!("{} on {}", commit.short(), rules.target));
        Stage::Record { change: LeaseChange::Done(commit), outcome }
    }

    fn finish(outcome: Outcome) -> Stage {
        Stage::Finish { outcome, step: Cleanup::ReadStopRequest }
    }
}

impl Cleanup {
    /// No failure stops the clean-up. If the lease cannot be released here, a dispatcher releases
    /// it from the worker's row.
    fn after(self, outcome: Outcome, event: Event) -> Stage {
        let (outcome, step) = match (self, event) {
            (Cleanup::ReadStopRequest, Event::StopRequest(request)) => {
                (outcome.unless_stopped(request), Cleanup::SaveWork)
            }
            (Cleanup::ReadStopRequest, _) => (outcome, Cleanup::SaveWork),
            (Cleanup::SaveWork, Event::Done) => (outcome, Cleanup::Release { remove_tree: true }),
            (Cleanup::SaveWork, Event::NotSaved { tree, cause }) => {
                (outcome.with_kept_tree(&tree, &cause), Cleanup::Release { remove_tree: false })
            }
            (Cleanup::SaveWork, _) => (outcome, Cleanup::Release { remove_tree: false }),
            (Cleanup::Release { remove_tree: true }, _) => (outcome, Cleanup::RemoveTree),
            (Cleanup::Release { remove_tree: false } | Cleanup::RemoveTree, _) => {
                return Stage::Ended(outcome);
            }
        };
        Stage::Finish { outcome, step }
    }
}
