//! Working one repository's backlog in the foreground.

use super::{BacklogRef, Person};
use crate::admit::broker::Broker;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::fleet::project::Overrides;
pub use crate::fleet::run::{Event, ItemSummary, Summary};

/// Starts workers until nothing more can start and all of them have ended, and passes each event
/// to `report` as it happens. It catches SIGINT meanwhile: the first ends the starting of workers,
/// and the second stops those that are running.
pub fn run(
    _: Person,
    home: &Home,
    backlog: &BacklogRef,
    overrides: Overrides,
    report: &mut dyn FnMut(Event<'_>),
) -> Result<Summary> {
    let project = backlog.open(home, overrides)?;
    crate::fleet::run::run(Broker::open(home)?, project, report)
}
