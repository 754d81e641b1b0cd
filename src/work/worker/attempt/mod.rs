//! Drives an attempt's state machine, and performs each of its actions.
//!
//! The order of the steps is in [`crate::domain::attempt`]. Nothing here decides what comes next.

mod agent;
mod checkout;
mod collect;
mod deleted;
mod earlier;
mod finished;
mod lease;
mod pull;
mod queue;
mod resume;
mod uncommitted;
mod verify;
mod wanted;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tenure_lease::{ItemId, Record};
use tenure_lock::Guard;

use super::commit::HookScripts;
use super::own_row::OwnRow;
use super::setup::Steps;
use super::supervisor::Supervisor;
use crate::admit::job::{Job, Order};
use crate::agent::Agent;
use crate::base::error::Error;
use crate::base::{fault, files};
use crate::domain::attempt::{self, Action, BranchUpdate, Event, LeaseChange, Rules, Stage};
use crate::domain::blame;
use crate::domain::config::Config;
use crate::domain::identity;
use crate::domain::lifecycle::{History, RetryPolicy};
use crate::domain::outcome::{Ending, Outcome};
use crate::domain::queue::MOST_FILES;
use crate::domain::worker::{Task, Worker};
use crate::git::trailer::Trailer;
use crate::git::{Author, Oid};
use crate::store::held_lease::HeldLease;
use crate::work::land::Landing;
use crate::work::tree::{Filled, Tree};

/// What the actions work with.
struct Attempt<'a> {
    job: &'a Job,
    order: &'a Order,
    item: ItemId,
    rules: Rules,
    landing: Landing<'a>,
    author: Author,
    own_row: &'a mut OwnRow,
    supervisor: &'a mut Supervisor,
    lease: HeldLease,
    tree: Tree,
    /// Set once the agent's tree is ready.
    filled: Option<Filled>,
    /// As they were when the tree was ready.
    hooks: HookScripts,
    /// Protected files that `tenure.toml` does not name: the agent's own, and hooks that setup chose.
    also_protected: Vec<PathBuf>,
    /// The agent proposed a pack.
    proposed: bool,
    /// The paths that the item's branch changes, if the agent's tree was given that.
    on_branch: HashSet<PathBuf>,
    /// The tip of the target that was last found to lack the item.
    searched: Option<Oid>,
    /// Held while the user's tree has to follow the target.
    checkout_lock: Option<Guard>,
    /// The commits that have passed the check in this attempt.
    passed: Vec<Oid>,
}

pub fn run(job: &Job, order: &Order, own_row: &mut OwnRow, supervisor: &mut Supervisor) -> Outcome {
    match Attempt::open(job, order, own_row, supervisor) {
        Ok(attempt) => attempt.drive(),
        // A dispatcher releases the lease from this worker's row.
        Err(outcome) => outcome,
    }
}

fn trailer(row: &Worker, order: &Order, record: &Record) -> Trailer {
    let title = identity::digest(&order.description.subject.title);
    Trailer::new(&record.item, record.generation).in_project(&row.repo.subdir).with_title(title)
}

impl<'a> Attempt<'a> {
    fn open(
        job: &'a Job,
        order: &'a Order,
        own_row: &'a mut OwnRow,
        supervisor: &'a mut Supervisor,
    ) -> Result<Attempt<'a>, Outcome> {
        let repo = own_row.row.repo.clone();
        let Task::Item { item, store, .. } = own_row.row.task.clone() else {
            return Err(Error::failed("the reservation is not for an item").into());
        };
        let lease = HeldLease::take(&repo.root, &store, &item, &order.token)?;
        let author = super::confine::prepare_git(&repo, supervisor)?;
        let git = author.applied_to(repo.git());
        let tree = Tree::of(&own_row.row, &git);
        let landing = Landing {
            repo,
            git,
            target: &order.target,
            config: &job.config,
            trailer: trailer(&own_row.row, order, lease.record()),
            item: item.clone(),
            sign: author.gpg,
            backlog_paths: &order.backlog_paths,
            parents: &order.parents,
            conflicts: RefCell::default(),
            last_listed: RefCell::default(),
        };
        let history = History::of(lease.record());
        let rules = Rules {
            parents: order.parents.clone(),
            has_conflicted: !history.conflicts.is_empty(),
            is_rework: history.rework.is_some(),
            is_accepted: history.accepted.is_some(),
            needs_review: job.config.review.agent.is_some() || !verify::probed(&history).is_empty(),
            may_send_back: RetryPolicy::of(&job.config.work)
                .allows_another(lease.record(), history.result.is_none()),
            ..Rules::of(&job.config, &order.target)
        };
        Ok(Attempt {
            job,
            order,
            item,
            rules,
            landing,
            author,
            own_row,
            supervisor,
            lease,
            tree,
            filled: None,
            hooks: HookScripts::default(),
            also_protected: order.agent.iter().flat_map(Agent::files).collect(),
            proposed: false,
            on_branch: HashSet::new(),
            searched: None,
            checkout_lock: None,
            passed: Vec::new(),
        })
    }

    fn drive(mut self) -> Outcome {
        let kept = self.find_finished_work().unwrap_or_else(|error| {
            self.supervisor.log.note(format_args!("the last agent's work is not used: {error}"));
            None
        });
        let (mut stage, mut action) = attempt::begin(self.history().result.or(kept));
        loop {
            if let Action::End(outcome) = action {
                return outcome;
            }
            let cleans_up = matches!(stage, Stage::Finish { .. });
            if cleans_up {
                self.checkout_lock = None;
            }
            // The others need not wait for the lease or the clean-up.
            if cleans_up || matches!(stage, Stage::Record { .. }) {
                self.leave_queue();
            }
            let event = self.perform(action).unwrap_or_else(|failure| {
                // Any other failure becomes the attempt's outcome, which is logged.
                if cleans_up {
                    self.supervisor.log.note(&failure);
                }
                if let (Stage::Agent { .. } | Stage::Collect { .. }, Some(filled)) =
                    (&stage, &mut self.filled)
                {
                    filled.distrust_cache();
                }
                if failure.ending == Ending::Conflict {
                    self.note_conflicts();
                }
                Event::Failed(match self.full_disk() {
                    Some(disk) => blame::on_full_disk(failure, disk),
                    None => failure,
                })
            });
            (stage, action) = attempt::next(&self.rules, stage, event);
        }
    }

    fn perform(&mut self, action: Action) -> Result<Event, Outcome> {
        let Landing { git, target, .. } = &self.landing;
        let done = |()| Event::Done;
        Ok(match action {
            Action::FindEarlierResult => self.find_earlier()?,
            Action::CompleteCheckouts => done(self.complete_checkouts()?),
            Action::TakeUp { result, start } => self.take_up(result, &start)?,
            Action::PrepareTree(start) => Event::Prepared(self.prepare_for_agent(&start)?),
            Action::RestoreWork { work, start } => {
                Event::Prepared(self.restore_work(work, &start)?)
            }
            Action::RunAgent(start) => Event::Packs(self.run_agent(&start)?),
            Action::Collect { start, mut by_setup } => {
                by_setup.retain(|(path, _)| !self.on_branch.contains(path));
                let collected = self.collect(&start, &by_setup);
                let result = self.conclude_collecting(collected)?;
                if let Some(tip) = self.own_row.row.progress.branch_in_tree.clone() {
                    fault::point("reworked");
                    self.write_lease(&LeaseChange::OnBranch(result.clone(), tip))?;
                    self.own_row.update(|row| row.progress.branch_in_tree = None)?;
                }
                Event::Collected(result)
            }
            Action::ConfirmSettings => {
                done(self.job.config.still_lands(Config::written(&self.landing.repo))?)
            }
            Action::FindProtected(result) => {
                fault::point("saved");
                Event::Protected(self.landing.find_protected(&result, &self.also_protected)?)
            }
            Action::MakePack { result, path } => {
                let OwnRow { ledger, row } = &self.own_row;
                Event::Packed(self.landing.pack(ledger, row, &result, &path)?)
            }
            Action::Check(commit) if self.passed.contains(&commit) => Event::Done,
            Action::Check(commit) => self.in_check_slot(|it| it.check(&commit))?,
            Action::CheckBase(base) => self.in_check_slot(|it| it.check_base(&base))?,
            Action::Scan(result) => self.scan(&result)?,
            Action::Review(result) => Event::Reviewed(self.review(&result)?),
            Action::AddFlags(flags) => done(self.add_flags(flags)?),
            Action::ConfirmWanted => done(self.confirm_wanted()?),

            Action::PrepareBranch(result) => {
                let History { rework, review, .. } = self.history();
                let published = review.and_then(|review| review.published);
                let rework = rework.as_ref().zip(published.as_ref());
                let (published, old) = self.landing.for_branch(&result, rework)?;
                fault::point("publishing");
                Event::ForBranch(published, old)
            }
            Action::Rebase { result, base } => Event::Collected(self.rebase(&result, &base)?),
            Action::SetBranchAside => Event::Branch(self.landing.set_branch_aside()?),
            Action::OpenPullRequest(published) => Event::PullRequest(self.open_pull(&published)?),

            Action::JoinQueue(result) => done(self.join_queue(&result)?),
            Action::AwaitTurn { place, since } => self.await_turn(place, &since)?,
            Action::BackOff(overtaken) => done(self.back_off(overtaken)?),
            Action::ReadTarget { since } => self.search_target(&since, &target.tip(git)?)?,
            Action::BuildCandidate { result, base } => {
                Event::Candidate(self.landing.candidate(&result, &base)?)
            }
            Action::TryCheckout { from, to } => done(self.try_checkout(&from, &to)?),
            Action::LockCheckout { from, to } => {
                let checkout;
                (checkout, self.checkout_lock) = self.lock_checkout(&from, &to)?.unzip();
                fault::point("checked");
                Event::Checkout(checkout)
            }
            Action::RecordCheckout(checkout) => done(self.record_checkout(checkout)?),
            Action::ReleaseCheckout(checkout) => done(self.release_checkout(checkout)?),
            Action::FindInTarget(commit) => {
                Event::InTarget(git.contains(&target.tip(git)?, &commit)?)
            }

            Action::UploadLargeFiles(commit) => {
                done(target.upload_large_files(&self.landing.repo, git, &commit)?)
            }
            Action::MoveWithLease(update, change) => {
                self.move_branch(&update, |it| it.move_with_lease(&update, &change))?
            }
            Action::ProveCarried(update) => self.prove_carried(&update)?,
            Action::MoveBranch(update) => {
                fault::point("proven");
                let BranchUpdate { branch, old, new, .. } = &update;
                let moved = self.move_branch(&update, |it| {
                    let Landing { target, git, .. } = &it.landing;
                    Ok(Event::Moved(target.swap(git, branch, old.as_ref(), Some(new))?))
                })?;
                fault::point("swapped");
                moved
            }
            Action::WriteLease(change) => done(self.write_lease(&change)?),

            Action::ReadStopRequest => Event::StopRequest(self.own_row.stop_request()),
            Action::SaveWork => match super::recover::save_work(self.own_row, &self.tree) {
                Ok(()) => Event::Done,
                Err(error) => {
                    Event::NotSaved { tree: self.tree.root.clone(), cause: error.message }
                }
            },
            Action::RemoveTree => done(self.put_tree_away()?),
            Action::End(_) => Event::Done,
        })
    }

    fn history(&self) -> History {
        History::of(self.lease.record())
    }

    /// The directory of Tenure's or the repository's whose disk is full, if there is one.
    fn full_disk(&self) -> Option<&Path> {
        [self.job.home.state(), &self.landing.repo.git_dir]
            .into_iter()
            .find(|it| files::is_full(it))
    }

    fn steps(&mut self) -> Steps<'_> {
        Steps {
            row: &self.own_row.row,
            work: &self.job.config.work,
            supervisor: self.supervisor,
            lease: Some(&mut self.lease),
        }
    }

    fn check(&mut self, commit: &Oid) -> Result<Event, Outcome> {
        let (row, work, lease) = (&self.own_row.row, &self.job.config.work, Some(&mut self.lease));
        let git = &self.landing.git;
        let checked = self
            .supervisor
            .speculating(|supervisor| Steps { row, work, supervisor, lease }.check(git, commit));
        let Some(checked) = checked else {
            self.supervisor.log.note("the check was ended, because its candidate is out of date");
            return Ok(Event::Superseded);
        };
        self.passed.extend(checked.is_ok().then(|| commit.clone()));
        checked.map(|()| Event::Done)
    }

    fn check_base(&mut self, base: &Oid) -> Result<Event, Outcome> {
        // Only a commit of the target tells the dispatcher anything.
        if !self.order.parents.is_empty() {
            return self.check(base);
        }
        let (OwnRow { ledger, row }, work) = (&self.own_row, &self.job.config.work);
        let mut steps =
            Steps { row, work, supervisor: self.supervisor, lease: Some(&mut self.lease) };
        steps.check_base_after_failure(ledger, self.job.base_key, base).map(|()| Event::Done)
    }

    /// Call it only after the tree's work is saved.
    fn put_tree_away(&mut self) -> Result<(), Error> {
        let (tree, filled) = (self.tree.clone(), self.filled.take());
        self.steps().put_away(&tree, filled)
    }

    /// Whoever settles the lease takes them from the row.
    fn note_conflicts(&mut self) {
        let mut conflicts = self.landing.conflicts.take();
        conflicts.truncate(MOST_FILES);
        let noted = self.own_row.update(|row| row.progress.conflicts = conflicts);
        noted.unwrap_or_else(|error| self.supervisor.log.note(error));
    }
}
