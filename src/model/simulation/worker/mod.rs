//! A worker. It drives the product's state machine, and performs one action in each step.

mod agent;
mod branch;
mod evidence;
mod lease;
mod queue;

use std::rc::Rc;

pub use self::queue::Notice;
use super::dispatcher::Job;
use super::faults::Fault;
use super::git::id;
use super::host::ALIVE;
use super::scenario::TTL;
use super::store::{LeaseWrite, Stored};
use super::tally::Path;
use super::{ItemIndex, Millis, Role, Simulation};
use crate::domain::attempt::{self, Action, Event, Rules, Stage};
use crate::domain::outcome::{Ending, Outcome, Progress};
use crate::domain::queue::Entry;
use crate::domain::worker::{Transition, Worker as Row};

/// How often a waiting worker renews its lease and its entry.
const HEARTBEAT: Millis = TTL / 3;

pub struct Worker {
    pub job: Job,
    rules: Rules,
    /// Unset only while the worker takes its step.
    position: Option<(Stage, Action)>,
    /// As it last wrote it.
    lease: Rc<Stored>,
    renewed_at: Millis,
    /// When the agent, check or pause that has begun will end.
    busy_until: Option<Millis>,
    entry: Option<Entry>,
    /// A change in the queue wakes it.
    watches_queue: bool,
    /// The leases that its landing carries, as it read them in the step before.
    fences: Option<Vec<LeaseWrite>>,
    /// A check of its result has failed although nothing is wrong with the commit.
    had_false_alarm: bool,
}

/// The event, or `None` while the action goes on.
type Performed = Result<Option<Event>, Outcome>;

impl Worker {
    fn item(&self) -> ItemIndex {
        self.job.order.item
    }

    fn trailer(&self) -> (ItemIndex, u32) {
        (self.item(), self.lease.record.generation)
    }

    /// Whether it is about to make something durable that only it knows of.
    pub fn is_at_risk(&self) -> bool {
        matches!(
            self.position.as_ref().map(|it| &it.1),
            Some(
                Action::Collect { .. }
                    | Action::MoveWithLease(..)
                    | Action::MoveBranch(_)
                    | Action::FindInTarget(_)
            )
        )
    }
}

impl Simulation {
    pub fn redeem(&mut self, job: Job) {
        if !self.hosts[job.host].advance(job.worker, Transition::Redeem) {
            return self.tally.reach(Path::JobRefused);
        }
        self.hosts[job.host].row(job.worker).process = Some(ALIVE.clone());
        let lease = match self.own_lease(&job) {
            Ok(lease) => lease,
            Err(outcome) => return self.end_row(job.host, job.worker, Transition::End, outcome),
        };
        let (record, history) = (&lease.stored.record, lease.stored.history());
        let rules = Rules {
            parents: job.order.parents.clone(),
            has_conflicted: !history.conflicts.is_empty(),
            is_rework: history.rework.is_some(),
            is_accepted: history.accepted.is_some(),
            may_send_back: self
                .scenario
                .retry_policy()
                .allows_another(record, history.result.is_none()),
            ..Rules::of(&self.scenario.config, &self.scenario.target)
        };
        let worker = Worker {
            job,
            rules,
            position: Some(attempt::begin(history.result.clone())),
            lease: lease.stored.clone(),
            renewed_at: lease.written_at,
            busy_until: None,
            entry: None,
            watches_queue: false,
            fences: None,
            had_false_alarm: false,
        };
        self.tally.attempts += 1;
        self.spawn(Role::Worker(worker.into()), 0);
    }

    pub fn work(&mut self, mut it: Box<Worker>) {
        let (stage, action) = it.position.take().unwrap();
        if let Action::End(outcome) = action {
            self.note_ending(&outcome);
            return self.end_row(it.job.host, it.job.worker, Transition::End, outcome);
        }
        if let Stage::Finish { .. } | Stage::Record { .. } = stage {
            self.leave_queue(&mut it);
        }
        it.watches_queue = false;
        let event = self.perform(&mut it, &action).unwrap_or_else(|it| Some(Event::Failed(it)));
        let Some(event) = event else {
            let idle = if it.watches_queue { HEARTBEAT } else { 0 };
            let delay =
                it.busy_until.map_or(idle, |end| end.saturating_sub(self.now).min(HEARTBEAT));
            it.position = Some((stage, action));
            return self.spawn(Role::Worker(it), delay);
        };
        let Job { host, worker, .. } = it.job;
        self.trace(format_args!("h{host} {worker} T{}: {action:?} -> {event:?}", it.item()));
        (it.busy_until, it.fences) = (None, None);
        it.position = Some(attempt::next(&it.rules, stage, event));
        self.spawn(Role::Worker(it), 0);
    }

    fn perform(&mut self, it: &mut Worker, action: &Action) -> Performed {
        // These two have failures of their own, after which the agent's work is kept.
        let may_fail = !matches!(action, Action::Collect { .. } | Action::SaveWork);
        if may_fail && it.busy_until.is_none() && self.meets(Fault::ActionFails) {
            return Err(Ending::Error.because("an action failed"));
        }
        let done = |()| Event::Done;
        Ok(Some(match action {
            Action::FindEarlierResult => self.find_earlier(it),
            Action::TakeUp { result, start } => self.take_up(it, result, id(start))?,
            Action::PrepareTree(_) => Event::Prepared(Vec::new()),
            Action::RestoreWork { work, start } => self.restore(it, work, id(start))?,
            Action::RunAgent(start) => return self.run_agent(it, id(start)),
            Action::Collect { .. } => self.collect(it)?,
            Action::FindProtected(result) => self.find_protected(result),
            Action::MakePack { result, .. } => self.pack(result),
            Action::Scan(result) => self.scan(it, result),
            Action::Check(commit) => return self.check(it, id(commit)),
            Action::CheckBase(base) => return self.check_base(it, id(base)),
            Action::Review(result) => return self.run_reviewer(it, result),
            Action::AddFlags(flags) => self.add_flags(it, flags),
            Action::ConfirmWanted => done(self.go_on(it)?),

            Action::PrepareBranch(result) => self.prepare_branch(it, result),
            Action::Rebase { result, base } => {
                Event::Collected(self.rebase(it, result, id(base))?)
            }
            Action::SetBranchAside => self.read_branch(it),
            Action::OpenPullRequest(published) => {
                self.tally.reach(Path::PullRequestOpened);
                Event::PullRequest(format!("pulls/{}", published.branch))
            }

            Action::JoinQueue(result) => self.join_queue(it, result),
            Action::AwaitTurn { place, since } => return self.await_turn(it, place, id(since)),
            Action::BackOff(_) => return self.back_off(it),
            Action::ReadTarget { since } => self.search_target(it, id(since)),
            Action::BuildCandidate { result, base } => {
                self.build_candidate(it, result, id(base))?
            }
            Action::TryCheckout { .. } if self.meets(Fault::DirtyCheckout) => {
                return Err(Ending::Blocked.because("the user's tree has changes"));
            }
            Action::LockCheckout { .. } => Event::Checkout(None),
            Action::FindInTarget(commit) => {
                Event::InTarget(self.git.contains(self.git.target, id(commit)))
            }

            Action::MoveWithLease(update, change) => {
                return self.move_with_lease(it, update, change);
            }
            Action::ProveCarried(update) => return self.prove_carried(it, update),
            Action::MoveBranch(update) => self.move_branch(it, update)?,
            Action::WriteLease(change) => done(self.write_lease(it, change)?),

            Action::ReadStopRequest => Event::StopRequest(self.row(it).stop.clone()),
            Action::SaveWork => {
                self.save_work(it.job.host, it.job.worker);
                Event::Done
            }
            Action::RemoveTree => {
                self.remove_tree(it.job.host, it.job.worker);
                Event::Done
            }
            Action::CompleteCheckouts
            | Action::ConfirmSettings
            | Action::TryCheckout { .. }
            | Action::RecordCheckout(_)
            | Action::ReleaseCheckout(_)
            | Action::UploadLargeFiles(_)
            | Action::End(_) => Event::Done,
        }))
    }

    /// Whether something that takes up to `longest` is over. The first call begins it.
    fn has_waited(&mut self, it: &mut Worker, longest: Millis) -> Result<bool, Outcome> {
        self.go_on(it)?;
        let end = it
            .busy_until
            .get_or_insert_with(|| self.now + self.dice.between(longest / 10, longest));
        Ok(self.now >= *end)
    }

    fn row(&mut self, it: &Worker) -> &mut Row {
        self.hosts[it.job.host].row(it.job.worker)
    }

    fn progress(&mut self, it: &Worker) -> &mut Progress {
        &mut self.row(it).progress
    }

    /// Something is really wrong with the result, so another agent may be paid.
    fn find_fault(&mut self, it: &Worker) {
        self.accounts[it.item()].has_sound_result = false;
    }

    fn note_ending(&mut self, outcome: &Outcome) {
        self.tally.reach(match outcome.ending {
            Ending::Displaced => Path::Displaced,
            Ending::CheckFailed => Path::CheckFailed,
            Ending::Conflict => Path::Conflict,
            Ending::SentBack => Path::SentBack,
            Ending::Review => Path::Published,
            _ => return,
        });
    }
}
