//! Progress: from every state, once faults stop, every schedule ends with the item landed.
//!
//! Stateright's `eventually` overlooks a run that goes round a cycle, or that joins a state
//! which was seen before. So this is shown in two halves, which need no assumption of fairness: no
//! run is endless, and wherever only a fault could still happen, the work is finished.

use std::sync::Mutex;

use super::dispatcher::Next;
use super::world::{Attempt, Kind, World};
use super::{Fleet, action};

/// Every step that the checker took, between fingerprints.
#[derive(Default)]
pub struct Steps(Mutex<Vec<(u64, u64)>>);

impl Steps {
    pub fn note(&self, from: u64, to: u64) {
        self.0.lock().unwrap().push((from, to));
    }

    /// Walks depth first, and looks for a step back onto the path.
    pub fn has_cycle(&self) -> bool {
        #[derive(Clone, Copy, PartialEq)]
        enum Seen {
            Not,
            OnPath,
            Left,
        }
        let mut steps = self.0.lock().unwrap();
        steps.sort_unstable();
        // A state goes by the place of its first step. One that has none is on no cycle.
        let place = |state| {
            let at = steps.partition_point(|(from, _)| *from < state);
            steps.get(at).is_some_and(|(from, _)| *from == state).then_some(at)
        };
        let mut seen = vec![Seen::Not; steps.len()];
        for root in (0..steps.len()).filter(|&at| at == 0 || steps[at - 1].0 != steps[at].0) {
            let mut path = Vec::from_iter((seen[root] == Seen::Not).then_some((root, root)));
            while let Some((state, next)) = path.pop() {
                let Some((_, to)) = steps.get(next).filter(|(from, _)| *from == steps[state].0)
                else {
                    seen[state] = Seen::Left;
                    continue;
                };
                seen[state] = Seen::OnPath;
                path.push((state, next + 1));
                match place(*to).map(|to| (to, seen[to])) {
                    Some((_, Seen::OnPath)) => return true,
                    Some((to, Seen::Not)) => path.push((to, to)),
                    Some((_, Seen::Left)) | None => {}
                }
            }
        }
        false
    }
}

/// Nothing but a fault can happen, and yet something is left to do or to tidy.
pub fn is_stranded(fleet: &Fleet, world: &World) -> bool {
    let mut actions = Vec::new();
    action::ordinary(world, &mut actions);
    actions.iter().all(|action| action.apply(fleet, world).is_none()) && !is_finished(world)
}

fn is_finished(world: &World) -> bool {
    let landed = world.lease.is_some_and(|lease| lease.landed.is_some());
    let served = world.dispatchers.iter().all(|dispatcher| match dispatcher.kind {
        Kind::Item => landed,
        Kind::Tree => dispatcher.next == Next::Nothing,
    });
    served && !world.attempts.iter().any(Attempt::goes_on)
}

#[test]
fn a_join_is_no_circle_and_a_way_back_is_one() {
    let steps = Steps::default();
    [(5, 2), (5, 3), (2, 4), (3, 4), (4, 1)]
        .into_iter()
        .for_each(|(from, to)| steps.note(from, to));
    assert!(!steps.has_cycle());
    steps.note(1, 3);
    assert!(steps.has_cycle());
}
