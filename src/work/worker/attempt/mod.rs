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
mod uncommitted;
mod wanted;

use std::path::{Path, PathBuf};

use tenure_lease::{ItemId, Record};
use tenure_lock::Guard;

use super::commit::HookScripts;
use super::own_row::OwnRow;
use super::setup::Steps;
use super::supervisor::Supervisor;
use crate::admit::job::{Job, Order};
use crate::base::error::Error;
use crate::base::{fault, files};
use crate::domain::attempt::{self, Action, BranchUpdate, Event, Rules, Stage};
use crate::domain::blame;
use crate::domain::config::Config;
use crate::domain::identity;
use crate::domain::lifecycle::History;
use crate::domain::outcome::Outcome;
use crate::domain::worker::{Task, Worker};
use crate::git::Author;
use crate::git::trailer::Trailer;
use crate::store::held_lease::HeldLease;
use crate::store::saved;
use crate::work::land::{Landing, forge};
use crate::work::tree::{Filled, Tree};

/// What the actions work with.
struct Attempt<'a> {
    job: &'a Job,
    order: &'a Order,
    item: ItemId,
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
    /// Held while this worker lands its result.
    turn: Option<Guard>,
    /// Held while the user's tree has to follow the target.
    checkout_lock: Option<Guard>,
}

pub fn run(job: &Job, order: &Order, own_row: &mut OwnRow, supervisor: &mut Supervisor) -> Outcome {
    let opened = Attempt::open(job, order, own_row, supervisor);
    match opened.and_then(|mut attempt| attempt.rebuild_dropped_work().map(|()| attempt)) {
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
        let author = Author::of(&repo.git())?;
        author
            .fallback_variables()
            .for_each(|(name, value)| supervisor.environment.set(name, value));
        let git = author.applied_to(repo.git());
        let tree = Tree::of(&own_row.row, &git);
        super::confine::close_push(own_row, supervisor)?;
        let landing = Landing {
            repo,
            git,
            target: &order.target,
            config: &job.config,
            trailer: trailer(&own_row.row, order, lease.record()),
            item: item.clone(),
            sign: author.gpg,
            backlog_paths: &order.backlog_paths,
        };
        let (turn, checkout_lock) = (None, None);
        Ok(Attempt {
            job,
            order,
            item,
            landing,
            author,
            own_row,
            supervisor,
            lease,
            tree,
            filled: None,
            hooks: HookScripts::default(),
            also_protected: order.agent.files(),
            proposed: false,
            turn,
            checkout_lock,
        })
    }

    fn drive(mut self) -> Outcome {
        let rules = Rules::of(&self.job.config, &self.order.target, &self.item);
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
                (self.turn, self.checkout_lock) = (None, None);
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
                Event::Failed(match self.full_disk() {
                    Some(disk) => blame::on_full_disk(failure, disk),
                    None => failure,
                })
            });
            (stage, action) = attempt::next(&rules, stage, event);
        }
    }

    fn perform(&mut self, action: Action) -> Result<Event, Outcome> {
        let Landing { git, target, .. } = &self.landing;
        let done = |()| Event::Done;
        Ok(match action {
            Action::FindEarlierResult => self.find_earlier()?,
            Action::CompleteCheckouts => done(self.complete_checkouts()?),
            Action::TakeUp(result) => Event::Packs(self.take_up(&result)?),
            Action::PrepareTree(start) => Event::Prepared(self.prepare_for_agent(&start)?),
            Action::RestoreWork { work, start } => {
                Event::Prepared(self.restore_work(work, &start)?)
            }
            Action::RunAgent(start) => Event::Packs(self.run_agent(&start)?),
            Action::Collect { start, by_setup } => {
                let collected = self.collect(&start, &by_setup);
                Event::Collected(self.conclude_collecting(collected)?)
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
            Action::Check(commit) => {
                let git = git.clone();
                done(self.steps().check(&git, &commit)?)
            }
            Action::CheckBase(base) => {
                // Other results can land meanwhile. This one will not.
                self.turn = None;
                let (OwnRow { ledger, row }, work) = (&self.own_row, &self.job.config.work);
                let (supervisor, lease) = (&mut *self.supervisor, Some(&mut self.lease));
                let mut steps = Steps { row, work, supervisor, lease };
                done(steps.check_base_after_failure(ledger, self.job.base_key, &base)?)
            }
            Action::AddFlag(flag) => {
                self.supervisor.log.note(&flag);
                done(self.own_row.update(|row| row.progress.flags = vec![flag])?)
            }
            Action::ConfirmWanted => done(self.confirm_wanted()?),

            Action::ComputePatchId(result) => {
                let patch = self.landing.patch_id(&result.base, &result.commit)?;
                fault::point("publishing");
                Event::PatchId(patch)
            }
            Action::Rebase { result, base } => {
                let (commit, id) = (self.landing.rebased(&result, &base)?, self.own_row.row.id);
                let result = saved::save(git, Some(&self.item), id, &base, &commit)?;
                self.own_row.update(|row| row.progress.result = Some(result.clone()))?;
                Event::Collected(result)
            }
            Action::SetBranchAside => Event::Branch(self.landing.set_branch_aside()?),
            Action::OpenPullRequest(published) => {
                fault::point("pushed");
                let (forge, description) =
                    (forge::of(&self.landing.repo, target), &self.order.description);
                let dropped = self.history().delivered.is_some();
                let url = forge::ensure_pull(
                    &*forge,
                    &published.branch,
                    &published.commit,
                    dropped,
                    description,
                )?;
                fault::point("requested");
                Event::PullRequest(url)
            }

            Action::WaitForTurn => done(self.wait_for_turn()?),
            Action::ReadTarget { since } => self.read_target(&since)?,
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
            Action::MoveBranch(update) => {
                fault::point("proven");
                let BranchUpdate { branch, old, new } = &update;
                let moved = self.move_branch(&update, |it| {
                    let Landing { target, git, .. } = &it.landing;
                    Ok(Event::Moved(target.swap(git, branch, old.as_ref(), new)?))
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
            Action::RemoveTree => {
                let (tree, filled) = (self.tree.clone(), self.filled.take());
                done(self.steps().put_away(&tree, filled)?)
            }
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

    /// Taking turns only saves checks whose result would be useless. The compare-and-swap on the
    /// target is what keeps landings right, so a suspended holder is waited for no longer than a
    /// check may take.
    fn wait_for_turn(&mut self) -> Result<(), Outcome> {
        let turns = self.job.home.lock_on("land", &self.landing.repo.git_dir)?;
        let longest = self.job.config.work.timeout;
        self.turn = self.supervisor.wait_for(&turns, longest, Some(&mut self.lease))?.ok();
        Ok(())
    }
}
