//! Winding down after the ledger was removed or moved. This process still has it open.

use super::{Dispatcher, Event};
use crate::admit::broker::Broker;
use crate::base::error::{Context, Error, Result};
use crate::domain::outcome::Ending;

impl Dispatcher {
    /// Ends its workers, which save their work, and settles the leases that they do not.
    pub fn wind_down(
        &mut self,
        broker: &Broker,
        cause: &Error,
        report: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let why = Ending::Interrupted.because(&cause.message);
        self.own.iter().try_for_each(|id| broker.stop(*id, &why))?;
        for id in &self.own {
            let Some(owner) = broker.ledger.known(*id)?.process else { continue };
            let wait = || owner.process()?.map(|process| process.wait(None)).transpose();
            wait().cannot(format_args!("wait for worker {id}"))?;
        }
        self.cycle(broker, 0, report)?;
        let killed = std::mem::take(&mut self.own).into_iter().map(|id| broker.ledger.known(id));
        let killed = killed.collect::<Result<Vec<_>>>()?;
        if killed.is_empty() {
            return Ok(());
        }
        // Recovery works on a new ledger, which inherits their rows.
        let broker = Broker::open(broker.ledger.home())?;
        for old in killed {
            if broker.ledger.worker(old.id)?.is_some_and(|row| row.mark == old.mark) {
                broker.wait_for(old.id)?;
                self.own.insert(old.id);
            }
        }
        self.cycle(&broker, 0, report).map(drop)
    }
}
