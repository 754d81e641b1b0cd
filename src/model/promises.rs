//! What has to hold in every state, and the contests that have to be reached for that to mean much.

use stateright::Property;

use super::dispatcher::Next;
use super::world::{Attempt, Event, Host, Kind, World};
use super::{Fleet, Scenario, State, progress};

pub const AT_MOST_ONCE: &str = "an item lands at most once";
pub const ONLY_FROM_HOLDER: &str = "an item lands only from its current holder";
pub const ONE_AGENT: &str = "one agent per tree, and on a host per item";
pub const LATE_DISPATCH: &str = "a late dispatch starts nothing";
pub const OWN_CLAIM: &str = "a release frees only its own claim";
const DONE_IS_LANDED: &str = "an item is done only if it is in the target";
const NEVER_ROBBED: &str = "a live local holder is never robbed";
pub const NOTHING_STRANDED: &str = "no fault strands anything";

/// A condition has to be a plain function, so it cannot capture its event.
macro_rules! sometimes {
    ($($event:ident),*) => {
        [$(Property::<Fleet>::sometimes(stringify!($event), |_, it| it.saw(Event::$event))),*]
    };
}

impl State {
    fn saw(&self, event: Event) -> bool {
        self.world.events.contains(&event)
    }
}

pub fn of(scenario: &Scenario) -> Vec<Property<Fleet>> {
    let always = Property::<Fleet>::always;
    let mut all = vec![
        always(AT_MOST_ONCE, |_, it| it.world.target.landings() <= 1),
        always(ONE_AGENT, |_, it| !has_rival_agents(&it.world)),
        always(LATE_DISPATCH, |_, it| it.world.attempts.iter().all(is_admitted)),
        always(OWN_CLAIM, |_, it| !it.saw(Event::FreedAnothersClaim)),
        always(NEVER_ROBBED, |_, it| !it.saw(Event::RobbedLocalHolder)),
        always(DONE_IS_LANDED, |_, State { world, .. }| {
            world.lease.and_then(|it| it.landed).is_none_or(|at| world.target.has_item_at(at))
        }),
        always(NOTHING_STRANDED, |fleet, it| !progress::is_stranded(fleet, &it.world)),
    ];
    match scenario.separate_store {
        true => all.extend(sometimes![LandedWithoutLease]),
        false => all.push(always(ONLY_FROM_HOLDER, |_, it| !it.saw(Event::LandedWithoutLease))),
    }
    all.extend(sometimes![TicketRefused, OrphanEnded]);
    let has = |dispatcher| scenario.dispatchers.contains(&dispatcher);
    if has((Host::A, Kind::Item)) {
        all.extend(sometimes![
            ClaimLost,
            OwnWriteFound,
            LateWriteApplied,
            TrailerFound,
            WorkRestored
        ]);
    }
    if has((Host::B, Kind::Item)) {
        all.extend(sometimes![DisplacedLiveHolder, FencedOut]);
        // One fault to displace the worker, and one to make it give up.
        all.extend(sometimes![LateReleaseRefused].into_iter().filter(|_| scenario.faults > 1));
    }
    if has((Host::A, Kind::Tree)) {
        all.push(Property::<Fleet>::sometimes("TreeContested", |_, it| {
            is_tree_contested(&it.world)
        }));
    }
    all
}

fn has_rival_agents(world: &World) -> bool {
    let places =
        || world.attempts.iter().filter(|it| it.agent).map(|it| (it.row.id.0, it.row.kind));
    places().any(|place| places().filter(|other| *other == place).count() > 1)
}

fn is_admitted(attempt: &Attempt) -> bool {
    attempt.row.state.is_live() || (attempt.worker.is_none() && !attempt.agent)
}

/// A dispatch asks for the tree in which the agent of a killed worker still runs.
fn is_tree_contested(world: &World) -> bool {
    let asks = |next| matches!(next, Next::Reserve { .. });
    world.dispatchers.iter().any(|it| it.kind == Kind::Tree && asks(it.next))
        && world
            .attempts
            .iter()
            .any(|it| it.row.kind == Kind::Tree && it.agent && it.worker.is_none())
}
