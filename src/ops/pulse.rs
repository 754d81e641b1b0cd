//! What a view that stays open reads again and again. None of it runs git.

use std::time::Duration;

use crate::admit::broker::Broker;
use crate::base::error::Result;
use crate::base::home::Home;
use crate::domain::admission::Spent;
use crate::domain::config::{Budget, HostConfig};
use crate::store::ledger::{Filter, Ledger};

/// Changes with each event on this host, and at each tick, for what happens elsewhere.
pub fn version(home: &Home) -> Result<String> {
    let last =
        Ledger::open_read_only(home)?.events(&Filter { last: Some(1), ..Filter::default() })?;
    let tick = HostConfig::read(home).unwrap_or_default().tick.max(Duration::from_secs(1));
    let ticks = jiff::Timestamp::now().as_second().unsigned_abs() / tick.as_secs();
    Ok(format!("{}.{ticks}", last.first().map_or(0, |event| event.id)))
}

/// Since midnight.
pub fn spending(home: &Home) -> Result<(Spent, Budget)> {
    let broker = Broker::open_read_only(home)?;
    Ok((broker.ledger.spent_today()?, broker.config.budget))
}
