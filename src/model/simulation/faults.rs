//! The faults, and those of them that strike between two steps.

use super::dispatcher::Dispatcher;
use super::git::{Change, SHARED_FILES};
use super::host::DEAD;
use super::progress::Phase;
use super::scenario::TTL;
use super::{HostIndex, Millis, Process, Role, SECOND, Simulation};
use crate::domain::admission::Pause;
use crate::domain::outcome::Ending;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Fault {
    DispatcherDies,
    WorkerDies,
    RecoveryDies,
    HostDies,
    /// A process stands still, perhaps for longer than the TTL and the boot grace.
    Suspension,
    LostReply,
    LostWrite,
    LateWrite,
    /// Only the branch moves, or only the leases.
    TornPush,
    LostJob,
    RepeatedJob,
    /// One of a worker's actions ends in an error of Tenure's own.
    ActionFails,
    CommitFails,
    FlakyCheck,
    /// Every check fails for a while.
    BrokenChecks,
    SilentReviewer,
    /// The user's tree is in the way of a landing.
    DirtyCheckout,
    PersonCommits,
    Stop,
    Pause,
}

impl Fault {
    /// Relative to the others. One that has few occasions is more likely at each of them.
    fn weight(self) -> usize {
        match self {
            Fault::SilentReviewer | Fault::TornPush | Fault::RecoveryDies => 60,
            Fault::CommitFails | Fault::DirtyCheckout => 30,
            Fault::FlakyCheck | Fault::LostJob | Fault::RepeatedJob => 10,
            Fault::LostReply | Fault::LostWrite | Fault::LateWrite => 5,
            Fault::WorkerDies | Fault::ActionFails | Fault::Suspension => 2,
            Fault::DispatcherDies | Fault::PersonCommits | Fault::Stop => 1,
            Fault::HostDies | Fault::BrokenChecks | Fault::Pause => 1,
        }
    }
}

impl Simulation {
    /// Whether the fault happens now. It is counted if so.
    pub fn meets(&mut self, fault: Fault) -> bool {
        self.meets_more_often(fault, 1)
    }

    fn meets_more_often(&mut self, fault: Fault, times: usize) -> bool {
        let odds = self.scenario.steps_per_fault * 10;
        let happens = self.phase == Phase::Faults && self.dice.below(odds) < fault.weight() * times;
        if happens {
            self.trace(format_args!("fault: {fault:?}"));
            *self.tally.faults.entry(fault).or_default() += 1;
        }
        happens
    }

    /// Gives the process back, unless a fault keeps it from taking its step.
    pub fn unless_struck(&mut self, role: Role) -> Option<Role> {
        let Some(host) = role.host().filter(|_| self.phase == Phase::Faults) else {
            return Some(role);
        };
        // Few steps lie in the gaps that matter most, so those get more than their share.
        let times = if matches!(&role, Role::Worker(it) if it.is_at_risk()) { 10 } else { 1 };
        let death = match role {
            Role::Dispatcher(_) => Some(Fault::DispatcherDies),
            Role::Worker(_) => Some(Fault::WorkerDies),
            Role::Recovery(_) => Some(Fault::RecoveryDies),
            Role::Job(_) | Role::LatePush(_) | Role::Person => None,
        };
        if death.is_some_and(|fault| self.meets_more_often(fault, times)) {
            self.kill(role, 5 * SECOND);
            self.wake_dispatchers(host);
        } else if self.meets_more_often(Fault::Suspension, times) {
            let suspended_until = self.now + self.dice.between(SECOND, 3 * TTL);
            self.processes.push(Process { role, due: self.now, suspended_until });
        } else if self.dice.one_in(4) && self.meets(Fault::HostDies) {
            let downtime = self.dice.between(SECOND, 3 * TTL);
            let others = self.processes.extract_if(.., |it| it.role.host() == Some(host));
            let all = Vec::from_iter(others.map(|it| it.role).chain([role]));
            all.into_iter().for_each(|role| self.kill(role, downtime));
        } else {
            if self.dice.one_in(2) {
                self.disturb(host, &role);
            }
            return Some(role);
        }
        None
    }

    /// A dispatcher is started again after `downtime`.
    fn kill(&mut self, role: Role, downtime: Millis) {
        match role {
            Role::Dispatcher(it) => {
                if let Some(row) = it.unsent().and_then(|id| self.hosts[it.host].live_row(id)) {
                    row.dispatcher = DEAD.clone();
                }
                let role = Role::Dispatcher(Dispatcher::new(it.host));
                self.processes.push(Process {
                    role,
                    due: self.now,
                    suspended_until: self.now + downtime,
                });
            }
            Role::Worker(it) => {
                self.hosts[it.job.host].row(it.job.worker).process = Some(DEAD.clone());
                self.abandon_entry(&it.job);
            }
            Role::Recovery(it) => self.hosts[it.host].row(it.worker).process = Some(DEAD.clone()),
            Role::Job(_) | Role::LatePush(_) | Role::Person => {}
        }
    }

    /// The faults that leave every process running.
    fn disturb(&mut self, host: HostIndex, role: &Role) {
        if self.meets_more_often(Fault::PersonCommits, 3) {
            let file = self.dice.one_in(3).then(|| self.dice.below(SHARED_FILES.len()));
            let change = self.git.add_change(Change { file, ..Change::default() });
            let commit = self.git.commit(change, self.git.target, host);
            self.move_target(commit);
        } else if self.scenario.has_check() && self.meets(Fault::BrokenChecks) {
            self.checks_fail_until = self.now + self.dice.between(SECOND, 90 * SECOND);
        } else if self.meets(Fault::Pause) {
            self.hosts[host].ledger.pause =
                Some(Pause { since: self.timestamp(), why: None, pack: None });
        } else if let Role::Worker(it) = role
            && self.meets(Fault::Stop)
        {
            self.hosts[host].row(it.job.worker).stop = Some(Ending::Stopped.because("by a person"));
        }
    }
}
