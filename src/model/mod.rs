//! A model check of lease, reservation and landing together, for one item under `land = "merge"`.
//!
//! Every decision is made by the product's own functions, through [`product`], and [`worker`] drives
//! the product's state machine. [`dispatcher`] repeats a dispatcher's order of reserve, claim and
//! send. [`queue`] is a second model, of several items in one landing. [`simulation`] samples fleets
//! that are too large to check in full. `docs/proof.md` has the bounds, and what is left out.

mod action;
mod dispatcher;
mod product;
mod progress;
mod promises;
mod queue;
mod simulation;
mod store;
mod tests;
mod worker;
mod world;

use std::hash::{DefaultHasher, Hash, Hasher};

use stateright::{Model, Property};

use self::action::Action;
use self::product::Product;
use self::progress::Steps;
use self::world::{Host, Kind, World};

#[derive(Debug, Clone, Copy)]
struct Scenario {
    /// One dispatcher for each.
    dispatchers: &'static [(Host, Kind)],
    /// The leases are not in the target's repository, so no transaction covers both.
    separate_store: bool,
    /// How many faults one run may meet, of whichever kinds.
    faults: u8,
    flaw: Option<Flaw>,
}

/// A mechanism that is taken out, to show that the check notices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flaw {
    /// The target moves without the lease.
    NoFence,
    /// A worker starts whatever became of its reservation.
    NoTicket,
    /// A worker settles whichever version of the lease is there.
    NoCompareOnRelease,
    /// The trailer is looked for only above the result's base, to which an agent may have rebased.
    ShortSearch,
    /// Nobody revokes a lapsed reservation or recovers a dead worker.
    NoReconciling,
}

struct Fleet {
    scenario: Scenario,
    product: Product,
    steps: Steps,
}

impl Fleet {
    fn new(scenario: Scenario) -> Fleet {
        // With one attempt more than faults, progress also says that no fault costs two.
        let product = Product::new(usize::from(scenario.faults) + 1, scenario.separate_store);
        Fleet { scenario, product, steps: Steps::default() }
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.scenario.flaw == Some(flaw)
    }
}

/// A world that is hashed once, for the checker and for [`Steps`] alike.
#[derive(Debug, Clone, PartialEq)]
struct State {
    world: World,
    fingerprint: u64,
}

impl From<World> for State {
    fn from(world: World) -> State {
        let mut hasher = DefaultHasher::new();
        world.hash(&mut hasher);
        State { world, fingerprint: hasher.finish() }
    }
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.fingerprint.hash(hasher);
    }
}

impl Model for Fleet {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![World::new(&self.scenario).into()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        action::ordinary(&state.world, actions);
        action::faults(&state.world, actions);
    }

    fn next_state(&self, last: &State, action: Action) -> Option<State> {
        let next = State::from(action.apply(self, &last.world)?);
        self.steps.note(last.fingerprint, next.fingerprint);
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Fleet>> {
        promises::of(&self.scenario)
    }
}
