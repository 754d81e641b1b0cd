//! Working one repository's backlog in the foreground.

use crate::admit::broker::Broker;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::fleet::project::Project;
pub use crate::fleet::run::{Event, ItemSummary, Summary};

/// Starts workers until nothing more can start and all of them have ended, and passes each event
/// to `report` as it happens. It catches SIGINT meanwhile: the first ends the starting of workers,
/// and the second stops those that are running.
///
/// `open` is called only if this process may start agents, which one under a worker may not.
pub fn run(
    open: impl FnOnce(&Home) -> Result<Project>,
    report: &mut dyn FnMut(Event<'_>),
) -> Result<Summary> {
    Broker::refuse_nested()?;
    let home = Home::find()?;
    let project = open(&home)?;
    crate::fleet::run::run(Broker::open(&home)?, project, report)
}
