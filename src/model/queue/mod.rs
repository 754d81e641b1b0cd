//! A model check of the merge queue: several results, whose workers run the product's state machine
//! and take their turns by the product's [`Line`](crate::domain::queue::Line).
//!
//! A commit is named by its history: `0AB` is the first commit with the items A and B on it, and `p`
//! is a person's commit. Checks fail on every commit that has the item X.

mod tests;
mod worker;

use std::collections::BTreeSet;

use stateright::{Model, Property};

use self::worker::Worker;
use crate::domain::attempt::Rules;
use crate::domain::config::Config;
use crate::domain::outcome::Ending;
use crate::domain::queue::Place;
use crate::domain::target::Target;
use crate::git::Oid;

const ONLY_CHECKED: &str = "the target moves only to a commit that has passed";
const AT_MOST_ONCE: &str = "no item lands twice";
const ONLY_WHILE_HELD: &str =
    "an item lands only while its claim holds, and not after its worker has left";
const RIGHT_BLAME: &str = "only the result that fails is sent back";
const NOTHING_STUCK: &str = "whenever workers are left, one of them can go on";
const SHARED: &str = "one landing carries several items";

struct Queue {
    /// A letter for each. They join in any order, and rank by the alphabet.
    items: &'static str,
    parallel: usize,
    batch: usize,
    faults: u8,
    /// The lease of this item is read before a landing that carries it, but is not part of the update.
    unfenced: Option<char>,
    rules: Rules,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct World {
    tip: Oid,
    passed: BTreeSet<String>,
    items: Vec<Item>,
    faults_left: u8,
    landed_without_lease: bool,
    has_shared: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Item {
    worker: Option<Worker>,
    /// How its last worker ended. Unset after a kill.
    ending: Option<Ending>,
    /// Its entry on the board.
    posted: Option<Place>,
    /// Its worker's claim holds the lease.
    is_held: bool,
    /// The commit as part of which the lease allows it to land.
    allows: Option<Oid>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Action {
    Step(usize),
    /// A dispatcher settles the lease of a worker that was killed, and starts another.
    Restart(usize),
    Kill(usize),
    Stop(usize),
    /// Another host takes the lease.
    Displace(usize),
    /// Another worker takes it for silent.
    Evict(usize),
    PersonPushes,
}

impl Queue {
    fn new(items: &'static str, parallel: usize, batch: usize, faults: u8) -> Queue {
        let config = Config::sample("work = { land = 'merge', check = 'test' }");
        let target = Target { branch: "main".into(), remote: None };
        let rules = Rules::of(&config, &target);
        Queue { items, parallel, batch, faults, unfenced: None, rules }
    }

    fn name(&self, at: usize) -> &'static str {
        &self.items[at..=at]
    }

    fn can_go_on(&self, world: &World) -> bool {
        let mut ordinary =
            (0..self.items.len()).flat_map(|at| [Action::Step(at), Action::Restart(at)]);
        ordinary.any(|action| self.next_state(world, action).is_some())
    }
}

impl World {
    /// Any write makes a fence that was read before it lose.
    fn write_lease(&mut self, at: usize, is_held: bool, allows: Option<Oid>) {
        (self.items[at].is_held, self.items[at].allows) = (is_held, allows);
        let workers = self.items.iter_mut().flat_map(|item| &mut item.worker);
        workers.for_each(|worker| worker.outdate_fence(at));
    }
}

impl Model for Queue {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        let worker = Some(Worker::new(self));
        let item = Item { worker, ending: None, posted: None, is_held: true, allows: None };
        vec![World {
            tip: Oid::new("0"),
            passed: BTreeSet::new(),
            items: vec![item; self.items.len()],
            faults_left: self.faults,
            landed_without_lease: false,
            has_shared: false,
        }]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        for (at, item) in world.items.iter().enumerate() {
            actions.extend([Action::Step(at), Action::Restart(at)]);
            if world.faults_left > 0 && item.worker.is_some() {
                actions.extend(
                    [Action::Kill, Action::Stop, Action::Displace, Action::Evict].map(|it| it(at)),
                );
            }
        }
        actions.extend((world.faults_left > 0).then_some(Action::PersonPushes));
    }

    fn next_state(&self, last: &World, action: Action) -> Option<World> {
        let mut world = last.clone();
        world.faults_left -= u8::from(!matches!(action, Action::Step(_) | Action::Restart(_)));
        match action {
            Action::Step(at) => world.items[at].worker.take()?.step(self, &mut world, at),
            Action::Restart(at) => {
                let item = &mut world.items[at];
                let was_killed = item.worker.is_none() && item.ending.is_none();
                (item.worker, item.posted) = (Some(was_killed.then(|| Worker::new(self))?), None);
                world.write_lease(at, true, None);
            }
            Action::Kill(at) => world.items[at].worker = None,
            Action::Stop(at) => world.items[at].worker.as_mut()?.is_stopped = true,
            Action::Displace(at) => world.write_lease(at, false, None),
            Action::Evict(at) => drop(world.items[at].posted.take()?),
            Action::PersonPushes => world.tip = Oid::new(&format!("{}p", world.tip)),
        }
        (world != *last).then_some(world)
    }

    fn properties(&self) -> Vec<Property<Queue>> {
        vec![
            Property::always(ONLY_CHECKED, |_, world: &World| {
                world.tip.as_str().ends_with(['0', 'p'])
                    || world.passed.contains(world.tip.as_str())
            }),
            Property::always(AT_MOST_ONCE, |queue: &Queue, world: &World| {
                queue.items.chars().all(|item| world.tip.as_str().matches(item).count() <= 1)
            }),
            Property::always(ONLY_WHILE_HELD, |_, world: &World| !world.landed_without_lease),
            Property::always(RIGHT_BLAME, |queue: &Queue, world: &World| {
                queue.items.chars().zip(&world.items).all(|(name, item)| match item.ending {
                    Some(Ending::Landed) => world.tip.as_str().contains(name),
                    Some(Ending::CheckFailed) => name == 'X',
                    ending => matches!(ending, None | Some(Ending::Displaced | Ending::Stopped)),
                })
            }),
            Property::always(NOTHING_STUCK, |queue: &Queue, world: &World| {
                world.items.iter().all(|item| item.worker.is_none()) || queue.can_go_on(world)
            }),
            Property::sometimes(SHARED, |queue: &Queue, world: &World| {
                world.has_shared || queue.batch == 1
            }),
        ]
    }
}
