//! A dispatcher's steps. It reserves, claims and sends, and other processes run between those.

use std::collections::VecDeque;

use tenure_lease::{Holder, Record, Token};

use super::faults::Fault;
use super::host::{ALIVE, BLANK_ROW};
use super::store::{Lease, LeaseWrite, Push, Stored, Writer};
use super::tally::Path;
use super::{HostIndex, ItemIndex, Millis, Role, SECOND, Simulation};
use crate::domain::admission;
use crate::domain::lifecycle::{self, Parent};
use crate::domain::outcome::Ending;
use crate::domain::plan::DEFAULT_ROLE;
use crate::domain::worker::{Task, Transition, Worker as Row, WorkerId};

const TICK: Millis = 60 * SECOND;

pub struct Dispatcher {
    pub host: HostIndex,
    /// What is left to do of its last survey, whose facts may be out of date by now.
    errands: VecDeque<Errand>,
    /// It surveys again without a wait.
    is_outdated: bool,
}

pub enum Errand {
    Write(LeaseWrite),
    /// With the lease as it was surveyed.
    Reserve(Order, Option<Lease>),
    Claim(Job, LeaseWrite),
    Send(Job),
}

#[derive(Clone)]
pub struct Order {
    pub item: ItemIndex,
    pub launches: bool,
    pub parents: Vec<Parent>,
}

#[derive(Clone)]
pub struct Job {
    pub host: HostIndex,
    pub worker: WorkerId,
    pub token: Token,
    pub order: Order,
}

impl Dispatcher {
    pub fn new(host: HostIndex) -> Dispatcher {
        Dispatcher { host, errands: VecDeque::new(), is_outdated: false }
    }

    /// The reservation that it has made and not sent.
    pub fn unsent(&self) -> Option<WorkerId> {
        match self.errands.front()? {
            Errand::Claim(job, _) | Errand::Send(job) => Some(job.worker),
            Errand::Write(_) | Errand::Reserve(..) => None,
        }
    }
}

impl Simulation {
    pub fn dispatch(&mut self, mut it: Dispatcher) {
        let by = Writer::Dispatcher(it.host);
        match it.errands.pop_front() {
            None => {
                self.reconcile(it.host);
                (it.errands, it.is_outdated) = (self.survey(it.host).into(), false);
            }
            Some(Errand::Write(write)) => {
                // Whether it wins or not, only another survey can tell what follows.
                _ = self.push(Push::of_lease(by, write));
                it.is_outdated = true;
            }
            Some(Errand::Reserve(order, old)) => match self.reserve(it.host, order, old) {
                Some(claim) => it.errands.push_front(claim),
                None => self.tally.reach(Path::AdmissionRefused),
            },
            Some(Errand::Claim(job, claim)) => match self.push(Push::of_lease(by, claim)) {
                Ok(true) => it.errands.push_front(Errand::Send(job)),
                Ok(false) | Err(_) => {
                    self.tally.reach(Path::ClaimLost);
                    let outcome = Ending::Revoked.because("the claim was not won");
                    self.end_row(it.host, job.worker, Transition::Revoke, outcome);
                    it.is_outdated = true;
                }
            },
            Some(Errand::Send(job)) => self.send(job),
        }
        let sleep = if it.errands.is_empty() && !it.is_outdated { TICK } else { 0 };
        self.spawn(Role::Dispatcher(it), sleep);
    }

    pub fn wake_dispatchers(&mut self, host: HostIndex) {
        self.wake(|role| matches!(role, Role::Dispatcher(it) if it.host == host));
    }

    /// Returns the claim that has to follow, or `None` if admission refuses.
    fn reserve(&mut self, at: HostIndex, order: Order, old: Option<Lease>) -> Option<Errand> {
        let (now, moment, config) = (self.timestamp(), self.moment(), &self.scenario.host_config);
        let (host, item) = (&mut self.hosts[at], self.scenario.items[order.item].id.clone());
        admission::decide(config, &host.ledger, None, None, order.launches).ok()?;
        if host.ledger.workers.iter().any(|row| row.works_on(&item, &BLANK_ROW.repo)) {
            return None;
        }
        host.newest.0 += 1;
        let worker = host.newest;
        host.ledger.workers.push(Row {
            id: worker,
            task: Task::Item {
                item: item.clone(),
                role: DEFAULT_ROLE.into(),
                store: String::new(),
            },
            dispatcher: ALIVE.clone(),
            grace_ends: moment.plus(config.boot_grace),
            reserved_at: now,
            ..BLANK_ROW.clone()
        });
        let holder = Holder::attempt(&host.name, &host.name, &worker.to_string());
        // Its token is random, but tokens are only ever tested for equality.
        let mut fresh = Record::new(item, DEFAULT_ROLE, holder, self.scenario.config.lease.ttl);
        (fresh.claimed_at, fresh.renewed_at) = (now, now);
        let record = lifecycle::claim(fresh, old.as_ref().map(|it| &*it.stored.record));
        let (item, version, token) = (order.item, old.map(|it| it.version), record.token.clone());
        self.check_reservation(at);
        let claim = LeaseWrite { item, version, new: Stored::new(record) };
        Some(Errand::Claim(Job { host: at, worker, token, order }, claim))
    }

    fn send(&mut self, job: Job) {
        if let Some(row) = self.hosts[job.host].live_row(job.worker) {
            row.sent = true;
        }
        if self.meets(Fault::RepeatedJob) {
            let delay = self.dice.between(0, 2 * TICK);
            self.spawn(Role::Job(job.clone()), delay);
        }
        if !self.meets(Fault::LostJob) {
            self.spawn(Role::Job(job), 0);
        }
    }
}
