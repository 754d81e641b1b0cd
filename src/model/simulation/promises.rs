//! The promises, checked at each step that could break one. They go by what really happened in the
//! modelled world, and never by what the product believes.

use std::fmt;

use tenure_lease::{Record, State, Token};

use super::git::{CommitId, Quality, id};
use super::scenario::Store;
use super::store::{BranchMove, Stored, Writer};
use super::tally::Path;
use super::{HostIndex, ItemIndex, Role, Simulation};
use crate::domain::feedback::{AttemptId, Message};
use crate::domain::outcome::Ending;
use crate::domain::worker::WorkerId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    LiveHolderIsNotRobbed,
    OneWorkerPerItemAndHost,
    AdmissionBinds,
    LandsAtMostOnce,
    LandsOnlyFromItsHolder,
    LandsAfterItsDependency,
    WorkIsNeverLost,
    TargetMovesOnlyToCheckedCommits,
    DoneMeansInTarget,
    /// A change to the tests' verdict, a secret and an edit of a protected file.
    PersonDecidesWhatIsHeld,
    QuestionAndAnswerArrive,
    NoAgentIsPaidAgain,
    PaidRunsHaveALimit,
    MissingReviewIsNoApproval,
    Progress,
}

#[derive(Debug, PartialEq)]
pub struct Breach {
    pub promise: Promise,
    pub detail: String,
}

/// What has really happened to an item.
#[derive(Debug, Clone, Default)]
pub struct Account {
    /// Since a person last gave it new attempts.
    pub paid_runs: usize,
    /// The claim under which the last of them began.
    last_paid: Option<Token>,
    /// An agent has finished, and nothing has been found wrong with its work.
    pub has_sound_result: bool,
    /// The claim whose agent asked, and what it asked.
    pub question: Option<(Token, String)>,
    /// What the next agent has to be told.
    pub answer: Option<String>,
}

impl Account {
    pub fn start_afresh(&mut self) {
        (self.paid_runs, self.has_sound_result) = (0, false);
    }
}

impl Simulation {
    pub fn require(&mut self, holds: bool, promise: Promise, detail: fmt::Arguments<'_>) {
        if !holds && self.breach.is_none() {
            self.breach = Some(Breach { promise, detail: format!("at {} ms, {detail}", self.now) });
        }
    }

    /// After every step.
    pub fn check_hosts(&mut self) {
        let (mut worked, mut twice) = (0_u64, None);
        for process in &self.processes {
            if let Role::Worker(worker) = &process.role {
                let bit = 1 << (worker.job.host * self.leases.len() + worker.job.order.item);
                twice = if worked & bit == 0 { twice } else { Some(worker.job.order.item) };
                worked |= bit;
            }
        }
        self.require(
            twice.is_none(),
            Promise::OneWorkerPerItemAndHost,
            format_args!("item {twice:?}"),
        );
    }

    /// After the host has got a new row.
    pub fn check_reservation(&mut self, host: HostIndex) {
        let ledger = &self.hosts[host].ledger;
        let busy = ledger.workers.iter().filter(|row| row.queue_checks.is_none()).count();
        let fits = ledger.pause.is_none() && busy <= self.scenario.host_config.max_workers;
        self.require(fits, Promise::AdmissionBinds, format_args!("h{host} is paused or full"));
    }

    /// Before an agent starts under this lease.
    pub fn check_launch(&mut self, item: ItemIndex, lease: &Stored) {
        self.accounts[item].paid_runs += 1;
        self.accounts[item].last_paid = Some(lease.record.token.clone());
        let Account { paid_runs, has_sound_result, answer, .. } = self.accounts[item].clone();
        self.require(
            !has_sound_result,
            Promise::NoAgentIsPaidAgain,
            format_args!("T{item} has a result"),
        );
        let is_within = paid_runs <= 2 * self.scenario.config.work.attempts;
        self.require(
            is_within,
            Promise::PaidRunsHaveALimit,
            format_args!("run {paid_runs} of T{item}"),
        );
        if let Some(answer) = answer {
            let mut told = lease.history().feedback.iter().map(|it| &it.message);
            let is_told =
                told.any(|it| matches!(it, Message::Answer { text, .. } if *text == answer));
            self.require(
                is_told,
                Promise::QuestionAndAnswerArrive,
                format_args!("T{item} lacks {answer}"),
            );
            self.accounts[item].answer = None;
            self.tally.reach(Path::Answered);
        }
    }

    /// Before a tree is removed.
    pub fn check_removal(&mut self, host: HostIndex, worker: WorkerId) {
        let is_safe = !self.hosts[host].trees.contains_key(&worker)
            || self.hosts[host].row(worker).progress.saved.is_some();
        self.require(
            is_safe,
            Promise::WorkIsNeverLost,
            format_args!("the tree of h{host} {worker}"),
        );
    }

    /// Before the item's lease becomes `new`.
    pub fn check_lease_write(&mut self, by: Writer, item: ItemIndex, new: &Stored) {
        if new.record.state == State::Done {
            let commit = new.history().landed.as_ref().map(id);
            let is_there = commit.is_some_and(|it| self.git.contains(self.git.target, it));
            let is_there = is_there && self.git.has_landed(item);
            self.require(
                is_there,
                Promise::DoneMeansInTarget,
                format_args!("T{item} at {commit:?}"),
            );
        }
        let Some(old) = self.leases[item].clone() else { return };
        let record = &old.stored.record;
        let holder = AttemptId::of(&record.holder).expect("only attempts claim");
        let home = self.hosts.iter().position(|host| host.name == holder.ledger).unwrap();
        let (is_held, has_expired) = (record.state.is_held(), old.has_expired(self.now));
        let is_foreign = matches!(by, Writer::Dispatcher(host) if host != home);
        let may_write = match by {
            Writer::Worker => is_held && record.token == new.record.token,
            _ if is_foreign => !is_held || has_expired,
            _ => !is_held || self.hosts[home].live_row(holder.worker).is_none(),
        };
        self.require(may_write, Promise::LiveHolderIsNotRobbed, format_args!("T{item}, by {by:?}"));
        if is_foreign && has_expired {
            self.forget_silent_host(item, &old.stored, new);
        }
        self.check_question(item, new);
    }

    /// What only a silent host knows is lost to the others, once they have waited for a TTL.
    fn forget_silent_host(&mut self, item: ItemIndex, old: &Stored, new: &Stored) {
        let account = &mut self.accounts[item];
        account.has_sound_result &= new.history().result.is_some();
        if old.record.state.is_held() {
            self.tally.reach(Path::TakenOver);
            account.question = None;
            // Such a lease looks like that of a worker with no agent, so its run is not counted.
            let hides_run = old.record.state == State::Held && old.history().result.is_some();
            if hides_run && account.last_paid.as_ref() == Some(&old.record.token) {
                account.paid_runs -= 1;
            }
        }
    }

    /// The claim under which an agent asked has to end parked, with the question.
    fn check_question(&mut self, item: ItemIndex, new: &Stored) {
        let Record { token, state, .. } = &*new.record;
        let is_settled = |it: &mut (Token, String)| it.0 == *token && !state.is_held();
        let Some((_, question)) = self.accounts[item].question.take_if(is_settled) else { return };
        let setback = new.history().setback.as_ref().filter(|_| *state == State::Parked);
        let is_told =
            setback.is_some_and(|it| it.cause == question || it.ending == Ending::Stopped);
        self.require(
            is_told,
            Promise::QuestionAndAnswerArrive,
            format_args!("T{item} lost {question}"),
        );
    }

    /// Before a worker moves the target.
    pub fn check_landing(&mut self, update: &BranchMove) {
        let (old, new) = (self.git.target, update.new);
        let is_forward = self.git.contains(new, old);
        self.require(is_forward, Promise::WorkIsNeverLost, format_args!("{new} lacks {old}"));
        let commit = &self.git.commits[new];
        let is_checked = !self.scenario.has_check() || (commit.was_checked && commit.passes());
        self.require(
            is_checked,
            Promise::TargetMovesOnlyToCheckedCommits,
            format_args!("commit {new}"),
        );
        let landed = Vec::from_iter(self.git.history(new).take_while(|it| *it > old));
        if landed.len() > 1 {
            self.tally.reach(Path::BatchLanded);
        }
        landed.into_iter().for_each(|commit| self.check_landed(commit, &update.claims));
    }

    fn check_landed(&mut self, commit: CommitId, claims: &[(ItemIndex, Token)]) {
        let change = self.git.change_of(commit).clone();
        let (item, _) = change.trailer.expect("a worker lands only results");
        let record = &self.leases[item].as_ref().unwrap().stored.record;
        let is_held = record.state.is_held() && claims.contains(&(item, record.token.clone()));
        let is_held_back = matches!(
            change.quality,
            Quality::WeakensTests | Quality::HasSecret | Quality::EditsProtectedFile
        );
        let needs_review = self.scenario.config.review.agent.is_some() && !change.passed_review;
        let promises = [
            (!self.git.has_item(self.git.parent(commit), item), Promise::LandsAtMostOnce),
            (is_held || self.scenario.store == Store::Separate, Promise::LandsOnlyFromItsHolder),
            (
                self.scenario.dependency_of(item).is_none_or(|it| self.git.has_landed(it)),
                Promise::LandsAfterItsDependency,
            ),
            (change.is_accepted || !is_held_back, Promise::PersonDecidesWhatIsHeld),
            (change.is_accepted || !needs_review, Promise::MissingReviewIsNoApproval),
        ];
        for (holds, promise) in promises {
            self.require(
                holds,
                promise,
                format_args!("T{item} lands as commit {commit}: {change:?}"),
            );
        }
        self.tally.reach(if change.is_accepted {
            Path::AcceptedAndLanded
        } else {
            Path::LandedUnattended
        });
    }
}
