//! The state: the hosts' ledgers and processes, one lease, one target, and what is under way.
//!
//! The product never writes the same version of a lease twice. So instead of a version, whoever
//! read the lease has a flag, `current`, which every write clears.

use tenure_lock::Verdict;

use super::Scenario;
use super::dispatcher::Dispatcher;
use super::store::{Target, Write};
use super::worker::Worker;
use crate::domain::outcome::Ending;
use crate::domain::worker::{Transition, WorkerState};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    A,
    B,
}

/// Names a row, its attempt and its claim. A number is used again once nothing refers to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub Host, pub u8);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// `tenure run` on the one item.
    Item,
    /// One `tenure dispatch` into the user's tree.
    Tree,
}

/// A commit of the target, by how many were added up to it.
pub type Height = u8;

/// A result, whose commits only the host that made it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HostResult {
    pub host: Host,
    pub base: Height,
    /// Tenure could not commit it.
    pub uncommitted: bool,
}

/// Stands for a real lease record, which the product keeps under `number`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lease {
    pub number: usize,
    pub claim: Id,
    pub held: bool,
    pub result: Option<HostResult>,
    /// Set if the record says done.
    pub landed: Option<Height>,
}

/// What can differ between ledger rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub id: Id,
    pub kind: Kind,
    pub state: WorkerState,
    pub sent: bool,
    pub dispatcher: Verdict,
    pub grace_over: bool,
    pub process: Option<Verdict>,
    pub launched: bool,
    pub result: Option<HostResult>,
    pub ending: Option<Ending>,
}

impl Row {
    /// `false` if another process changed the row first.
    pub fn advance(&mut self, step: Transition) -> bool {
        self.state.after(step).map(|state| self.state = state).is_some()
    }

    pub fn end(&mut self, step: Transition, ending: Ending) {
        if self.advance(step) {
            self.ending = Some(ending);
        }
    }
}

/// A row, and the processes and messages that belong to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Attempt {
    pub row: Row,
    /// Copies of its job on their way through the daemon.
    pub jobs: u8,
    pub worker: Option<Worker>,
    /// An agent runs. It outlives a worker that is killed.
    pub agent: bool,
}

impl Attempt {
    pub fn goes_on(&self) -> bool {
        self.row.state.is_live() || self.worker.is_some() || self.agent
    }
}

/// What a step did that the state after it does not show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    LandedWithoutLease,
    FreedAnothersClaim,
    RobbedLocalHolder,
    DisplacedLiveHolder,
    ClaimLost,
    TicketRefused,
    WorkRestored,
    FencedOut,
    LateReleaseRefused,
    OwnWriteFound,
    LateWriteApplied,
    TrailerFound,
    OrphanEnded,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct World {
    pub lease: Option<Lease>,
    pub target: Target,
    /// Writes that were given up on, and can still apply.
    pub late: Vec<Write>,
    pub dispatchers: Vec<Dispatcher>,
    /// Ordered by id.
    pub attempts: Vec<Attempt>,
    /// A host that never returns.
    pub lost: Option<Host>,
    pub faults_left: u8,
    /// Of the last step alone.
    pub events: Vec<Event>,
}

impl World {
    pub fn new(scenario: &Scenario) -> World {
        let dispatcher = |&(host, kind)| Dispatcher::new(host, kind);
        World {
            lease: None,
            target: Target::default(),
            late: Vec::new(),
            dispatchers: scenario.dispatchers.iter().map(dispatcher).collect(),
            attempts: Vec::new(),
            lost: None,
            faults_left: scenario.faults,
            events: Vec::new(),
        }
    }

    pub fn find(&self, id: Id) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.row.id == id)
    }

    pub fn attempt(&mut self, id: Id) -> &mut Attempt {
        self.attempts.iter_mut().find(|attempt| attempt.row.id == id).unwrap()
    }

    pub fn ledger(&self, host: Host) -> Vec<Row> {
        self.attempts.iter().map(|attempt| attempt.row).filter(|row| row.id.0 == host).collect()
    }

    pub fn holder(&self) -> Option<Id> {
        self.lease.filter(|lease| lease.held).map(|lease| lease.claim)
    }

    pub fn reserve(&mut self, host: Host, kind: Kind) -> Id {
        let id = (1..).map(|number| Id(host, number)).find(|id| self.find(*id).is_none()).unwrap();
        let row = Row {
            id,
            kind,
            state: WorkerState::Reserved,
            sent: false,
            dispatcher: Verdict::Alive,
            grace_over: false,
            process: None,
            launched: false,
            result: None,
            ending: None,
        };
        self.attempts.push(Attempt { row, jobs: 0, worker: None, agent: false });
        self.attempts.sort_by_key(|attempt| attempt.row.id);
        id
    }

    /// Drops the rows that nobody will read again, so that runs which differ only in them meet.
    pub fn drop_unused_rows(&mut self) {
        let mut attempts = std::mem::take(&mut self.attempts);
        attempts.retain(|attempt| {
            let id = attempt.row.id;
            attempt.goes_on()
                || attempt.jobs > 0
                || self.holder() == Some(id)
                || self.late.iter().any(|write| write.claim == id)
                || self.dispatchers.iter().any(|dispatcher| dispatcher.reservation() == Some(id))
        });
        self.attempts = attempts;
    }
}
