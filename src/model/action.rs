//! All that can happen next: the ordinary steps, and while any are left, the faults.
//!
//! A suspension needs no action. It is a process that is not given a step for a while.

use super::dispatcher::{self, Next as Dispatching};
use super::product::height;
use super::store::Network;
use super::worker::{self, Exit, Turn};
use super::world::{Event, Host, Id, Kind, World};
use super::{Flaw, Fleet};
use crate::domain::attempt::Action as Step;
use crate::domain::worker::WorkerState;

/// A `usize` is the place of a dispatcher, or of a late write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Dispatcher(usize, Network),
    Redeem(Id),
    Worker(Id, Network),
    Renew(Id, Network),
    AgentExits(Id, Exit),
    Reconcile(Id),
    GraceEnds(Id),
    TtlEnds(usize),
    WriteArrives(usize),
    WriteVanishes(usize),
    JobVanishes(Id),
    JobRepeats(Id),
    DispatcherDies(usize),
    WorkerDies(Id),
    HostDies(Host),
    PersonCommits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Ordinary(Move),
    Fault(Move),
}

const FAILING: [Network; 2] = [Network::LosesReply, Network::Delays];
const TEARING: [Network; 2] = [Network::TearsOffTarget, Network::TearsOffLease];

pub fn ordinary(world: &World, actions: &mut Vec<Action>) {
    let mut add = |it| actions.push(Action::Ordinary(it));
    for attempt in &world.attempts {
        let id = attempt.row.id;
        match attempt.worker {
            Some(_) => add(Move::Worker(id, Network::Works)),
            None if attempt.row.state.is_live() => add(Move::Reconcile(id)),
            None => {}
        }
        if let Some(Step::RunAgent(start)) = attempt.worker.and_then(|it| it.action())
            && attempt.agent
        {
            add(Move::Renew(id, Network::Works));
            if height(start) != world.target.tip {
                add(Move::AgentExits(id, Exit::Rebased));
            }
        }
        if attempt.jobs > 0 {
            add(Move::Redeem(id));
        } else if attempt.row.sent && is_in_grace(world, id) {
            // No worker is coming, so it is no fault that the time runs out.
            add(Move::GraceEnds(id));
        }
    }
    for index in 0..world.dispatchers.len() {
        add(Move::Dispatcher(index, Network::Works));
    }
    for index in 0..world.late.len() {
        add(Move::WriteArrives(index));
        add(Move::WriteVanishes(index));
    }
}

pub fn faults(world: &World, actions: &mut Vec<Action>) {
    if world.faults_left == 0 {
        return;
    }
    let mut add = |it| actions.push(Action::Fault(it));
    for attempt in &world.attempts {
        let id = attempt.row.id;
        if let Some(worker) = attempt.worker {
            add(Move::WorkerDies(id));
            let lines: &[Network] = match worker.action() {
                Some(Step::WriteLease(_) | Step::MoveBranch(_)) => &FAILING,
                Some(Step::MoveWithLease(..)) => &[FAILING, TEARING].concat(),
                _ => &[],
            };
            lines.iter().for_each(|network| add(Move::Worker(id, *network)));
            if attempt.agent && worker.action().is_some() {
                add(Move::AgentExits(id, Exit::Failed));
                add(Move::AgentExits(id, Exit::CommitFails));
                FAILING.into_iter().for_each(|network| add(Move::Renew(id, network)));
            }
        }
        if attempt.jobs > 0 {
            add(Move::JobVanishes(id));
            add(Move::JobRepeats(id));
        }
        if is_in_grace(world, id) {
            add(Move::GraceEnds(id));
        }
    }
    for (index, dispatcher) in world.dispatchers.iter().enumerate() {
        match dispatcher.next {
            Dispatching::Survey => add(Move::TtlEnds(index)),
            Dispatching::Nothing => {}
            _ => add(Move::DispatcherDies(index)),
        }
        if dispatcher.writes_next() {
            FAILING.into_iter().for_each(|network| add(Move::Dispatcher(index, network)));
        }
    }
    let runs_on =
        |host| world.dispatchers.iter().any(|it| it.host == host && it.kind == Kind::Item);
    if world.lost.is_none() && runs_on(Host::A) && runs_on(Host::B) {
        add(Move::HostDies(Host::A));
        add(Move::HostDies(Host::B));
    }
    if world.lease.is_some() {
        add(Move::PersonCommits);
    }
}

fn is_in_grace(world: &World, id: Id) -> bool {
    world.find(id).is_some_and(|it| it.row.state == WorkerState::Reserved && !it.row.grace_over)
}

impl Action {
    /// `None` if it would change nothing.
    pub fn apply(self, fleet: &Fleet, before: &World) -> Option<World> {
        let mut world = before.clone();
        world.events.clear();
        let (Action::Ordinary(it) | Action::Fault(it)) = self;
        it.make(fleet, &mut world)?;
        // Most renewals outdate nobody, and would go round in a circle.
        if matches!(it, Move::Renew(..))
            && world == (World { events: Vec::new(), ..before.clone() })
        {
            return None;
        }
        world.faults_left -= u8::from(self == Action::Fault(it));
        world.drop_unused_rows();
        Some(world)
    }
}

impl Move {
    fn make(self, fleet: &Fleet, world: &mut World) -> Option<()> {
        match self {
            Move::Dispatcher(index, network) => dispatcher::step(fleet, world, index, network)?,
            Move::TtlEnds(index) => dispatcher::survey_after_ttl(fleet, world, index)?,
            Move::DispatcherDies(index) => dispatcher::kill(world, index),
            Move::Redeem(id) => worker::redeem(fleet, world, id),
            Move::Worker(id, network) => Turn::of(fleet, world, id).step(network),
            Move::Renew(id, network) => Turn::of(fleet, world, id).renew(network),
            Move::AgentExits(id, exit) => Turn::of(fleet, world, id).exit(exit),
            Move::Reconcile(_) if fleet.has(Flaw::NoReconciling) => return None,
            Move::Reconcile(id) => worker::reconcile(fleet, world, id)?,
            Move::WorkerDies(id) => worker::kill(world, id),
            Move::GraceEnds(id) => world.attempt(id).row.grace_over = true,
            Move::JobVanishes(id) => world.attempt(id).jobs -= 1,
            Move::JobRepeats(id) => world.attempt(id).jobs += 1,
            Move::WriteArrives(index) => {
                let write = world.late.remove(index);
                world.events.push(Event::LateWriteApplied);
                world.apply(write);
            }
            Move::WriteVanishes(index) => drop(world.late.remove(index)),
            Move::PersonCommits => world.grow_target(),
            Move::HostDies(host) => {
                world.lost = Some(host);
                world.attempts.retain(|attempt| attempt.row.id.0 != host);
                for dispatcher in world.dispatchers.iter_mut().filter(|it| it.host == host) {
                    dispatcher.next = Dispatching::Nothing;
                    dispatcher.mark_stale();
                }
            }
        }
        Some(())
    }
}
