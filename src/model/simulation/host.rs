//! A host's ledger and trees, and the reconciling and recovery that keep them tidy.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use tenure_lock::{Owner, Verdict};

use super::git::CommitId;
use super::scenario::Flaw;
use super::tally::Path;
use super::{HostIndex, ItemIndex, Millis, Role, SECOND, Simulation};
use crate::base::sys::Moment;
use crate::domain::admission;
use crate::domain::outcome::{Ending, Outcome, Saved};
use crate::domain::worker::{Transition, Worker as Row, WorkerId};
use crate::model::product::{owner, verdict};

pub static ALIVE: LazyLock<Owner> = LazyLock::new(|| owner(Verdict::Alive));
pub static DEAD: LazyLock<Owner> = LazyLock::new(|| owner(Verdict::Dead));
/// It is made once, because making it reads from the system.
pub static BLANK_ROW: LazyLock<Row> = LazyLock::new(|| Row::sample(WorkerId(0)));

/// How long a host leaves an item alone after a failure that has no back-off of its own.
const POSTPONEMENT: Millis = 20 * SECOND;

pub struct Host {
    /// Also the id of its ledger.
    pub name: String,
    /// With the live rows.
    pub ledger: admission::Host,
    pub ended: BTreeMap<WorkerId, Row>,
    pub newest: WorkerId,
    pub trees: BTreeMap<WorkerId, Tree>,
    /// Until when.
    pub postponed: BTreeMap<ItemIndex, Millis>,
}

/// What an agent has left in its tree.
#[derive(Clone, Copy)]
pub struct Tree {
    pub work: CommitId,
    /// The agent has exited with success.
    pub is_finished: bool,
}

pub struct Recovery {
    pub host: HostIndex,
    pub worker: WorkerId,
    has_saved: bool,
}

impl Host {
    pub fn new(at: HostIndex) -> Host {
        let (free_memory, free_disk) = (u64::MAX, u64::MAX);
        Host {
            name: format!("h{at}"),
            ledger: admission::Host { free_memory, free_disk, ..Default::default() },
            ended: BTreeMap::new(),
            newest: WorkerId(0),
            trees: BTreeMap::new(),
            postponed: BTreeMap::new(),
        }
    }

    pub fn live_row(&mut self, id: WorkerId) -> Option<&mut Row> {
        self.ledger.workers.iter_mut().find(|row| row.id == id)
    }

    pub fn row(&mut self, id: WorkerId) -> &mut Row {
        self.live_row(id).expect("the row of a running process is live")
    }

    /// Returns `false` if the row's state does not allow it.
    pub fn advance(&mut self, id: WorkerId, transition: Transition) -> bool {
        let Some(row) = self.live_row(id) else { return false };
        row.state.after(transition).map(|state| row.state = state).is_some()
    }
}

impl Simulation {
    pub fn moment(&self) -> Moment {
        BLANK_ROW.grace_ends.clone().plus(Duration::from_millis(self.now))
    }

    /// Revokes the reservations that have lapsed, and starts the recovery of dead workers.
    pub fn reconcile(&mut self, host: HostIndex) {
        let (now, rows) = (self.moment(), &self.hosts[host].ledger.workers);
        let lapsed = |row: &Row| Some((row.id, row.lapsed_given(&now, verdict)?));
        let lapsed = Vec::from_iter(rows.iter().filter_map(lapsed));
        let orphans = rows.iter().filter(|row| row.is_orphaned_given(verdict));
        for worker in Vec::from_iter(orphans.map(|row| row.id)) {
            self.hosts[host].row(worker).process = Some(ALIVE.clone());
            self.spawn(Role::Recovery(Recovery { host, worker, has_saved: false }), 0);
        }
        for (id, outcome) in lapsed {
            self.tally.reach(Path::ReservationLapsed);
            self.end_row(host, id, Transition::Revoke, outcome);
        }
    }

    pub fn recover(&mut self, it: Recovery) {
        let Recovery { host, worker, has_saved } = it;
        if !has_saved {
            self.save_work(host, worker);
            if self.has(Flaw::ForgetsFinishedWork) {
                self.hosts[host].row(worker).progress.result.take_if(|it| it.uncommitted);
            }
            return self.spawn(Role::Recovery(Recovery { has_saved: true, ..it }), 0);
        }
        self.remove_tree(host, worker);
        let stop = self.hosts[host].row(worker).stop.clone();
        let outcome = Ending::Killed.because("its process died").unless_stopped(stop);
        self.tally.reach(Path::Recovered);
        self.end_row(host, worker, Transition::End, outcome);
    }

    /// An agent's finished work becomes a result that has yet to be committed.
    pub fn save_work(&mut self, host: HostIndex, id: WorkerId) {
        let Some(tree) = self.hosts[host].trees.get(&id).copied() else { return };
        let (saved, progress) = (self.git.saved(tree.work), &mut self.hosts[host].row(id).progress);
        if progress.saved.is_none() {
            progress.result =
                tree.is_finished.then(|| Saved { uncommitted: true, ..saved.clone() });
            progress.saved = Some(saved);
        }
    }

    pub fn remove_tree(&mut self, host: HostIndex, id: WorkerId) {
        self.check_removal(host, id);
        self.hosts[host].trees.remove(&id);
    }

    pub fn end_row(&mut self, at: HostIndex, id: WorkerId, how: Transition, outcome: Outcome) {
        self.trace(format_args!("h{at} {id} ends: {outcome}"));
        let host = &mut self.hosts[at];
        if !host.advance(id, how) {
            return;
        }
        let mut row = host.ledger.workers.extract_if(.., |row| row.id == id).next().unwrap();
        if let Ending::Undelivered | Ending::Blocked | Ending::NotStarted = outcome.ending {
            host.postponed
                .insert(self.scenario.index_of(row.item().unwrap()), self.now + POSTPONEMENT);
        }
        row.outcome = Some(outcome);
        host.ended.insert(id, row);
        self.wake_dispatchers(at);
    }
}
