//! Turns "these come after those" into dependencies.

use std::collections::{HashMap, HashSet};

use tenure_lease::ItemId;

use super::item::{Item, Status};
use super::reading::Reading;
use crate::base::error::Result;

/// Holds the items that the next step has to wait for.
#[derive(Default, Clone)]
pub struct Sequence {
    last: Vec<ItemId>,
    steps: u32,
}

impl Sequence {
    /// Adds a step, whose items are at these positions and can be worked together. Items that are done
    /// or skipped are passed over, so the next step waits for what came before them.
    pub fn then(
        &mut self,
        step: &[usize],
        items: &mut [Item],
        reading: &mut Reading,
    ) -> Result<()> {
        let mut next = Vec::new();
        for at in step {
            let item = &mut items[*at];
            if matches!(item.status, Status::Open | Status::Waiting(_)) {
                reading.count_values(item.at.line(), self.last.len())?;
                item.depends_on.extend(self.last.iter().cloned());
                item.step = Some(self.steps);
                next.push(item.id.clone());
            }
        }
        if !next.is_empty() {
            (self.last, self.steps) = (next, self.steps + 1);
        }
        Ok(())
    }

    /// What follows waits for all of these.
    pub fn join(branches: Vec<Sequence>) -> Sequence {
        let steps = branches.iter().map(|it| it.steps).max().unwrap_or_default();
        let all: indexmap::IndexSet<_> = branches.into_iter().flat_map(|it| it.last).collect();
        Sequence { last: Vec::from_iter(all), steps }
    }
}

/// Moves an item behind one that the implied order has after it, because its author says that it needs that.
pub fn move_behind(items: &mut [Item], moved: usize, needed: usize) {
    let position: HashMap<ItemId, usize> = items.iter().map(|it| it.id.clone()).zip(0..).collect();
    let needs_of = |start: usize| {
        let (mut found, mut left) = (HashSet::from([start]), vec![start]);
        while let Some(at) = left.pop() {
            let next = items[at].depends_on.iter().filter_map(|id| position.get(id));
            left.extend(next.filter(|it| found.insert(**it)));
        }
        found
    };
    let (before_needed, before_moved) = (needs_of(needed), needs_of(moved));
    if !before_needed.contains(&moved) {
        return;
    }
    let Item { id, depends_on: inherited, .. } = items[moved].clone();
    let needed_id = items[needed].id.clone();
    for (at, item) in items
        .iter_mut()
        .enumerate()
        .filter(|(at, it)| it.step.is_some() && !before_moved.contains(at))
    {
        if before_needed.contains(&at) && item.depends_on.contains(&id) {
            item.depends_on.retain(|it| *it != id && !inherited.contains(it));
            item.depends_on.extend(inherited.iter().cloned());
        } else if item.depends_on.contains(&needed_id) && !item.depends_on.contains(&id) {
            item.depends_on.push(id.clone());
        }
    }
}
