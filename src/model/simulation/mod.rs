//! A seeded simulation of several hosts that work one backlog, with faults.
//!
//! The product's own functions make the decisions: the attempt's state machine, the plan, admission,
//! the queue's turns and every change to a lease. Git, the lease store, agents, checks, the clock and
//! people are modelled. One process takes one step at a time, and the seed decides all that happens.

mod dice;
mod dispatcher;
mod faults;
mod git;
mod host;
mod person;
mod progress;
mod promises;
mod scenario;
mod store;
mod survey;
mod tally;
mod tests;
mod worker;

use std::time::Duration;

use jiff::Timestamp;

use self::dice::Dice;
use self::dispatcher::{Dispatcher, Job};
use self::git::Git;
use self::host::{Host, Recovery};
use self::progress::Phase;
use self::promises::{Account, Breach};
use self::scenario::{Flaw, Scenario};
use self::store::{Lease, Push};
use self::tally::Tally;
use self::worker::{Notice, Worker};

/// A duration, or a time since the round began.
type Millis = u64;
const SECOND: Millis = 1000;
/// Indexes into the scenario's items and the simulation's hosts.
type ItemIndex = usize;
type HostIndex = usize;

struct Simulation {
    scenario: Scenario,
    dice: Dice,
    now: Millis,
    phase: Phase,
    phase_began: Millis,
    git: Git,
    leases: Vec<Option<Lease>>,
    /// The merge queue's entries.
    board: Vec<Notice>,
    hosts: Vec<Host>,
    /// All but the one that is taking its step.
    processes: Vec<Process>,
    checks_fail_until: Millis,
    accounts: Vec<Account>,
    breach: Option<Breach>,
    tally: Tally,
    is_traced: bool,
}

struct Process {
    role: Role,
    /// When it takes its next step.
    due: Millis,
    suspended_until: Millis,
}

enum Role {
    Dispatcher(Dispatcher),
    Job(Job),
    Worker(Box<Worker>),
    Recovery(Recovery),
    /// A write that is still on its way, although its sender has given up.
    LatePush(Push),
    Person,
}

impl Role {
    fn host(&self) -> Option<HostIndex> {
        match self {
            Role::Dispatcher(it) => Some(it.host),
            Role::Job(it) => Some(it.host),
            Role::Worker(it) => Some(it.job.host),
            Role::Recovery(it) => Some(it.host),
            Role::LatePush(_) | Role::Person => None,
        }
    }
}

impl Simulation {
    fn new(seed: u64, flaw: Option<Flaw>) -> Simulation {
        let mut dice = Dice::new(seed);
        let scenario = Scenario::draw(&mut dice, flaw);
        let items = scenario.items.len();
        let mut it = Simulation {
            dice,
            now: 0,
            phase: Phase::Faults,
            phase_began: 0,
            git: Git::new(items),
            leases: vec![None; items],
            board: Vec::new(),
            hosts: (0..scenario.hosts).map(Host::new).collect(),
            processes: Vec::new(),
            checks_fail_until: 0,
            accounts: vec![Account::default(); items],
            breach: None,
            tally: Tally::default(),
            is_traced: false,
            scenario,
        };
        for at in 0..it.scenario.dispatchers {
            it.spawn(Role::Dispatcher(Dispatcher::new(at % it.hosts.len())), 0);
        }
        it.spawn(Role::Person, 0);
        it
    }

    /// Runs until every item is done, or a promise is broken.
    fn run(mut self) -> Result<Tally, Breach> {
        while self.phase != Phase::Over {
            self.step();
            self.check_hosts();
            if let Some(breach) = self.breach {
                return Err(breach);
            }
        }
        Ok(Tally { rounds: 1, ..self.tally })
    }

    fn step(&mut self) {
        let times = self.processes.iter().map(|it| it.due.max(it.suspended_until));
        let (time, at) = times.zip(0..).min().expect("the person never leaves");
        let role = self.processes.swap_remove(at).role;
        self.now = time;
        self.tally.steps += 1;
        match self.unless_struck(role) {
            Some(Role::Dispatcher(it)) => self.dispatch(it),
            Some(Role::Job(it)) => self.redeem(it),
            Some(Role::Worker(it)) => self.work(it),
            Some(Role::Recovery(it)) => self.recover(it),
            Some(Role::LatePush(it)) => _ = self.apply(it),
            Some(Role::Person) => self.visit(),
            None => {}
        }
    }

    /// Its next step comes a random moment after `delay`, which is what varies the interleaving.
    fn spawn(&mut self, role: Role, delay: Millis) {
        let due = self.now + delay + self.dice.between(1, 200);
        self.processes.push(Process { role, due, suspended_until: 0 });
    }

    fn wake(&mut self, is_waiting: impl Fn(&Role) -> bool) {
        for process in self.processes.iter_mut().filter(|it| is_waiting(&it.role)) {
            process.due = process.due.min(self.now + self.dice.between(1, 2 * SECOND));
        }
    }

    fn timestamp(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_millis(self.now)
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.scenario.flaw == Some(flaw)
    }

    fn trace(&self, what: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>9} {what}", self.now);
        }
    }
}
