//! Turns "these come after those" into dependencies.

use tenure_lease::ItemId;

use super::item::{Item, Status};
use super::reading::Reading;
use crate::base::error::Result;

/// Holds the items that the next step has to wait for.
#[derive(Default, Clone)]
pub struct Sequence(Vec<ItemId>);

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
                reading.count_values(item.at.line(), self.0.len())?;
                item.depends_on.extend(self.0.iter().cloned());
                next.push(item.id.clone());
            }
        }
        if !next.is_empty() {
            self.0 = next;
        }
        Ok(())
    }

    /// What follows waits for all of these.
    pub fn join(branches: Vec<Sequence>) -> Sequence {
        let all: indexmap::IndexSet<_> = branches.into_iter().flat_map(|it| it.0).collect();
        Sequence(Vec::from_iter(all))
    }
}
