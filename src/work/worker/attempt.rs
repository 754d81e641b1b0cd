//! One attempt at an item: a fresh tree, the agent, one commit, the check, the landing.

use std::time::Duration;

use jiff::Timestamp;
use tenure_lease::{ItemId, State};
use tenure_lock::{Guard, Lock};

use super::own_row::OwnRow;
use super::result::LeftOut;
use super::supervisor::Supervisor;
use super::tree::Tree;
use crate::admit::job::{Job, Order};
use crate::agent;
use crate::backlog::{self, Status};
use crate::base::error::Error;
use crate::domain::lifecycle::{self, History, RetryPolicy};
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::pack_id::PackId;
use crate::domain::worker::{Checkout, Task};
use crate::git::trailer::Trailer;
use crate::git::{Author, Oid};
use crate::store::held_lease::HeldLease;
use crate::store::ledger::{Event, Kind, Ledger};
use crate::store::pack::Packs;
use crate::work::land::{self, Landing, Site};

/// How much of the last attempt's diff goes into the prompt.
const DIFF_SHOWN: usize = 20_000;

pub struct Attempt<'a> {
    job: &'a Job,
    pub(super) order: &'a Order,
    pub(super) item: &'a ItemId,
    pub(super) landing: &'a Landing<'a>,
    pub(super) own_row: &'a mut OwnRow,
    pub(super) supervisor: &'a mut Supervisor,
    pub(super) lease: HeldLease,
    pub(super) tree: Tree,
    /// What the agent proposed.
    packs: Vec<PackId>,
}

pub fn run(
    job: &Job,
    order: &Order,
    own_row: &mut OwnRow,
    supervisor: &mut Supervisor,
) -> Result<Outcome, Outcome> {
    let (repo, task) = (own_row.row.repo.clone(), own_row.row.task.clone());
    let Task::Item { item, store, .. } = &task else {
        return Err(Error::failed("the reservation is not for an item").into());
    };
    let lease = HeldLease::take(&repo.root, store, item, &order.token)?;
    let author = Author::of(&repo.git())?;
    author.stand_ins().for_each(|(name, value)| supervisor.environment.set(name, value));
    let git = author.applied_to(repo.git());
    let tree = Tree::of(&own_row.row, &git);
    let trailer = Trailer::new(item, lease.record().generation);
    super::confine::close_push(own_row, supervisor)?;
    let landing = Landing {
        repo: &repo,
        git,
        target: &order.target,
        config: &job.config,
        trailer,
        sign: author.gpg,
        description: &order.description,
        backlog_paths: &order.backlog_paths,
        scripts: order.agent.files(),
    };
    let mut attempt = Attempt {
        job,
        order,
        item,
        landing: &landing,
        own_row,
        supervisor,
        lease,
        tree,
        packs: Vec::new(),
    };
    let outcome = attempt.work().unwrap_or_else(|outcome| outcome);
    Ok(attempt.conclude(outcome))
}

impl Attempt<'_> {
    fn work(&mut self) -> Result<Outcome, Outcome> {
        let base = match self.landing.begin(self)? {
            land::Start::Finished(outcome) => return Ok(outcome),
            land::Start::From(base) => base,
        };
        let result = match History::of(self.lease.record()).result {
            Some(result) => {
                self.supervisor.log.note(format_args!("landing the saved result {}", result.name));
                self.own_row.drain(None)?;
                let waiting = Packs::of(&self.own_row.row.repo)
                    .readable(crate::store::pack::State::Waiting)?;
                let own =
                    waiting.into_iter().filter(|pack| pack.origin.item.as_ref() == Some(self.item));
                self.packs = own.map(|pack| pack.id).collect();
                result
            }
            None => match self.make_result(&base) {
                Ok(result) => result,
                // A proposal counts as the attempt's result.
                Err(outcome) if outcome.ending == Ending::NoChange && !self.packs.is_empty() => {
                    return self.landing.await_packs(self, None);
                }
                Err(outcome) => return Err(outcome),
            },
        };
        crate::base::fault::point("saved");
        self.landing.land(self, &result, &base)
    }

    fn make_result(&mut self, base: &Oid) -> Result<Saved, Outcome> {
        let number = self.lease.record().attempts + 1;
        self.supervisor.log.note(format_args!(
            "attempt {number} at {}, from {}",
            self.item,
            base.short()
        ));
        self.own_row.note(|row| row.base = Some(base.clone()))?;
        self.prepare(base, Ending::NotStarted)
            .map_err(|outcome| outcome.error_means(Ending::NotStarted))?;
        let mut left_out = LeftOut {
            paths: [&self.order.backlog_paths[..], &self.job.config.work.copy].concat(),
            by_setup: Vec::new(),
        };
        if self.job.config.work.setup.is_some() {
            left_out.by_setup = self.tree.git.differences(base, &self.tree.snapshot()?)?;
            self.tree.git.run(&["reset", "-q"])?;
        }
        let prompt = self.order.prompt.clone() + &self.recall(base);
        let lease = Some(&mut self.lease);
        let launched = super::launch(
            self.job,
            &self.order.agent,
            prompt.as_bytes(),
            self.own_row,
            self.supervisor,
            lease,
        );
        let proposals = super::confine::proposals(self.own_row);
        launched?;
        self.packs = proposals?.into_iter().map(|pack| pack.id).collect();
        self.collect(base, &left_out).map_err(|outcome| outcome.error_means(Ending::CommitFailed))
    }

    fn prepare(&mut self, commit: &Oid, failure: Ending) -> Result<(), Outcome> {
        self.tree.show(commit)?;
        if let Some(file) =
            self.tree.copy_in(&self.own_row.row.repo.root, &self.job.config.work.copy)?
        {
            self.supervisor.environment.configure_git("core.excludesFile", file);
        }
        let setup = self.job.config.work.setup.as_ref();
        self.supervisor.shell("setup", setup, &self.tree.root, failure, Some(&mut self.lease))
    }

    /// What to tell of the last attempt. If that was interrupted, its work is put back as well.
    fn recall(&self, base: &Oid) -> String {
        let Some(mut previous) = History::of(self.lease.record()).previous else {
            return String::new();
        };
        if previous.outcome.output.is_empty() {
            // A shared store is not given the output, but the attempt may have been this host's.
            let rows = self.own_row.ledger.attempts(self.item, Some(&self.own_row.row.repo));
            let outcomes = rows.into_iter().flatten().filter_map(|row| row.outcome);
            let same = outcomes.rev().find(|it| it.cause == previous.outcome.cause);
            previous.outcome.output = same.map(|it| it.output).unwrap_or_default();
        }
        let git = &self.tree.git;
        let restore = |saved: &Saved| {
            let merged = land::replay(git, saved, base).ok()?.ok()?;
            git.run(&["read-tree", "-m", "-u", "HEAD", merged.as_str()]).ok()
        };
        let saved = previous.saved.as_ref();
        let continued =
            previous.outcome.ending == Ending::Interrupted && saved.and_then(restore).is_some();
        // The work may be on another host. The reason alone is still worth telling.
        let diff = saved
            .and_then(|s| git.run(&["diff-tree", "-p", s.base.as_str(), s.commit.as_str()]).ok());
        let mut diff = diff.unwrap_or_default();
        if diff.len() > DIFF_SHOWN {
            diff.truncate(diff.floor_char_boundary(DIFF_SHOWN));
            diff += "\n[the rest is cut]";
        }
        agent::tell_of_previous(&previous, &diff, continued)
    }

    fn confirm_wanted(&self) -> Result<(), Outcome> {
        let (root, settings) = (&self.own_row.row.repo.root, &self.job.config.backlog);
        if self
            .order
            .backlog_fingerprint
            .as_ref()
            .is_some_and(|fingerprint| fingerprint.is_current(root, settings))
        {
            return Ok(());
        }
        let backlog = backlog::read(root, settings);
        let backlog = backlog.map_err(|error| Ending::Undelivered.because(error.message))?;
        match backlog.items.iter().find(|item| item.id == *self.item).map(|item| &item.status) {
            Some(Status::Open | Status::Waiting(_)) => Ok(()),
            Some(Status::Done) => {
                Err(Ending::Withdrawn.because("the backlog says that it is done"))
            }
            Some(Status::Skipped(why)) => Err(Ending::Withdrawn.because(why)),
            None => Err(Ending::Withdrawn.because("it is no longer in the backlog")),
        }
    }

    /// Saves what is not saved, settles the lease and removes the tree, in that order.
    fn conclude(mut self, outcome: Outcome) -> Outcome {
        let mut outcome = self.own_row.as_asked(outcome);
        let kept = super::recover::save_work(self.own_row, &self.tree).err();
        if let Some(error) = &kept {
            self.tree.tell_kept(&mut outcome.cause, error);
        }
        crate::base::fault::point("settling");
        let (row, retry_policy) = (&self.own_row.row, RetryPolicy::of(&self.job.config.work));
        let last = self.lease.record();
        if let Some(next) =
            lifecycle::release(last, &outcome, &row.progress, retry_policy, Timestamp::now())
        {
            // If this fails, a dispatcher settles the lease from the row.
            match self.lease.write(next) {
                Ok(()) if self.lease.record().state == State::Parked => {
                    let event = Event::new(Kind::Parked, &outcome).of(row);
                    let _ = self.own_row.ledger.lock(|locked| locked.record(&event));
                }
                Ok(()) => {}
                Err(failure) => self.supervisor.log.note(failure),
            }
        }
        crate::base::fault::point("settled");
        if kept.is_none()
            && let Err(error) = self.tree.remove()
        {
            self.supervisor.log.note(error);
        }
        outcome
    }
}

impl Site for Attempt<'_> {
    fn lease(&mut self) -> &mut HeldLease {
        &mut self.lease
    }

    fn row(&self) -> &crate::domain::worker::Worker {
        &self.own_row.row
    }

    fn packs(&mut self) -> &mut Vec<PackId> {
        &mut self.packs
    }

    fn ledger(&self) -> &Ledger {
        &self.own_row.ledger
    }

    fn wait_for(&mut self, lock: &Lock, longest: Duration) -> Result<Option<Guard>, Outcome> {
        Ok(self.supervisor.wait_for(lock, longest, Some(&mut self.lease))?.ok())
    }

    /// The tree is emptied and set up again, so nothing that is not in the commit can help it pass.
    fn verify(&mut self, commit: &Oid) -> Result<(), Outcome> {
        if let Some(check) = &self.job.config.work.check {
            self.prepare(commit, Ending::CheckFailed)?;
            let (dir, lease) = (&self.tree.root, Some(&mut self.lease));
            self.supervisor.shell("check", Some(check), dir, Ending::CheckFailed, lease)?;
        }
        self.supervisor.go_on(Some(&mut self.lease))?;
        self.confirm_wanted()
    }

    fn intend(&mut self, checkout: Option<Checkout>) -> Result<(), Outcome> {
        Ok(self.own_row.note(|row| row.checkout = checkout)?)
    }
}
